"""Folds that keep a group's samples together and spread the targets evenly."""

import random
from collections.abc import Iterator
from itertools import pairwise

import pandas as pd

from kdbench.errors import UserError
from kdbench.hashing import derive_seed


def dealt_folds(groups: pd.Series, targets: pd.Series, folds: int, seed: int) -> pd.Series:
    """The fold in which each sample is tested."""
    ordered = _by_target(groups, targets)
    if len(ordered) < folds:
        raise UserError(
            f"{folds} folds need {folds} subjects or more, and the data has {len(ordered)}. "
            "Lower protocol.folds."
        )
    dealt = _deal(folds, random.Random(derive_seed(seed, "test")))
    return groups.map({name: str(next(dealt)) for name in ordered})


def outside_the_test(
    groups: pd.Series, targets: pd.Series, test: pd.Series, fraction: float, seed: int, fold: str
) -> tuple[pd.Series, pd.Series]:
    """Masks of the training and validation parts. The test part has no say in them."""
    # A group with some samples in the test is not trained on at all.
    rest = ~groups.isin(groups[test])
    ordered = _by_target(groups[rest], targets[rest])
    count = min(len(ordered), max(1, round(fraction * len(ordered))))
    chance = random.Random(derive_seed(seed, "validation", fold))
    edges = [len(ordered) * band // count for band in range(count + 1)] if count else []
    picked = [ordered[low + int(chance.random() * (high - low))] for low, high in pairwise(edges)]
    validation = groups.isin(picked)
    return rest & ~validation, validation


def _by_target(groups: pd.Series, targets: pd.Series) -> list[str]:
    return list(targets.groupby(groups).mean().sort_values(kind="stable").index)


def _deal(folds: int, chance: random.Random) -> Iterator[int]:
    """Every fold once, in a new order each round.

    Python keeps `random()` the same across versions, and so the folds. It does not promise that
    of `shuffle`.
    """
    while True:
        yield from sorted(range(folds), key=lambda fold: chance.random())
