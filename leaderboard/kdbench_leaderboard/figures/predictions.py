"""Figures of the predictions themselves."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from kdbench.tracking.records import NO_BACKBONE
from kdbench_leaderboard.figures.drawing import (
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    Figure,
    Panel,
    legend,
    row_title,
)
from kdbench_leaderboard.standings import Standings

FALSE_POSITIVE_RATES = np.linspace(0, 1, 201)
HOUR = 3600


def against_truth(standings: Standings) -> Figure:
    """Of one seed, as the mean over seeds would be an ensemble, and flatter."""
    seed, name = standings.results.comparison.seeds[0], standings.task.target
    frames = {
        key: own[own["seed"] == seed]
        for key, own in standings.in_rank_order(standings.ranked).items()
    }
    values = [frame[["target", "prediction"]].to_numpy() for frame in frames.values()] or [0]
    limits = min(map(np.min, values)), max(map(np.max, values))

    def draw(frame: pd.DataFrame, axes: Axes) -> None:
        many = len(frame) > 300
        axes.plot(limits, limits, color=GREY, linewidth=0.8, linestyle="--")
        points = frame["target"], frame["prediction"]
        axes.plot(*points, ".", color=BLUE, ms=2 if many else 4, alpha=0.6, mew=0, rasterized=many)
        axes.set(xlabel=f"true {name}", ylabel=f"predicted {name}")

    panels = [Panel(row_title(key), partial(draw, frame)) for key, frame in frames.items()]
    caption = f"The predictions of seed {seed}. The dashed line is where they would be exact."
    return Figure("predictions", f"Predicted against true {name}", caption, panels, height=2.8)


def mean_roc(predictions: pd.DataFrame) -> np.ndarray:
    """The true positive rate at each of `FALSE_POSITIVE_RATES`, averaged over jobs."""
    curves = []
    for _, job in predictions.groupby(["fold", "seed"], observed=True):
        counts = pd.crosstab(job["prediction"], job["target"]).iloc[::-1].cumsum()
        if counts.shape[1] == 2:
            false, true = np.vstack([[0, 0], counts / counts.iloc[-1]]).T
            curves.append(np.interp(FALSE_POSITIVE_RATES, false, true))
    return np.mean(curves, axis=0) if curves else np.full_like(FALSE_POSITIVE_RATES, np.nan)


def roc_curves(standings: Standings) -> Figure:
    unit, frames = standings.task.unit, standings.in_rank_order(standings.ranked)
    several = len({backbone for _, backbone in frames} - {NO_BACKBONE}) > 1

    def draw(value: str, axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
        lines = [
            axes.plot(
                np.r_[0, FALSE_POSITIVE_RATES],
                np.r_[0, mean_roc(frame[frame[unit] == value])],
                color=COLOURS[number % len(COLOURS)],
                linestyle=("-", "--", "-.")[number // len(COLOURS) % 3],
            )[0]
            for number, frame in enumerate(frames.values())
        ]
        labels = [row_title(key) if several else key[0] for key in frames]
        legend(axes, lines, labels, loc="center left", bbox_to_anchor=(1, 0.5))
        axes.set(xlabel="false positive rate", ylabel="true positive rate")

    values = sorted(standings.tested[unit].unique()) if frames else []
    panels = [Panel(str(value), partial(draw, value)) for value in values]
    caption = "Each is the mean of its seeds' curves."
    return Figure("roc", f"ROC curves for each {unit}", caption, panels, wide=True, height=3)


def risk_timelines(standings: Standings) -> Figure:
    """Of the best network and the baseline."""
    frames, unit = standings.in_rank_order(standings.ranked), standings.task.unit
    best = next((key for key in frames if key[1] != NO_BACKBONE), next(iter(frames), None))
    keys = dict.fromkeys(key for key in (best, best and standings.rival(best[1])) if key)
    timed = {key: frames[key] for key in keys if "time" in frames[key]}

    def draw(value: str, axes: Axes) -> None:
        dots: list[Line2D] = []
        style: dict[str, Any] = {"ms": 2.5, "mew": 0, "rasterized": True}
        for colour, frame in zip((BLUE, GREY), timed.values(), strict=False):
            own = frame[frame[unit] == value].groupby("time")[["prediction", "target"]].mean()
            hours = own.index / HOUR
            dots += axes.plot(
                hours, own["prediction"], ".", color=colour, zorder=3 - len(dots), **style
            )
        before = hours[own["target"] == 1]
        dots += axes.plot(before, np.full(len(before), 1.07), "s", color=ORANGE, **style)
        labels = [*(key[0] for key in timed), "an event follows"]
        legend(axes, dots, labels, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, markerscale=3)
        axes.set(xlabel="hours from the first recording", ylabel="forecast risk")

    values = sorted(standings.tested[unit].unique()) if timed else []
    panels = [Panel(str(value), partial(draw, value)) for value in values]
    caption = (
        "A dot is a scored window, averaged over seeds. Time that belongs to no class is blank."
    )
    return Figure("risk", "Forecast risk along each timeline", caption, panels, wide=True)
