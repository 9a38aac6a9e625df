"""One thin function for each command about a user's own code, data and inputs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

import kdbench
from kdbench.cli.options import Format, OutputFormat, Plugins, Workspace

app = Typer()


@app.command()
def new(
    name: Annotated[str, Argument(help="Such as my-method.")], workspace: Workspace = None
) -> None:
    """Write a working method to a file, to make your own."""
    file = kdbench.new(name)
    print(
        f"Wrote {file}. Edit its loss, and then:\n"
        f"  kdbench check {file}\n"
        f"  kdbench run SUITE --data PATH --plugin {file} --split validation\n"
        "Keep --split validation while the idea is still changing, and drop it for the verdict."
    )


@app.command()
def check(file: Annotated[Path, Argument(help="A plugin.")], workspace: Workspace = None) -> None:
    """Test a plugin in seconds, on toy data."""
    from kdbench.authoring.checks import check_file

    failed = False
    for found in check_file(file):
        print(
            f"{'FAILED' if found.problem else 'ok':7}{found.component}: {found.check}", flush=True
        )
        if found.problem:
            print(f"       {found.problem}")
            failed = True
    raise Exit(int(failed))


@app.command()
def download(
    dataset: Annotated[str, Argument(help="The name of an open dataset, as `list` shows.")],
    cases: Annotated[str, Option(metavar="A,B", help="Only these. Default: all.")] = "",
    output: Annotated[Path | None, Option(help="Default: a folder in the workspace.")] = None,
    mirror: Annotated[str | None, Option(metavar="URL", help="In place of its own site.")] = None,
    workspace: Workspace = None,
) -> None:
    """Download an open dataset, and print its folder."""
    print(kdbench.download(dataset, cases=cases, output=output, mirror=mirror, workspace=workspace))


@app.command()
def predict(
    files: Annotated[list[Path], Argument(help="Scans, a table or folder of them, or recordings.")],
    method: Annotated[str, Option(help="The trained method.")],
    backbone: Annotated[str | None, Option(help="Needed if it is trained on several.")] = None,
    suite: Annotated[str | None, Option(help="Needed if it is trained in several.")] = None,
    age: Annotated[str | None, Option(metavar="61,24.5", help="One for each scan.")] = None,
    case: Annotated[str | None, Option(help="The patient whose models to use.")] = None,
    form: OutputFormat = Format.table,
    plugins: Plugins = None,
    workspace: Workspace = None,
) -> None:
    """Apply the trained models to new scans or recordings."""
    from kdbench.cli.output import show_table

    table = kdbench.predict(
        files,
        method=method,
        backbone=backbone,
        suite=suite,
        age=age,
        case=case,
        plugins=plugins or (),
        workspace=workspace,
    )
    show_table(table, form, places=3)
