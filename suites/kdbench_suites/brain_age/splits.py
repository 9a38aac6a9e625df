"""Folds that keep a subject's scans together and spread the ages evenly."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from kdbench.errors import UserError
from kdbench.hashing import derive_seed
from kdbench_suites.brain_age.settings import Protocol

FEWEST_TRAINING_SCANS = 2


@dataclass(frozen=True)
class Split:
    """Each part is a mask over the cohort's rows."""

    name: str
    train: pd.Series
    validation: pd.Series
    test: pd.Series


def split_cohort(cohort: pd.DataFrame, protocol: Protocol) -> list[Split]:
    """`cohort` has the columns sample, subject, age, site and fold."""
    folds = _test_folds(cohort, protocol)
    splits = []
    for name in sorted(folds.unique(), key=lambda name: (len(name) * name.isdigit(), name)):
        test = folds == name
        if protocol.name == "optimistic":
            splits.append(Split(name, train=~test, validation=test, test=test))
            continue
        # Someone who was also scanned at another site must not be trained on there.
        rest = ~cohort["subject"].isin(cohort["subject"][test])
        validation = cohort["subject"].isin(_validation_subjects(cohort[rest], protocol, name))
        splits.append(Split(name, rest & ~validation, validation, test))
    for split in splits:
        if split.train.sum() < FEWEST_TRAINING_SCANS:
            raise UserError(
                f"Fold {split.name} leaves {split.train.sum()} scans to train on. "
                "The cohort is too small for this protocol."
            )
    return splits


def describe_protocol(cohort: pd.DataFrame, protocol: Protocol) -> str:
    if protocol.name == "leave-one-site-out":
        return "leave one site out"
    if _has_own_folds(cohort):
        return f"{cohort['fold'].nunique()} folds from the table"
    unit = "scan" if protocol.name == "optimistic" else "subject"
    return f"{protocol.folds}-fold cross-validation by {unit}"


def _has_own_folds(cohort: pd.DataFrame) -> bool:
    return bool((cohort["fold"] != "").any())


def _test_folds(cohort: pd.DataFrame, protocol: Protocol) -> pd.Series:
    """The fold in which each scan is tested."""
    if protocol.name == "leave-one-site-out":
        if cohort["site"].nunique() < 2:
            raise UserError("leave-one-site-out needs two sites or more. Add a `site` column.")
        return cohort["site"]
    if _has_own_folds(cohort):
        return _own_folds(cohort)
    unit = "sample" if protocol.name == "optimistic" else "subject"
    units = _by_age(cohort, unit)
    if len(units) < protocol.folds:
        raise UserError(
            f"{protocol.folds} folds need {protocol.folds} subjects or more, and the cohort has "
            f"{len(units)}. Lower protocol.folds."
        )
    dealt = _deal(protocol.folds, random.Random(derive_seed(protocol.seed, "test")))
    return cohort[unit].map({name: str(next(dealt)) for name in units})


def _own_folds(cohort: pd.DataFrame) -> pd.Series:
    if (cohort["fold"] == "").any():
        raise UserError("Some tables have a `fold` column and some have none. Give all or none.")
    spans = cohort.groupby("subject")["fold"].unique()
    for subject, folds in spans[spans.map(len) > 1].items():
        raise UserError(
            f"Subject {subject} is in the folds {' and '.join(sorted(folds))}, which would leak "
            "test data into training. Give all of a subject's scans one fold."
        )
    return cohort["fold"]


def _validation_subjects(rest: pd.DataFrame, protocol: Protocol, fold: str) -> list[str]:
    """One subject from each band of ages. The test part has no say in it."""
    subjects = _by_age(rest, "subject")
    count = min(len(subjects), max(1, round(protocol.validation_fraction * len(subjects))))
    chance = random.Random(derive_seed(protocol.seed, "validation", fold))
    bands = (
        subjects[len(subjects) * i // count : len(subjects) * (i + 1) // count]
        for i in range(count)
    )
    return [band[int(chance.random() * len(band))] for band in bands]


def _by_age(cohort: pd.DataFrame, unit: str) -> list[str]:
    return list(cohort.groupby(unit)["age"].mean().sort_values(kind="stable").index)


def _deal(folds: int, chance: random.Random) -> Iterator[int]:
    """Every fold once, in a new order each round.

    Python keeps `random()` the same across versions, and so the folds. It does not promise that
    of `shuffle`.
    """
    while True:
        yield from sorted(range(folds), key=lambda fold: chance.random())
