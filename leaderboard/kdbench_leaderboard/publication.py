"""Standings or duels, with any published figures, in the format that a user asks for."""

import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import pandas as pd
from rich.console import Console

from kdbench.errors import UserError, unknown
from kdbench.files import write_text
from kdbench.spreadsheet import to_csv
from kdbench_leaderboard.duel import Duel
from kdbench_leaderboard.formats.latex import latex
from kdbench_leaderboard.formats.markdown import markdown
from kdbench_leaderboard.formats.terminal import terminal
from kdbench_leaderboard.published import Paper
from kdbench_leaderboard.reports import duel_report, standings_report
from kdbench_leaderboard.sheets import Report
from kdbench_leaderboard.standings import Standings, standings

Format = Literal["table", "csv", "json", "markdown", "latex", "html"]
SUFFIXES: dict[str, Format] = {
    ".txt": "table",
    ".csv": "csv",
    ".json": "json",
    ".md": "markdown",
    ".tex": "latex",
    ".html": "html",
    ".htm": "html",
}
FILE_COLUMNS = 120


@dataclass(frozen=True)
class Publication:
    tables: Sequence[Standings] = ()
    duels: Sequence[Duel] = ()
    papers: Sequence[Paper] = ()

    def frame(self) -> pd.DataFrame:
        frames = [one.table for one in self.tables] + [duel.table for duel in self.duels]
        frame = pd.concat([*frames, *(paper.table() for paper in self.papers)], ignore_index=True)
        if self.duels:
            frame.attrs["conclusion"] = "\n".join(duel.conclusion for duel in self.duels)
        return frame

    def text(self, form: str, console: Console | None = None) -> str:
        if form not in get_args(Format):
            raise unknown("format", form, get_args(Format))
        if form == "csv":
            return to_csv(self.frame())
        if form == "json":
            return _json(self.frame())
        if form == "html":
            return self._page()
        reports: list[Report] = [*map(standings_report, self.tables), *map(duel_report, self.duels)]
        reports += [paper.report() for paper in self.papers]
        if form == "table":
            return terminal(reports, console or Console(file=io.StringIO(), width=FILE_COLUMNS))
        return markdown(reports) if form == "markdown" else latex(reports)

    def write(self, file: Path, form: str | None = None) -> None:
        """Without a format, the file's suffix names one."""
        form = form or SUFFIXES.get(file.suffix.lower())
        if form is None:
            raise UserError(
                f"Give a --format, or a file that ends in one of {', '.join(SUFFIXES)}."
            )
        if file.is_dir():
            raise UserError(f"{file} is a folder. Give the name of a file to write.")
        write_text(file, self.text(form))

    def save_figures(self, folder: Path) -> list[Path]:
        from kdbench_leaderboard.figures import figures_of
        from kdbench_leaderboard.figures.drawing import save

        files: list[Path] = []
        stems: list[str] = []
        for table in self.tables:
            name = "-".join([table.results.comparison.suite, *table.subset.values()])
            stem = re.sub(r"[^\w-]+", "_", name)
            stems.append(f"{stem}-{len(stems)}" if stem in stems else stem)
            title = standings_report(table).title
            for figure in figures_of(table):
                files += save(figure, title, folder / stems[-1])
        return files

    def _page(self) -> str:
        from kdbench_leaderboard.formats.page import page

        if self.duels:
            raise UserError("A head-to-head has no page. See `leaderboard --baseline` for one.")
        # The tables of one suite's sites share their results.
        wanted = {
            id(t.results): (t.results, t.baseline, next(iter(t.subset), None)) for t in self.tables
        }
        shown = [
            table
            for results, baseline, by in wanted.values()
            for table in standings(results.disguised(), baseline, by)
        ]
        return page(shown, self.papers)


def _json(frame: pd.DataFrame) -> str:
    """pandas' own writer would round a small p to zero."""
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    for row in rows:
        row |= {"params": json.loads(row["params"])} if row.get("params") else {}
    return json.dumps(rows, indent=1, ensure_ascii=False) + "\n"
