"""Results on stdout or in a file."""

import inspect
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from kdbench.cli.options import Format
from kdbench.registry import Component, known
from kdbench.runner.suite import built_in_suites, load_suite
from kdbench.spreadsheet import to_csv

if TYPE_CHECKING:
    from kdbench_leaderboard.publication import Publication


def show(found: "Publication", form: str | None = None, file: Path | None = None) -> None:
    if file:
        found.write(file, form)
    else:
        sys.stdout.write(found.text(form or "table", Console()))


def show_table(frame: pd.DataFrame, form: Format, places: int = 1) -> None:
    if form == Format.csv:
        sys.stdout.write(to_csv(frame))
        return
    # Plain columns: a cohort has thousands of rows, and paths are too long to wrap well.
    cells = frame.round(places).astype(object).fillna("").astype(str)
    widths = [max(len(name), *map(len, cells[name])) for name in cells]
    for row in [list(cells), *cells.to_numpy()]:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def show_winners(winners: pd.DataFrame) -> None:
    default, best = winners.filter(regex="^(default|validation)_")
    metric = best.partition("_")[2].upper()
    label = " on SIMULATED data" if winners["simulated"].any() else ""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    table.add_column("method", overflow="fold")
    for heading in ("fold", "trials", "pruned", "defaults", "winner"):
        table.add_column(heading, justify="right")
    table.add_column(" parameters", overflow="fold")
    for backbone, block in winners.groupby("backbone", sort=False):
        table.add_row(Text(backbone, "bold cyan"))
        for row in block.to_dict("records"):
            cells = [row[name] for name in ("method", "fold", "trials", "pruned")]
            cells += ["" if pd.isna(row[name]) else f"{row[name]:.3f}" for name in (default, best)]
            cells += ["\n".join(f" {name} {value}" for name, value in row["params"].items())]
            table.add_row(*(Text(str(cell)) for cell in cells))
    note = "The winners were chosen on these scores, which therefore flatter."
    Console().print(Group(Text(f"Validation {metric}{label}", "bold"), table, Text(note, "dim")))


def show_catalogue(citations: bool) -> None:
    def describe(component: type[Component]) -> str:
        summary = (inspect.getdoc(component) or "").partition("\n")[0]
        return f"{summary}\n{component.citation}".strip() if citations else summary

    suites = {name: load_suite(name).file.description for name in built_in_suites()}
    described = {
        kind: {name: describe(found) for name, found in known(kind).items()}
        for kind in ("task", "method", "backbone")
    }
    sections = {"Tasks": described["task"], "Suites": suites}
    sections |= {"Methods": described["method"], "Backbones": described["backbone"]}
    tasks = known("task").values()
    sections["Downloads"] = {name: f"For {task.name}." for task in tasks for name in task.downloads}
    table = Table(box=box.SIMPLE, show_header=False, show_edge=False, padding=0)
    table.add_column(no_wrap=True)
    for title, entries in sections.items():
        table.add_row(Text(title, "bold"))
        for name, description in entries.items():
            table.add_row(Text(f"  {name} ", "cyan"), Text(description))
        table.add_section()
    Console().print(table)
