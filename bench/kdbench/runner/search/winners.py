"""A search's winners as a table, and as a suite file that trains them without searching."""

from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from kdbench.errors import UserError
from kdbench.files import write_text
from kdbench.runner.plan import Plan, Winners, by_name
from kdbench.runner.rows import Row
from kdbench.runner.search.tuner import Tuner, rows_to_tune


def winners_table(plan: Plan, tuner: Tuner) -> pd.DataFrame:
    metric = plan.suite.task.metrics[0].name
    studies = [tuner.studies[key] for key in tuner.slots]
    return pd.DataFrame(
        {
            "method": study.row.name,
            "backbone": study.row.backbone_name,
            "fold": study.fold.name,
            "trials": len(study.trials),
            "pruned": sum(trial.state == "pruned" for trial in study.trials),
            "seconds": sum({trial.job: trial.seconds for trial in study.trials}.values()),
            f"default_{metric}": None
            if (first := study.trials[0]).state == "diverged"
            else first.score,
            f"validation_{metric}": study.winner.score,
            "params": study.winner.params,
            "simulated": plan.dataset.simulated,
        }
        for study in studies
        if study.winner
    )


def write_suite(plan: Plan, winners: Winners, file: Path) -> None:
    suite = plan.suite
    params = by_name(winners)
    content = suite.file.model_dump(exclude={"slurm"})
    content["search"] = {key: value for key, value in content["search"].items() if key != "trials"}
    content["tuned"] = {"budget": suite.budget, "split": plan.conditions.split, "params": params}
    write_text(file, tomli_w.dumps({key: value for key, value in content.items() if value}))


def stored_winners(plan: Plan) -> Winners | None:
    """Those in the suite's `tuned` table, if it has one."""
    suite, winners = plan.suite, dict[str, Any]()
    if not suite.tuned.params:
        return None
    for row in rows_to_tune(suite, list(plan.rows)):
        by_fold = suite.tuned.params.get(row.name, {}).get(row.backbone_name, {})
        for fold in plan.folds:
            if fold.name not in by_fold:
                raise UserError(
                    f"The suite has no tuned parameters for {row.name} on {row.backbone_name}, "
                    f"fold {fold.name}, and tuned rows are not ranked with untuned ones. Leave it "
                    "out with --methods, --backbones or --folds, or tune them all with --trials."
                )
            _refuse_overridden(plan, row, by_fold[fold.name])
            winners.setdefault(fold.name, {})[row.key] = by_fold[fold.name]
    return winners


def _refuse_overridden(plan: Plan, row: Row, tuned: dict[str, Any]) -> None:
    given = plan.request.settings
    # The command that repeats one job spells out both.
    for name in () if "tuned" in given else tuned:
        if (key := f"params.{row.name}.{name}") in given:
            raise UserError(
                f"The suite's tuned values would take the place of {key}. "
                "Set it in the suite that was searched instead."
            )
