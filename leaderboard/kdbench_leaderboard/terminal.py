"""Standings as tables for a terminal of 80 columns."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd
from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from kdbench.tracking.records import NO_BACKBONE
from kdbench_leaderboard.standings import TEACHER_NOTE, Standings

Row = dict[str, Any]
VERDICT_STYLES = {"better": "green", "worse": "red", "unclear": "yellow", "baseline": "dim"}
UNITS_PER_TABLE = 4


def render(standings: Standings) -> RenderableType:
    notes = (Text(note, "dim") for note in _notes(standings))
    return Group(*_heading(standings), _ranking(standings), *notes, Text(), *_further(standings))


def _heading(standings: Standings) -> Iterator[Text]:
    comparison = standings.results.comparison
    subset = "".join(f", {name} {value}" for name, value in standings.subset.items())
    title = Text(f"{comparison.suite}{subset}: {standings.results.split} scores", "bold")
    yield title + Text(" on SIMULATED data" if comparison.simulated else "", "bold yellow")
    yield Text(standings.samples)
    folds, seeds = ", ".join(comparison.folds), ", ".join(map(str, comparison.seeds))
    yield Text(f"{comparison.protocol}; folds {folds}; seeds {seeds}; {comparison.budget}")
    if comparison.caveat:
        yield Text(comparison.caveat, "yellow")


def _table(
    rows: pd.DataFrame, headings: Sequence[str], cells: Callable[[Row], Sequence[Text]]
) -> Table:
    """The rows under their backbones, with the floors last."""
    table = Table(box=box.SIMPLE_HEAD, padding=0, show_edge=False)
    table.add_column("#", justify="right")
    table.add_column("method", overflow="fold")
    for heading in headings:
        table.add_column(Text(heading), justify="right", no_wrap=True)
    blocks = rows.groupby("backbone", sort=False)
    for backbone, block in sorted(blocks, key=lambda block: block[0] == NO_BACKBONE):
        table.add_row("", Text("floors" if backbone == NO_BACKBONE else backbone, "bold cyan"))
        for row in block.to_dict("records"):
            rank = str(row["rank"]) if pd.notna(row["rank"]) else ""
            table.add_row(rank, Text(row["method"]), *(Text(" ") + cell for cell in cells(row)))
    return table


def _number(decimals: int, *values: float) -> Text:
    return Text(" ± ".join(f"{value:.{decimals}f}" for value in values if pd.notna(value)))


def _ranking(standings: Standings) -> Table:
    first, *others = standings.task.metrics

    def cells(row: Row) -> list[Text]:
        unranked = "teacher" if row["note"] == TEACHER_NOTE else "incomplete"
        return [
            _number(first.decimals, row[first.name], row[f"{first.name}_sd"]),
            *(_number(metric.decimals, row[metric.name]) for metric in others),
            *(
                Text("<0.001") if p < 0.001 else _number(3, p)
                for p in (row["p_value"], row["p_holm"])
            ),
            Text(
                row["verdict"] if pd.notna(row["rank"]) else unranked,
                VERDICT_STYLES[row["verdict"]],
            ),
        ]

    headings = [metric.name.upper() for metric in standings.task.metrics]
    return _table(standings.table, [*headings, "p", "p Holm", "verdict"], cells)


def _further(standings: Standings) -> Iterator[RenderableType]:
    """The first metric for each unit, where that is more than a fold, and the task's details."""
    task, table = standings.task, standings.table
    first, units = task.metrics[0], _units(standings)
    label = " (SIMULATED data)" if standings.results.comparison.simulated else ""
    if task.unit != "fold" and len(units) > 1:
        yield Text(f"{first.name.upper()} for each {task.unit}, ± the SD over seeds{label}", "bold")
        complete = table[table[first.name].notna()]
        for start in range(0, len(units), UNITS_PER_TABLE):
            shown = units[start : start + UNITS_PER_TABLE]

            def cells(row: Row, shown: list[str] = shown) -> list[Text]:
                runs = standings.runs[row["method"], row["backbone"]][first.name]
                return [_number(2, runs[unit].mean(), runs[unit].std()) for unit in shown]

            yield Group(_table(complete, shown, cells), Text())
    if task.detail_headings and table["rank"].notna().any():
        yield Text(f"{task.detail_title}{label}", "bold")
        yield _table(
            table[table["rank"].notna()],
            [heading for heading, _ in task.detail_headings.values()],
            lambda row: [
                _number(places, row[name]) for name, (_, places) in task.detail_headings.items()
            ],
        )
        yield Text()


def _units(standings: Standings) -> list[str]:
    return sorted({unit for runs in standings.runs.values() for unit, _ in runs.index})


def _notes(standings: Standings) -> Iterator[str]:
    table, results, task = standings.table, standings.results, standings.task
    spread = task.unit if len(_units(standings)) > 1 else "seed"
    yield f"± is the SD over {spread}s."
    yield f"p is Wilcoxon's over {task.group}s, against {standings.baseline}."
    if table.loc[table["backbone"] != NO_BACKBONE, "backbone"].nunique() > 1:
        yield f"Rows are tested on their own backbone, and floors on {standings.floors_against}."
    if results.split == "validation":
        yield "The best epoch was chosen on these samples, so their scores flatter."
    contenders = table["rank"].notna() & (table["verdict"] != "baseline")
    for note, rows in table[table["note"] != ""].groupby("note", sort=False):
        everyone = len(rows) > 1 and rows.index.equals(table.index[contenders])
        where = (" on " + rows["backbone"]).where(rows["backbone"] != NO_BACKBONE, "")
        whom = "" if everyone else " for " + ", ".join(rows["method"] + where)
        yield f"No verdict{whom}: {note}."
    if results.unlike:
        yield f"Not shown: {results.unlike} earlier run(s) with other data, splits or recipe."
