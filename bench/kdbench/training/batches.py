"""What the loop needs of a task's data, and the random stream that draws batches from it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from kdbench.hashing import derive_seed

# Larger parts are read from their files, where the system's cache serves all workers at once.
RESIDENT_CPU_BYTES = 5e7
RESIDENT_GPU_SHARE = 0.4


class Batches(ABC):
    """One part of a fold, ready on the training device. Indices are on that device too."""

    # (samples,) float32.
    targets: Tensor
    # One sample's shape, channels first.
    input_shape: tuple[int, ...]
    # How many random numbers the augmentation of one sample takes.
    noise_width: int = 0
    # (samples,) bool, where these are a teacher's inputs and some students' samples have none.
    present: Tensor | None = None

    def __len__(self) -> int:
        return len(self.targets)

    @abstractmethod
    def inputs(self, indices: Tensor) -> Tensor:
        """(batch, *input_shape), float32."""

    def augmented(self, indices: Tensor, noise: Tensor) -> Tensor:
        """The inputs, varied by nothing but `noise`: (batch, noise_width), uniform in [0, 1)."""
        return self.inputs(indices)

    def scaling(self) -> tuple[Tensor, Tensor] | None:
        """The mean and spread to standardise inputs by, if any. Only training parts are asked."""
        return None

    def order(self, generator: torch.Generator) -> Tensor:
        """The samples of one epoch, on the CPU."""
        return torch.randperm(len(self), generator=generator)

    def in_order(self, batch_size: int) -> tuple[Tensor, ...]:
        return tuple(torch.arange(len(self), device=self.targets.device).split(batch_size))


class StoredBatches(Batches):
    """Samples that lie in files, in 16 bits. They are kept on the device if there is room."""

    def __init__(self, targets: Sequence[float], device: torch.device) -> None:
        self.targets = torch.tensor(targets, dtype=torch.float32, device=device)
        first = self.read(0)
        self.input_shape = tuple(first.shape)
        self._resident = None
        if len(self) * first.nbytes <= _room(device):
            self._resident = torch.empty(len(self), *first.shape, dtype=first.dtype, device=device)
            for index in range(len(self)):
                self._resident[index] = self.read(index)

    @abstractmethod
    def read(self, index: int) -> Tensor:
        """One sample, on the CPU."""

    def inputs(self, indices: Tensor) -> Tensor:
        if self._resident is not None:
            return self._resident[indices].float()
        return (
            torch.stack([self.read(index) for index in indices.tolist()]).to(indices.device).float()
        )


def _room(device: torch.device) -> float:
    if device.type == "cuda":
        return RESIDENT_GPU_SHARE * torch.cuda.mem_get_info(device)[0]
    return RESIDENT_CPU_BYTES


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
