import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kdbench_suites.seizure.alarms import alarm_figures, choose_threshold, job_alarms


def windows(start, scores, seizure=-1):
    times = start + 30 * np.arange(len(scores))
    columns = {
        "time": times,
        "prediction": scores,
        "target": float(seizure >= 0),
        "seizure": seizure,
    }
    return pd.DataFrame(columns).assign(threshold=0.5, fold="a", seed=0)


@pytest.mark.parametrize(
    ("scores", "alarms"),
    [
        ([1] * 7 + [0] * 20, 0),
        ([1, 1, 1, 1, 0, 0, 1, 1, 1, 1], 1),
        ([1, 1, 1, 1, 0, 0, 0, 1, 1, 1, 1], 0),
        ([1] * (7 + 70), 1),
        ([1] * (8 + 70), 2),
    ],
)
def test_eight_of_ten_raise_an_alarm_that_silences_35_minutes(scores, alarms):
    assert job_alarms(windows(0, scores))["false_alarms"] == alarms


@pytest.mark.parametrize(("pause", "alarms"), [(7, 1), (3600, 0)])
def test_votes_carry_over_a_change_of_file_but_not_a_gap(pause, alarms):
    assert (
        job_alarms(pd.concat([windows(0, [1] * 4), windows(120 + pause, [1] * 4)]))["false_alarms"]
        == alarms
    )


def test_the_figures_by_hand():
    # Four interictal hours with one false alarm, and three seizures of which two are warned of.
    quiet = windows(0, [0] * 100 + [1] * 8 + [0] * 372)
    before = [windows(40_000 * (n + 1), [0] * 40 + [int(n < 2)] * 20, n) for n in range(3)]
    free_hours = 4 - 69 / 120
    assert alarm_figures(pd.concat([quiet, *before])) == pytest.approx(
        {
            "seizures": 3,
            "warned": 2,
            "warned_by_chance": 3 * (1 - math.exp(-0.5 / free_hours)),
            "p_chance": stats.binom.sf(1, 3, 1 - math.exp(-2 * 0.5 / free_hours)),
            "false_alarms_per_hour": 0.25,
            "interictal_hours": 4,
            "time_in_warning": 100 * 35 / 240,
        }
    )


def test_always_raising_the_alarm_is_no_better_than_chance():
    parts = [windows(0, [1] * 2400), *(windows(100_000 * (n + 1), [1] * 60, n) for n in range(8))]
    figures = alarm_figures(pd.concat(parts))
    assert (figures["warned"], figures["warned_by_chance"], figures["p_chance"]) == pytest.approx(
        (8, 8, 1)
    )


def test_the_threshold_separates_the_validation_classes_best():
    validation = pd.DataFrame(
        {"target": [0, 0, 0, 0, 1, 1], "prediction": [0.1, 0.2, 0.3, 0.8, 0.4, 0.9]}
    )
    assert choose_threshold(validation) == pytest.approx(0.35)
