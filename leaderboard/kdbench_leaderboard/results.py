"""Gathering a suite's results from MLflow, so that only like meets like."""

from dataclasses import dataclass

import pandas as pd

from kdbench.errors import UserError, unknown
from kdbench.tracking.records import Comparison, RowRecord, Split
from kdbench.tracking.store import Published, Store

CELL = ["method", "backbone", "fold", "seed"]


@dataclass(frozen=True)
class Results:
    # The suite's latest, which sets the conditions and the folds and seeds that a row needs.
    comparison: Comparison
    split: Split
    rows: list[RowRecord]
    predictions: pd.DataFrame
    # How many earlier comparisons of the suite had other data, splits or recipes.
    unlike: int


def gather(store: Store, suite: str | None, split: Split) -> list[Results]:
    """The results of one suite, or of every suite that has some."""
    by_suite: dict[str, list[Published]] = {}
    for published in store.comparisons():
        by_suite.setdefault(published.suite, []).append(published)
    if not by_suite:
        raise UserError("This workspace has no results yet. Try `kdbench demo` or `kdbench run`.")
    if suite is not None and suite not in by_suite:
        raise unknown("suite in this workspace", suite, by_suite)
    names = [suite] if suite else sorted(by_suite)
    found = [results for name in names if (results := _gather(store, by_suite[name], split))]
    if not found:
        raise UserError(
            "Only validation data has been scored. Add --split validation, "
            "or run the suite without that option to score the test data."
        )
    return found


def _gather(store: Store, history: list[Published], split: Split) -> Results | None:
    """Add to the latest comparison the rows and cells that earlier, like ones hold."""
    records = [(published, store.comparison(published)) for published in history]
    records = [(at, record) for at, record in records if split in ("validation", record.split)]
    if not records:
        return None
    latest = records[0][1]
    like = [(at, record) for at, record in records if record.conditions == latest.conditions]
    rows: dict[tuple[str, str], RowRecord] = {}
    filled: set[tuple[str, str, str, int]] = set()
    frames: list[pd.DataFrame] = []
    for published, record in like:
        cells = {
            (row.method, row.backbone, cell.fold, cell.seed)
            for row in record.rows
            if rows.setdefault((row.method, row.backbone), row).variant == row.variant
            for cell in row.cells
            if cell.fold in latest.folds and cell.seed in latest.seeds
            if (cell.test if split == "test" else cell.trained)
        } - filled
        if cells or not frames:
            frame = store.table(published, "predictions")
            frame = frame[frame["part"] == split].drop(columns="part")
            frames.append(frame[pd.MultiIndex.from_frame(frame[CELL]).isin(cells)])
            filled |= cells
    predictions = pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)
    return Results(latest, split, list(rows.values()), predictions, len(records) - len(like))
