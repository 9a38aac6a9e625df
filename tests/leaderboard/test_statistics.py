import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kdbench_leaderboard.statistics import compare, holm, judge, signed_rank


def scores(values, folds):
    """From an array of (groups, seeds)."""
    groups, seeds = np.indices(values.shape).reshape(2, -1)
    index = pd.MultiIndex.from_arrays(
        [groups, groups % folds, seeds], names=["group", "fold", "seed"]
    )
    return pd.Series(values.ravel(), index)


def test_the_signed_rank_test_by_hand():
    # Two of the 64 patterns of signs are as extreme as six gains, and zeros do not count.
    assert signed_rank(pd.Series([1, 2, 3, 4, 5, 6, 0, 1e-15])) == pytest.approx(2 / 64)
    assert signed_rank(pd.Series([0.0, 0.0])) == 1


def test_holm_by_hand():
    adjusted = holm(pd.Series([0.04, 0.01, np.nan, 0.03, 0.6]))
    assert adjusted.tolist() == pytest.approx([0.09, 0.04, np.nan, 0.09, 0.6], nan_ok=True)


def test_without_luck_in_the_runs_the_interval_is_the_paired_t_interval():
    differences = np.random.default_rng(0).normal(0.3, 1, 20)
    values = np.repeat(differences[:, None], 3, axis=1)
    found = compare(scores(values, 5), scores(0 * values, 5))
    expected = stats.ttest_1samp(differences, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(expected))


def test_the_interval_by_hand():
    # Groups: means 2, 3, 4, 7, so 14/3/4. Runs: fold means (2, 4) and (3, 7), so (2 + 8)/2/4.
    values = np.array([[1.0, 3], [1, 5], [3, 5], [5, 9]])
    groups, runs = 7 / 6, 5 / 4
    freedom = (groups + runs) ** 2 / (groups**2 / 3 + runs**2 / 2)
    found = compare(scores(values, 2), scores(0 * values, 2))
    assert found.mean == 4
    assert found.high - 4 == pytest.approx(stats.t.ppf(0.975, freedom) * (groups + runs) ** 0.5)


@pytest.mark.parametrize(
    ("by_seed", "p_holm", "expected"),
    [
        ([-1, -1.1, -0.9], 0.01, "better"),
        ([1, 1.1, 0.9], 0.01, "worse"),
        ([-1, -1.1, -0.9], 0.06, "unclear"),
        ([-6, 2, 1], 0.01, "unclear"),
        ([-1], 0.01, "unclear"),
    ],
)
def test_a_verdict_needs_the_test_and_the_interval(by_seed, p_holm, expected):
    values = np.array(by_seed) + np.random.default_rng(0).normal(0, 0.3, (30, 1))
    difference = compare(scores(values, 2), scores(0 * values, 2))
    assert judge(difference, p_holm, False, "subject")[0] == expected


def simulated_verdicts(subjects, gain, repeats):
    """Two methods, five folds and three seeds, where a run's error varies by 5%."""
    chance, verdicts = np.random.default_rng(subjects), []
    for _ in range(repeats):
        errors = (
            chance.normal(0, 2.4, (subjects, 1))
            + chance.normal(0, 0.8, (2, subjects, 1))
            + chance.normal(0, 1.4, (2, subjects, 3))
        ) * np.exp(chance.normal(0, 0.05, (2, 5, 3)))[:, np.arange(subjects) % 5]
        found = compare(scores(abs(errors[0]) * (1 - gain), 5), scores(abs(errors[1]), 5))
        verdicts.append(judge(found, found.p_value, False, "subject")[0])
    return np.array(verdicts)


@pytest.mark.parametrize("subjects", [150, 1000, 3655])
def test_identical_methods_are_rarely_told_apart(subjects):
    false = (simulated_verdicts(subjects, gain=0, repeats=300) != "unclear").sum()
    assert false <= stats.binom.ppf(0.975, 300, 0.05)


def test_a_true_gain_of_a_tenth_is_found():
    assert (simulated_verdicts(1000, gain=0.1, repeats=200) == "better").mean() >= 0.9
