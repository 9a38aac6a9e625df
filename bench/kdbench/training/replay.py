"""A teacher's outputs, computed once and replayed to all its students.

The students share a stream, so each sees the same augmented sample in the same epoch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from kdbench.files import atomic
from kdbench.methods.base import Output
from kdbench.training.batches import Batches, Stream, each_input
from kdbench.training.network import Network
from kdbench.training.recipe import Recipe


@dataclass(frozen=True)
class Replay:
    """One file for each epoch, so that recording resumes and a student holds one at a time."""

    folder: Path
    part: Batches

    def record(
        self, teacher: Network, stream: Stream, recipe: Recipe, report: Callable[[int], None]
    ) -> None:
        for epoch in range(1, recipe.epochs + 1):
            if not self._file(epoch).exists():
                noise = stream.noise(self.part, epoch)
                output = teacher.outputs(each_input(self.part, recipe.batch_size, noise))
                with atomic(self._file(epoch)) as partial:
                    torch.save(vars(output), partial)
                report(epoch)

    def __call__(self, epoch: int) -> Output:
        device = self.part.targets.device
        return Output(**torch.load(self._file(epoch), map_location=device, weights_only=True))

    def _file(self, epoch: int) -> Path:
        # Without augmentation, every epoch is the same.
        return self.folder / f"epoch-{epoch if self.part.noise_width else 1}.pt"
