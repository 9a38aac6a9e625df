"""The labelled 30 s windows of a timeline. None spans a gap, as each lies in one recording."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kdbench_suites.seizure.frames import WINDOW_SECONDS
from kdbench_suites.seizure.timeline import Span, Timeline

INTERICTAL, PREICTAL, ICTAL = "interictal", "preictal", "ictal"
NO_SEIZURE = NOT_RECORDED = -1


def labelled_windows(timeline: Timeline) -> pd.DataFrame:
    """In time order: `time` (the start, in whole seconds), `recording`, `kind` and `seizure`."""
    spans = [(span, INTERICTAL, NO_SEIZURE, WINDOW_SECONDS) for span in timeline.interictal]
    spans += [
        (timeline.seizures[at].preictal, PREICTAL, at, WINDOW_SECONDS) for at in timeline.usable
    ]
    for index, seizure in enumerate(timeline.seizures):
        if seizure.certain:
            # A window holds half of the seizure, or the seizure half of the window.
            reach = WINDOW_SECONDS - min(seizure.end - seizure.onset, WINDOW_SECONDS) / 2
            spans.append(((seizure.onset - reach, seizure.end + reach), ICTAL, index, 1))
    rows = [
        (time, recording, kind, seizure)
        for span, kind, seizure, stride in spans
        for recording, piece in timeline.recorded(span)
        for time in _starts(piece, stride)
    ]
    windows = pd.DataFrame(rows, columns=["time", "recording", "kind", "seizure"])
    return windows.drop_duplicates("time").sort_values("time", ignore_index=True)


def recording_of(timeline: Timeline, times: NDArray[np.int64]) -> NDArray[np.int64]:
    """For windows that start at these times, the recording that holds all of each."""
    starts = np.array([recording.start for recording in timeline.recordings])
    ends = np.array([recording.end for recording in timeline.recordings])
    latest = starts.searchsorted(times, "right") - 1
    return np.where((latest >= 0) & (times + WINDOW_SECONDS <= ends[latest]), latest, NOT_RECORDED)


def distance_to(times: NDArray[np.int64], others: NDArray[np.int64]) -> NDArray[np.float64]:
    """The seconds between each window and the nearest of `others`. Negative where they overlap."""
    padded = np.r_[-np.inf, np.sort(others), np.inf]
    after = padded.searchsorted(times)
    return np.asarray(np.minimum(times - padded[after - 1], padded[after] - times) - WINDOW_SECONDS)


def _starts(span: Span, stride: int) -> range:
    return range(math.ceil(span[0]), math.floor(span[1]) - WINDOW_SECONDS + 1, stride)
