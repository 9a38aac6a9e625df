"""Splitting one case's windows into training, validation and test parts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kdbench_suites.seizure.cases import NoTimeline
from kdbench_suites.seizure.frames import WINDOW_SECONDS
from kdbench_suites.seizure.settings import Protocol
from kdbench_suites.seizure.timeline import HOUR, MINUTE, Timeline
from kdbench_suites.seizure.windows import (
    ICTAL,
    INTERICTAL,
    PREICTAL,
    distance_to,
    labelled_windows,
)

TEST_SHARE, VALIDATION_SHARE = 0.35, 0.2
PARTS_APART = 5 * MINUTE
PARTS = ("test", "validation", "train")


@dataclass(frozen=True)
class Split:
    # Tells apart the folds of one case. Empty where it has only one.
    suffix: str
    # The labelled windows that are used, each with its `part`.
    windows: pd.DataFrame
    # Under `prospective`, nothing from this time on may reach training.
    cut: float = math.inf

    def of(self, part: str, *kinds: str) -> pd.DataFrame:
        return self.windows[(self.windows["part"] == part) & self.windows["kind"].isin(kinds)]

    def counts(self) -> str:
        return ", ".join(
            f"{part} "
            + " / ".join(str(len(self.of(part, kind))) for kind in (INTERICTAL, PREICTAL, ICTAL))
            for part in reversed(PARTS)
        )


def split_timeline(timeline: Timeline, protocol: Protocol) -> list[Split]:
    """Raises NoTimeline where the case has too little of a class."""
    hours = timeline.recorded_seconds(timeline.interictal) / HOUR
    if hours < protocol.interictal_hours:
        raise NoTimeline(
            f"too little interictal time: {hours:.1f} h lie 4 h from every seizure, "
            f"and {protocol.interictal_hours:g} h are needed"
        )
    if len(timeline.usable) < 2:
        raise NoTimeline(f"too few usable seizures: {len(timeline.usable)}, and 2 are needed")
    windows = labelled_windows(timeline)
    windows["episode"] = _episodes(timeline, windows)
    splits = [
        Split(suffix, _apart(_assign(windows, test)), cut)
        for suffix, test, cut in _test_parts(timeline, windows, protocol)
    ]
    for split in splits:
        needs = [(part, kind) for part in PARTS for kind in (INTERICTAL, PREICTAL)]
        for part, kind in [*needs, ("train", ICTAL)]:
            if split.of(part, kind).empty:
                raise NoTimeline(f"its {part} part would have no {kind} window")
    return splits


def _episodes(timeline: Timeline, windows: pd.DataFrame) -> pd.Series:
    """For a seizure's windows, the count of usable seizures up to it. 0 for all other windows."""
    return pd.Series(np.searchsorted(timeline.usable, windows["seizure"], "right"))


def _test_parts(
    timeline: Timeline, windows: pd.DataFrame, protocol: Protocol
) -> Iterator[tuple[str, pd.Series, float]]:
    """Each fold's suffix, test windows and cut."""
    usable, interictal = len(timeline.usable), windows["kind"] == INTERICTAL
    if protocol.name == "prospective":
        cut = _best_cut(windows, protocol.interictal_hours)
        yield "", windows["time"] >= cut, cut
    elif protocol.name == "per-class":
        tested = max(1, math.floor(round(TEST_SHARE * usable + 0.5, 9)))
        yield "", (windows["episode"] > usable - tested) | _last(interictal, TEST_SHARE), math.inf
    else:
        block = (interictal.cumsum() - 1) * usable // interictal.sum() + 1
        for number in range(1, usable + 1):
            test = (windows["episode"] == number) | (interictal & (block == number))
            yield f"-{number}", test, math.inf


def _best_cut(windows: pd.DataFrame, hours: float) -> int:
    """The start of the test: an interictal window's, or that of a seizure's preictal time."""
    interictal = windows.loc[windows["kind"] == INTERICTAL, "time"].to_numpy()
    preictal = windows[windows["kind"] == PREICTAL]
    firsts = preictal.groupby("seizure")["time"].min().to_numpy()
    cuts = np.union1d(interictal, firsts)
    before = interictal.searchsorted(cuts - PARTS_APART - WINDOW_SECONDS, "right")
    after = len(interictal) - interictal.searchsorted(cuts)
    tested = len(preictal) - preictal["time"].to_numpy().searchsorted(cuts)
    third = hours * HOUR / WINDOW_SECONDS / 3
    feasible = (tested > 0) & (tested < len(preictal)) & (before >= 2 * third) & (after >= third)
    if not feasible.any():
        raise NoTimeline(
            f"no cut in time has a usable seizure on each side, with {2 * hours / 3:g} interictal "
            f"hours before it and {hours / 3:g} after"
        )
    miss = np.hypot(tested / len(preictal) - TEST_SHARE, after / len(interictal) - TEST_SHARE)
    return int(cuts[feasible][miss[feasible].argmin()])


def _assign(windows: pd.DataFrame, test: pd.Series) -> pd.DataFrame:
    preictal = ~test & (windows["kind"] == PREICTAL)
    episodes = windows.loc[preictal, "episode"]
    if episodes.nunique() > 1:
        validation = ~test & (windows["episode"] == episodes.max())
    else:
        validation = _last(preictal, VALIDATION_SHARE)
    validation |= _last(~test & (windows["kind"] == INTERICTAL), VALIDATION_SHARE)
    return windows.assign(part=np.select([test, validation], ["test", "validation"], "train"))


def _last(chosen: pd.Series, share: float) -> pd.Series:
    return chosen & (chosen.cumsum() > chosen.sum() - round(share * chosen.sum()))


def _apart(windows: pd.DataFrame) -> pd.DataFrame:
    """Drop windows until parts are five minutes apart.

    Training gives way to validation and that to the test, but all give way to ictal windows,
    which are scarce.
    """
    kept = windows.iloc[:0]
    for ictal in (True, False):
        for part in PARTS:
            own = windows[(windows["part"] == part) & ((windows["kind"] == ICTAL) == ictal)]
            others = kept.loc[kept["part"] != part, "time"].to_numpy()
            kept = pd.concat(
                [kept, own[distance_to(own["time"].to_numpy(), others) >= PARTS_APART]]
            )
    return kept.sort_values("time", ignore_index=True)
