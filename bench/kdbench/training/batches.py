"""What the loop needs of a task's data, and the random stream that draws batches from it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from kdbench.hashing import derive_seed


class Batches(ABC):
    """One part of a fold, ready on the training device. Indices are on that device too."""

    # (samples,) float32.
    targets: Tensor
    # One sample's shape, channels first.
    input_shape: tuple[int, ...]
    # How many random numbers the augmentation of one sample takes.
    noise_width: int = 0

    def __len__(self) -> int:
        return len(self.targets)

    @abstractmethod
    def inputs(self, indices: Tensor) -> Tensor:
        """(batch, *input_shape), float32."""

    def augmented(self, indices: Tensor, noise: Tensor) -> Tensor:
        """The inputs, varied by nothing but `noise`: (batch, noise_width), uniform in [0, 1)."""
        return self.inputs(indices)

    def order(self, generator: torch.Generator) -> Tensor:
        """The samples of one epoch, on the CPU."""
        return torch.randperm(len(self), generator=generator)

    def in_order(self, batch_size: int) -> tuple[Tensor, ...]:
        return tuple(torch.arange(len(self), device=self.targets.device).split(batch_size))


@dataclass(frozen=True)
class Stream:
    """All the chance in a training: initial weights, batch order and augmentation.

    Methods on one stream meet the same samples in the same form, so comparisons are paired.
    Students have their own, so that they do not start from their teacher's initial weights.
    """

    fold: str
    seed: int
    student: bool

    def seed_for(self, *purpose: str | int) -> int:
        return derive_seed(self.fold, self.seed, self.student, *purpose)

    def noise(self, part: Batches, epoch: int) -> Tensor:
        """Row i augments sample i, whichever batch it falls in."""
        generator = torch.Generator().manual_seed(self.seed_for("noise", epoch))
        return torch.rand(len(part), part.noise_width, generator=generator).to(part.targets.device)

    def batches(self, part: Batches, epoch: int, batch_size: int) -> tuple[Tensor, ...]:
        """Batches of even size, since a small last one would upset batch norm."""
        order = part.order(torch.Generator().manual_seed(self.seed_for("order", epoch)))
        count = max(1, min(math.ceil(len(order) / batch_size), len(order) // 2))
        return order.to(part.targets.device).tensor_split(count)


def each_input(part: Batches, batch_size: int, noise: Tensor | None = None) -> Iterator[Tensor]:
    """The whole part in its own order, augmented if there is `noise`."""
    for indices in part.in_order(batch_size):
        yield part.inputs(indices) if noise is None else part.augmented(indices, noise[indices])
