"""The commands that read data and train."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, Unpack

import pandas as pd

from kdbench.api.arguments import Location, Paths, paths_of
from kdbench.api.results import NO_SERVER, checked_split, leaderboard
from kdbench.errors import UserError
from kdbench.fingerprints import is_built_in
from kdbench.registry import known
from kdbench.runner.display import say
from kdbench.runner.request import Request
from kdbench.runner.suite import is_suite_file
from kdbench.runner.workspace import Workspace
from kdbench.settings import as_list
from kdbench.tracking.records import Split
from kdbench.tracking.server import Server

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from kdbench.runner.run import Coordinator

Names = str | Sequence[str]
Folds = str | int | Sequence[str | int]


class Hardware(TypedDict, total=False):
    """Where jobs run. By default there is one on each GPU, or else on each core."""

    workers: int | None
    devices: str | int | Sequence[str | int] | None
    jobs_per_gpu: int
    slurm: bool
    executor: Executor | None


def inspect(
    suite: Location,
    data: Paths = (),
    *,
    settings: Mapping[str, Any] | None = None,
    plugins: Paths = (),
) -> pd.DataFrame:
    """What the data holds, and what is left out and why. Reads headers only."""
    request = request_for(suite, data, settings, plugins=plugins)
    inspection = request.load().task.inspect(request.data)
    say(inspection.summary)
    return inspection.table


def prepare(
    suite: Location,
    data: Paths = (),
    *,
    settings: Mapping[str, Any] | None = None,
    plugins: Paths = (),
    workspace: Location | None = None,
    workers: int | None = None,
) -> None:
    """Preprocess the data into the workspace. `run` does this when it needs to."""
    from kdbench.runner.preparation import Preparation

    request, space = request_for(suite, data, settings, plugins=plugins), Workspace.at(workspace)
    task = request.load().task
    with space.held():
        task.prepare(request.data, Preparation(space.prepared(task.name), workers))


def run(
    suite: Location,
    data: Paths = (),
    *,
    methods: Names | None = None,
    backbones: Names | None = None,
    seeds: str | int | Sequence[int] | None = None,
    folds: Folds | None = None,
    trials: int | None = None,
    settings: Mapping[str, Any] | None = None,
    plugins: Paths = (),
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
    chosen = Choice(methods, backbones, seeds, trials)
    request = request_for(suite, data, settings, chosen, folds, split, plugins)
    coordinator = coordinator_for(request, workspace, tracking_uri, **placement)
    if dry_run:
        return survey(coordinator, only_search=False)
    coordinator.run()
    return leaderboard(suite, split=split, workspace=workspace, tracking_uri=tracking_uri)


def search(
    suite: Location,
    data: Paths = (),
    *,
    trials: int | None = None,
    methods: Names | None = None,
    backbones: Names | None = None,
    seeds: str | int | Sequence[int] | None = None,
    folds: Folds | None = None,
    settings: Mapping[str, Any] | None = None,
    plugins: Paths = (),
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
    chosen = Choice(methods, backbones, seeds, trials)
    request = request_for(suite, data, settings, chosen, folds, "validation", plugins)
    coordinator = coordinator_for(request, workspace, tracking_uri, **placement)
    if dry_run:
        return survey(coordinator, only_search=True)
    return coordinator.search(None if output is None else Path(output))


def demo(*, workspace: Location | None = None, workers: int | None = None) -> pd.DataFrame:
    """Run each task on simulated data, and return the standings."""
    suites = train_demos(workspace, workers)
    frames = [leaderboard(s, workspace=workspace, tracking_uri=NO_SERVER) for s in suites]
    return pd.concat(frames, ignore_index=True)


# The rest is shared with the command line.


class Choice(NamedTuple):
    """The options that take the place of a suite's keys."""

    methods: Names | None
    backbones: Names | None
    seeds: str | int | Sequence[int] | None
    trials: int | None


def request_for(
    suite: Location,
    data: Paths,
    settings: Mapping[str, Any] | None,
    chosen: Choice | None = None,
    folds: Folds | None = None,
    split: Split = "test",
    plugins: Paths = (),
) -> Request:
    selections = {
        "search.trials" if name == "trials" else name: value
        for name, value in (chosen._asdict() if chosen else {}).items()
        if value is not None
    }
    names = () if folds is None else tuple(map(str, as_list(folds)))
    return Request(
        suite,
        paths_of(data),
        {**(settings or {}), **selections},
        names,
        checked_split(split),
        paths_of(plugins),
    )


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
    space, tasks = (
        Workspace.at(workspace),
        [t for t in known("task").values() if t.demo and is_built_in(t)],
    )
    for task in tasks:
        say(f"Running {task.demo} on simulated data, in {space.root}", "bold")
        with space.held():
            source = task.simulate(space.simulated(task.name))
        coordinator_for(Request(task.demo, (source,)), workspace, NO_SERVER, workers=workers).run()
    return [task.demo for task in tasks]
