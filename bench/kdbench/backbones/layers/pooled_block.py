"""Convolution, batch norm, max pool and ReLU, without the tensor that lies between them.

Batch norm is monotonic in each channel, so it can follow the pooling once the channels with a
negative scale are negated. The convolution's outputs are then needed only a piece at a time: for
their maxima and moments, and again for the gradient.
"""

import itertools
from collections.abc import Iterator
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from kdbench.backbones.layers.convolution import (
    PIECE_VALUES,
    TILE,
    Convolution,
    convolver,
    on_plain_cpu,
)
from kdbench.backbones.layers.pooling import halved


class PooledBlock(nn.Sequential):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(
            Convolution(inputs, outputs, 3, padding=1, bias=False),
            nn.BatchNorm3d(outputs),
            nn.MaxPool3d(2),
            nn.ReLU(inplace=True),
        )

    def forward(self, input: Tensor) -> Tensor:
        convolution, norm = self[0], self[1]
        assert isinstance(convolution, Convolution)
        assert isinstance(norm, nn.BatchNorm3d)
        # Convolving twice pays only where that is cheap, or the outputs are large.
        size = input[0, 0].numel() * convolution.out_channels
        pays = convolution.in_channels == 1 or size > PIECE_VALUES
        if pays and on_plain_cpu(input) and (norm.training or not torch.is_grad_enabled()):
            weights = convolution.weight, norm.weight, norm.bias
            return cast(Tensor, _Pieces.apply(input, *weights, norm))  # type: ignore[no-untyped-call, unused-ignore]
        return cast(Tensor, super().forward(input))  # type: ignore[no-untyped-call]


class _Pieces(torch.autograd.Function):
    """Inside, the outputs' channels are their last axis, and are negated where the scale is."""

    @staticmethod
    def forward(
        context: Any, maps: Tensor, weight: Tensor, scale: Tensor, shift: Tensor, norm: Any
    ) -> Tensor:
        sign, channels = _sign(scale), len(weight)
        convolve = convolver(weight * sign.view(-1, 1, 1, 1, 1), (1, 1, 1), (0, 1, 1))
        pooled = maps.new_empty(len(maps), *(side // 2 for side in maps.shape[2:]), channels)
        sums = torch.zeros(2, channels, dtype=torch.float64)
        # The squares are taken about a guess at the mean, so that a large mean costs no digits.
        guess = None
        for piece in _pieces(maps, channels):
            outputs = convolve(piece.slab(maps))
            piece.pooled(pooled).copy_(halved(outputs, torch.maximum).movedim(1, -1))
            if norm.training:
                rows = outputs.movedim(1, -1).reshape(-1, channels)
                guess = rows.mean(dim=0) if guess is None else guess
                sums[0] += rows.sub_(guess).sum(dim=0)
                sums[1] += rows.square_().sum(dim=0)
        mean, variance = sign * norm.running_mean, norm.running_var
        if norm.training:
            count = maps[:, 0].numel()
            offset, square = sums / count
            mean, variance = (guess + offset).to(maps), (square - offset**2).to(maps)
            norm.running_mean.lerp_(sign * mean, norm.momentum)
            norm.running_var.lerp_(variance * count / (count - 1), norm.momentum)
            norm.num_batches_tracked += 1
        precision = (variance + norm.eps).rsqrt()
        result = pooled.sub_(mean).mul_(scale.abs() * precision).add_(shift).relu_().movedim(-1, 1)
        context.eps = norm.eps
        context.save_for_backward(maps, weight, scale, shift, mean, precision, result)
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        maps, weight, scale, shift, mean, precision, result = context.saved_tensors
        if torch.is_grad_enabled():
            return (*_differentiable(context, gradients[0]), None)
        sign, channels = _sign(scale), len(weight)
        gradient, result = gradients[0].movedim(1, -1), result.movedim(1, -1)

        def past_relu(piece: _Piece) -> Tensor:
            own = torch.ops.aten.threshold_backward(piece.pooled(gradient), piece.pooled(result), 0)
            return cast(Tensor, own)

        # What batch norm's mean and variance add to the gradient is linear in the outputs.
        to_shift, along = torch.zeros(2, channels, dtype=maps.dtype)
        for piece in _pieces(maps, channels):
            own = past_relu(piece)
            to_shift += own.sum(dim=(0, 1, 2, 3))
            along += own.mul_(piece.pooled(result) - shift).sum(dim=(0, 1, 2, 3))
        gain, count = scale.abs() * precision, maps[:, 0].numel()
        slope = -along * precision**2 / count
        intercept = -gain * to_shift / count - slope * mean

        to_maps = None
        if context.needs_input_grad[0]:
            to_maps = torch.zeros_like(maps, memory_format=torch.channels_last_3d)
        to_scale = torch.zeros_like(scale)
        signed = (weight * sign.view(-1, 1, 1, 1, 1)).requires_grad_()
        convolve = convolver(signed, (1, 1, 1), (0, 1, 1))
        for piece in _pieces(maps, channels):
            slab, own = piece.slab(maps).requires_grad_(to_maps is not None), past_relu(piece)
            with torch.enable_grad():
                outputs = convolve(slab)
            dense = torch.addcmul(intercept, outputs.movedim(1, -1), slope).contiguous()
            if own.numel():
                maxima, places = (
                    found.movedim(1, -1).flatten(1, 3)
                    for found in functional.max_pool3d(outputs, 2, return_indices=True)
                )
                own = own.flatten(1, 3)
                to_scale += maxima.sub_(mean).mul_(own).sum(dim=(0, 1))
                dense.flatten(1, 3).scatter_add_(1, places, own.mul_(gain))
            outputs.backward(dense.movedim(-1, 1), retain_graph=True)
            if to_maps is not None and slab.grad is not None:
                piece.add(slab.grad, to_maps)
        assert signed.grad is not None
        to_weight = signed.grad * sign.view(-1, 1, 1, 1, 1)
        return to_maps, to_weight, to_scale * sign * precision, to_shift, None


def _differentiable(context: Any, gradient: Tensor) -> list[Tensor | None]:
    """The plain layers' gradients, for a method that differentiates them again."""
    maps, weight, scale, shift = given = context.saved_tensors[:4]
    outputs = functional.conv3d(maps, weight, padding=1)
    outputs = functional.batch_norm(outputs, None, None, scale, shift, True, eps=context.eps)
    wanted = list(itertools.compress(given, context.needs_input_grad))
    result = functional.max_pool3d(outputs, 2).relu()
    found = iter(torch.autograd.grad(result, wanted, gradient, create_graph=True))
    return [next(found) if needed else None for needed in context.needs_input_grad[:4]]


def _sign(scale: Tensor) -> Tensor:
    return torch.where(scale < 0, -1, 1).to(scale)


class _Piece:
    """Some samples' output slices from `first` to before `last`."""

    def __init__(self, samples: slice, first: int, last: int, depth: int) -> None:
        self._pooled = samples, slice(first // 2, last // 2)
        self._inputs = samples, slice(None), slice(max(first - 1, 0), last + 1)
        self._padding = (0, 0, 0, 0, int(first == 0), int(last == depth))

    def pooled(self, whole: Tensor) -> Tensor:
        return whole[self._pooled]

    def slab(self, maps: Tensor) -> Tensor:
        """Its input slices, and one more on either side."""
        return functional.pad(maps[self._inputs], self._padding)

    def add(self, slab: Tensor, maps: Tensor) -> None:
        maps[self._inputs] += slab[:, :, self._padding[4] : slab.shape[2] - self._padding[5]]


def _pieces(maps: Tensor, channels: int) -> Iterator[_Piece]:
    depth, area = maps.shape[2], maps[0, 0, 0].numel() * channels
    slices = TILE * max(1, PIECE_VALUES // (TILE * area))
    samples = max(1, slices // depth)
    for start, first in itertools.product(range(0, len(maps), samples), range(0, depth, slices)):
        yield _Piece(slice(start, start + samples), first, min(first + slices, depth), depth)
