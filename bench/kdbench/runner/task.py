"""What a task is: how a problem's data is read, split, batched and scored."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from kdbench.errors import UserError
from kdbench.metrics import Metric
from kdbench.registry import Component, Kind
from kdbench.settings import Settings

if TYPE_CHECKING:
    import torch

    from kdbench.runner.applying import Asked, Trained
    from kdbench.runner.downloads import Order
    from kdbench.runner.preparation import Preparation
    from kdbench.training.batches import Batches

OK = "ok"


@dataclass(frozen=True)
class Part:
    """The training, validation or test part of a fold. It travels to workers as a pickle."""

    # A row for each sample: `sample`, `group`, `target`, and any columns of the task's own.
    samples: pd.DataFrame
    # Changes whenever a sample's name, input or target does.
    digest: str
    input_shape: tuple[int, ...]
    open: Callable[[torch.device], Batches]
    # How many samples an epoch draws, if not all. Only estimates of time use it.
    drawn: int | None = None


@dataclass(frozen=True)
class Fold:
    name: str
    train: Part
    validation: Part
    test: Part
    # The same split of other problems, which teachers learn. See `CodingMethod.view`.
    views: Mapping[str, Fold] = field(default_factory=dict)
    # From a method's `pairing()` to the teacher's input for each training sample.
    pair: Callable[..., Part] | None = None

    def view(self, name: str) -> Fold:
        return self.views[name] if name else self

    def paired(self, pairing: Mapping[str, Any]) -> Part:
        if not pairing:
            return self.train
        if self.pair is None:
            raise UserError("This task has no other inputs to pair its samples with.")
        return self.pair(**pairing)

    @property
    def parts(self) -> dict[str, Part]:
        return {"train": self.train, "validation": self.validation, "test": self.test}


@dataclass(frozen=True)
class Dataset:
    """Prepared data, split into folds."""

    folds: Sequence[Fold]
    # Changes with any sample's input or columns, and not with the split.
    digest: str
    simulated: bool
    # For the head of a table: how the data was split, and why its scores may flatter, if they do.
    protocol: str
    caveat: str = ""
    # By `sample`, what else `Task.apply` needs to know of one, such as a digest to recognise it by.
    identities: pd.DataFrame | None = None


@dataclass(frozen=True)
class Inspection:
    """A row for each thing found, with a `status` that is `ok` or the reason to leave it out."""

    table: pd.DataFrame
    summary: str


class Task(Component, ABC):
    """Suite files that lie beside a task's module, in a package, are its built-in suites."""

    kind: ClassVar[Kind] = "task"
    # What methods and backbones may ask for in their `needs`.
    traits: ClassVar[frozenset[str]]
    baseline: ClassVar[str]
    # The method that derived methods, such as `tf-kd`, build on by default.
    base: ClassVar[str]
    # Floors that join every comparison, whichever methods are asked for.
    always: ClassVar[tuple[str, ...]] = ()
    # The first one picks the best epoch, ranks the methods and is tested.
    metrics: ClassVar[tuple[Metric, ...]]
    # What is predicted, for the axes of figures.
    target: ClassVar[str] = "target"
    # What a `group` of samples is. Groups are the pairs in tests of significance.
    group: ClassVar[str]
    # The column of the predictions that a row's scores are averaged over, such as the patient.
    unit: ClassVar[str] = "fold"
    # The columns that the first metric is also broken down by, such as the site.
    breakdowns: ClassVar[tuple[str, ...]] = ()
    # The columns that `details` and figures read. Imported predictions may lack them.
    columns: ClassVar[tuple[str, ...]] = ()
    # For each value that `details` gives: its heading in the terminal, and its decimals.
    detail_headings: ClassVar[dict[str, tuple[str, int]]] = {}
    detail_title: ClassVar[str] = ""
    detail_notes: ClassVar[tuple[str, ...]] = ()
    # The columns of the predictions, and keys of a suite, that could tell who a person is.
    identifying: ClassVar[tuple[str, ...]] = ("sample", "group")
    # The suite's tables that belong to the task: `data`, `protocol` and `augmentation`.
    sections: ClassVar[dict[str, type[Settings]]]
    # False for a task that brings its own data.
    reads_files: ClassVar[bool] = True
    # By a dataset's name, what fetches it.
    downloads: ClassVar[dict[str, Callable[[Order], None]]] = {}
    # The suite that `kdbench demo` runs on what `simulate` writes.
    demo: ClassVar[str | None] = None

    def __init__(self, **sections: Any) -> None:
        vars(self).update(sections)

    @abstractmethod
    def inspect(self, sources: Sequence[Path]) -> Inspection:
        """What the sources hold, from tables and headers alone."""

    @abstractmethod
    def prepare(self, sources: Sequence[Path], preparation: Preparation) -> Any:
        """Turn the sources into cached arrays, and return whatever `split` needs."""

    @abstractmethod
    def split(self, prepared: Any) -> Dataset:
        """The folds under the suite's protocol."""

    @classmethod
    @abstractmethod
    def describe(cls, samples: pd.DataFrame) -> str:
        """A few words on the scored samples, for the head of a table."""

    @classmethod
    def score(cls, predictions: pd.DataFrame) -> dict[str, float]:
        """Every metric of one job's predictions."""
        columns = predictions["target"].to_numpy(float), predictions["prediction"].to_numpy(float)
        return {metric.name: metric.compute(*columns) for metric in cls.metrics}

    @classmethod
    def calibrated(cls, predictions: pd.DataFrame, validation: pd.DataFrame) -> pd.DataFrame:
        """One job's predictions, with any columns that are chosen on its validation data."""
        return predictions

    @classmethod
    def details(cls, predictions: pd.DataFrame) -> dict[str, float]:
        """Figures beside the metrics, from calibrated predictions of one job or a whole row."""
        return {}

    @classmethod
    def score_groups(cls, predictions: pd.DataFrame) -> pd.Series:
        """The first metric of one method's predictions, by group, fold and seed."""
        keys, compute = ["group", "fold", "seed"], cls.metrics[0].compute
        cells = predictions.groupby(keys, observed=True).indices
        targets, values = (predictions[name].to_numpy(float) for name in ("target", "prediction"))
        scores = [compute(targets[at], values[at]) for at in cells.values()]
        return pd.Series(scores, pd.MultiIndex.from_tuples(cells, names=keys))

    def apply(
        self,
        inputs: Sequence[Path],
        models: Sequence[Trained],
        asked: Asked,
        preparation: Preparation,
    ) -> pd.DataFrame:
        """What `predict` prints of new inputs: at least their `path` and a `prediction`."""
        raise UserError(f"The task '{self.name}' does not say how to read new inputs.")

    @classmethod
    def simulate(cls, folder: Path) -> Path:
        """Write simulated data, always the same, and return the source to read it from."""
        raise NotImplementedError
