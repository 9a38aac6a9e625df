"""The values that a search may give a parameter."""

import math
from collections.abc import Mapping, Sequence
from typing import Self

from pydantic import model_validator

from kdbench.settings import Settings

Value = bool | int | float | str
SIGNIFICANT_DIGITS = 3


class Range(Settings):
    low: float
    high: float
    log: bool = False
    # What a grid tries. Without it, a grid starts with the ends and the middle, and gets finer.
    grid: tuple[float, ...] = ()
    integer: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 on a log scale")
        return self

    def rounded(self, value: float) -> float:
        """Short enough to quote in a paper."""
        short = min(max(float(f"{value:.{SIGNIFICANT_DIGITS}g}"), self.low), self.high)
        return round(short) if self.integer else short

    def at(self, share: float) -> float:
        if self.log:
            return self.rounded(self.low * math.exp(share * math.log(self.high / self.low)))
        return self.rounded(self.low + share * (self.high - self.low))


# A range, or the values to choose from.
Dimension = Range | Sequence[Value]
# The order counts: a two-stage search settles the first parameter before the others.
Space = Mapping[str, Dimension]
