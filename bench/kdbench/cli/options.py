"""Options that several commands share."""

import tomllib
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from kdbench.errors import UserError


class Format(StrEnum):
    table = "table"
    csv = "csv"


class ReportFormat(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    markdown = "markdown"
    latex = "latex"
    html = "html"


class Part(StrEnum):
    test = "test"
    validation = "validation"


Suite = Annotated[str, Argument(help="A built-in suite (see `list`) or a TOML file.")]
Data = Annotated[list[Path] | None, Option(help="A folder or a table. Repeat it to pool several.")]
Plugins = Annotated[
    list[Path] | None,
    Option(
        "--plugin", help="A file with your own methods, backbones or tasks. It can be repeated."
    ),
]
Workspace = Annotated[
    Path | None,
    Option(help="Where results are kept. Default: $KDBENCH_WORKSPACE, else ./kdbench-workspace."),
]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Set a key of the suite: training.epochs=10."),
]
Workers = Annotated[
    int | None, Option(min=1, help="Parallel processes. Default: one for each GPU, or core.")
]
Methods = Annotated[str | None, Option(metavar="A,B", help="In place of the suite's.")]
Seeds = Annotated[str | None, Option(metavar="0,1", help="In place of the suite's.")]
Folds = Annotated[str | None, Option(metavar="0,1", help="Only these folds.")]
Trials = Annotated[int | None, Option(min=0, help="Tune each method and fold with this many.")]
Devices = Annotated[
    str | None, Option(metavar="0,1", help="GPU numbers, or cpu. Default: every GPU.")
]
JobsPerGpu = Annotated[int, Option(min=1, help="More than one suits small networks.")]
Slurm = Annotated[bool, Option("--slurm", help="Submit the jobs. See the suite's slurm table.")]
DryRun = Annotated[bool, Option("--dry-run", help="List the jobs, and estimate time and disk.")]
TrackingUri = Annotated[
    str | None, Option(help="An MLflow server. Default: $MLFLOW_TRACKING_URI, else none.")
]
OutputFormat = Annotated[Format, Option("--format", case_sensitive=False)]
ChosenFormat = Annotated[
    ReportFormat | None,
    Option("--format", case_sensitive=False, help="Default: by the output's suffix, else table."),
]
Output = Annotated[Path | None, Option(help="Write to this file.")]
OneSuite = Annotated[str | None, Option(help="Default: every suite with results.")]
Split = Annotated[Part, Option(help="`validation` tries ideas without a look at test data.")]


def settings_from(assignments: list[str] | None) -> dict[str, Any]:
    """A value is TOML, or else plain text."""
    settings = {}
    for assignment in assignments or []:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not key:
            raise UserError(f"--set takes KEY=VALUE, as in training.epochs=10, not '{assignment}'.")
        try:
            settings[key] = tomllib.loads(f"value = {text}")["value"]
        except (ValueError, RecursionError):
            settings[key] = text
    return settings
