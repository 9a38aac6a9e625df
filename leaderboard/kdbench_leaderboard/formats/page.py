"""One web page that needs no other file, and names no person or local path."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from kdbench_leaderboard.figures import figures_of
from kdbench_leaderboard.figures.drawing import Figure, svg
from kdbench_leaderboard.published import Paper, papers
from kdbench_leaderboard.reports import standings_report
from kdbench_leaderboard.standings import Standings

# Saved figures have them all.
MOST_PANELS = 36


def page(tables: Sequence[Standings], published: Sequence[Paper] = ()) -> str:
    """The standings must be of disguised results. Each is followed by its task's paper."""
    parts = [
        {
            "report": standings_report(standings, always_grid=True),
            "figures": [_shortened(figure) for figure in figures_of(standings)],
            "papers": [
                p.report() for p in papers(standings.task.name, standings.results.comparison.suite)
            ],
        }
        for standings in tables
    ]
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    alone = [] if tables else [paper.report() for paper in published]
    return environment.get_template("page.html").render(parts=parts, alone=alone, svg=svg)


def _shortened(figure: Figure) -> Figure:
    if len(figure.panels) <= MOST_PANELS:
        return figure
    caption = f"{figure.caption} These are the first {MOST_PANELS} of {len(figure.panels)}."
    return replace(figure, panels=figure.panels[:MOST_PANELS], caption=caption)
