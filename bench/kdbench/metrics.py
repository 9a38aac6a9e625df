"""Scores of predictions against targets."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Metric:
    """`compute` takes targets and predictions, and gives NaN where the score is undefined."""

    name: str
    compute: Callable[[Values, Values], float]
    higher_is_better: bool
    decimals: int = 2


def mean_absolute_error(targets: Values, predictions: Values) -> float:
    return float(np.abs(predictions - targets).mean())


def correlation(targets: Values, predictions: Values) -> float:
    if np.ptp(targets) == 0 or np.ptp(predictions) == 0:
        return np.nan
    return float(np.corrcoef(targets, predictions)[0, 1])


def area_under_roc(targets: Values, predictions: Values) -> float:
    """The chance that a positive outranks a negative, with ties counted as half."""
    positives, negatives = predictions[targets == 1], np.sort(predictions[targets == 0])
    if not len(positives) or not len(negatives):
        return np.nan
    below = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(below.mean() / (2 * len(negatives)))


AUC = Metric("auc", area_under_roc, higher_is_better=True, decimals=3)
MAE = Metric("mae", mean_absolute_error, higher_is_better=False)
PCC = Metric("pcc", correlation, higher_is_better=True, decimals=3)
