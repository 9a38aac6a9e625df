"""A case's split as the engine's fold: the student's parts, the detector's, and their pairing."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import pandas as pd

from kdbench.hashing import digest
from kdbench.runner.task import Fold, Part
from kdbench_suites.seizure.batches import Spectrograms, WindowList
from kdbench_suites.seizure.cases import Case
from kdbench_suites.seizure.frames import FRAMES_PER_SECOND, WINDOW_FRAMES, frequencies
from kdbench_suites.seizure.methods import DETECTION
from kdbench_suites.seizure.montage import PAIRS
from kdbench_suites.seizure.pairing import paired_windows
from kdbench_suites.seizure.protocols import Split
from kdbench_suites.seizure.spectra import CachedSpectra
from kdbench_suites.seizure.timeline import Timeline
from kdbench_suites.seizure.windows import ICTAL, INTERICTAL, PREICTAL


@dataclass(frozen=True)
class CaseFolds:
    case: Case
    timeline: Timeline
    spectra: Mapping[Path, CachedSpectra]
    mains_hz: int

    def fold(self, split: Split) -> Fold:
        def parts(positive: str) -> tuple[Part, Part, Part]:
            train, validation, test = (
                self._part(split.of(name, INTERICTAL, positive))
                for name in ("train", "validation", "test")
            )
            return train, validation, test

        @cache
        def pair(offset_seconds: int, onset: bool) -> Part:
            return self._part(paired_windows(self.timeline, split, offset_seconds, onset))

        name = self.case.name + split.suffix
        return Fold(name, *parts(PREICTAL), {DETECTION: Fold(name, *parts(ICTAL))}, pair)

    def _part(self, windows: pd.DataFrame) -> Part:
        recordings = {at: self.timeline.recordings[at] for at in windows["recording"].unique()}
        spectra = {at: self.spectra[recording.path] for at, recording in recordings.items()}

        def each(values: Mapping[int, object]) -> pd.Series:
            return windows["recording"].map(values)

        offsets = windows["time"] - each({at: found.start for at, found in recordings.items()})
        files = each({at: f"{self.case.name}/{found.name}@" for at, found in recordings.items()})
        samples = pd.DataFrame(
            {
                "sample": files + offsets.astype(str),
                "group": self.case.person,
                "target": (windows["kind"] != INTERICTAL).astype(float),
                "case": self.case.name,
                "time": windows["time"],
                "seizure": windows["seizure"],
            }
        ).reset_index(drop=True)
        listed = WindowList(
            arrays=each({at: found.array for at, found in spectra.items()}).tolist(),
            first_frames=(offsets * FRAMES_PER_SECOND).tolist(),
            times=samples["time"].tolist(),
            targets=samples["target"].tolist(),
            frequencies=frequencies(self.mains_hz),
            present=windows["present"].tolist() if "present" in windows else None,
        )
        keys = [found.key for found in spectra.values()]
        return Part(
            samples=samples,
            digest=digest(
                [keys, samples["sample"].tolist(), listed.times, listed.targets, listed.present]
            ),
            input_shape=(len(PAIRS), WINDOW_FRAMES, len(listed.frequencies)),
            open=partial(Spectrograms, listed),
            drawn=2 * int(samples["target"].value_counts().min()),
        )
