"""One thin function for each command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

import kdbench
from kdbench.cli.options import (
    Assignments,
    Data,
    Devices,
    DryRun,
    Folds,
    Format,
    JobsPerGpu,
    Methods,
    OutputFormat,
    Part,
    Seeds,
    Slurm,
    Split,
    Suite,
    TrackingUri,
    Trials,
    Workers,
    Workspace,
    settings_from,
)

app = Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"kdbench {kdbench.__version__}")
        raise Exit


@app.callback()
def _kdbench(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Does my training method really beat the baselines? Start with `kdbench demo`."""


@app.command()
def demo(workspace: Workspace = None, workers: Workers = None) -> None:
    """Run the benchmark on simulated data."""
    from kdbench import api
    from kdbench.cli.output import show_standings

    for suite in api.train_demos(workspace, workers):
        show_standings(api.tables(suite, workspace, api.NO_SERVER))


@app.command("list")
def list_all(workspace: Workspace = None) -> None:
    """List the tasks, suites, methods and backbones."""
    from kdbench.cli.output import show_catalogue

    show_catalogue()


@app.command()
def inspect(
    suite: Suite,
    data: Data,
    assignments: Assignments = None,
    form: OutputFormat = Format.table,
    workspace: Workspace = None,
) -> None:
    """Show what the data holds, and what is left out."""
    from kdbench.cli.output import show_table

    show_table(kdbench.inspect(suite, data, settings=settings_from(assignments)), form)


@app.command()
def prepare(
    suite: Suite,
    data: Data,
    assignments: Assignments = None,
    workers: Workers = None,
    workspace: Workspace = None,
) -> None:
    """Preprocess the data into the workspace."""
    settings = settings_from(assignments)
    kdbench.prepare(suite, data, settings=settings, workspace=workspace, workers=workers)


@app.command()
def run(
    suite: Suite,
    data: Data,
    methods: Methods = None,
    backbones: Methods = None,
    seeds: Seeds = None,
    folds: Folds = None,
    trials: Trials = None,
    assignments: Assignments = None,
    split: Split = Part.test,
    dry_run: DryRun = False,
    workers: Workers = None,
    devices: Devices = None,
    jobs_per_gpu: JobsPerGpu = 1,
    slurm: Slurm = False,
    tracking_uri: TrackingUri = None,
    workspace: Workspace = None,
) -> None:
    """Train what is missing, and print the leaderboard.

    Run it again to resume.
    """
    from kdbench import api
    from kdbench.cli.output import show_standings, show_table

    chosen = {"methods": methods, "backbones": backbones, "seeds": seeds, "search.trials": trials}
    request = api.request_for(suite, data, settings_from(assignments), chosen, folds, split.value)
    coordinator = api.coordinator_for(
        request,
        workspace,
        tracking_uri,
        workers=workers,
        devices=devices,
        jobs_per_gpu=jobs_per_gpu,
        slurm=slurm,
    )
    if dry_run:
        show_table(api.survey(coordinator, only_search=False), Format.table)
        return
    try:
        coordinator.run()
    except kdbench.JobsFailed:
        show_standings(api.tables(suite, workspace, tracking_uri, split.value))
        raise
    show_standings(api.tables(suite, workspace, tracking_uri, split.value))


@app.command()
def search(
    suite: Suite,
    data: Data,
    trials: Trials = None,
    methods: Methods = None,
    backbones: Methods = None,
    seeds: Seeds = None,
    folds: Folds = None,
    assignments: Assignments = None,
    output: Annotated[Path | None, Option(help="Write the winners to this suite file.")] = None,
    dry_run: DryRun = False,
    workers: Workers = None,
    devices: Devices = None,
    jobs_per_gpu: JobsPerGpu = 1,
    slurm: Slurm = False,
    tracking_uri: TrackingUri = None,
    workspace: Workspace = None,
) -> None:
    """Tune on validation data only, and print what was found.

    Raise --trials to continue.
    """
    from kdbench.cli.output import show_table, show_winners

    found = kdbench.search(
        suite,
        data,
        trials=trials,
        methods=methods,
        backbones=backbones,
        seeds=seeds,
        folds=folds,
        settings=settings_from(assignments),
        output=output,
        dry_run=dry_run,
        workspace=workspace,
        tracking_uri=tracking_uri,
        workers=workers,
        devices=devices,
        jobs_per_gpu=jobs_per_gpu,
        slurm=slurm,
    )
    if dry_run:
        show_table(found, Format.table)
    else:
        show_winners(found)


@app.command()
def status(workspace: Workspace = None) -> None:
    """Show the jobs that are done, running, waiting or failed."""
    from kdbench.cli.status import show_status

    show_status(workspace)


@app.command()
def leaderboard(
    suite: Annotated[str | None, Argument(help="Default: every suite with results.")] = None,
    form: OutputFormat = Format.table,
    output: Annotated[Path | None, Option(help="Write to this file.")] = None,
    baseline: Annotated[str | None, Option(help="The method to test the others against.")] = None,
    split: Split = Part.test,
    by: Annotated[str | None, Option(metavar="COLUMN", help="A table for each site, say.")] = None,
    tracking_uri: TrackingUri = None,
    workspace: Workspace = None,
) -> None:
    """Rank the methods, and test them against the baseline."""
    from kdbench import api
    from kdbench.cli.output import show_standings

    tables = api.tables(suite, workspace, tracking_uri, split.value, baseline, by)
    show_standings(tables, form, output)


@app.command()
def export(
    file: Annotated[Path, Argument(help="The CSV file to write.")],
    suite: Annotated[str | None, Option(help="Default: every suite with results.")] = None,
    tracking_uri: TrackingUri = None,
    workspace: Workspace = None,
) -> None:
    """Write the test predictions to a CSV file."""
    from kdbench.runner.display import say

    table = kdbench.export(file, suite=suite, workspace=workspace, tracking_uri=tracking_uri)
    say(f"Wrote {len(table)} predictions to {file}")


@app.command()
def ui(port: Annotated[int, Option(min=1, max=65535)] = 5000, workspace: Workspace = None) -> None:
    """Browse the workspace in MLflow's UI, served on loopback."""
    from kdbench import api
    from kdbench.runner.display import say
    from kdbench.runner.workspace import Workspace
    from kdbench.tracking.embedded import serve

    api.store_of(workspace)
    say(f"Starting MLflow at http://127.0.0.1:{port}. Ctrl-C stops it.")
    raise Exit(serve(Workspace.at(workspace).mlflow, port))
