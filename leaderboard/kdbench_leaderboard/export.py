"""Test predictions as one table, for other tools and other workspaces."""

from collections.abc import Sequence

import pandas as pd

from kdbench_leaderboard.results import CELL, Results

EXPORT_FORMAT = 1
FIRST_COLUMNS = ["suite", *CELL, "sample", "group", "target", "prediction"]


def exported(all_results: Sequence[Results]) -> pd.DataFrame:
    frames = [
        results.predictions.sort_values(CELL, kind="stable").assign(
            suite=results.comparison.suite,
            task=results.comparison.task,
            simulated=results.comparison.simulated,
            caveat=results.comparison.caveat,
            format=EXPORT_FORMAT,
            **results.comparison.conditions.tags(),
        )
        for results in all_results
    ]
    table = pd.concat(frames, ignore_index=True)
    return table[[*FIRST_COLUMNS, *table.columns.difference(FIRST_COLUMNS, sort=False)]]
