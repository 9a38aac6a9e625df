"""A teacher's outputs, computed once and replayed to all its students.

The students share a stream, so each sees the same augmented sample in the same epoch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from kdbench.methods.base import Lesson
from kdbench.training.batches import Batches, Stream, each_input
from kdbench.training.network import Network
from kdbench.training.recipe import Recipe
from kdbench.training.storage import save_tensors


@dataclass(frozen=True)
class Replay:
    """One file for each epoch, so that recording resumes and a student holds one at a time."""

    folder: Path
    augmented: bool
    device: torch.device

    def record(
        self,
        teacher: Network,
        part: Batches,
        stream: Stream,
        recipe: Recipe,
        report: Callable[[int], None],
    ) -> None:
        present = torch.ones_like(part.targets) if part.present is None else part.present.float()
        for epoch in range(1, recipe.epochs + 1):
            if not self._file(epoch).exists():
                noise = stream.noise(part, epoch)
                output = teacher.outputs(each_input(part, recipe.batch_size, noise))
                kept = {name: values * present[:, None] for name, values in vars(output).items()}
                save_tensors(self._file(epoch), kept | {"present": present})
                report(epoch)

    def __call__(self, epoch: int) -> Lesson:
        return Lesson(**torch.load(self._file(epoch), map_location=self.device, weights_only=True))

    @classmethod
    def for_part(cls, folder: Path, part: Batches) -> "Replay":
        return cls(folder, part.noise_width > 0, part.targets.device)

    def _file(self, epoch: int) -> Path:
        # Without augmentation, every epoch is the same.
        return self.folder / f"epoch-{epoch if self.augmented else 1}.pt"
