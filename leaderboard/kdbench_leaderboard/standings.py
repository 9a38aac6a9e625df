"""A suite's table: each row's scores, its rank, and its verdict against the baseline."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kdbench.errors import unknown
from kdbench.registry import lookup
from kdbench.runner.task import Task
from kdbench.tracking.records import NO_BACKBONE
from kdbench_leaderboard.results import CELL, Results
from kdbench_leaderboard.statistics import FEWEST_GROUPS, Difference, compare, holm, verdict

# A row's method and backbone.
Key = tuple[str, str]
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
    task: type[Task]
    baseline: str
    # The backbone whose baseline the floors are tested against.
    floors_against: str
    # What was scored, in words.
    samples: str
    # Such as {"site": "Guys"}, where the table is of some samples only.
    subset: dict[str, str]
    table: pd.DataFrame
    # Each complete row's metrics, by the task's unit and the seed.
    runs: dict[Key, pd.DataFrame]


def standings(
    results: Results, baseline: str | None = None, by: str | None = None
) -> list[Standings]:
    """One table, or one for each value of the predictions' column `by`."""
    methods = {row.method for row in results.rows if not row.view}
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
    unranked = _unranked(results)
    frames = dict(list(predictions.groupby(["method", "backbone"])))
    ranked = {key: frame for key, frame in frames.items() if key not in unranked}
    runs = {
        key: _runs(task, frame)
        for key, frame in frames.items()
        if unranked.get(key) in (None, TEACHER_NOTE)
    }
    floors_against = next((key[1] for key in keys if key[0] == baseline and key in ranked), "")
    differences = _differences(task, ranked, baseline, floors_against)

    table = pd.DataFrame(
        {"suite": comparison.suite, "method": key[0], "backbone": key[1]}
        | _scores(task, runs.get(key))
        | {
            column: getattr(differences.get(key), name, np.nan)
            for column, name in TEST_COLUMNS.items()
        }
        for key in keys
    )
    table["p_holm"] = table.groupby("backbone")["p_value"].transform(holm)
    table[["verdict", "note"]] = [
        ("unclear", unranked[key])
        if key in unranked
        else _judge(task, key[0] == baseline, differences.get(key), p_holm)
        for key, p_holm in zip(keys, table["p_holm"], strict=True)
    ]
    first = task.metrics[0]
    contested = table[first.name].where([key in ranked for key in keys])
    table["rank"] = contested.rank(method="min", ascending=not first.higher_is_better).astype(
        "Int64"
    )
    details = [task.details(ranked[key]) if key in ranked else {} for key in keys]
    scored = next(iter(ranked.values()), predictions).drop_duplicates("sample")
    table = table.join(
        pd.DataFrame(details, columns=list(task.detail_headings), dtype=float)
    ).assign(
        n=len(scored),
        split=results.split,
        protocol=comparison.protocol,
        budget=comparison.budget,
        caveat=comparison.caveat,
        simulated=comparison.simulated,
        **subset,
    )
    samples = task.describe(scored) if ranked else "no complete row"
    table = table.sort_values("rank", kind="stable", ignore_index=True)
    return Standings(results, task, baseline, floors_against, samples, subset, table, runs)


def _unranked(results: Results) -> dict[Key, str]:
    """The rows that are not ranked, each with the reason."""
    done = (
        results.predictions[CELL].drop_duplicates().value_counts(["method", "backbone"]).to_dict()
    )
    wanted = len(results.comparison.folds) * len(results.comparison.seeds)
    reasons = {}
    for row in results.rows:
        key = row.method, row.backbone
        if done.get(key, 0) < wanted:
            reasons[key] = f"incomplete: {done.get(key, 0)} of {wanted} folds × seeds"
        elif row.view:
            reasons[key] = TEACHER_NOTE
    return reasons


def _runs(task: type[Task], predictions: pd.DataFrame) -> pd.DataFrame:
    jobs = pd.DataFrame(
        {"unit": job[task.unit].iloc[0], "seed": seed} | task.score(job)
        for (_, seed), job in predictions.groupby(["fold", "seed"])
    )
    return jobs.groupby(["unit", "seed"]).mean()


def _scores(task: type[Task], runs: pd.DataFrame | None) -> dict[str, float]:
    """The mean and SD over units, each averaged over seeds. For one unit, the SD is over seeds."""
    if runs is None:
        runs = units = pd.DataFrame(columns=[metric.name for metric in task.metrics], dtype=float)
    else:
        units = runs.groupby("unit").mean()
    return {**units.mean(), **(units if len(units) > 1 else runs).std().add_suffix("_sd")}


def _differences(
    task: type[Task], ranked: dict[Key, pd.DataFrame], baseline: str, floors_against: str
) -> dict[Key, Difference]:
    scores = {key: task.score_groups(frame) for key, frame in ranked.items()}
    differences = {}
    for method, backbone in scores:
        rival = floors_against if backbone == NO_BACKBONE else backbone
        against = scores.get((baseline, rival), scores.get((baseline, NO_BACKBONE)))
        if method != baseline and against is not None:
            differences[method, backbone] = compare(scores[method, backbone], against)
    return differences


def _judge(
    task: type[Task], is_baseline: bool, difference: Difference | None, p_holm: float
) -> tuple[str, str]:
    """The verdict, and the reason where none could be reached."""
    if is_baseline:
        return "baseline", ""
    if difference is None:
        return "unclear", "the baseline has no complete row on this backbone"
    if difference.groups < FEWEST_GROUPS:
        return "unclear", f"fewer than {FEWEST_GROUPS} {task.group}s"
    if difference.seeds < 2:
        return "unclear", "one seed cannot tell a method from the luck of a run"
    return verdict(difference, p_holm, task.metrics[0].higher_is_better), ""
