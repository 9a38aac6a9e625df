"""Folds that keep a subject's scans together and spread the ages evenly."""

from dataclasses import dataclass

import pandas as pd

from kdbench.errors import UserError, unknown
from kdbench.runner.grouping import dealt_folds, outside_the_test
from kdbench_suites.brain_age.settings import Protocol

FEWEST_TRAINING_SCANS = 2
EXTERNAL = "external"


@dataclass(frozen=True)
class Split:
    """Each part is a mask over the cohort's rows."""

    name: str
    train: pd.Series
    validation: pd.Series
    test: pd.Series


def split_cohort(cohort: pd.DataFrame, protocol: Protocol) -> list[Split]:
    """`cohort` has the columns sample, subject, age, dataset, site and fold."""
    folds = _test_folds(cohort, protocol)
    splits = []
    for name in sorted(
        folds.dropna().unique(), key=lambda name: (len(name) * name.isdigit(), name)
    ):
        test = folds == name
        if protocol.name == "optimistic":
            splits.append(Split(name, train=~test, validation=test, test=test))
            continue
        fraction, seed = protocol.validation_fraction, protocol.seed
        rest = outside_the_test(cohort["subject"], cohort["age"], test, fraction, seed, name)
        splits.append(Split(name, *rest, test))
    for split in splits:
        if split.train.sum() < FEWEST_TRAINING_SCANS:
            raise UserError(
                f"Fold {split.name} leaves {split.train.sum()} scans to train on. "
                "The cohort is too small for this protocol."
            )
    return splits


def describe_protocol(cohort: pd.DataFrame, protocol: Protocol) -> str:
    if protocol.name == EXTERNAL:
        return f"tested on {' and '.join(protocol.test)}, which is not trained on"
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
    if protocol.name == EXTERNAL:
        return _external_fold(cohort, protocol.test)
    if protocol.test:
        raise UserError(f"protocol.test takes effect only with protocol.name={EXTERNAL}.")
    if protocol.name == "leave-one-site-out":
        if cohort["site"].nunique() < 2:
            raise UserError("leave-one-site-out needs two sites or more. Add a `site` column.")
        return cohort["site"]
    if _has_own_folds(cohort):
        return _own_folds(cohort)
    unit = "sample" if protocol.name == "optimistic" else "subject"
    return dealt_folds(cohort[unit], cohort["age"], protocol.folds, protocol.seed)


def _external_fold(cohort: pd.DataFrame, names: list[str]) -> pd.Series:
    """Scans outside it are in no test part."""
    columns = cohort[["dataset", "site"]]
    choices = {name.casefold(): name for name in columns.to_numpy().ravel()}
    if not names:
        raise UserError(
            f"Name the test cohort in protocol.test: {', '.join(sorted(choices.values()))}."
        )
    for name in names:
        if name.casefold() not in choices:
            raise unknown("dataset or site", name, choices.values())
    tested = columns.map(str.casefold).isin([name.casefold() for name in names]).any(axis=1)
    return pd.Series(EXTERNAL, cohort.index).where(tested)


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
