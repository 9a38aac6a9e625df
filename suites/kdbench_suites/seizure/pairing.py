"""The window that the teacher sees for each of a student's training windows."""

import numpy as np
import pandas as pd

from kdbench_suites.seizure.frames import WINDOW_SECONDS
from kdbench_suites.seizure.protocols import Split
from kdbench_suites.seizure.timeline import Timeline
from kdbench_suites.seizure.windows import (
    ICTAL,
    INTERICTAL,
    NOT_RECORDED,
    PREICTAL,
    distance_to,
    recording_of,
)


def paired_windows(
    timeline: Timeline, split: Split, offset_seconds: int, onset: bool
) -> pd.DataFrame:
    """A row for each training window. Where `present` is false, it is the student's own window."""
    own = split.of("train", INTERICTAL, PREICTAL)
    times = own["time"].to_numpy() + offset_seconds
    present = np.ones(len(own), dtype=bool)
    if onset:
        for seizure in own.loc[own["kind"] == PREICTAL, "seizure"].unique():
            rows, ictal = (own["seizure"] == seizure).to_numpy(), split.of("train", ICTAL)
            starts = ictal.loc[ictal["seizure"] == seizure, "time"].to_numpy()
            if len(starts):
                times[rows] = starts[np.abs(starts - timeline.seizures[seizure].onset).argmin()]
            else:
                present[rows] = False
    recordings = recording_of(timeline, times)
    present &= (recordings != NOT_RECORDED) & ~_held_out(split, times)
    return own.assign(
        time=np.where(present, times, own["time"]),
        recording=np.where(present, recordings, own["recording"]),
        present=present,
    )


def _held_out(split: Split, times: np.ndarray) -> np.ndarray:
    """Whether each window touches validation or test time."""
    held = split.windows[split.windows["part"] != "train"]
    touches = (distance_to(times, held["time"].to_numpy()) < 0) | (
        times + WINDOW_SECONDS > split.cut
    )
    # The unlabelled time between a held-out seizure's windows is held out with them.
    for _, episode in held[held["episode"] > 0].groupby(["part", "episode"]):
        first, last = episode["time"].min(), episode["time"].max()
        touches |= (times > first - WINDOW_SECONDS) & (times < last + WINDOW_SECONDS)
    return np.asarray(touches)
