"""The papers' own figures. They are of other data, so they never share a table with ours."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from kdbench.registry import lookup
from kdbench.runner.task import Task
from kdbench_leaderboard.sheets import Cell, Line, Report, Sheet

FOLDER = Path(__file__).with_name("papers")


@dataclass(frozen=True)
class Paper:
    task: type[Task]
    source: dict[str, Any]
    # As text, to keep the printed digits.
    figures: pd.DataFrame

    @property
    def label(self) -> str:
        return f"as reported by {self.source['authors']} on their data"

    def table(self) -> pd.DataFrame:
        numbers = self.figures.filter(
            regex="|".join(["p_value", *(m.name for m in self.task.metrics)])
        )
        typed = {name: pd.to_numeric(column) for name, column in numbers.items()}
        return self.figures.assign(**typed, origin=self.label)

    def report(self) -> Report:
        facts = [self.source["data"], self.source["note"]]
        return Report(f"Published: {self.label}", facts, list(self._sheets()))

    def _sheets(self) -> Iterator[Sheet]:
        column, first = self.task.breakdowns[0], self.task.metrics[0].name
        for number, table in self.figures.groupby("table"):
            title, split = self.source["tables"][number], table[table[column] != ""]
            if len(whole := table[table[column] == ""]):
                names = [m.name for m in self.task.metrics if m.name in table] + ["p_value"]
                names = [name for name in names if name in whole and whole[name].any()]
                lines = [
                    Line([Cell(row["method"]), *(_cell(row, n) for n in names)], row["backbone"])
                    for row in whole.to_dict("records")
                ]
                headings = ["p" if name == "p_value" else name.upper() for name in names]
                yield Sheet(title, ["method", *headings], lines)
            if len(split):
                lines = [
                    Line([Cell(method), *(_cell(r, first) for r in own.to_dict("records"))], on)
                    for (on, method), own in split.groupby(["backbone", "method"], sort=False)
                ]
                title += f": {first.upper()} for each {column}"
                yield Sheet(title, ["method", *split[column].unique()], lines)


def _cell(row: dict[str, str], name: str) -> Cell:
    text = " ± ".join(filter(None, [row[name], row.get(f"{name}_sd")]))
    return Cell(text, float(row[name]) if row[name] else None)


def papers(task: str | None = None, suite: str | None = None) -> list[Paper]:
    """Of one task or all. With a suite, the tables that it repeats, or else the main ones."""
    found = []
    for name, source in tomllib.loads((FOLDER / "sources.toml").read_text("utf-8")).items():
        if task in (None, name):
            figures = pd.read_csv(FOLDER / f"{name}.csv", dtype=str, na_filter=False)
            if suite is not None:
                repeated = suite if suite in set(figures["suite"]) else figures["suite"][0]
                figures = figures[figures["suite"] == repeated]
            found.append(Paper(lookup("task", name), source, figures))
    return found
