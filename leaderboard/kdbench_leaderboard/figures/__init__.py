"""The figures of a table of standings. Which ones there are follows from the task's traits."""

from kdbench_leaderboard.figures.differences import forest
from kdbench_leaderboard.figures.drawing import Figure
from kdbench_leaderboard.figures.predictions import against_truth, risk_timelines, roc_curves
from kdbench_leaderboard.figures.training import importances, learning_curves, search_history
from kdbench_leaderboard.standings import Standings

BY_TRAIT = {
    "numeric targets": against_truth,
    "two classes": roc_curves,
    "timelines": risk_timelines,
}


def figures_of(standings: Standings) -> list[Figure]:
    own = [make for trait, make in BY_TRAIT.items() if trait in standings.task.traits]
    makers = [forest, *own, learning_curves, search_history, importances]
    return [figure for make in makers if (figure := make(standings)).panels]
