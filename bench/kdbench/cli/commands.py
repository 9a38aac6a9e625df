"""One thin function for each command that reads data or trains."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option, Typer

import kdbench
from kdbench.cli import own, results, upkeep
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
    Plugins,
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
    from kdbench.api.results import NO_SERVER, standings_of
    from kdbench.api.running import train_demos
    from kdbench.cli.output import show

    for number, suite in enumerate(train_demos(workspace, workers)):
        print(end="\n" if number else "")
        show(standings_of(suite, workspace, NO_SERVER))


@app.command("list")
def list_all(
    citations: Annotated[bool, Option("--citations", help="Add the paper behind each.")] = False,
    plugins: Plugins = None,
    workspace: Workspace = None,
) -> None:
    """List the tasks, suites, methods and backbones."""
    from kdbench.api.arguments import use_plugins
    from kdbench.cli.output import show_catalogue

    use_plugins(plugins)
    show_catalogue(citations)


@app.command()
def inspect(
    suite: Suite,
    data: Data = None,
    plugins: Plugins = None,
    assignments: Assignments = None,
    form: OutputFormat = Format.table,
    workspace: Workspace = None,
) -> None:
    """Show what the data holds, and what is left out."""
    from kdbench.cli.output import show_table

    show_table(
        kdbench.inspect(
            suite, data or (), settings=settings_from(assignments), plugins=plugins or ()
        ),
        form,
    )


@app.command()
def prepare(
    suite: Suite,
    data: Data = None,
    plugins: Plugins = None,
    assignments: Assignments = None,
    workers: Workers = None,
    workspace: Workspace = None,
) -> None:
    """Preprocess the data into the workspace."""
    settings = settings_from(assignments)
    kdbench.prepare(
        suite,
        data or (),
        settings=settings,
        plugins=plugins or (),
        workspace=workspace,
        workers=workers,
    )


@app.command()
def run(
    suite: Suite,
    data: Data = None,
    plugins: Plugins = None,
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
    from kdbench.api import running as api
    from kdbench.api.results import standings_of
    from kdbench.cli.output import show, show_table

    chosen = api.Choice(methods, backbones, seeds, trials)
    request = api.request_for(
        suite, data or (), settings_from(assignments), chosen, folds, split.value, plugins or ()
    )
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
        show(standings_of(suite, workspace, tracking_uri, split.value))
        raise
    show(standings_of(suite, workspace, tracking_uri, split.value))


@app.command()
def search(
    suite: Suite,
    data: Data = None,
    plugins: Plugins = None,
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
        data or (),
        plugins=plugins or (),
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


app.add_typer(upkeep.app)
app.add_typer(results.app)
app.add_typer(own.app)
