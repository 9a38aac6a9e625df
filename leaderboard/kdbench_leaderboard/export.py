"""Test predictions as one table, for other tools and other workspaces."""

import json
from collections.abc import Sequence

import pandas as pd

from kdbench.tracking.records import CELL, Conditions
from kdbench_leaderboard.results import Results

EXPORT_FORMAT = 1
FIRST_COLUMNS = ["suite", *CELL, "sample", "group", "target", "prediction"]
# Columns that say where the predictions come from.
STATED = ["task", "simulated", "protocol", "caveat", "budget", "baseline", "cohort"]
OF_A_TABLE = [*STATED, "format", *Conditions().tags()]
OF_A_JOB = ["view", "version", "tried", "job", "seconds", "params", "backbone_version"]


def exported(all_results: Sequence[Results]) -> pd.DataFrame:
    table = pd.concat(map(_exported, all_results), ignore_index=True)
    return table[[*FIRST_COLUMNS, *table.columns.difference(FIRST_COLUMNS, sort=False)]]


def _exported(results: Results) -> pd.DataFrame:
    comparison = results.comparison
    jobs = pd.DataFrame(
        [
            (
                *key,
                cell.fold,
                cell.seed,
                row.view,
                row.variant,
                tried,
                cell.job,
                cell.seconds,
                params,
                row.backbone_version,
            )
            for key, row in results.rows.items()
            for params, tried in [(json.dumps(row.used_params), str(results.versions[key]))]
            for cell in row.cells
        ],
        columns=[*CELL, *OF_A_JOB],
    )
    table = results.predictions.merge(jobs, on=CELL).sort_values(CELL, kind="stable")
    # Once for each job is enough, and keeps the file small.
    table.loc[table.duplicated(CELL), OF_A_JOB[1:]] = None
    stated = comparison.model_dump(include={"suite", *STATED})
    return table.assign(**stated, format=EXPORT_FORMAT, **comparison.conditions.tags())
