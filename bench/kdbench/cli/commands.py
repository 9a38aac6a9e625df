"""One thin function for each command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

import kdbench
from kdbench.cli.options import (
    Assignments,
    Data,
    Format,
    OutputFormat,
    Part,
    Split,
    Suite,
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
        show_standings(api.tables(suite, workspace))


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
    methods: Annotated[str | None, Option(metavar="A,B", help="In place of the suite's.")] = None,
    backbones: Annotated[str | None, Option(metavar="A,B", help="In place of the suite's.")] = None,
    seeds: Annotated[str | None, Option(metavar="0,1", help="In place of the suite's.")] = None,
    folds: Annotated[str | None, Option(metavar="0,1", help="Only these folds.")] = None,
    assignments: Assignments = None,
    split: Split = Part.test,
    workers: Workers = None,
    devices: Annotated[
        str | None, Option(metavar="0,1", help="GPU numbers, or cpu. Default: every GPU.")
    ] = None,
    workspace: Workspace = None,
) -> None:
    """Train what is missing, and print the leaderboard.

    Run it again to resume.
    """
    from kdbench import api
    from kdbench.cli.output import show_standings

    chosen = {"methods": methods, "backbones": backbones, "seeds": seeds}
    request = api.request_for(suite, data, settings_from(assignments), chosen, folds, split.value)
    try:
        api.train(request, workspace, workers, devices)
    except kdbench.JobsFailed:
        show_standings(api.tables(suite, workspace, split.value))
        raise
    show_standings(api.tables(suite, workspace, split.value))


@app.command()
def leaderboard(
    suite: Annotated[str | None, Argument(help="Default: every suite with results.")] = None,
    form: OutputFormat = Format.table,
    output: Annotated[Path | None, Option(help="Write to this file.")] = None,
    baseline: Annotated[str | None, Option(help="The method to test the others against.")] = None,
    split: Split = Part.test,
    by: Annotated[str | None, Option(metavar="COLUMN", help="A table for each site, say.")] = None,
    workspace: Workspace = None,
) -> None:
    """Rank the methods, and test them against the baseline."""
    from kdbench import api
    from kdbench.cli.output import show_standings

    show_standings(api.tables(suite, workspace, split.value, baseline, by), form, output)


@app.command()
def export(
    file: Annotated[Path, Argument(help="The CSV file to write.")],
    suite: Annotated[str | None, Option(help="Default: every suite with results.")] = None,
    workspace: Workspace = None,
) -> None:
    """Write the test predictions to a CSV file."""
    from kdbench.runner.display import say

    say(
        f"Wrote {len(kdbench.export(file, suite=suite, workspace=workspace))} predictions to {file}"
    )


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
