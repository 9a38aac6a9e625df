"""What `predict` needs to know of a run. It stays in the workspace, and is never published."""

from typing import Any

import pandas as pd

from kdbench.files import atomic, write_json
from kdbench.hashing import digest
from kdbench.runner.plan import Plan
from kdbench.tracking.records import Comparison, Conditions, Versioned

MODELS, SEEN = "local/models.json", "local/seen.parquet"


class StoredModel(Versioned):
    method: str
    backbone: str
    fold: str
    job: str
    input_shape: tuple[int, ...]
    # Its row's content, to tell whether today's code is what trained it.
    content: str
    # As in its comparison. It is the same for all folds, however they were tuned.
    variant: str
    # The name, backbone and parameters of each row that it was built from.
    lineage: list[tuple[str, str, dict[str, Any]]]


class StoredModels(Versioned):
    suite: str
    file: dict[str, Any]
    conditions: Conditions
    simulated: bool
    models: list[StoredModel]


def store_models(plan: Plan, comparison: Comparison) -> None:
    folder = plan.workspace.comparisons / comparison.id
    variants = {(row.method, row.backbone): row.variant for row in comparison.rows}
    cells = {cell.job.id + cell.row.name: cell for cell in plan.cells if not cell.row.view}
    stored = StoredModels(
        suite=plan.suite.name,
        file=plan.suite.file.model_dump(mode="json", exclude={"search", "tuned", "slurm"}),
        conditions=plan.conditions,
        simulated=plan.dataset.simulated,
        models=[
            StoredModel(
                method=cell.row.name,
                backbone=cell.row.backbone_name,
                fold=cell.fold.name,
                job=cell.job.id,
                input_shape=cell.job.train.input_shape,
                content=digest(cell.job.row.content),
                variant=variants[cell.row.key],
                lineage=[(*row.key, row.params) for row in cell.job.row.lineage],
            )
            for cell in cells.values()
        ],
    )
    seen = pd.concat(
        fold.parts[part].samples.assign(fold=fold.name, part=part)
        for fold in plan.folds
        for part in ("train", "validation")
    )
    if plan.dataset.identities is not None:
        seen = seen.merge(plan.dataset.identities, "left", "sample")
    with atomic(folder / SEEN) as partial:
        seen.to_parquet(partial, index=False)
    write_json(folder / MODELS, stored.model_dump())
