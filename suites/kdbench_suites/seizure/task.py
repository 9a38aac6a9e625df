"""The seizure task. Scoring needs neither MNE nor torch, so those are imported late."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from kdbench.hashing import digest
from kdbench.metrics import AUC
from kdbench.registry import register
from kdbench.runner.task import OK, Dataset, Fold, Inspection, Task
from kdbench.settings import Settings
from kdbench_suites.seizure.alarms import alarm_figures, choose_threshold
from kdbench_suites.seizure.settings import Data, Protocol

if TYPE_CHECKING:
    from kdbench.runner.applying import Asked, Trained
    from kdbench.runner.downloads import Order
    from kdbench.runner.preparation import Preparation
    from kdbench_suites.seizure.preparation import Prepared

CONFOUNDED = (
    "Confounded with time: test data does not all come after training data, so drift alone "
    "can give a high AUC. Compare with `clock`, which reads no EEG."
)


def _download(order: Order) -> None:
    from kdbench_suites.seizure.download import download_chbmit

    download_chbmit(order)


@register
class SeizureForecasting(Task):
    """Whether a seizure is 5 to 35 minutes away, from 30 s of one patient's EEG."""

    name = "seizure"
    version = 1
    citation = "Gunasekaran et al. 2024, Knowledge Distillation Through Time"
    traits = frozenset({"two classes", "timelines", "spectrograms", "eeg"})
    baseline = base = "cross-entropy"
    group = "patient"
    unit = "case"
    breakdowns = ("case",)
    columns = ("time", "seizure", "threshold")
    downloads = {"chbmit": _download}
    demo = "seizure-demo"
    identifying = ("sample", "group", "case", "fold", "data.cases")
    metrics = (AUC,)
    # It shows in every table how much of a score the split gives away.
    always = ("clock",)
    detail_title = "Alarms, against chance at the same false alarm rate"
    detail_notes = (
        "p allows for one more false alarm than was seen, so it stays high over few hours.",
    )
    detail_headings: ClassVar[dict[str, tuple[str, int]]] = {
        "seizures": ("seizures", 0),
        "warned": ("warned", 1),
        "warned_by_chance": ("by\nchance", 1),
        "p_chance": ("p", 3),
        "false_alarms_per_hour": ("false\nper h", 2),
        "interictal_hours": ("over\nhours", 1),
        "time_in_warning": ("% time\nwarned", 1),
    }
    sections: ClassVar[dict[str, type[Settings]]] = {"data": Data, "protocol": Protocol}
    data: Data
    protocol: Protocol

    def inspect(self, sources: Sequence[Path]) -> Inspection:
        from kdbench_suites.seizure.cases import read_cases
        from kdbench_suites.seizure.preparation import assess

        cases = read_cases(sources, self.data)
        table = pd.DataFrame(assess(case, self.data, self.protocol).row() for case in cases)
        summary = (
            f"Found {table['files'].sum()} files with {table['hours'].sum():.0f} hours and "
            f"{table['seizures'].sum()} seizures. {(table['status'] == OK).sum()} of {len(table)} "
            f"cases can be used under `{self.protocol.name}`."
        )
        return Inspection(table, summary)

    def prepare(self, sources: Sequence[Path], preparation: Preparation) -> Prepared:
        from kdbench_suites.seizure.cases import read_cases
        from kdbench_suites.seizure.preparation import prepare_cases

        return prepare_cases(read_cases(sources, self.data), self.data, self.protocol, preparation)

    def split(self, prepared: Prepared) -> Dataset:
        from kdbench_suites.seizure.folds import CaseFolds

        folds: list[Fold] = []
        content: list[Any] = []
        for one in prepared.cases:
            assert one.timeline
            maker = CaseFolds(one.case, one.timeline, prepared.spectra, self.data.mains_hz)
            folds += [maker.fold(split) for split in one.splits]
            signals = [
                [found.name, found.start, prepared.spectra[found.path].key]
                for found in one.timeline.recordings
            ]
            content.append(
                [one.case.name, signals, [vars(found) for found in one.timeline.seizures]]
            )
        sources = {
            f"{case}/{name}": key for case, signals, _ in content for name, _, key in signals
        }
        parts = (part for fold in folds for part in (fold.train, fold.validation))
        samples = pd.concat(part.samples["sample"] for part in parts).drop_duplicates()
        return Dataset(
            folds=folds,
            digest=digest(content),
            simulated=any(one.case.simulated for one in prepared.cases),
            protocol=self.protocol.name,
            caveat="" if self.protocol.name == "prospective" else CONFOUNDED,
            identities=samples.to_frame().assign(
                source=samples.str.rpartition("@")[0].map(sources)
            ),
        )

    def apply(
        self,
        inputs: Sequence[Path],
        models: Sequence[Trained],
        asked: Asked,
        preparation: Preparation,
    ) -> pd.DataFrame:
        from kdbench_suites.seizure.applying import apply_to_recordings

        return apply_to_recordings(inputs, models, asked, self.data.mains_hz, preparation)

    @classmethod
    def describe(cls, samples: pd.DataFrame) -> str:
        preictal = samples[samples["target"] == 1]
        seizures = preictal.groupby(["case", "seizure"]).ngroups if "seizure" in samples else ""
        return (
            f"{len(samples) - len(preictal)} interictal windows, and {len(preictal)} before "
            f"{seizures or 'their'} seizures, "
            f"of {samples['group'].nunique()} patient(s)"
        )

    @classmethod
    def calibrated(cls, predictions: pd.DataFrame, validation: pd.DataFrame) -> pd.DataFrame:
        return predictions.assign(threshold=choose_threshold(validation))

    @classmethod
    def details(cls, predictions: pd.DataFrame) -> dict[str, float]:
        return alarm_figures(predictions)

    @classmethod
    def simulate(cls, folder: Path) -> Path:
        from kdbench_suites.seizure.simulator import simulate_patients

        return simulate_patients(folder, patients=2, days=3)
