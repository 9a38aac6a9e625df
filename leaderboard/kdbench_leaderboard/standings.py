"""A suite's table: each row's scores, its rank, and its verdict against the baseline."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from kdbench.errors import unknown
from kdbench.metrics import Metric
from kdbench.registry import lookup
from kdbench.runner.task import Task
from kdbench.tracking.records import NO_BACKBONE
from kdbench_leaderboard.results import Key, Results
from kdbench_leaderboard.statistics import Difference, compare, holm, judge

TEACHER_NOTE = "a teacher, scored on a problem of its own"
TEST_COLUMNS = {
    "difference": "mean",
    "difference_low": "low",
    "difference_high": "high",
    "p_value": "p_value",
}


@dataclass(frozen=True)
class Standings:
    results: Results
    baseline: str
    # All of the results' predictions, or those of the `subset`, such as {"site": "Guys"}.
    predictions: pd.DataFrame
    subset: dict[str, str]

    @cached_property
    def task(self) -> type[Task]:
        task: type[Task] = lookup("task", self.results.comparison.task)
        return task

    @cached_property
    def unranked(self) -> dict[Key, str]:
        """The rows that are not ranked, each with the reason."""
        comparison, reasons = self.results.comparison, {}
        wanted = len(comparison.folds) * len(comparison.seeds)
        for key, row in self.results.rows.items():
            if len(row.cells) < wanted:
                reasons[key] = f"incomplete: {len(row.cells)} of {wanted} folds × seeds"
            elif row.view:
                reasons[key] = TEACHER_NOTE
        return reasons

    @cached_property
    def complete(self) -> dict[Key, pd.DataFrame]:
        """The predictions of each row that has them all, teachers included."""
        frames = self.predictions.groupby(["method", "backbone"], observed=True)
        return {k: frame for k, frame in frames if self.unranked.get(k) in (None, TEACHER_NOTE)}

    @cached_property
    def ranked(self) -> dict[Key, pd.DataFrame]:
        return {key: frame for key, frame in self.complete.items() if key not in self.unranked}

    @cached_property
    def group_scores(self) -> dict[Key, pd.Series]:
        return {key: self.task.score_groups(frame) for key, frame in self.ranked.items()}

    @cached_property
    def floors_against(self) -> str:
        """The backbone whose baseline the floors are tested against."""
        keys = (key for key in self.results.rows if key in self.ranked)
        return next((backbone for method, backbone in keys if method == self.baseline), "")

    @cached_property
    def tested(self) -> pd.DataFrame:
        """A row for each sample."""
        return next(iter(self.ranked.values()), self.predictions).drop_duplicates("sample")

    @cached_property
    def breakdowns(self) -> dict[str, list[str]]:
        """The task's columns that divide these samples, each with its values."""
        columns = self.tested.reindex(columns=list(self.task.breakdowns))
        found = {name: sorted(column.dropna().unique()) for name, column in columns.items()}
        return {name: values for name, values in found.items() if len(values) > 1}

    @property
    def spread_over(self) -> str:
        return self.task.unit if self.tested[self.task.unit].nunique() > 1 else "seed"

    def rival(self, backbone: str) -> Key | None:
        """The row that those on this backbone are tested against."""
        own = self.floors_against if backbone == NO_BACKBONE else backbone
        keys = (self.baseline, own), (self.baseline, NO_BACKBONE)
        return next((key for key in keys if key in self.ranked), None)

    def runs(self, key: Key, by: str, metrics: Sequence[Metric]) -> pd.DataFrame:
        """A complete row's metrics by that column and the seed, averaged over folds."""
        frame, keys = self.complete[key], list(dict.fromkeys([by, "seed", "fold"]))
        targets, predictions = (frame[name].to_numpy(float) for name in ("target", "prediction"))
        jobs = frame.groupby(keys, observed=True).indices
        scores = [
            [m.compute(targets[at], predictions[at]) for m in metrics] for at in jobs.values()
        ]
        index = pd.MultiIndex.from_tuples(jobs, names=keys)
        return pd.DataFrame(scores, index, [m.name for m in metrics]).groupby([by, "seed"]).mean()

    @cached_property
    def table(self) -> pd.DataFrame:
        comparison, first, keys = self.results.comparison, self.task.metrics[0], self.results.rows
        differences = {key: self._difference(key) for key in keys}
        table = pd.DataFrame(
            {"suite": comparison.suite, "method": key[0], "backbone": key[1]}
            | self._scores(key)
            | {column: getattr(found, name, np.nan) for column, name in TEST_COLUMNS.items()}
            for key, found in differences.items()
        )
        table["p_holm"] = table.groupby("backbone")["p_value"].transform(holm)
        table[["verdict", "note"]] = [
            self._judge(key, differences[key], p_holm)
            for key, p_holm in zip(keys, table["p_holm"], strict=True)
        ]
        contested = table[first.name].where([key in self.ranked for key in keys])
        ranks = contested.rank(method="min", ascending=not first.higher_is_better)
        details = pd.DataFrame(map(self._details, keys), columns=list(self.task.detail_headings))
        table = table.assign(rank=ranks.astype("Int64")).join(details.astype(float))
        table = table.join(pd.DataFrame(map(self._provenance, keys))).assign(
            n=len(self.tested),
            spread_over=self.spread_over,
            split=self.results.split,
            seeds=" ".join(map(str, comparison.seeds)),
            **comparison.model_dump(include={"protocol", "budget", "caveat", "simulated"}),
            **self.subset,
        )
        return table.sort_values("rank", kind="stable", ignore_index=True)

    def in_rank_order(self, frames: Mapping[Key, pd.DataFrame]) -> dict[Key, pd.DataFrame]:
        keys = self.table[["method", "backbone"]].itertuples(index=False, name=None)
        return {key: frames[key] for key in keys if key in frames}

    def _scores(self, key: Key) -> dict[str, float]:
        """The mean and SD over units, each averaged over seeds. For one unit, over seeds."""
        runs = units = pd.DataFrame(columns=[m.name for m in self.task.metrics], dtype=float)
        if key in self.complete:
            runs = self.runs(key, self.task.unit, self.task.metrics)
            units = runs.groupby(self.task.unit).mean()
        spread = runs if self.spread_over == "seed" else units
        return {**units.mean(), **spread.std().add_suffix("_sd")}

    def _difference(self, key: Key) -> Difference | None:
        rival = self.rival(key[1])
        if key not in self.ranked or key[0] == self.baseline or rival is None:
            return None
        found = compare(self.group_scores[key], self.group_scores[rival])
        return found if found.groups else None

    def _judge(self, key: Key, difference: Difference | None, p_holm: float) -> tuple[str, str]:
        """The verdict, and the reason where none could be reached."""
        if key in self.unranked:
            return "unclear", self.unranked[key]
        if key[0] == self.baseline:
            return "baseline", ""
        if self.group_scores[key].isna().all():
            metric = self.task.metrics[0].name.upper()
            return "unclear", f"{metric} is not defined for a single {self.task.group}"
        if difference is None:
            return "unclear", f"{self.baseline} has no complete row on this backbone"
        return judge(difference, p_holm, self.task.metrics[0].higher_is_better, self.task.group)

    def _details(self, key: Key) -> dict[str, float]:
        frame = self.ranked.get(key)
        return (
            {} if frame is None or not has_columns(frame, self.task) else self.task.details(frame)
        )

    def _provenance(self, key: Key) -> dict[str, Any]:
        row = self.results.rows[key]
        seconds = [cell.seconds for cell in row.cells if cell.seconds is not None]
        return {
            "training_seconds": fmean(seconds) if seconds else np.nan,
            "versions": self.results.versions.get(key, 0),
            "origin": row.origin,
            "params": json.dumps(row.used_params),
            "command": row.command,
        }


def has_columns(predictions: pd.DataFrame, task: type[Task]) -> bool:
    return bool(predictions.reindex(columns=list(task.columns)).notna().all(axis=None))


def standings(
    results: Results, baseline: str | None = None, by: str | None = None
) -> list[Standings]:
    """One table, or one for each value of the predictions' column `by`."""
    methods = {row.method for row in results.rows.values() if not row.view}
    if baseline is not None and baseline not in {*methods, results.comparison.baseline}:
        raise unknown("baseline", baseline, methods)
    baseline, predictions = baseline or results.comparison.baseline, results.predictions
    if by is None:
        return [Standings(results, baseline, predictions, {})]
    own = set(predictions.select_dtypes(exclude="number")) - {"method", "backbone", "sample"}
    if by not in own:
        raise unknown("column", by, own)
    return [
        Standings(results, baseline, subset, {by: value})
        for value, subset in predictions.groupby(by, observed=True)
    ]
