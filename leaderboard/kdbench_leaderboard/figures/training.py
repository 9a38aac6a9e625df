"""Figures of how the rows were trained and tuned."""

import json
from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from kdbench.methods.space import Range
from kdbench.tracking.records import Table
from kdbench_leaderboard.figures.drawing import BLUE, GREY, ORANGE, Figure, Panel, row_title
from kdbench_leaderboard.standings import Standings

FEWEST_TRIALS_FOR_IMPORTANCE = 8


def _by_row(standings: Standings, name: Table) -> Iterator[tuple[str, pd.DataFrame]]:
    """In rank order. They are of all samples, so a table of a subset has none."""
    if not standings.subset:
        frames = dict(list(standings.results.table(name).groupby(["method", "backbone"])))
        yield from ((row_title(key), own) for key, own in standings.in_rank_order(frames).items())


def learning_curves(standings: Standings) -> Figure:
    metric = standings.task.metrics[0].name

    def draw(curves: pd.DataFrame, axes: Axes) -> None:
        mean = curves.groupby("epoch")[[f"train_{metric}", f"validation_{metric}"]].mean()
        train, validation = (mean[column] for column in mean)
        axes.fill_between(mean.index, train, validation, color=ORANGE, alpha=0.15, linewidth=0)
        axes.plot(train, color=BLUE, label="training")
        axes.plot(validation, color=ORANGE, label="validation")
        gap = validation.iloc[-1] - train.iloc[-1]
        axes.legend(title=f"last gap {gap:+.2f}" if pd.notna(gap) else None, title_fontsize=7.5)
        axes.set(xlabel="epoch", ylabel=metric.upper())
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))

    caption = (
        "The mean over folds and seeds, with the gap shaded. "
        "Training is scored on its augmented batches, while the weights change."
    )
    panels = [Panel(title, partial(draw, own)) for title, own in _by_row(standings, "curves")]
    return Figure("learning-curves", "Learning curves", caption, panels)


def search_history(standings: Standings) -> Figure:
    metric = standings.task.metrics[0]

    def draw(trials: pd.DataFrame, axes: Axes) -> None:
        trials = trials.astype({"score": float})
        complete = trials["state"] == "complete"
        whole = trials.assign(score=trials["score"].where(complete))
        scores = whole.pivot(index="number", columns="fold", values="score")
        best = (scores.cummax() if metric.higher_is_better else scores.cummin()).ffill()
        for own, marker, colour, label in (
            (~complete, "x", GREY, "pruned"),
            (complete, "o", BLUE, "complete"),
        ):
            points = trials.loc[own, "number"], trials.loc[own, "score"]
            axes.plot(*points, marker, color=colour, ms=3, alpha=0.7, label=label)
        axes.plot(best.mean(axis=1), color=ORANGE, drawstyle="steps-post", label="best so far")
        axes.legend()
        axes.set(xlabel="trial", ylabel=f"validation {metric.name.upper()}")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))

    caption = (
        "A mark is one fold's trial, and the line is the mean over folds. Trial 0 is the defaults."
    )
    panels = [Panel(title, partial(draw, own)) for title, own in _by_row(standings, "trials")]
    return Figure("search", "Search history", caption, panels)


def importance_of(trials: pd.DataFrame) -> dict[str, float]:
    """By fANOVA, on each trial's rank within its fold at the first epoch that all reached."""
    import optuna

    from kdbench.tracking.dashboard import distribution

    trials = trials.dropna(subset="first_score")
    ranks = trials.astype({"first_score": float}).groupby("fold")["first_score"].rank(pct=True)
    params = pd.DataFrame(map(json.loads, trials["params"]))
    params = params.loc[:, params.nunique() > 1]
    if len(trials) < FEWEST_TRIALS_FOR_IMPORTANCE or params.shape[1] < 2 or ranks.nunique() < 2:
        return {}
    distributions = {
        name: distribution(
            Range(low=values.min(), high=values.max(), log=values.min() > 0)
            if values.dtype.kind in "if"
            else values.unique().tolist()
        )
        for name, values in params.items()
    }
    study = optuna.create_study()
    study.add_trials(
        optuna.trial.create_trial(value=rank, params=point, distributions=distributions)
        for rank, point in zip(ranks, params.to_dict("records"), strict=True)
    )
    evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=16, seed=0)
    return optuna.importance.get_param_importances(study, evaluator=evaluator)


def importances(standings: Standings) -> Figure:
    def draw(shares: dict[str, float], axes: Axes) -> None:
        axes.barh(range(len(shares)), list(shares.values()), color=BLUE, tick_label=list(shares))
        axes.set(
            xlim=(0, 1), ylim=(len(shares) - 0.4, -0.6), xlabel="share of the explained variance"
        )

    found = {title: importance_of(own) for title, own in _by_row(standings, "trials")}
    panels = [Panel(title, partial(draw, shares)) for title, shares in found.items() if shares]
    caption = (
        "fANOVA over all folds' trials, ranked at the first epoch where any could be pruned. "
        "With few trials it is rough."
    )
    return Figure("importance", "Importance of the parameters", caption, panels, height=1.8)
