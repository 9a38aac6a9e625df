"""3D convolutions, rearranged into the operations that a CPU does fastest."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import torch
from torch import Tensor, nn
from torch.nn import functional

# About what a core's share of the cache holds. Larger tensors are worked on a piece at a time.
PIECE_VALUES = 1_200_000
# Winograd's F(6, 3) gives 6 output slices from 8 input slices, with 8 products in place of 18.
TILE, WINDOW = 6, 8
POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
# With fewer, the transforms cost more than they save.
FEWEST_CHANNELS = 16

# From (batch, channels, depth, height, width) to the same, channels last.
Convolve = Callable[[Tensor], Tensor]


def on_plain_cpu(inputs: Tensor) -> bool:
    """A GPU, autocast and the compiler each choose their own kernels."""
    return (
        inputs.is_cpu and not torch.is_autocast_enabled("cpu") and not torch.compiler.is_compiling()
    )


class Convolution(nn.Conv3d):
    def forward(self, input: Tensor) -> Tensor:
        if not on_plain_cpu(input):
            return super().forward(input)
        outputs = convolver(self.weight, self.stride, tuple(map(int, self.padding)))(input)
        return outputs if self.bias is None else outputs + self.bias[:, None, None, None]


def speed_up_convolutions(network: nn.Module) -> None:
    """The modules stay, and with them their weights and names."""
    for module in network.modules():
        if type(module) is nn.Conv3d and (module.groups, module.dilation) == (1, (1, 1, 1)):
            module.__class__ = Convolution


def convolver(weight: Tensor, stride: Sequence[int], padding: Sequence[int]) -> Convolve:
    """`conv3d` with these arguments. What depends on the weight alone is done once."""
    plain = partial(functional.conv3d, weight=weight, stride=stride, padding=padding)
    if weight.shape[1] == 1:
        return partial(_one_channel, weight, stride, padding)
    if max(stride) > 1:
        return plain
    if max(weight.shape[2:]) == 1 and not any(padding):
        # On one thread, torch would take a slow kernel that also leaves channels last.
        return lambda maps: functional.linear(maps.movedim(1, -1), weight.flatten(1)).movedim(-1, 1)
    if weight.shape[2:] != (3, 3, 3) or min(weight.shape[:2]) < FEWEST_CHANNELS:
        return plain
    filters = cache(partial(_winograd_filters, weight))

    def convolve(maps: Tensor) -> Tensor:
        depth = maps.shape[2] + 2 * padding[0] - 2
        # A last tile that is mostly empty wastes what the others save.
        if WINDOW * -(-depth // TILE) > 2 * depth:
            return plain(maps)
        pieces = maps.split(max(1, PIECE_VALUES // maps[0].numel()))
        outputs = [_winograd(piece, filters(), padding) for piece in pieces]
        return (torch.cat(outputs) if len(outputs) > 1 else outputs[0].contiguous()).movedim(-1, 1)

    return convolve


def _one_channel(
    weight: Tensor, stride: Sequence[int], padding: Sequence[int], volumes: Tensor
) -> Tensor:
    """Vector units need channels, so the slices under the kernel take their place, in 2D."""
    padded = functional.pad(volumes[:, 0], [0, 0, 0, 0, padding[0], padding[0]])
    stacks = padded.unfold(1, weight.shape[2], stride[0]).contiguous().flatten(0, 1)
    outputs = functional.conv2d(stacks.movedim(-1, 1), weight[:, 0], None, stride[1:], padding[1:])
    return torch.unflatten(outputs.movedim(1, -1), 0, (len(volumes), -1)).movedim(-1, 1)


def _powers(count: int) -> Tensor:
    """Evaluates a polynomial of `count` coefficients at the points, and at infinity."""
    finite = torch.vander(torch.tensor(POINTS, dtype=torch.float64), count, increasing=True)
    return torch.cat([finite, torch.eye(count)[-1:]])


def _winograd_filters(weight: Tensor) -> Sequence[Tensor]:
    """A 2D kernel for each point."""
    filters = torch.tensordot(_powers(3).to(weight), weight.permute(2, 0, 3, 4, 1), dims=1)
    return [kernel.movedim(-1, 1) for kernel in filters]


@cache
@torch.inference_mode(False)
def _transforms(depth: int, padding: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """From slices to (point, tile), with overlap and padding, and back to a tile's slices."""
    tiles = -(-(depth + 2 * padding - 2) // TILE)
    forth = torch.zeros(WINDOW, tiles, TILE * tiles + 2, dtype=dtype)
    for tile in range(tiles):
        forth[:, tile, TILE * tile : TILE * tile + WINDOW] = _powers(WINDOW).inverse().T
    return forth[..., padding : padding + depth].flatten(0, 1), _powers(TILE).T.to(dtype)


def _winograd(maps: Tensor, filters: Sequence[Tensor], padding: Sequence[int]) -> Tensor:
    """Lavin and Gray 2016, along the depth alone. The outputs' channels are their last axis."""
    count, channels, depth, height, width = maps.shape
    forth, back = _transforms(depth, padding[0], maps.dtype)
    slices = maps.movedim(1, -1).reshape(count, depth, -1)
    points = torch.bmm(forth.expand(count, -1, -1), slices)
    products = torch.stack(
        [
            functional.conv2d(
                own.flatten(0, 1).movedim(-1, 1), kernel, padding=padding[1:]
            ).movedim(1, -1)
            for own, kernel in zip(
                points.view(count, WINDOW, -1, height, width, channels).unbind(1),
                filters,
                strict=True,
            )
        ],
        dim=1,
    )
    outputs = torch.bmm(back.expand(len(products), -1, -1), products.flatten(2))
    return outputs.view(count, -1, *products.shape[2:])[:, : depth + 2 * padding[0] - 2]
