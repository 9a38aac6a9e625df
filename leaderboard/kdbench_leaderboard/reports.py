"""What is said of standings and duels, in every format alike."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from kdbench.runner.display import duration
from kdbench.tracking.records import NO_BACKBONE
from kdbench_leaderboard.duel import OVERALL, Duel
from kdbench_leaderboard.results import BRING_BACK
from kdbench_leaderboard.sheets import Cell, Line, Report, Sheet, interval, number, p_value
from kdbench_leaderboard.standings import TEACHER_NOTE, Standings

Row = dict[str, Any]
FLOORS = "floors"
# A pooled cohort has a hundred sites. `compare` and `--by` show them all.
MOST_COLUMNS = 24
ORIGIN_MARKS = {"imported": "†", "imported, unverified": "‡"}
ORIGIN_NOTES = {
    "imported": "† Imported, with the same hashes of data, split and recipe.",
    "imported, unverified": "‡ Imported and unverified: only its samples and targets are checked.",
}


def standings_report(standings: Standings, always_grid: bool = False) -> Report:
    several = standings.table["backbone"][lambda names: names != NO_BACKBONE].nunique() > 1
    sheets = [
        _ranking(standings),
        _grid(standings) if several or always_grid else None,
        *(_breakdown(standings, column) for column in standings.breakdowns),
        _details(standings),
    ]
    return _report(standings, [sheet for sheet in sheets if sheet and sheet.lines])


def duel_report(duel: Duel) -> Report:
    standings, metric = duel.standings, duel.standings.task.metrics[0]
    lines = [
        Line(
            [
                Cell(row["name"] or OVERALL),
                *(number(row[side], metric.decimals) for side in ("score_a", "score_b")),
                *_difference(row, metric.decimals),
                p_value(row["p_holm"]),
                Cell(row["verdict"], style=row["verdict"]),
            ],
            section="all" if row["by"] == OVERALL else f"by {row['by']}",
        )
        for row in duel.table.to_dict("records")
    ]
    title = f"{metric.name.upper()} of A, {duel.method}, against B, {standings.baseline}"
    headings = ["", "A", "B", "A − B", "95% interval", "p Holm", "verdict"]
    notes = [
        f"The difference is the mean over {standings.task.group}s.",
        *_unequal_weights(standings),
        f"Holm's correction is over all that could be tested against {standings.baseline}.",
    ]
    rows = [
        row
        for key, row in standings.results.rows.items()
        if key[0] in (duel.method, standings.baseline)
    ]
    notes += dict.fromkeys(f"{r.method} is {r.origin}." for r in rows if r.origin != "trained")
    report = _report(standings, [Sheet(title, headings, lines, notes, sections_are="")])
    return replace(report, conclusion=duel.conclusion)


def _report(standings: Standings, sheets: list[Sheet]) -> Report:
    comparison, task = standings.results.comparison, standings.task
    subset = "".join(f", {name} {value}" for name, value in standings.subset.items())
    label = " on SIMULATED data" if comparison.simulated else ""
    seeds = ", ".join(map(str, comparison.seeds))
    numbered = all(map(str.isdigit, comparison.folds))
    folds = (
        f"folds {', '.join(comparison.folds)}" if numbered else f"{len(comparison.folds)} fold(s)"
    )
    return Report(
        title=f"{comparison.suite}{subset}: {standings.results.split} scores{label}",
        facts=[
            task.describe(standings.tested) if standings.ranked else "no complete row",
            f"{comparison.protocol}; {folds}; seeds {seeds}",
            comparison.budget,
        ],
        caveat=comparison.caveat,
        sheets=[sheet.without_empty_columns() for sheet in sheets],
    )


def _lines(
    table: pd.DataFrame,
    cells: Callable[[Row], Sequence[Cell]],
    details: Callable[[Row], dict[str, str]] = lambda row: {},
) -> list[Line]:
    """The rows under their backbones, with the floors last."""
    rows = sorted(table.to_dict("records"), key=lambda row: row["backbone"] == NO_BACKBONE)
    return [
        Line(
            [
                number(row["rank"] if pd.notna(row["rank"]) else float("nan"), 0),
                Cell(row["method"] + ORIGIN_MARKS.get(row["origin"], "")),
                *cells(row),
            ],
            section=FLOORS if row["backbone"] == NO_BACKBONE else row["backbone"],
            details=details(row),
        )
        for row in rows
    ]


def _difference(row: Row, places: int) -> list[Cell]:
    return [
        number(row["difference"], places, sign="+"),
        interval(row["difference_low"], row["difference_high"], places),
    ]


def _ranking(standings: Standings) -> Sheet:
    metrics, table = standings.task.metrics, standings.table

    def cells(row: Row) -> list[Cell]:
        verdict, seconds = row["verdict"], row["training_seconds"]
        if pd.isna(row["rank"]):
            verdict = "teacher" if row["note"] == TEACHER_NOTE else "incomplete"
        first, *others = (number(row[m.name], m.decimals, row[f"{m.name}_sd"]) for m in metrics)
        return [
            first,
            *_difference(row, metrics[0].decimals),
            p_value(row["p_holm"]),
            Cell(verdict, style=row["verdict"]),
            p_value(row["p_value"]),
            *others,
            Cell() if pd.isna(seconds) else Cell(duration(seconds), seconds),
            number(row["versions"], 0),
        ]

    first, *others = (metric.name.upper() for metric in metrics)
    main = ["#", "method", first, "diff.", "95% interval", "p Holm", "verdict"]
    return Sheet(
        title="Standings",
        headings=[*main, "p", *others, "time", "tried"],
        lines=_lines(table, cells, lambda row: _row_details(standings, row)),
        notes=list(_notes(standings)),
        labels=2,
        fold_at="p",
    )


def _row_details(standings: Standings, row: Row) -> dict[str, str]:
    def spelt(params: dict[str, Any]) -> str:
        return ", ".join(f"{name} = {json.dumps(value)}" for name, value in params.items())

    record = standings.results.rows[row["method"], row["backbone"]]
    tuned = {f"Tuned on fold {cell.fold}": spelt(cell.tuned) for cell in record.cells}
    details = {"Parameters": spelt(record.used_params), **tuned, "Command": record.command}
    details |= {"Origin": record.origin, "Note": row["note"]}
    return {name: text for name, text in details.items() if text}


def _grid(standings: Standings) -> Sheet:
    first, table = standings.task.metrics[0], standings.table
    table = table[table["rank"].notna() & (table["backbone"] != NO_BACKBONE)]
    best = table.groupby("backbone")["rank"].min()
    cells = {}
    for row in table.to_dict("records"):
        cell = number(row[first.name], first.decimals, row[f"{first.name}_sd"])
        mark = {"better": " *", "worse": " !"}.get(row["verdict"], "")
        mark += ORIGIN_MARKS.get(row["origin"], "")
        style = "best" if row["rank"] == best[row["backbone"]] else ""
        cells[row["method"], row["backbone"]] = Cell(cell.text + mark, cell.value, style)
    methods, backbones = (table[name].unique() for name in ("method", "backbone"))
    lines = [Line([Cell(m), *(cells.get((m, b), Cell()) for b in backbones)]) for m in methods]
    note = f"* is better than {standings.baseline}, and ! worse. Bold is a backbone's best."
    return Sheet(f"{first.name.upper()} on each backbone", ["method", *backbones], lines, [note])


def _breakdown(standings: Standings, column: str) -> Sheet | None:
    first, values = standings.task.metrics[0], standings.breakdowns[column]
    if len(values) > MOST_COLUMNS and column != standings.task.unit:
        return None

    def cells(row: Row) -> list[Cell]:
        runs = standings.runs((row["method"], row["backbone"]), column, [first])[first.name]
        scores = runs.groupby(column).agg(["mean", "std"]).reindex(values)
        return [number(mean, first.decimals, spread) for mean, spread in scores.to_numpy()]

    lines = _lines(standings.table.dropna(subset=first.name), cells)
    title = f"{first.name.upper()} for each {column}"
    notes = ["± is the SD over seeds."] if standings.results.comparison.seeds[1:] else []
    return Sheet(title, ["#", "method", *values], lines, notes, labels=2)


def _details(standings: Standings) -> Sheet | None:
    columns = standings.task.detail_headings
    if not columns:
        return None
    lines = _lines(
        standings.table.dropna(subset=list(columns), how="all"),
        lambda row: [number(row[name], places) for name, (_, places) in columns.items()],
    )
    headings = ["#", "method", *(heading for heading, _ in columns.values())]
    return Sheet(
        standings.task.detail_title, headings, lines, standings.task.detail_notes, labels=2
    )


def _unequal_weights(standings: Standings) -> Iterator[str]:
    task = standings.task
    if task.unit == "fold" and standings.tested["group"].duplicated().any():
        yield (
            f"The scores count each of a {task.group}'s samples, "
            "so the difference need not equal theirs."
        )


def _notes(standings: Standings) -> Iterator[str]:
    table, results, task = standings.table, standings.results, standings.task
    first = task.metrics[0].name
    if table[f"{first}_sd"].notna().any():
        yield f"± is the SD over {standings.spread_over}s."
    if table["difference"].notna().any():
        yield (
            f"diff. is the mean over {task.group}s of the {first.upper()} less that of "
            f"{standings.baseline}, and p is Wilcoxon's over {task.group}s."
        )
        yield from _unequal_weights(standings)
    if table["training_seconds"].notna().any():
        yield "time is one job's training, with its teacher's."
    yield "tried counts the versions of the method that were scored on this test data."
    if table.loc[table["backbone"] != NO_BACKBONE, "backbone"].nunique() > 1:
        floors = (table["backbone"] == NO_BACKBONE).any() and standings.floors_against
        yield "Rows are tested on their own backbone" + (
            f", and floors on {floors}." if floors else "."
        )
    if results.split == "validation":
        yield "The best epoch was chosen on these samples, so their scores flatter."
    contenders = table["rank"].notna() & (table["verdict"] != "baseline")
    for note, rows in table[table["note"] != ""].groupby("note", sort=False):
        everyone = len(rows) > 1 and rows.index.equals(table.index[contenders])
        where = (" on " + rows["backbone"]).where(rows["backbone"] != NO_BACKBONE, "")
        whom = "" if everyone else " for " + ", ".join(rows["method"] + where)
        yield f"No verdict{whom}: {note}."
    yield from (note for origin, note in ORIGIN_NOTES.items() if origin in set(table["origin"]))
    if results.outdated:
        names = ", ".join(f"{method} on {backbone}" for method, backbone in results.outdated)
        yield f"Not shown, as their backbone had other code: {names}. Run them again."
    if results.unlike:
        yield f"Not shown: {results.unlike} run(s) or import(s) with other data, splits or recipe."
        yield BRING_BACK
