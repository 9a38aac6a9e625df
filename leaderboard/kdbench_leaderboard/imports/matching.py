"""Whether imported predictions are of the same samples as a table's, under the same conditions."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from kdbench.errors import UserError
from kdbench.tracking.records import Comparison, Conditions, RowRecord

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


def _by_view(predictions: pd.DataFrame, rows: Iterable[RowRecord]) -> dict[str, pd.DataFrame]:
    views = predictions["method"].map({row.method: row.view for row in rows})
    return dict(list(predictions.groupby(views)))


class Reference:
    """A table's terms and samples. Where no run has set them, each import adds its own.

    A teacher's view has samples of its own, so each view is matched by itself.
    """

    def __init__(
        self, terms: Comparison, rows: Sequence[RowRecord], predictions: Sequence[pd.DataFrame]
    ) -> None:
        self.terms = terms
        pieces = [piece for frame in predictions for piece in _by_view(frame, rows).items()]
        self._samples = {
            view: described(pd.concat(described(own) for name, own in pieces if name == view))
            for view, _ in pieces
        }

    def join(self, other: Comparison, frame: pd.DataFrame) -> tuple[Comparison, pd.DataFrame]:
        """The import under the table's own names, less any folds that the table does not have."""
        self._check_conditions(other)
        columns = {"sample", "fold", *other.privacy.identifying} & set(frame)
        names = {column: self._names(column, frame[column], other) for column in columns}
        frame = frame.assign(**{column: frame[column].map(own) for column, own in names.items()})
        samples, joined = dict(self._samples), []
        for view, own in _by_view(frame, other.rows).items():
            theirs = described(own)
            ours = samples.setdefault(view, theirs)
            further = ~theirs["fold"].isin(ours["fold"])
            _check_samples(ours, theirs, further, self.terms.imported)
            if self.terms.imported:
                samples[view] = pd.concat([ours, theirs[further]], ignore_index=True)
            kept = own[own.columns.intersection([*JOB_COLUMNS, "fold", "sample"])]
            joined.append(kept.merge(samples[view], on=["fold", "sample"]))
        self._samples = samples
        if self.terms.imported:
            self._widen(other, names["fold"].values())
        content = other.model_dump()
        for cell in (cell for row in content["rows"] for cell in row["cells"]):
            cell["fold"] = names["fold"][cell["fold"]]
        return Comparison.model_validate(content), pd.concat(joined, ignore_index=True)

    def _check_conditions(self, other: Comparison) -> None:
        if other.task != self.terms.task:
            raise Mismatch(f"it is of the task {other.task}, and the table of {self.terms.task}")
        ours, theirs = self.terms.conditions.model_dump(), other.conditions.model_dump()
        if unlike := [n for n in ours if ours[n] and theirs[n] and ours[n] != theirs[n]]:
            budgets = "" if other.budget == self.terms.budget else f" (it had {other.budget})"
            raise Mismatch(f"it was trained with another {' and '.join(unlike)}{budgets}")

    def _names(self, column: str, theirs: pd.Series, other: Comparison) -> dict[str, str]:
        """Ours for each of their names. Either side may have pseudonyms."""
        ours = {name for own in self._samples.values() for name in own.get(column, ())}
        known = {self.terms.privacy.value(column, name): name for name in ours}
        known |= {name: name for name in ours}
        return {
            name: known.get(name) or known.get(other.privacy.value(column, name), name)
            for name in theirs.unique()
        }

    def _widen(self, other: Comparison, folds: Iterable[str]) -> None:
        terms = self.terms
        widened = {
            "folds": sorted({*terms.folds, *folds}),
            "seeds": sorted({*terms.seeds, *other.seeds}),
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
