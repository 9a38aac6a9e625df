"""The forest plot."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from kdbench.tracking.records import NO_BACKBONE
from kdbench_leaderboard.figures.drawing import GREEN, GREY, RED, Figure, Panel
from kdbench_leaderboard.standings import Standings

VERDICT_COLOURS = {"better": GREEN, "worse": RED, "unclear": GREY}
VERDICT_MARKERS = {"better": "D", "worse": "s", "unclear": "o"}


def forest(standings: Standings) -> Figure:
    metric, table = standings.task.metrics[0], standings.table.dropna(subset="difference")
    better = "higher" if metric.higher_is_better else "lower"
    label = f"{metric.name.upper()} less that of {standings.baseline} ({better} is better)"
    blocks = sorted(table.groupby("backbone", sort=False), key=lambda b: b[0] == NO_BACKBONE)
    caption = (
        "Lines are 95% intervals. Green diamonds are better, red squares worse, grey dots unclear."
    )
    if table["difference_low"].isna().all():
        caption = "These have no intervals, which need two seeds or more."
    return Figure(
        name="differences",
        title="Differences from the baseline",
        caption=caption,
        panels=[
            Panel("floors" if backbone == NO_BACKBONE else backbone, partial(_draw, rows, label))
            for backbone, rows in blocks
        ],
        wide=True,
        height=0.7 + 0.22 * max((len(rows) for _, rows in blocks), default=0),
    )


def _draw(rows: pd.DataFrame, label: str, axes: Axes) -> None:
    axes.axvline(0, color=GREY, linewidth=0.8, linestyle="--")
    for position, row in enumerate(rows.itertuples()):
        colour = VERDICT_COLOURS[row.verdict]
        axes.plot([row.difference_low, row.difference_high], [position] * 2, color=colour)
        axes.plot(row.difference, position, VERDICT_MARKERS[row.verdict], color=colour, ms=5)
    axes.set_yticks(range(len(rows)), rows["method"])
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=label)
