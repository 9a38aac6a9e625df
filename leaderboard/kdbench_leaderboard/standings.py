"""A suite's table: each row's scores, its rank, and its verdict against the baseline."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kdbench.errors import unknown
from kdbench.registry import lookup
from kdbench.runner.task import Task
from kdbench.tracking.records import NO_BACKBONE
from kdbench_leaderboard.results import Results
from kdbench_leaderboard.statistics import FEWEST_GROUPS, Difference, compare, holm, verdict

Key = tuple[str, str]


@dataclass(frozen=True)
class Standings:
    results: Results
    task: type[Task]
    baseline: str
    # The backbone whose baseline the floors are tested against.
    floors_against: str
    # What was scored, in words.
    samples: str
    # Such as {"site": "Guys"}, where the table is of some samples only.
    subset: dict[str, str]
    table: pd.DataFrame


def standings(
    results: Results, baseline: str | None = None, by: str | None = None
) -> list[Standings]:
    """One table, or one for each value of the predictions' column `by`."""
    methods = {row.method for row in results.rows}
    if baseline is not None and baseline not in methods:
        raise unknown("baseline", baseline, methods)
    baseline = baseline or results.comparison.baseline
    predictions = results.predictions
    if by is None:
        return [_standings(results, predictions, baseline, {})]
    own = set(predictions.select_dtypes(exclude="number")) - {"method", "backbone", "sample"}
    if by not in own:
        raise unknown("column", by, own)
    return [
        _standings(results, subset, baseline, {by: value})
        for value, subset in predictions.groupby(by)
    ]


def _standings(
    results: Results, predictions: pd.DataFrame, baseline: str, subset: dict[str, str]
) -> Standings:
    comparison = results.comparison
    task: type[Task] = lookup("task", comparison.task)
    keys = [(row.method, row.backbone) for row in results.rows]
    cells = results.predictions[["method", "backbone", "fold", "seed"]].drop_duplicates()
    done = cells.value_counts(["method", "backbone"]).to_dict()
    wanted = len(comparison.folds) * len(comparison.seeds)
    complete = {
        key: frame
        for key, frame in predictions.groupby(["method", "backbone"])
        if done[key] == wanted
    }
    floors_against = next((key[1] for key in keys if key[0] == baseline and key in complete), "")
    differences = _differences(task, complete, baseline, floors_against)
    rows = [
        {"suite": comparison.suite, "method": key[0], "backbone": key[1]}
        | _scores(task, complete.get(key))
        | _test(differences.get(key))
        for key in keys
    ]
    table = pd.DataFrame(rows)
    table["p_holm"] = table.groupby("backbone")["p_value"].transform(holm)
    table[["verdict", "note"]] = [
        ("unclear", f"incomplete: {done.get(key, 0)} of {wanted} folds × seeds")
        if key not in complete
        else ("baseline", "")
        if key[0] == baseline
        else _judge(task, differences.get(key), p_holm)
        for key, p_holm in zip(keys, table["p_holm"], strict=True)
    ]
    first = task.metrics[0]
    rank = table[first.name].rank(method="min", ascending=not first.higher_is_better)
    scored = predictions.drop_duplicates("sample")
    table = table.assign(
        rank=rank.astype("Int64"),
        n=len(scored),
        split=results.split,
        protocol=comparison.protocol,
        caveat=comparison.caveat,
        simulated=comparison.simulated,
        **subset,
    ).sort_values("rank", kind="stable", ignore_index=True)
    samples = task.describe(scored) if len(scored) else "no finished job"
    return Standings(results, task, baseline, floors_against, samples, subset, table)


def _scores(task: type[Task], predictions: pd.DataFrame | None) -> dict[str, float]:
    """Each metric is averaged over seeds within a fold. Then its mean and SD are over folds."""
    names = [metric.name for metric in task.metrics]
    folds = pd.DataFrame(columns=names, dtype=float)
    if predictions is not None:
        runs = {key: task.score(run) for key, run in predictions.groupby(["fold", "seed"])}
        folds = pd.DataFrame.from_dict(runs, orient="index")[names].groupby(level=0).mean()
    return {**folds.mean(), **folds.std().add_suffix("_sd")}


def _differences(
    task: type[Task], complete: dict[Key, pd.DataFrame], baseline: str, floors_against: str
) -> dict[Key, Difference]:
    scores = {key: task.score_groups(frame) for key, frame in complete.items()}
    differences = {}
    for method, backbone in scores:
        rival = floors_against if backbone == NO_BACKBONE else backbone
        against = scores.get((baseline, rival), scores.get((baseline, NO_BACKBONE)))
        if method != baseline and against is not None:
            differences[method, backbone] = compare(scores[method, backbone], against)
    return differences


def _test(difference: Difference | None) -> dict[str, Any]:
    columns = {"difference": "mean", "difference_low": "low", "difference_high": "high"}
    columns["p_value"] = "p_value"
    return {column: getattr(difference, name, np.nan) for column, name in columns.items()}


def _judge(task: type[Task], difference: Difference | None, p_holm: float) -> tuple[str, str]:
    """The verdict, and the reason where none could be reached."""
    if difference is None:
        return "unclear", "the baseline has no complete row on this backbone"
    if difference.seeds < 2:
        return "unclear", "one seed cannot tell a method from the luck of a run"
    if difference.groups < FEWEST_GROUPS:
        return "unclear", f"fewer than {FEWEST_GROUPS} {task.group}s"
    return verdict(difference, p_holm, task.metrics[0].higher_is_better), ""
