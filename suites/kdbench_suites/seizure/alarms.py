"""Forecasts as a patient would meet them: alarms, and how they compare with chance."""

import math

import numpy as np
import pandas as pd

from kdbench_suites.seizure.frames import WINDOW_SECONDS
from kdbench_suites.seizure.timeline import HORIZON, HOUR, MINUTE, OCCURRENCE_PERIOD

VOTES, VOTERS = 8, 10
SILENCE = HORIZON + OCCURRENCE_PERIOD
# Windows further apart than this are not "the last ten". The pause between two files is shorter.
LONGEST_PAUSE = 2 * MINUTE


def choose_threshold(validation: pd.DataFrame) -> float:
    """Halfway between the two scores where sensitivity + specificity is highest."""
    classes = [
        np.sort(validation.loc[validation["target"] == label, "prediction"]) for label in (0, 1)
    ]
    scores = np.unique(validation["prediction"])
    if not all(map(len, classes)) or len(scores) < 2:
        return 0.5
    candidates = (scores[1:] + scores[:-1]) / 2
    negatives, positives = (
        values.searchsorted(candidates, "right") / len(values) for values in classes
    )
    return float(candidates[(negatives - positives).argmax()])


def job_alarms(windows: pd.DataFrame) -> dict[str, float]:
    """The counts of one job, from `time`, `target`, `seizure`, `prediction` and `threshold`."""
    windows = windows.sort_values("time")
    times, interictal = windows["time"].to_numpy(), windows["target"].to_numpy() == 0
    votes = np.r_[0, np.cumsum(windows["prediction"] > windows["threshold"])]
    positions = np.arange(len(times))
    resumed = np.maximum.accumulate(positions * (np.diff(times, prepend=times[0]) > LONGEST_PAUSE))
    recent = votes[1:] - votes[np.maximum(positions + 1 - VOTERS, resumed)]
    alarm, silenced = np.zeros((2, len(times)), dtype=bool)
    for position in np.flatnonzero(recent >= VOTES):
        if not silenced[position]:
            alarm[position] = True
            silenced[position + 1 : times.searchsorted(times[position] + SILENCE)] = True
    false_alarms = (alarm & interictal).sum()
    # A chance predictor raises alarms at the same rate, in the time when it is free to.
    free_seconds = max((interictal & ~silenced).sum(), 1) * WINDOW_SECONDS
    return {
        "seizures": windows.loc[~interictal, "seizure"].nunique(),
        "warned": windows.loc[alarm & ~interictal, "seizure"].nunique(),
        "false_alarms": false_alarms,
        "hours": interictal.sum() * WINDOW_SECONDS / HOUR,
        "warning_hours": (interictal & (alarm | silenced)).sum() * WINDOW_SECONDS / HOUR,
        "chance": -math.expm1(-false_alarms / free_seconds * OCCURRENCE_PERIOD),
        # No false alarm in a few hours does not make the rate zero, so the test counts one more.
        "cautious_chance": -math.expm1(-(false_alarms + 1) / free_seconds * OCCURRENCE_PERIOD),
    }


def alarm_figures(predictions: pd.DataFrame) -> dict[str, float]:
    """Averaged over seeds, and added up over folds."""
    jobs = pd.DataFrame(
        {"fold": fold} | job_alarms(job) for (fold, _), job in predictions.groupby(["fold", "seed"])
    )
    folds = jobs.groupby("fold").mean()
    total = folds.sum()
    # The distribution of how many seizures the chance predictor warns of.
    counts = np.ones(1)
    for chance in folds["cautious_chance"].repeat(folds["seizures"].round().astype(int)):
        counts = np.convolve(counts, [1 - chance, chance])
    return {
        "seizures": total["seizures"],
        "warned": total["warned"],
        "warned_by_chance": (folds["seizures"] * folds["chance"]).sum(),
        "p_chance": min(1, counts[math.floor(round(total["warned"], 9)) :].sum()),
        "false_alarms_per_hour": total["false_alarms"] / total["hours"],
        "interictal_hours": total["hours"],
        "time_in_warning": 100 * total["warning_hours"] / total["hours"],
    }
