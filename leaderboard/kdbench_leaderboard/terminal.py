"""Standings as a table for a terminal of 80 columns."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from kdbench.tracking.records import NO_BACKBONE
from kdbench_leaderboard.standings import Standings

VERDICT_STYLES = {"better": "green", "worse": "red", "unclear": "yellow", "baseline": "dim"}


def render(standings: Standings) -> RenderableType:
    notes = (Text(note, "dim") for note in _notes(standings))
    return Group(*_heading(standings), _table(standings), *notes, Text())


def _heading(standings: Standings) -> Iterator[Text]:
    comparison = standings.results.comparison
    subset = "".join(f", {name} {value}" for name, value in standings.subset.items())
    title = Text(f"{comparison.suite}{subset}: {standings.results.split} scores", "bold")
    yield title + Text(" on SIMULATED data" if comparison.simulated else "", "bold yellow")
    yield Text(standings.samples)
    folds, seeds = ", ".join(comparison.folds), ", ".join(map(str, comparison.seeds))
    yield Text(f"{comparison.protocol}; folds {folds}; seeds {seeds}")
    if comparison.caveat:
        yield Text(comparison.caveat, "yellow")


def _table(standings: Standings) -> Table:
    table = Table(box=box.SIMPLE_HEAD, padding=0, show_edge=False)
    table.add_column("#", justify="right")
    table.add_column("method", overflow="fold")
    for heading in (*(metric.name.upper() for metric in standings.task.metrics), "p", "p Holm"):
        table.add_column(f" {heading}", justify="right", no_wrap=True)
    table.add_column(" verdict", no_wrap=True)
    blocks = standings.table.groupby("backbone", sort=False)
    for backbone, rows in sorted(blocks, key=lambda block: block[0] == NO_BACKBONE):
        table.add_row("", Text("floors" if backbone == NO_BACKBONE else backbone, "bold cyan"))
        for row in rows.to_dict("records"):
            table.add_row(*_cells(standings, row))
    return table


def _cells(standings: Standings, row: dict[str, Any]) -> Iterator[Text]:
    ranked = pd.notna(row["rank"])
    yield Text(str(row["rank"]) if ranked else "")
    yield Text(row["method"])
    for index, metric in enumerate(standings.task.metrics):
        values = [row[metric.name], row[f"{metric.name}_sd"]][: 1 if index else 2]
        yield Text(" " + " ± ".join(f"{x:.{metric.decimals}f}" for x in values if pd.notna(x)))
    for p in (row["p_value"], row["p_holm"]):
        yield Text("" if pd.isna(p) else " <0.001" if p < 0.001 else f" {p:.3f}")
    yield Text(f" {row['verdict'] if ranked else 'incomplete'}", VERDICT_STYLES[row["verdict"]])


def _notes(standings: Standings) -> Iterator[str]:
    table, results = standings.table, standings.results
    yield (
        f"± is the SD over folds. p is Wilcoxon's over {standings.task.group}s, "
        f"against {standings.baseline} on the same backbone."
    )
    if table.loc[table["backbone"] != NO_BACKBONE, "backbone"].nunique() > 1:
        yield f"Floors are tested against it on {standings.floors_against or 'no backbone'}."
    if results.split == "validation":
        yield "The best epoch was chosen on these samples, so their scores flatter."
    for note, rows in table[table["note"] != ""].groupby("note", sort=False):
        everyone = len(rows) == (table["verdict"] != "baseline").sum() > 1
        names = rows["method"] + (" on " + rows["backbone"]).where(
            rows["backbone"] != NO_BACKBONE, ""
        )
        yield f"No verdict{'' if everyone else ' for ' + ', '.join(names)}: {note}."
    if results.unlike:
        yield f"Not shown: {results.unlike} earlier run(s) with other data, splits or recipe."
