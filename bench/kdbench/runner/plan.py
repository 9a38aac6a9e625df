"""A suite on a dataset as a graph of steps, less those whose results exist."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kdbench.errors import UserError, unknown
from kdbench.hashing import digest
from kdbench.methods.base import Method
from kdbench.registry import fingerprint
from kdbench.runner.jobs import Job
from kdbench.runner.request import Request
from kdbench.runner.rows import Row
from kdbench.runner.steps import Predict, Step, Teach, Train
from kdbench.runner.suite import Suite
from kdbench.runner.task import Dataset, Fold
from kdbench.runner.workspace import Workspace
from kdbench.tracking.records import Conditions, JobRecord

# Each step with the step that has to end first, in the order to try them.
Graph = dict[Step, Step | None]


@dataclass(frozen=True)
class Cell:
    """One fold and seed of one row of the table."""

    row: Row
    fold: Fold
    seed: int
    job: Job


class Plan:
    def __init__(
        self,
        request: Request,
        suite: Suite,
        rows: Sequence[Row],
        dataset: Dataset,
        workspace: Workspace,
    ) -> None:
        self.request, self.suite, self.rows = request, suite, rows
        self.dataset, self.workspace = dataset, workspace
        self.folds = _chosen_folds(dataset, request.folds)
        self._task: dict[str, Any] = {
            "fingerprint": fingerprint(type(suite.task)),
            "augmentation": suite.section("augmentation"),
        }
        # Teachers go first, so that their students never leave a worker idle.
        teachers = [row.teacher for row in rows]
        self.cells = [
            Cell(row, fold.view(row.view), seed, self._job(row, fold, seed))
            for seed in suite.file.seeds
            for fold in self.folds
            for row in sorted(rows, key=lambda row: row not in teachers)
        ]

    @cached_property
    def conditions(self) -> Conditions:
        parts = [
            [fold.name, *(part.samples["sample"].tolist() for part in fold.parts.values())]
            for fold in self.dataset.folds
        ]
        return Conditions(
            data=self.dataset.digest,
            split=digest(parts),
            recipe=digest([self.suite.recipe.content(), self._task]),
        )

    def graph(self) -> Graph:
        graph: Graph = {}
        trainings: dict[str, Step | None] = {}
        teachings: dict[str, Step] = {}
        tests = set()

        def train(job: Job) -> Step | None:
            if job.id in trainings or self.workspace.job(job.id).record.exists():
                return trainings.get(job.id)
            if job.teacher and job.replay_id not in teachings:
                teachings[job.replay_id] = Teach(job.teacher, self.workspace, job)
                graph[teachings[job.replay_id]] = train(job.teacher)
            step = trainings[job.id] = Train(job, self.workspace, self._record(job))
            graph[step] = teachings[job.replay_id] if job.teacher else None
            return step

        for cell in self.cells:
            training = train(cell.job)
            result = self.workspace.job(cell.job.id).test(cell.fold.test.digest)
            missing = training or not result.exists()
            if self.request.split == "test" and missing and result not in tests:
                tests.add(result)
                graph[Predict(cell.job, self.workspace, cell.fold.test)] = training
        return graph

    def _job(self, row: Row, fold: Fold, seed: int) -> Job:
        shape = fold.train.input_shape[1:]
        if row.backbone and min(shape, default=1) < row.backbone.smallest_side:
            raise UserError(
                f"The inputs are {'×'.join(map(str, shape))}, and '{row.backbone.name}' needs "
                f"{row.backbone.smallest_side} or more on each side. "
                "Choose another backbone or a finer resolution."
            )
        own = fold.view(row.view)
        pairing = row.entrant.pairing() if isinstance(row.entrant, Method) else {}
        return Job(
            row=row,
            fold=fold.name,
            seed=seed if row.backbone else None,
            train=own.train,
            validation=own.validation,
            recipe=self.suite.recipe,
            task=self._task,
            metric=self.suite.task.metrics[0],
            teacher=self._job(row.teacher, fold, seed) if row.teacher else None,
            lesson=own.paired(pairing),
        )

    def _record(self, job: Job) -> JobRecord:
        row, suite = job.row, self.suite
        sections: dict[str, dict[str, Any]] = {
            "params": row.params,
            "data": suite.section("data"),
            "protocol": suite.section("protocol"),
        }
        narrowed: dict[str, Any] = {"methods": [row.name], "folds": [job.fold]}
        if row.backbone:
            sections |= {
                "training": job.recipe.content(),
                "augmentation": self._task["augmentation"],
            }
            narrowed |= {"backbones": [row.backbone_name], "seeds": [job.seed]}
        return JobRecord(
            id=job.id,
            task=suite.task.name,
            suite=suite.name,
            label=job.label,
            teacher=job.teacher.id if job.teacher else None,
            view=row.view,
            simulated=self.dataset.simulated,
            params={
                "method": row.name,
                "backbone": row.backbone_name,
                "fold": job.fold,
                "seed": job.seed,
                "samples.train": len(job.train.samples),
                "samples.validation": len(job.validation.samples),
                **{
                    f"{section}.{key}": value
                    for section, values in sections.items()
                    for key, value in values.items()
                },
            },
            provenance=self.conditions.tags() | {"command": self.request.command(**narrowed)},
        )


def _chosen_folds(dataset: Dataset, names: Sequence[str]) -> list[Fold]:
    available = [fold.name for fold in dataset.folds]
    if not any(map(str.isdigit, available)):
        # Folds that have names, such as patients, can also be given by their position.
        positions = {str(position): name for position, name in enumerate(available)}
        names = [positions.get(name, name) for name in names]
    for name in names:
        if name not in available:
            raise unknown("fold", name, available)
    return [fold for fold in dataset.folds if not names or fold.name in names]
