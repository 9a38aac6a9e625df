"""The brain-age task. Scoring needs no imaging library or torch, so those are imported late."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from kdbench.errors import UserError
from kdbench.hashing import digest
from kdbench.metrics import MAE, PCC, Metric, Values
from kdbench.registry import register
from kdbench.runner.display import say
from kdbench.runner.task import OK, Dataset, Fold, Inspection, Part, Task
from kdbench.settings import Settings
from kdbench_suites.brain_age.grid import grid_shape
from kdbench_suites.brain_age.settings import Augmentation, Data, Protocol
from kdbench_suites.brain_age.splits import describe_protocol, split_cohort

if TYPE_CHECKING:
    from kdbench.runner.applying import Asked, Trained
    from kdbench.runner.downloads import Order
    from kdbench.runner.preparation import Preparation

CS_YEARS = 5
DEMO_SUBJECTS = 110
# Of the scans that are left out for one reason.
NAMED = 20
OPTIMISTIC = (
    "Optimistic: folds are split by scan and the best epoch is chosen on the reported fold, "
    "so these errors are too low."
)


def cumulative_score(ages: Values, predictions: Values) -> float:
    """The percentage of errors of five years or less. Rounding keeps 35.2 − 30.2 among them."""
    return float(100 * (np.abs(predictions - ages).round(12) <= CS_YEARS).mean())


def error_slope(ages: Values, predictions: Values) -> float:
    """Of the error against age: 0 is unbiased, and −1 gives everyone the same age."""
    return float(np.polyfit(ages, predictions - ages, 1)[0]) if np.ptp(ages) else np.nan


def _download(order: Order) -> None:
    from kdbench_suites.brain_age.download import download_ixi

    download_ixi(order)


@register
class BrainAge(Task):
    """Age from a T1-weighted MRI scan of the brain."""

    name = "brain-age"
    version = 1
    citation = "Yang et al., Regularizing Brain Age Prediction via Gated Knowledge Distillation"
    traits = frozenset({"numeric targets", "volumes"})
    baseline = "regression"
    base = "ldl"
    group = "subject"
    target = "age"
    breakdowns = ("dataset", "site")
    downloads = {"ixi": _download}
    demo = "brain-age-demo"
    metrics = (
        MAE,
        PCC,
        Metric("cs", cumulative_score, higher_is_better=True, decimals=1),
        Metric("slope", error_slope, higher_is_better=True),
    )
    sections: ClassVar[dict[str, type[Settings]]] = {
        "data": Data,
        "protocol": Protocol,
        "augmentation": Augmentation,
    }
    data: Data
    protocol: Protocol
    augmentation: Augmentation

    def inspect(self, sources: Sequence[Path]) -> Inspection:
        from kdbench_suites.brain_age.cohort import read_cohort, summarise

        cohort = read_cohort(sources, self.data)
        return Inspection(
            cohort[["path", "subject", "site", "age", "status", "dataset"]], summarise(cohort)
        )

    def prepare(self, sources: Sequence[Path], preparation: Preparation) -> pd.DataFrame:
        from kdbench_suites.brain_age.cohort import read_cohort, summarise
        from kdbench_suites.brain_age.preprocessing.prepare import prepare_cohort

        cohort = prepare_cohort(read_cohort(sources, self.data), self.data, preparation)
        for status, names in cohort[cohort["status"] != OK].groupby("status", sort=False)["sample"]:
            more = f" and {len(names) - NAMED} more (see `inspect`)" if len(names) > NAMED else ""
            say(f"Left out {', '.join(names[:NAMED])}{more}: {status}", "yellow")
        if not (cohort["status"] == OK).any():
            raise UserError("No scan can be used. The lines above give each one's reason.")
        say(summarise(cohort))
        return cohort[cohort["status"] == OK]

    def split(self, prepared: pd.DataFrame) -> Dataset:
        folds = [
            Fold(
                split.name,
                train=self._part(prepared[split.train]),
                validation=self._part(prepared[split.validation]),
                test=self._part(prepared[split.test]),
            )
            for split in split_cohort(prepared, self.protocol)
        ]
        return Dataset(
            folds=folds,
            # Prepared arrays can differ in their last bits from one processor to another.
            digest=self._digest(prepared, "source", "subject", "site", "dataset"),
            simulated=bool(prepared["simulated"].any()),
            protocol=describe_protocol(prepared, self.protocol),
            caveat=OPTIMISTIC if self.protocol.name == "optimistic" else "",
            identities=prepared[["sample", "person", "source", "digest", "shape", "preprocessed"]],
        )

    def apply(
        self,
        inputs: Sequence[Path],
        models: Sequence[Trained],
        asked: Asked,
        preparation: Preparation,
    ) -> pd.DataFrame:
        from kdbench_suites.brain_age.applying import apply_to_scans

        return apply_to_scans(inputs, models, asked, self.data, preparation)

    def _part(self, scans: pd.DataFrame) -> Part:
        from kdbench_suites.brain_age.volumes import Volumes

        samples = scans[["sample", "subject", "age", "site", "dataset"]].reset_index(drop=True)
        return Part(
            samples=samples.rename(columns={"subject": "group", "age": "target"}),
            digest=self._digest(scans, "digest"),
            input_shape=(1, *grid_shape(self.data.voxel_mm, self.data.crop_mm)),
            open=partial(
                Volumes, list(scans["array"]), list(scans["age"]), self.data, self.augmentation
            ),
        )

    def _digest(self, scans: pd.DataFrame, content: str, *columns: str) -> str:
        rows = scans[["sample", content, "age", *columns]].to_numpy().tolist()
        return digest([rows, self.data.crop_mm])

    @classmethod
    def describe(cls, samples: pd.DataFrame) -> str:
        ages = samples["target"]
        return (
            f"{len(samples)} scans of {samples['group'].nunique()} subjects "
            f"aged {ages.min():.0f} to {ages.max():.0f}"
        )

    @classmethod
    def score_groups(cls, predictions: pd.DataFrame) -> pd.Series:
        errors = predictions.assign(error=(predictions["prediction"] - predictions["target"]).abs())
        return errors.groupby(["group", "fold", "seed"])["error"].mean()

    @classmethod
    def simulate(cls, folder: Path) -> Path:
        from kdbench_suites.brain_age.simulator import simulate_cohort

        return simulate_cohort(folder, DEMO_SUBJECTS)
