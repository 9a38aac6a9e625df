"""Is a difference real? A signed-rank test over groups, and an interval that counts runs too."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

LEVEL = 0.05
# With fewer pairs, a two-sided signed-rank test cannot reach the level.
FEWEST_GROUPS = 6


@dataclass(frozen=True)
class Difference:
    """A method's score less the baseline's. With one seed the interval is NaN."""

    mean: float
    low: float
    high: float
    p_value: float
    groups: int
    seeds: int


def compare(scores: pd.Series, baseline: pd.Series) -> Difference:
    """Both are indexed by group, fold and seed."""
    paired = scores.sub(baseline).dropna()
    by_group = paired.groupby("group").mean()
    by_run = paired.groupby(["fold", "seed"]).mean().unstack("seed")
    mean, margin = by_group.mean(), _margin(by_group, by_run)
    return Difference(
        mean, mean - margin, mean + margin, signed_rank(by_group), len(by_group), by_run.shape[1]
    )


def signed_rank(differences: pd.Series) -> float:
    """Wilcoxon's two-sided p. Rounding lets equal differences tie, and zeros are dropped."""
    rounded = differences.to_numpy(float).round(12)
    return float(stats.wilcoxon(rounded[rounded != 0]).pvalue) if rounded.any() else 1.0


def holm(p_values: pd.Series) -> pd.Series:
    """Holm's correction over the values that are not NaN."""
    ascending = p_values.dropna().sort_values()
    adjusted = (ascending * np.arange(len(ascending), 0, -1)).cummax().clip(upper=1)
    return adjusted.reindex(p_values.index)


def judge(
    difference: Difference, p_holm: float, higher_is_better: bool, group: str
) -> tuple[str, str]:
    """The verdict, and the reason where the data could give none. `group` is as in "patient"."""
    if difference.groups < FEWEST_GROUPS:
        return "unclear", f"there are fewer than {FEWEST_GROUPS} {group}s"
    if difference.seeds < 2:
        return "unclear", "one seed cannot tell a method from the luck of a run"
    if not (p_holm < LEVEL and (difference.low > 0 or difference.high < 0)):
        return "unclear", ""
    return "better" if (difference.mean > 0) == higher_is_better else "worse", ""


def _margin(by_group: pd.Series, by_run: pd.DataFrame) -> float:
    """Half of a t interval on the sum of two variances, with Satterthwaite's degrees of freedom."""
    (folds, seeds), groups = by_run.shape, len(by_group)
    if seeds < 2 or groups < 2:
        return math.nan
    of_groups = by_group.var(ddof=1) / groups
    of_runs = by_run.var(axis=1, ddof=1).mean() / (folds * seeds)
    variance = of_groups + of_runs
    if variance == 0:
        return 0.0
    freedom = variance**2 / (of_groups**2 / (groups - 1) + of_runs**2 / (folds * (seeds - 1)))
    return float(stats.t.ppf(1 - LEVEL / 2, freedom) * math.sqrt(variance))
