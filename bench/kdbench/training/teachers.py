"""A frozen teacher's outputs: replayed from files, or computed at each step."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from kdbench.methods.base import Lesson, Method
from kdbench.training.batches import Batches, Stream, each_input
from kdbench.training.network import Network
from kdbench.training.recipe import Recipe
from kdbench.training.storage import is_whole, save_tensors

# From a batch's indices, and the augmented inputs that the student sees.
Lessons = Callable[[Tensor, Tensor], Lesson]


class Teacher(Protocol):
    def lessons(self, method: Method, epoch: int, noise: Tensor) -> Lessons: ...


@dataclass(frozen=True)
class Live:
    """For feature maps, which are too large to store."""

    network: Network
    # What it is shown, if not the student's own inputs.
    pairs: Batches | None = None

    def lessons(self, method: Method, epoch: int, noise: Tensor) -> Lessons:
        @torch.no_grad()
        def lesson(indices: Tensor, inputs: Tensor) -> Lesson:
            present = torch.ones(len(indices), device=indices.device)
            if self.pairs is not None:
                inputs = self.pairs.augmented(indices, noise[indices])
                present = _present(self.pairs)[indices]
            output = self.network.eval()(inputs, maps=True)
            logits, features, *maps = (
                values * present.view(-1, *[1] * (values.dim() - 1))
                for values in (output.logits, output.features, *output.maps)
            )
            return method.adapt(Lesson(logits, features, present, maps=maps))

        return lesson


def _present(part: Batches) -> Tensor:
    return torch.ones_like(part.targets) if part.present is None else part.present.float()


@dataclass(frozen=True)
class Replay:
    """Computed once for all students, which share a stream and so see the same augmented samples.

    There is a file for each epoch, so that recording resumes and a student holds one at a time.
    """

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
        present = _present(part)
        for epoch in range(1, recipe.epochs + 1 if self.augmented else 2):
            if not is_whole(self._file(epoch)):
                noise = stream.noise(part, epoch)
                output = teacher.outputs(each_input(part, recipe.batch_size, noise))
                kept = {
                    name: values * present[:, None]
                    for name, values in (("logits", output.logits), ("features", output.features))
                }
                save_tensors(self._file(epoch), kept | {"present": present})
                report(epoch)

    def __call__(self, epoch: int) -> Lesson:
        return Lesson(**torch.load(self._file(epoch), map_location=self.device, weights_only=True))

    def lessons(self, method: Method, epoch: int, noise: Tensor) -> Lessons:
        whole = method.adapt(self(epoch))
        return lambda indices, inputs: whole.of(indices)

    @classmethod
    def for_part(cls, folder: Path, part: Batches) -> "Replay":
        return cls(folder, part.noise_width > 0, part.targets.device)

    def _file(self, epoch: int) -> Path:
        # Without augmentation, every epoch is the same.
        return self.folder / f"epoch-{epoch if self.augmented else 1}.pt"
