"""Tables as text, ready for any format. A format only escapes them and lays them out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd


@dataclass(frozen=True)
class Cell:
    text: str = ""
    # What it is sorted by, if not by its text.
    value: float | None = None
    # A verdict, or "best".
    style: str = ""


@dataclass(frozen=True)
class Line:
    cells: Sequence[Cell]
    # The heading that it stands under, such as its backbone.
    section: str = ""
    # For formats that have the room.
    details: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Sheet:
    title: str
    headings: Sequence[str]
    lines: Sequence[Line]
    notes: Sequence[str] = ()
    # How many of the first columns name a line.
    labels: int = 1
    sections_are: str = "backbone"
    # The heading that starts a second table, if one is too wide.
    fold_at: str | None = None

    @property
    def sections(self) -> dict[str, list[Line]]:
        sections: dict[str, list[Line]] = {}
        for line in self.lines:
            sections.setdefault(line.section, []).append(line)
        return sections

    def without_empty_columns(self) -> "Sheet":
        columns = range(self.labels, len(self.headings))
        return self._with([at for at in columns if any(line.cells[at].text for line in self.lines)])

    def fitted(self, width: int) -> Iterator["Sheet"]:
        """As tables of at most so many characters, each with the labels. The last has the notes."""
        widths = [
            2
            + max(
                *map(len, heading.split("\n")), *(len(line.cells[at].text) for line in self.lines)
            )
            for at, heading in enumerate(self.headings)
        ]
        # A long name wraps, so it never needs more than a third.
        room = width + 2 - min(sum(widths[: self.labels]), width // 3)
        too_wide = sum(widths[self.labels :]) > room
        pieces: list[list[int]] = [[]]
        for at in range(self.labels, len(widths)):
            full = sum(widths[column] for column in [*pieces[-1], at]) > room
            if pieces[-1] and (full or (too_wide and self.headings[at] == self.fold_at)):
                pieces.append([])
            pieces[-1].append(at)
        for piece in pieces:
            yield replace(self._with(piece), notes=self.notes if piece is pieces[-1] else ())

    def _with(self, values: Sequence[int]) -> "Sheet":
        columns = [*range(self.labels), *values]
        lines = [replace(line, cells=[line.cells[at] for at in columns]) for line in self.lines]
        return replace(self, headings=[self.headings[at] for at in columns], lines=lines)


@dataclass(frozen=True)
class Report:
    title: str
    # What was scored, and how.
    facts: Sequence[str]
    sheets: Sequence[Sheet]
    caveat: str = ""
    conclusion: str = ""


def number(value: float, places: int, spread: float | None = None, sign: str = "") -> Cell:
    if pd.isna(value):
        return Cell()
    text = f"{value:{sign}.{places}f}" + ("" if pd.isna(spread) else f" ± {spread:.{places}f}")
    return Cell(text, float(value))


def p_value(p: float) -> Cell:
    return Cell("<0.001", p) if p < 0.001 else number(p, 3)


def interval(low: float, high: float, places: int) -> Cell:
    return Cell() if pd.isna(low) else Cell(f"{low:+.{places}f} to {high:+.{places}f}", low)
