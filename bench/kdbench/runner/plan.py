"""A suite on a dataset, as jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from kdbench.errors import UserError, unknown
from kdbench.fingerprints import fingerprint
from kdbench.hashing import digest
from kdbench.methods.base import Control, Method
from kdbench.runner.jobs import Job
from kdbench.runner.request import Request
from kdbench.runner.rows import Overrides, Row, row_of
from kdbench.runner.sections import UNTUNED
from kdbench.runner.suite import Suite
from kdbench.runner.task import Dataset, Fold
from kdbench.runner.workspace import Workspace
from kdbench.tracking.privacy import Privacy, cohort_secret
from kdbench.tracking.records import Conditions, JobRecord

# The parameters that a search chose, by fold.
Winners = Mapping[str, Overrides]


def by_name(winners: Winners) -> dict[str, Any]:
    """As a suite's `tuned.params` table."""
    params: dict[str, Any] = {}
    for fold, chosen in winners.items():
        for (name, backbone), values in chosen.items():
            params.setdefault(name, {}).setdefault(backbone, {})[fold] = values
    return params


@dataclass(frozen=True)
class Cell:
    """One fold and seed of one row of the table. The job's row is the tuned one."""

    row: Row
    fold: Fold
    seed: int
    job: Job
    tuned: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    request: Request
    suite: Suite
    rows: Sequence[Row]
    dataset: Dataset
    workspace: Workspace
    # None where nothing is tuned.
    winners: Winners | None = None

    @cached_property
    def folds(self) -> list[Fold]:
        names, available = self.request.folds, [fold.name for fold in self.dataset.folds]
        if not any(map(str.isdigit, available)):
            # Folds that have names, such as patients, can also be given by their position.
            positions = {str(position): name for position, name in enumerate(available)}
            names = tuple(positions.get(name, name) for name in names)
        for name in names:
            if name not in available:
                raise unknown("fold", name, available)
        return [fold for fold in self.dataset.folds if not names or fold.name in names]

    @cached_property
    def cells(self) -> list[Cell]:
        """A row whose search has no winner on a fold has no cells there."""
        # Teachers go first, so that their students never leave a worker idle.
        teachers = [row.teacher for row in self.rows]
        rows = sorted(self.rows, key=lambda row: row not in teachers)
        tuned = [
            (row, fold, *found)
            for fold in self.folds
            for row in rows
            if (found := self._tuned(row, fold))
        ]
        return [
            Cell(row, fold.view(row.view), seed, self.job(winner, fold, seed), params)
            for seed in self.suite.file.seeds
            for row, fold, winner, params in tuned
        ]

    @cached_property
    def conditions(self) -> Conditions:
        parts = [
            [fold.name, *(part.samples["sample"].tolist() for part in fold.parts.values())]
            for fold in self.dataset.folds
        ]
        recipe = [self.suite.recipe.content(), self._task]
        return Conditions(
            data=self.dataset.digest,
            split=digest(parts),
            recipe=digest(recipe if self.suite.budget == UNTUNED else [recipe, self.suite.budget]),
        )

    def privacy(self, **narrowed: Any) -> Privacy:
        identifying = self.suite.task.identifying
        command = self.request.command(identifying, **narrowed)
        return Privacy(secret=self._secret, identifying=identifying, command=command)

    def job(self, row: Row, fold: Fold, seed: int) -> Job:
        shape = fold.train.input_shape[1:]
        if row.backbone and min(shape, default=1) < row.backbone.smallest_side:
            raise UserError(
                f"The inputs are {'×'.join(map(str, shape))}, and '{row.backbone.name}' needs "
                f"{row.backbone.smallest_side} or more on each side. "
                "Choose another backbone or a finer resolution."
            )
        own = fold.view(row.view)
        pairing = row.entrant.pairing() if isinstance(row.entrant, Method) else {}
        epochs = self.suite.recipe.epochs * (
            row.entrant.epochs if isinstance(row.entrant, Control) else 1
        )
        return Job(
            row=row,
            fold=fold.name,
            seed=seed if row.backbone else None,
            train=own.train,
            validation=own.validation,
            recipe=self.suite.recipe.model_copy(update=row.training | {"epochs": epochs}),
            task=self._task,
            metric=self.suite.task.metrics[0],
            teacher=self.job(row.teacher, fold, seed) if row.teacher else None,
            lesson=own.paired(pairing),
        )

    def record(self, job: Job) -> JobRecord:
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
        privacy = self.privacy(**narrowed)
        if suite.budget != UNTUNED and row.backbone:
            # With the chosen values spelt out, one job repeats without its search.
            params = by_name({job.fold: {other.key: other.params for other in row.lineage}})
            narrowed |= {"search": {}, "tuned": {"budget": suite.budget, "params": params}}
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
            privacy=privacy,
        )

    def _tuned(self, row: Row, fold: Fold) -> tuple[Row, Mapping[str, Any]] | None:
        if self.winners is None or not row.backbone:
            return row, {}
        chosen = self.winners.get(fold.name, {})
        if row.key not in chosen:
            return None
        return row_of(self.suite, row.name, row.backbone, chosen), chosen[row.key]

    @cached_property
    def _task(self) -> dict[str, Any]:
        return {
            "fingerprint": fingerprint(type(self.suite.task)),
            "augmentation": self.suite.section("augmentation"),
        }

    @cached_property
    def _secret(self) -> str:
        return cohort_secret(fold.test.samples for fold in self.dataset.folds)
