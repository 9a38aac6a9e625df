"""The short way to a task of one's own, for data that fits in memory."""

from __future__ import annotations

import hashlib
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from pydantic import Field
from torch import Tensor

from kdbench.errors import UserError
from kdbench.files import atomic
from kdbench.hashing import DIGITS, digest
from kdbench.runner.grouping import dealt_folds, outside_the_test
from kdbench.runner.task import OK, Dataset, Fold, Inspection, Part, Task
from kdbench.settings import Settings
from kdbench.training.batches import Batches

if TYPE_CHECKING:
    from kdbench.runner.preparation import Preparation


@dataclass(frozen=True)
class Arrays:
    # (samples, ...), channels first.
    inputs: ArrayLike
    targets: ArrayLike
    # Samples of one group stay in one fold. By default, each sample is its own.
    groups: ArrayLike | None = None


class CrossValidation(Settings):
    folds: int = Field(default=5, ge=2)
    validation_fraction: float = Field(default=0.15, gt=0, le=0.5)
    seed: int = 0


class Rows(Batches):
    def __init__(self, file: Path, rows: list[int], targets: list[float], on: torch.device) -> None:
        self._values = torch.from_numpy(np.load(file, mmap_mode="r")[rows]).to(on)
        self.targets = torch.tensor(targets, dtype=torch.float32, device=on)
        self.input_shape = tuple(self._values.shape[1:])

    def inputs(self, indices: Tensor) -> Tensor:
        return self._values[indices]

    def scaling(self) -> tuple[Tensor, Tensor]:
        """For each feature of a vector, or each channel of anything larger."""
        over = [0, *range(2, self._values.dim())]
        spread, centre = torch.std_mean(self._values, over, correction=0, keepdim=True)
        return centre, spread.where(spread > 0, 1)


class ArrayTask(Task):
    """Cross-validated by group, and standardised by each fold's training part."""

    reads_files = False
    group = "group"
    sections: ClassVar[dict[str, type[Settings]]] = {"protocol": CrossValidation}
    protocol: CrossValidation

    @abstractmethod
    def load(self, sources: Sequence[Path]) -> Arrays:
        """The data. `sources` holds what the user gives as --data, if anything."""

    def inspect(self, sources: Sequence[Path]) -> Inspection:
        samples = self._read(sources)[1]
        return Inspection(samples.assign(status=OK), f"Using {self.describe(samples)}.")

    def prepare(self, sources: Sequence[Path], preparation: Preparation) -> Any:
        inputs, samples = self._read(sources)
        contents = [hashlib.sha256(row.tobytes()).hexdigest()[:DIGITS] for row in inputs]
        file = preparation.folder / f"{digest([contents, inputs.shape])}.npy"
        if not file.exists():
            with atomic(file) as written:
                np.save(written, inputs)
        return file, inputs.shape[1:], samples, pd.Series(contents)

    def split(self, prepared: Any) -> Dataset:
        (file, shape, samples, contents), protocol = prepared, self.protocol

        def part(chosen: pd.Series) -> Part:
            own = samples[chosen]
            content = [shape, contents[chosen].tolist(), own.to_numpy().tolist()]
            batches = partial(Rows, file, own.index.tolist(), own["target"].tolist())
            return Part(own.reset_index(drop=True), digest(content), shape, batches)

        groups, targets, folds = samples["group"], samples["target"], []
        tested_in = dealt_folds(groups, targets, protocol.folds, protocol.seed)
        for name in map(str, range(protocol.folds)):
            test = tested_in == name
            rest = outside_the_test(
                groups, targets, test, protocol.validation_fraction, protocol.seed, name
            )
            folds.append(Fold(name, part(rest[0]), part(rest[1]), part(test)))
        whole = digest([file.name, samples.to_numpy().tolist()])
        return Dataset(
            folds, whole, False, f"{protocol.folds}-fold cross-validation by {self.group}"
        )

    @classmethod
    def describe(cls, samples: pd.DataFrame) -> str:
        return f"{len(samples)} samples of {samples['group'].nunique()} {cls.group}s"

    def _read(self, sources: Sequence[Path]) -> tuple[np.ndarray, pd.DataFrame]:
        arrays = self.load(sources)
        inputs, targets = np.asarray(arrays.inputs, np.float32), np.asarray(arrays.targets, float)
        names = np.arange(len(inputs)).astype(str)
        groups = names if arrays.groups is None else np.asarray(arrays.groups).astype(str)
        if inputs.ndim < 2 or not targets.shape == groups.shape == names.shape:
            raise UserError(
                f"load() gives inputs {inputs.shape}, targets {targets.shape} and groups "
                f"{groups.shape}. They have to be (samples, ...), (samples,) and (samples,)."
            )
        if not (np.isfinite(inputs).all() and np.isfinite(targets).all()):
            raise UserError("load() gives values that are not finite. Drop or fill them.")
        if "two classes" in self.traits and set(targets) != {0, 1}:
            raise UserError("With the trait 'two classes', the targets have to be 0 and 1.")
        return inputs, pd.DataFrame({"sample": names, "group": groups, "target": targets})
