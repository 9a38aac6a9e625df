"""The commands as Python functions that return DataFrames.

Each imports what it needs when it is called, so that a leaderboard never waits for torch.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from kdbench.errors import JobsFailed, UserError, unknown
from kdbench.files import atomic
from kdbench.registry import known
from kdbench.runner.display import say
from kdbench.runner.publish import Publisher
from kdbench.runner.request import Request
from kdbench.runner.suite import suite_name
from kdbench.runner.workspace import Workspace
from kdbench.settings import as_list
from kdbench.spreadsheet import to_csv
from kdbench.tracking.records import Split
from kdbench_leaderboard.export import exported
from kdbench_leaderboard.results import Results, gather

if TYPE_CHECKING:
    from kdbench.tracking.store import Store
    from kdbench_leaderboard.standings import Standings

Location = str | Path
Data = Location | Sequence[Location]
Names = str | Sequence[str]


def inspect(
    suite: Location, data: Data, *, settings: Mapping[str, Any] | None = None
) -> pd.DataFrame:
    """What the data holds, and what is left out and why. Reads headers only."""
    request = request_for(suite, data, settings)
    inspection = request.load().task.inspect(request.data)
    say(inspection.summary)
    return inspection.table


def prepare(
    suite: Location,
    data: Data,
    *,
    settings: Mapping[str, Any] | None = None,
    workspace: Location | None = None,
    workers: int | None = None,
) -> None:
    """Preprocess the data into the workspace. `run` does this when it needs to."""
    from kdbench.runner.preparation import Preparation

    request, space = request_for(suite, data, settings), Workspace.at(workspace)
    task = request.load().task
    with space.held():
        task.prepare(request.data, Preparation(space.prepared(task.name), workers))


def run(
    suite: Location,
    data: Data,
    *,
    methods: Names | None = None,
    backbones: Names | None = None,
    seeds: str | int | Sequence[int] | None = None,
    folds: str | int | Sequence[str | int] | None = None,
    settings: Mapping[str, Any] | None = None,
    split: Split = "test",
    workspace: Location | None = None,
    workers: int | None = None,
    devices: Names | None = None,
) -> pd.DataFrame:
    """Train what is missing, and return the suite's standings.

    `settings` overrides keys of the suite, such as `{"training.epochs": 10}`. If some jobs fail,
    the others are finished and published, and then `JobsFailed` is raised.
    """
    chosen = {"methods": methods, "backbones": backbones, "seeds": seeds}
    train(request_for(suite, data, settings, chosen, folds, split), workspace, workers, devices)
    return leaderboard(suite, split=split, workspace=workspace)


def demo(*, workspace: Location | None = None, workers: int | None = None) -> pd.DataFrame:
    """Run each task on simulated data, and return the standings."""
    return joined(
        [one for suite in train_demos(workspace, workers) for one in tables(suite, workspace)]
    )


def leaderboard(
    suite: Location | None = None,
    *,
    split: Split = "test",
    baseline: str | None = None,
    by: str | None = None,
    workspace: Location | None = None,
) -> pd.DataFrame:
    """The standings of one suite, or of all. `by="site"` scores each site by itself."""
    return joined(tables(suite, workspace, split, baseline, by))


def export(
    file: Location | None = None, *, suite: str | None = None, workspace: Location | None = None
) -> pd.DataFrame:
    """The test predictions behind the standings. With a file, they are written there as CSV."""
    if file is not None and Path(file).suffix.lower() != ".csv":
        raise UserError(f"An export is CSV, so give a file name that ends in .csv, not {file}.")
    table = exported(_results(suite, workspace, "test"))
    if file is not None:
        with atomic(Path(file)) as partial:
            partial.write_text(to_csv(table), encoding="utf-8", newline="")
    return table


# The rest is shared with the command line.


def request_for(
    suite: Location,
    data: Data,
    settings: Mapping[str, Any] | None,
    chosen: Mapping[str, Any] | None = None,
    folds: str | int | Sequence[str | int] | None = None,
    split: Split = "test",
) -> Request:
    given = [data] if isinstance(data, str | Path) else data
    # Links stay as they are: a table's paths are relative to where the user sees it.
    paths = dict.fromkeys(Path(os.path.abspath(Path(path).expanduser())) for path in given)  # noqa: PTH100
    selections = {key: value for key, value in (chosen or {}).items() if value is not None}
    names = () if folds is None else tuple(map(str, as_list(folds)))
    return Request(suite, tuple(paths), {**(settings or {}), **selections}, names, _checked(split))


def train(
    request: Request, workspace: Location | None, workers: int | None, devices: Names | None = None
) -> None:
    from kdbench.runner.run import run_suite

    names = [] if devices is None else [str(name) for name in as_list(devices)]
    if failures := run_suite(request, Workspace.at(workspace), workers, names):
        raise JobsFailed({failure.label: failure.cause for failure in failures})


def train_demos(workspace: Location | None, workers: int | None) -> list[str]:
    """The suites that were run."""
    space, tasks = Workspace.at(workspace), [task for task in known("task").values() if task.demo]
    for task in tasks:
        say(f"Running {task.demo} on simulated data, in {space.root}", "bold")
        with space.held():
            source = task.simulate(space.simulated(task.name))
        train(Request(task.demo, (source,)), workspace, workers)
    return [task.demo for task in tasks]


def tables(
    suite: Location | None,
    workspace: Location | None,
    split: Split = "test",
    baseline: str | None = None,
    by: str | None = None,
) -> list[Standings]:
    from kdbench_leaderboard.standings import standings

    found = _results(suite, workspace, _checked(split))
    return [table for results in found for table in standings(results, baseline, by)]


def joined(all_standings: Sequence[Standings]) -> pd.DataFrame:
    return pd.concat([standings.table for standings in all_standings], ignore_index=True)


def store_of(workspace: Location | None) -> Store:
    """The workspace's MLflow store, brought up to date with its files."""
    space = Workspace.at(workspace)
    if not space.marker.exists():
        raise UserError(
            f"There is no workspace at {space.root}. "
            "Give one with --workspace, or make one with `kdbench demo` or `kdbench run`."
        )
    return Publisher(space).everything()


def _results(suite: Location | None, workspace: Location | None, split: Split) -> list[Results]:
    return gather(store_of(workspace), None if suite is None else suite_name(suite), split)


def _checked(split: Split) -> Split:
    if split not in ("test", "validation"):
        raise unknown("split", split, ("test", "validation"))
    return split
