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


MAE = Metric("mae", mean_absolute_error, higher_is_better=False)
PCC = Metric("pcc", correlation, higher_is_better=True, decimals=3)
