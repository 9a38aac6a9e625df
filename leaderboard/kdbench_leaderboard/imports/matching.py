"""Whether imported predictions are of the same samples as a table's, under the same conditions."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from kdbench.errors import UserError
from kdbench.tracking.records import Comparison, Conditions

# Other frameworks keep targets in 32 bits.
TARGET_TOLERANCE = 1e-3
# What differs from job to job. All other columns describe the sample.
JOB_COLUMNS = ["method", "backbone", "seed", "prediction", "threshold"]


class Mismatch(UserError):
    pass


def described(predictions: pd.DataFrame) -> pd.DataFrame:
    """A row for each sample of each fold."""
    samples = predictions.drop_duplicates(["fold", "sample"])
    return samples.drop(columns=JOB_COLUMNS, errors="ignore").astype({"fold": str, "sample": str})


class Reference:
    """A table's terms and samples. Where no run has set them, each import adds its own."""

    def __init__(self, terms: Comparison, predictions: Sequence[pd.DataFrame]) -> None:
        self.terms = terms
        self._samples = described(pd.concat(map(described, predictions))) if predictions else None

    def join(self, other: Comparison, frame: pd.DataFrame) -> tuple[Comparison, pd.DataFrame]:
        """The import under the table's own names, less any folds that the table does not have."""
        self._check_conditions(other)
        theirs = described(frame)
        ours = theirs if self._samples is None else self._samples
        names = {column: self._names(column, ours, theirs, other) for column in ("sample", "fold")}
        renamed = theirs.assign(
            **{column: theirs[column].map(own) for column, own in names.items()}
        )
        further = ~renamed["fold"].isin(ours["fold"])
        _check_samples(ours, renamed, further, self.terms.imported)
        self._samples = ours
        if self.terms.imported:
            self._samples = pd.concat([ours, renamed[further]], ignore_index=True)
            self._widen(other, names["fold"].values())
        keys = {column: frame[column].map(own).astype(str) for column, own in names.items()}
        own = frame[frame.columns.intersection(JOB_COLUMNS)].assign(**keys)
        rows = [
            row.model_copy(
                update={
                    "cells": [
                        cell.model_copy(update={"fold": names["fold"][cell.fold]})
                        for cell in row.cells
                    ]
                }
            )
            for row in other.rows
        ]
        joined = own.merge(self._samples, on=["fold", "sample"])
        return other.model_copy(update={"rows": rows}), joined

    def _check_conditions(self, other: Comparison) -> None:
        if other.task != self.terms.task:
            raise Mismatch(f"it is of the task {other.task}, and the table of {self.terms.task}")
        ours, theirs = self.terms.conditions.model_dump(), other.conditions.model_dump()
        if unlike := [n for n in ours if ours[n] and theirs[n] and ours[n] != theirs[n]]:
            budgets = "" if other.budget == self.terms.budget else f" (it had {other.budget})"
            raise Mismatch(f"it was trained with another {' and '.join(unlike)}{budgets}")

    def _names(
        self, column: str, ours: pd.DataFrame, theirs: pd.DataFrame, other: Comparison
    ) -> dict[str, str]:
        """Ours for each of their names. Either side may have pseudonyms."""
        known = {self.terms.privacy.value(column, name): name for name in ours[column].unique()}
        known |= {name: name for name in known.values()}
        return {
            name: known.get(name) or known.get(other.privacy.value(column, name), name)
            for name in theirs[column].unique()
        }

    def _widen(self, other: Comparison, folds: Iterable[str]) -> None:
        terms = self.terms
        widened = {
            "folds": sorted({*terms.folds, *folds}),
            "seeds": sorted({*terms.seeds, *other.seeds}),
            "simulated": terms.simulated or other.simulated,
            "caveat": terms.caveat or other.caveat,
        }
        if terms.conditions == Conditions():
            widened |= {key: getattr(other, key) for key in ("conditions", "protocol", "budget")}
        self.terms = terms.model_copy(update=widened)


def _check_samples(
    ours: pd.DataFrame, theirs: pd.DataFrame, further: pd.Series, may_add_folds: bool
) -> None:
    """`further` marks their samples in folds that we do not have."""
    paired = theirs.merge(ours, "left", ["fold", "sample"], suffixes=("", "_ours"))
    absent = paired["target_ours"].isna().to_numpy()
    folds = ours.drop_duplicates("sample").set_index("sample")["fold"]
    for row in paired[absent & paired["sample"].isin(folds.index)].head(1).itertuples():
        raise Mismatch(
            f"its sample {row.sample} is in fold {row.fold}, and here in fold {folds[row.sample]}"
        )
    if len(
        strange := paired[absent & (~further.to_numpy() | (further.all() and not may_add_folds))]
    ):
        raise Mismatch(
            f"{len(strange)} of its samples, such as {strange['sample'].iloc[0]}, are not among "
            f"those tested here, such as {ours['sample'].iloc[0]}"
        )
    wanted = ours[ours["fold"].isin(theirs["fold"])]
    if len(lacking := wanted[~wanted["sample"].isin(theirs["sample"])]):
        raise Mismatch(
            f"it lacks {len(lacking)} of the samples tested here, such as "
            f"{lacking['sample'].iloc[0]} in fold {lacking['fold'].iloc[0]}"
        )
    differs = np.abs(paired["target"] - paired["target_ours"]) > TARGET_TOLERANCE
    for row in paired[differs].head(1).itertuples():
        raise Mismatch(
            f"its sample {row.sample} has the target {row.target:g}, and here {row.target_ours:g}"
        )
