"""Gathering a suite's results from MLflow, so that only like meets like."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import pandas as pd

from kdbench.errors import UserError, unknown
from kdbench.registry import known
from kdbench.runner.display import say
from kdbench.tracking.records import (
    CELL,
    NO_BACKBONE,
    Comparison,
    Conditions,
    RowRecord,
    Split,
    Table,
)
from kdbench.tracking.store import Store
from kdbench_leaderboard.imports.matching import Mismatch, Reference

# A row's method and backbone.
Key = tuple[str, str]
BRING_BACK = "The latest run sets the table. To bring an earlier one back, give its command again."


@dataclass(frozen=True)
class Source:
    """A comparison, whose tables are fetched when they are needed."""

    comparison: Comparison
    table: Callable[[Table], pd.DataFrame]

    def predictions(self, split: Split) -> pd.DataFrame:
        frame = self.table("predictions")
        return frame[frame["part"] == split].drop(columns="part")


@dataclass(frozen=True)
class Results:
    # It sets the conditions, and the folds and seeds that a row needs.
    comparison: Comparison
    split: Split
    # Each with the cells that it has predictions for.
    rows: dict[Key, RowRecord]
    predictions: pd.DataFrame
    # How many earlier comparisons of the suite had other data, splits or recipes.
    unlike: int = 0
    # The rows that are left out, because their backbone has other code now.
    outdated: Sequence[Key] = ()
    # How many versions of each row's method have been scored on these test subjects.
    versions: dict[Key, int] = field(default_factory=dict)
    # Fetches the curves or the trials of these rows.
    table: Callable[[Table], pd.DataFrame] = lambda name: pd.DataFrame(columns=CELL)

    def disguised(self) -> "Results":
        """With pseudonyms in place of names, and no local paths."""
        privacy = self.comparison.privacy
        shown = self.comparison.model_copy(update={"rows": list(self.rows.values())}).disguised()
        return replace(
            self,
            comparison=shown,
            rows={(row.method, row.backbone): row for row in shown.rows},
            predictions=privacy.frame(self.predictions),
            table=lambda name: privacy.frame(self.table(name)),
        )


def sources_in(store: Store) -> list[Source]:
    """The latest first."""
    return [
        Source(store.comparison(published), partial(store.table, published))
        for published in store.comparisons()
    ]


def gather(sources: Sequence[Source], suite: str | None, split: Split) -> list[Results]:
    """The results of one suite, or of every suite that has some."""
    by_suite: dict[str, list[Source]] = defaultdict(list)
    for source in sources:
        by_suite[source.comparison.suite].append(source)
    if not by_suite:
        raise UserError("There are no results yet. Try `kdbench demo` or `kdbench run`.")
    if suite is not None and suite not in by_suite:
        raise unknown("suite", suite, by_suite, "The others have no results here.")
    for name, (latest, *_) in list(by_suite.items()):
        if suite is None and len(by_suite) > 1 and latest.comparison.task not in known("task"):
            say(f"Not shown: {name}, whose task needs its --plugin.", "yellow")
            del by_suite[name]
    found = [
        Gathering(scored, split).results(sources)
        for name in ([suite] if suite else sorted(by_suite))
        if (scored := scoring(by_suite[name], split))
    ]
    if not found and split == "validation":
        raise UserError("Imported predictions have no validation scores. Leave out --split.")
    if not found:
        raise UserError(
            "Only validation data has been scored. Add --split validation, "
            "or run the suite without that option to score the test data."
        )
    return found


def scoring(sources: Iterable[Source], split: Split) -> list[Source]:
    if split == "test":
        return [source for source in sources if source.comparison.split == "test"]
    return [source for source in sources if not source.comparison.imported]


class Gathering:
    """One suite's table. The latest run sets its terms, and like runs and imports add to it.

    Where nothing was run, the imports set the terms together.
    """

    def __init__(self, sources: Sequence[Source], split: Split) -> None:
        runs = [source for source in sources if not source.comparison.imported]
        self._imports = [source for source in sources if source.comparison.imported]
        self._split, self._count = split, len(sources)
        self.terms = (runs[0] if runs else self._imports[-1]).comparison
        self._runs = [run for run in runs if run.comparison.conditions == self.terms.conditions]
        self.rows: dict[Key, RowRecord] = {}
        self._backbone_versions: dict[str, str] = {}
        self._outdated: set[Key] = set()
        self._frames: list[pd.DataFrame] = []
        self._taken: list[tuple[Source, set[tuple[str, str, str, int]]]] = []
        for run in self._runs:
            self._take(run, partial(run.predictions, split))

    @cached_property
    def joined(self) -> tuple[Reference, list[tuple[Source, pd.DataFrame]]]:
        """The samples that an import has to match, and the imports that do, the oldest first."""
        reference, matched = Reference(self.terms, list(self.rows.values()), self._frames), []
        for source in reversed(self._imports):
            try:
                comparison, frame = reference.join(source.comparison, source.predictions("test"))
            except Mismatch:
                continue
            matched.append((replace(source, comparison=comparison), frame))
        return reference, matched

    def results(self, everything: Sequence[Source]) -> Results:
        like = len(self._runs)
        if self._imports:
            reference, matched = self.joined
            self.terms, like = reference.terms, like + len(matched)
            for source, frame in reversed(matched):
                self._take(source, frame.copy)
        frames = [frame for frame in self._frames if len(frame)] or self._frames
        # What is said of any row's source is said of the table.
        givers = [self.terms, *(source.comparison for source, cells in self._taken if cells)]
        caveat = " ".join(dict.fromkeys(giver.caveat for giver in givers if giver.caveat))
        labels = {"caveat": caveat, "simulated": any(giver.simulated for giver in givers)}
        return Results(
            comparison=self.terms.model_copy(update=labels),
            split=self._split,
            rows=self.rows,
            predictions=pd.concat(frames, ignore_index=True),
            unlike=self._count - like,
            outdated=sorted(self._outdated - set(self.rows)),
            versions=_versions(self.rows, self.terms, everything),
            table=self._table,
        )

    def on_other_backbone(self, row: RowRecord) -> bool:
        """Whether its backbone shares only the name with that of the table's latest rows."""
        version = row.backbone_version
        return bool(version) and version != self._backbone_versions.get(row.backbone, version)

    def _take(self, source: Source, predictions: Callable[[], pd.DataFrame]) -> None:
        """Add the rows that are new, and the cells that rows of the same version still lack."""
        taken = set()
        for row in source.comparison.rows:
            key = row.method, row.backbone
            if version := row.backbone_version:
                self._backbone_versions.setdefault(row.backbone, version)
            if self.on_other_backbone(row):
                self._outdated.add(key)
                continue
            own = self.rows.setdefault(key, row.model_copy(update={"cells": []}))
            have = {(cell.fold, cell.seed): cell.job for cell in own.cells}
            # Without a version, other predictions for one cell show that it is another.
            agrees = all(
                have.get((cell.fold, cell.seed), cell.job) == cell.job for cell in row.cells
            )
            for cell in row.cells if own.variant == row.variant and (row.variant or agrees) else ():
                wanted = cell.fold in self.terms.folds and cell.seed in self.terms.seeds
                scored = cell.test if self._split == "test" else cell.trained
                if wanted and scored and (cell.fold, cell.seed) not in have:
                    own.cells.append(cell)
                    taken.add((*key, cell.fold, cell.seed))
        if taken or not self._frames:
            self._frames.append(_within(predictions(), taken))
            self._taken.append((source, taken))

    def _table(self, name: Table) -> pd.DataFrame:
        frames = [
            _within(source.table(name), cells)
            for source, cells in self._taken
            if not source.comparison.imported
        ]
        if frames := [frame for frame in frames if len(frame)]:
            joined = pd.concat(frames, ignore_index=True)
            # A study serves every seed, so several runs may hold it.
            return joined.drop_duplicates() if name == "trials" else joined
        return pd.DataFrame(columns=CELL)


def _within(frame: pd.DataFrame, cells: set[tuple[str, str, str, int]]) -> pd.DataFrame:
    keys = [name for name in CELL if name in frame]
    wanted = {cell[: len(keys)] for cell in cells}
    return frame[pd.MultiIndex.from_frame(frame[keys]).isin(wanted)]


def _versions(
    rows: dict[Key, RowRecord], terms: Comparison, sources: Sequence[Source]
) -> dict[Key, int]:
    """In any suite and under any name, since each look at the test data spends some of it."""

    def method(row: RowRecord) -> Key:
        return row.params.get("method", row.method), row.backbone

    versions: dict[Key, set[tuple[str, ...]]] = defaultdict(set)
    # An unverified import has no version, but other predictions for a cell show a new one.
    attempts: dict[Key, dict[tuple[str, int], set[str]]] = defaultdict(lambda: defaultdict(set))
    for comparison in (source.comparison for source in sources):
        for row in comparison.rows if comparison.cohort == terms.cohort else ():
            conditions = comparison.conditions if row.variant else Conditions()
            recipe = "" if row.backbone == NO_BACKBONE else conditions.recipe
            for cell in (cell for cell in row.cells if cell.test):
                attempts[method(row)][cell.fold, cell.seed].add(cell.job)
                versions[method(row)].add((row.variant, conditions.data, recipe))
    return {
        key: max([row.tried, len(versions[method(row)]), *map(len, attempts[method(row)].values())])
        for key, row in rows.items()
    }
