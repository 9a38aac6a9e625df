"""Writing a comparison to the workspace: its rows, the jobs it expects, and their results."""

import json
from collections import defaultdict
from collections.abc import Mapping
from functools import cache

import pandas as pd

from kdbench.hashing import digest
from kdbench.runner.jobs import Job
from kdbench.runner.plan import Cell, Plan
from kdbench.runner.rows import Row
from kdbench.runner.search.space import space_of
from kdbench.runner.stored_models import store_models
from kdbench.tracking.records import (
    CELL,
    CellRecord,
    Comparison,
    RowRecord,
    Table,
    TrialRecord,
)
from kdbench.training.loop import LOOP_VERSION

# The trials behind the winners, by method, backbone and fold.
Trials = Mapping[tuple[str, str, str], list[TrialRecord]]


def write_comparison(plan: Plan, trials: Trials) -> None:
    writer = _Writer(plan)
    comparison = writer.describe()
    if not plan.workspace.has(comparison):
        tables: dict[Table, pd.DataFrame] = {
            "predictions": writer.predictions(),
            "curves": writer.curves(),
            "trials": _trials(trials),
        }
        store_models(plan, comparison)
        plan.workspace.store(comparison, tables)
    plan.workspace.request(comparison)


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._record = cache(lambda job_id: plan.workspace.job(job_id).so_far())
        self._cells = [(cell, self._cell_record(cell)) for cell in plan.cells]

    def describe(self) -> Comparison:
        plan, suite, dataset = self._plan, self._plan.suite, self._plan.dataset
        cells = defaultdict(list)
        for cell, record in self._cells:
            cells[cell.row.key].append(record)
        privacy = plan.privacy()
        return Comparison(
            cohort=privacy.cohort,
            suite=suite.name,
            task=suite.task.name,
            baseline=suite.baseline,
            simulated=dataset.simulated,
            protocol=dataset.protocol,
            caveat=" ".join(filter(None, [dataset.caveat, self._tuning_caveat()])),
            conditions=plan.conditions,
            budget=suite.budget,
            split=plan.request.split,
            folds=[fold.name for fold in plan.folds],
            seeds=suite.file.seeds,
            command=plan.request.command(),
            privacy=privacy,
            rows=[
                RowRecord(
                    method=row.name,
                    backbone=row.backbone_name,
                    variant=self._variant(row),
                    backbone_version=_backbone_version(row),
                    params=row.params,
                    view=row.view,
                    command=self._command(row),
                    cells=cells[row.key],
                )
                for row in plan.rows
            ],
        )

    def predictions(self) -> pd.DataFrame:
        frames = []
        for cell, record in self._cells:
            files = self._plan.workspace.job(cell.job.id)
            sources = {"validation": files.validation} if record.trained else {}
            sources |= {"test": files.test(record.test)} if record.test else {}
            parts = {}
            for part, file in sources.items():
                # The other columns come from today's data: a mended site needs no new training.
                values = files.predictions(file)["prediction"].to_numpy()
                parts[part] = cell.fold.parts[part].samples.assign(
                    prediction=values, **_keys(cell), part=part
                )
                frames.append(self._plan.suite.task.calibrated(parts[part], parts["validation"]))
        return _joined(frames, ["sample", "group", "target", "prediction", *CELL, "part"])

    def curves(self) -> pd.DataFrame:
        frames = [
            pd.DataFrame(job.history).assign(epoch=range(1, len(job.history) + 1), **_keys(cell))
            for cell, record in self._cells
            if record.trained and (job := self._record(cell.job.id)) and job.history
        ]
        return _joined(frames, [*CELL, "epoch"])

    def _command(self, row: Row) -> str:
        backbones = {"backbones": [row.backbone_name]} if row.backbone else {}
        return self._plan.privacy(methods=[row.name], **backbones).command

    def _variant(self, row: Row) -> str:
        """Another way of tuning a row or its teachers makes it another version."""
        suite = self._plan.suite
        tuning = [
            [suite.search.content(), repr(space_of(suite, other))]
            if suite.search.trials
            else suite.tuned.params.get(other.name)
            for other in row.lineage
            if other.backbone
        ]
        return digest([row.variant, tuning])

    def _tuning_caveat(self) -> str:
        suite = self._plan.suite
        if suite.search.trials or suite.tuned.split in ("", self._plan.conditions.split):
            return ""
        return (
            "The parameters were tuned on another split. "
            "If it held any of these test subjects, the scores flatter."
        )

    def _cell_record(self, cell: Cell) -> CellRecord:
        files, test = self._plan.workspace.job(cell.job.id), cell.fold.test.digest
        trained = files.record.exists()
        tested = trained and self._plan.request.split == "test" and files.test(test).exists()
        return CellRecord(
            fold=cell.fold.name,
            seed=cell.seed,
            job=cell.job.id,
            trained=trained,
            test=test if tested else None,
            tuned=dict(cell.tuned),
            seconds=self._seconds(cell.job) if trained else None,
        )

    def _seconds(self, job: Job | None) -> float:
        record = self._record(job.id) if job else None
        return record.seconds + self._seconds(job.teacher) if job and record else 0


def _backbone_version(row: Row) -> str:
    return digest([row.content["backbone"], LOOP_VERSION]) if row.backbone else ""


def _keys(cell: Cell) -> dict[str, object]:
    values = cell.row.name, cell.row.backbone_name, cell.fold.name, cell.seed
    return dict(zip(CELL, values, strict=True))


def _joined(frames: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=columns)


def _trials(trials: Trials) -> pd.DataFrame:
    rows = [
        (*key, number, trial.state, trial.score, first, trial.seconds, json.dumps(trial.params))
        for key, own in trials.items()
        for number, trial in enumerate(own)
        for first in [trial.marks[0].score if trial.marks else None]
    ]
    return pd.DataFrame(
        rows, columns=[*CELL[:3], "number", "state", "score", "first_score", "seconds", "params"]
    )
