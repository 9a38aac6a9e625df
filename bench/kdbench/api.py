"""The commands as Python functions that return DataFrames.

Each imports what it needs when it is called, so that a leaderboard never waits for torch.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import pandas as pd

from kdbench.errors import UserError, explaining_full_disk, unknown
from kdbench.files import atomic
from kdbench.registry import known
from kdbench.runner.display import say
from kdbench.runner.publish import Publisher
from kdbench.runner.request import Request
from kdbench.runner.status import Entry, read_status
from kdbench.runner.suite import is_suite_file, suite_name
from kdbench.runner.workspace import Workspace
from kdbench.settings import as_list
from kdbench.spreadsheet import to_csv
from kdbench.tracking.records import Split
from kdbench.tracking.server import Server, Unreachable
from kdbench_leaderboard.export import exported
from kdbench_leaderboard.results import Results, gather

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from kdbench.runner.run import Coordinator
    from kdbench.tracking.store import Store
    from kdbench_leaderboard.standings import Standings

Location = str | Path
Data = Location | Sequence[Location]
Names = str | Sequence[str]
Folds = str | int | Sequence[str | int]
NO_SERVER = ""


class Hardware(TypedDict, total=False):
    """Where jobs run. By default there is one on each GPU, or else on each core."""

    workers: int | None
    devices: str | int | Sequence[str | int] | None
    jobs_per_gpu: int
    slurm: bool
    executor: Executor | None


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
    folds: Folds | None = None,
    trials: int | None = None,
    settings: Mapping[str, Any] | None = None,
    split: Split = "test",
    dry_run: bool = False,
    workspace: Location | None = None,
    tracking_uri: str | None = None,
    **placement: Unpack[Hardware],
) -> pd.DataFrame:
    """Tune if there are `trials`, train what is missing, and return the suite's standings.

    `settings` overrides keys of the suite, such as `{"training.epochs": 10}`. If some jobs fail,
    the others are finished and published, and then `JobsFailed` is raised. A dry run returns the
    jobs instead.
    """
    chosen = {"methods": methods, "backbones": backbones, "seeds": seeds, "search.trials": trials}
    request = request_for(suite, data, settings, chosen, folds, split)
    coordinator = coordinator_for(request, workspace, tracking_uri, **placement)
    if dry_run:
        return survey(coordinator, only_search=False)
    coordinator.run()
    return leaderboard(suite, split=split, workspace=workspace, tracking_uri=tracking_uri)


def search(
    suite: Location,
    data: Data,
    *,
    trials: int | None = None,
    methods: Names | None = None,
    backbones: Names | None = None,
    seeds: str | int | Sequence[int] | None = None,
    folds: Folds | None = None,
    settings: Mapping[str, Any] | None = None,
    output: Location | None = None,
    dry_run: bool = False,
    workspace: Location | None = None,
    tracking_uri: str | None = None,
    **placement: Unpack[Hardware],
) -> pd.DataFrame:
    """Tune on validation data only, and return each study's winner.

    With `output`, the winners are written there as a suite file.
    """
    if output is not None and not is_suite_file(output):
        raise UserError(f"A suite file's name ends in .toml, which {output} does not.")
    chosen = {"methods": methods, "backbones": backbones, "seeds": seeds, "search.trials": trials}
    request = request_for(suite, data, settings, chosen, folds, "validation")
    coordinator = coordinator_for(request, workspace, tracking_uri, **placement)
    if dry_run:
        return survey(coordinator, only_search=True)
    return coordinator.search(None if output is None else Path(output))


def status(*, workspace: Location | None = None) -> pd.DataFrame:
    """The latest command's jobs, each with its state, and its progress or why it failed."""
    jobs = read_status(Workspace.at(workspace).existing()).jobs
    return pd.DataFrame(map(vars, jobs), columns=list(Entry.model_fields))


def demo(*, workspace: Location | None = None, workers: int | None = None) -> pd.DataFrame:
    """Run each task on simulated data, and return the standings."""
    suites = train_demos(workspace, workers)
    return joined([one for suite in suites for one in tables(suite, workspace, NO_SERVER)])


def leaderboard(
    suite: Location | None = None,
    *,
    split: Split = "test",
    baseline: str | None = None,
    by: str | None = None,
    workspace: Location | None = None,
    tracking_uri: str | None = None,
) -> pd.DataFrame:
    """The standings of one suite, or of all. `by="site"` scores each site by itself."""
    return joined(tables(suite, workspace, tracking_uri, split, baseline, by))


def export(
    file: Location | None = None,
    *,
    suite: str | None = None,
    workspace: Location | None = None,
    tracking_uri: str | None = None,
) -> pd.DataFrame:
    """The test predictions behind the standings. With a file, they are written there as CSV."""
    if file is not None and Path(file).suffix.lower() != ".csv":
        raise UserError(f"An export is CSV, so give a file name that ends in .csv, not {file}.")
    table = exported(_results(suite, workspace, tracking_uri, "test"))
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
    folds: Folds | None = None,
    split: Split = "test",
) -> Request:
    given = [data] if isinstance(data, str | Path) else data
    # Links stay as they are: a table's paths are relative to where the user sees it.
    paths = dict.fromkeys(Path(os.path.abspath(Path(path).expanduser())) for path in given)  # noqa: PTH100
    selections = {key: value for key, value in (chosen or {}).items() if value is not None}
    names = () if folds is None else tuple(map(str, as_list(folds)))
    return Request(suite, tuple(paths), {**(settings or {}), **selections}, names, _checked(split))


def coordinator_for(
    request: Request,
    workspace: Location | None,
    tracking_uri: str | None,
    **placement: Unpack[Hardware],
) -> Coordinator:
    from kdbench.runner.executors.placement import Placement
    from kdbench.runner.run import Coordinator

    devices = placement.get("devices")
    names = () if devices is None else tuple(map(str, as_list(devices)))
    given: dict[str, Any] = {**placement, "devices": names}
    return Coordinator(
        request, Workspace.at(workspace), Placement(**given), Server.at(tracking_uri)
    )


def survey(coordinator: Coordinator, only_search: bool) -> pd.DataFrame:
    from kdbench.runner.estimate import dry_run

    return dry_run(coordinator, only_search)


def train_demos(workspace: Location | None, workers: int | None) -> list[str]:
    """The suites that were run. Their scores mean nothing, so no server gets them."""
    space, tasks = Workspace.at(workspace), [task for task in known("task").values() if task.demo]
    for task in tasks:
        say(f"Running {task.demo} on simulated data, in {space.root}", "bold")
        with space.held():
            source = task.simulate(space.simulated(task.name))
        coordinator_for(Request(task.demo, (source,)), workspace, NO_SERVER, workers=workers).run()
    return [task.demo for task in tasks]


def tables(
    suite: Location | None,
    workspace: Location | None,
    tracking_uri: str | None = None,
    split: Split = "test",
    baseline: str | None = None,
    by: str | None = None,
) -> list[Standings]:
    from kdbench_leaderboard.standings import standings

    found = _results(suite, workspace, tracking_uri, _checked(split))
    return [table for results in found for table in standings(results, baseline, by)]


def joined(all_standings: Sequence[Standings]) -> pd.DataFrame:
    return pd.concat([standings.table for standings in all_standings], ignore_index=True)


def store_of(workspace: Location | None, tracking_uri: str | None = NO_SERVER) -> Store:
    """The server's store or the workspace's own, brought up to date with the workspace's files."""
    space = Workspace.at(workspace)
    if server := Server.at(tracking_uri):
        try:
            return Publisher(space, server).everything()
        except Unreachable as error:
            if not space.marker.exists():
                raise
            say(f"{error} These are the workspace's own results.", "yellow")
    with explaining_full_disk(space.root):
        return Publisher(space.existing()).everything()


def _results(
    suite: Location | None, workspace: Location | None, tracking_uri: str | None, split: Split
) -> list[Results]:
    store = store_of(workspace, tracking_uri)
    with store.reaching():
        return gather(store, None if suite is None else suite_name(suite), split)


def _checked(split: Split) -> Split:
    if split not in ("test", "validation"):
        raise unknown("split", split, ("test", "validation"))
    return split
