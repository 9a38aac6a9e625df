"""One thin function for each command that looks after a workspace."""

from typing import Annotated

from typer import Option, Typer

import kdbench
from kdbench.cli.options import Format, Workspace

app = Typer()


@app.command()
def status(workspace: Workspace = None) -> None:
    """Show the jobs' states, and the disk that is used."""
    from kdbench.cli.status import show_status

    show_status(workspace)


@app.command()
def clean(
    also: Annotated[str, Option(metavar="A,B", help="prepared, checkpoints, old-weights.")] = "",
    dry_run: Annotated[bool, Option("--dry-run", help="Only show the sizes.")] = False,
    workspace: Workspace = None,
) -> None:
    """Free disk space. No score or prediction is lost."""
    from rich.filesize import decimal

    from kdbench.cli.output import show_table
    from kdbench.runner.disk import ALWAYS
    from kdbench.settings import as_list

    found = kdbench.clean(also=also, dry_run=dry_run, workspace=workspace)
    found["bytes"] = found["bytes"].map(decimal)
    found["deleted"] = found["deleted"].map({True: "yes", False: "no"})
    if dry_run:
        found.loc[found["kind"].isin([ALWAYS, *as_list(also)]), "deleted"] = "would be"
    show_table(found.rename(columns={"bytes": "size"}), Format.table)
