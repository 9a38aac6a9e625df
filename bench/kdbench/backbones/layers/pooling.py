"""Pooling by elementwise operations, which a CPU does faster than torch's pooling kernels."""

from collections.abc import Callable

from torch import Tensor


def halved(maps: Tensor, join: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Join each 2×2×2 block of (batch, channels, depth, height, width). An odd end is dropped."""
    maps = maps.movedim(1, -1)
    for axis in (1, 2, 3):
        pairs = maps.shape[axis] // 2
        even = maps.narrow(axis, 0, 2 * pairs) if maps.shape[axis] % 2 else maps
        maps = join(*even.unflatten(axis, (pairs, 2)).unbind(axis + 1))
    return maps.movedim(-1, 1)
