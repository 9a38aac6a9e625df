"""One thin function for each command that reads or exchanges results."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

import kdbench
from kdbench.cli.options import (
    ChosenFormat,
    OneSuite,
    Output,
    Part,
    Plugins,
    Split,
    TrackingUri,
    Workspace,
)

app = Typer()


@app.command()
def leaderboard(
    suite: Annotated[str | None, Argument(help="Default: every suite with results.")] = None,
    form: ChosenFormat = None,
    output: Output = None,
    figures: Annotated[Path | None, Option(help="Save PDF and PNG figures in this folder.")] = None,
    baseline: Annotated[str | None, Option(help="The method to test the others against.")] = None,
    split: Split = Part.test,
    by: Annotated[str | None, Option(metavar="COLUMN", help="A table for each site, say.")] = None,
    published: Annotated[bool, Option("--published", help="Add the papers' own figures.")] = False,
    plugins: Plugins = None,
    tracking_uri: TrackingUri = None,
    workspace: Workspace = None,
) -> None:
    """Rank the methods, and test them against the baseline."""
    from kdbench.api.arguments import use_plugins
    from kdbench.api.results import standings_of
    from kdbench.cli.output import show
    from kdbench.runner.display import say
    from kdbench.runner.workspace import Workspace

    use_plugins(plugins)
    found = standings_of(suite, workspace, tracking_uri, split.value, baseline, by, published)
    with Workspace.at(workspace).lending_cache():
        show(found, form, output)
        if figures:
            say(f"Saved {len(found.save_figures(figures))} files in {figures}")


@app.command()
def compare(
    a: Annotated[str, Argument(help="The method in question.")],
    b: Annotated[str, Argument(help="The method that it has to beat.")],
    suite: OneSuite = None,
    form: ChosenFormat = None,
    output: Output = None,
    split: Split = Part.test,
    plugins: Plugins = None,
    tracking_uri: TrackingUri = None,
    workspace: Workspace = None,
) -> None:
    """Compare two methods head to head."""
    from kdbench.api.arguments import use_plugins
    from kdbench.api.results import duels_of
    from kdbench.cli.output import show

    use_plugins(plugins)
    show(duels_of(a, b, suite, workspace, tracking_uri, split.value), form, output)


@app.command()
def export(
    file: Annotated[Path, Argument(help="The CSV file to write.")],
    suite: OneSuite = None,
    identified: Annotated[
        bool, Option("--identified", help="Keep the real names of samples and subjects.")
    ] = False,
    plugins: Plugins = None,
    tracking_uri: TrackingUri = None,
    workspace: Workspace = None,
) -> None:
    """Write the test predictions to a CSV file, with pseudonyms."""
    from kdbench.runner.display import say

    table = kdbench.export(
        file,
        suite=suite,
        identified=identified,
        plugins=plugins or (),
        workspace=workspace,
        tracking_uri=tracking_uri,
    )
    say(f"Wrote {len(table)} predictions to {file}")


@app.command("import")
def import_predictions(
    file: Annotated[Path, Argument(help="An export, or a table with its first nine columns.")],
    task: Annotated[str, Option(help="The task that they are predictions of.")],
    suite: Annotated[str | None, Option(help="In place of the file's own suite.")] = None,
    plugins: Plugins = None,
    tracking_uri: TrackingUri = None,
    workspace: Workspace = None,
) -> None:
    """Let test predictions from elsewhere join the standings."""
    kdbench.import_predictions(
        file,
        task,
        suite=suite,
        plugins=plugins or (),
        workspace=workspace,
        tracking_uri=tracking_uri,
    )


@app.command()
def ui(port: Annotated[int, Option(min=1, max=65535)] = 5000, workspace: Workspace = None) -> None:
    """Browse the workspace in MLflow's UI, served on loopback."""
    from kdbench.api.results import store_of
    from kdbench.runner.display import say
    from kdbench.runner.workspace import Workspace
    from kdbench.tracking.embedded import serve

    store_of(workspace)
    say(f"Starting MLflow at http://127.0.0.1:{port}. Ctrl-C stops it.")
    raise Exit(serve(Workspace.at(workspace).mlflow, port))
