"""Writing a comparison to the workspace: its rows, the jobs it expects, and their predictions."""

import time

import pandas as pd

from kdbench.files import atomic, write_json
from kdbench.hashing import digest
from kdbench.runner.plan import Cell, Plan
from kdbench.tracking.records import (
    COMPARISON_FILE,
    PREDICTIONS_FILE,
    REQUESTED_FILE,
    CellRecord,
    Comparison,
    RowRecord,
)


def write_comparison(plan: Plan) -> None:
    comparison = _describe(plan)
    folder = plan.workspace.comparisons / comparison.id
    if not (folder / COMPARISON_FILE).exists():
        with atomic(folder / PREDICTIONS_FILE) as partial:
            _predictions(plan).to_parquet(partial)
        write_json(folder / COMPARISON_FILE, comparison.model_dump())
    # Asking for an old comparison again makes it the suite's latest.
    write_json(folder / REQUESTED_FILE, time.time_ns())


def _describe(plan: Plan) -> Comparison:
    suite, dataset = plan.suite, plan.dataset
    return Comparison(
        suite=suite.name,
        task=suite.task.name,
        baseline=suite.baseline,
        simulated=dataset.simulated,
        protocol=dataset.protocol,
        caveat=dataset.caveat,
        conditions=plan.conditions,
        split=plan.request.split,
        folds=[fold.name for fold in plan.folds],
        seeds=suite.file.seeds,
        command=plan.request.command(),
        rows=[
            RowRecord(
                method=row.name,
                backbone=row.backbone_name,
                variant=digest(row.content),
                params=row.params,
                view=row.view,
                cells=[_cell_record(plan, cell) for cell in plan.cells if cell.row is row],
            )
            for row in plan.rows
        ],
    )


def _cell_record(plan: Plan, cell: Cell) -> CellRecord:
    files, test = plan.workspace.job(cell.job.id), cell.fold.test.digest
    tested = plan.request.split == "test" and files.test(test).exists()
    return CellRecord(
        fold=cell.fold.name,
        seed=cell.seed,
        job=cell.job.id,
        trained=files.record.exists(),
        test=test if tested else None,
    )


def _predictions(plan: Plan) -> pd.DataFrame:
    frames = []
    for cell in plan.cells:
        record, files = _cell_record(plan, cell), plan.workspace.job(cell.job.id)
        sources = {"validation": files.validation} if record.trained else {}
        sources |= {"test": files.test(record.test)} if record.test else {}
        parts = {}
        for part, file in sources.items():
            # The other columns come from today's data: a mended site needs no new training.
            parts[part] = cell.fold.parts[part].samples.assign(
                prediction=pd.read_parquet(file, columns=["prediction"])["prediction"].to_numpy(),
                method=cell.row.name,
                backbone=cell.row.backbone_name,
                fold=cell.fold.name,
                seed=cell.seed,
                part=part,
            )
            frames.append(plan.suite.task.calibrated(parts[part], parts["validation"]))
    keys = ["sample", "group", "target", "prediction", "method", "backbone", "fold", "seed", "part"]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=keys)
