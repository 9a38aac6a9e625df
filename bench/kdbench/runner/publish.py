"""Copying the workspace's results to MLflow. The files are the truth, so this can be repeated."""

from functools import cached_property
from pathlib import Path

import pandas as pd

from kdbench.files import read_json
from kdbench.registry import lookup
from kdbench.runner.workspace import Workspace
from kdbench.tracking.records import (
    COMPARISON_FILE,
    PREDICTIONS_FILE,
    REQUESTED_FILE,
    Comparison,
    JobRecord,
)
from kdbench.tracking.store import Run, Store

UNTESTED = "untested"


class Publisher:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    @cached_property
    def store(self) -> Store:
        return Store.embedded(self.workspace.mlflow)

    def everything(self) -> Store:
        """Publish the comparisons that the store lacks, with their jobs."""
        with self.store.writing():
            for requested in sorted(self.workspace.comparisons.glob(f"*/{REQUESTED_FILE}")):
                self._comparison(requested.parent)
        return self.store

    def job(self, job_id: str, test: str | None) -> None:
        with self.store.writing():
            self._job(job_id, test)

    def _job(self, job_id: str, test: str | None) -> str:
        """The job's run id. `test` is the digest of the test part that it has predicted."""
        published = self.store.find("job", job_id)
        if published and published.stamp and test in (None, published.stamp):
            return published.run_id
        files = self.workspace.job(job_id)
        record = JobRecord.model_validate(read_json(files.record))
        artifacts = {"validation": files.validation} | ({"test": files.test(test)} if test else {})
        scores = {"best_epoch": record.best_epoch, "training_seconds": record.seconds}
        task, validation = lookup("task", record.task), pd.read_parquet(files.validation)
        for part, file in artifacts.items():
            frame = task.calibrated(pd.read_parquet(file), validation)
            scored = task.score(frame) | (
                {} if record.view else task.details(frame.assign(fold="", seed=0))
            )
            prefix = "test" if part == "test" else "selected_validation"
            scores |= {f"{prefix}_{name}": value for name, value in scored.items()}
        tags = record.provenance | {"suite": record.suite, "weights": files.weights.as_uri()}
        if record.teacher:
            tags["teacher_run"] = self._job(record.teacher, None)
        run = Run(
            task=record.task,
            name=record.label,
            simulated=record.simulated,
            params=record.params,
            tags=tags,
            curves=record.history,
            scores=scores,
            artifacts=list(artifacts.values()),
            started=record.ended - record.seconds,
            ended=record.ended,
        )
        return self.store.publish("job", job_id, test or UNTESTED, run)

    def _comparison(self, folder: Path) -> None:
        requested = read_json(folder / REQUESTED_FILE)
        published = self.store.find("comparison", folder.name)
        if published and published.stamp:
            self.store.restamp(published, str(requested))
            return
        comparison = Comparison.model_validate(read_json(folder / COMPARISON_FILE))
        for row in comparison.rows:
            for cell in row.cells:
                if cell.trained and self.workspace.job(cell.job).record.exists():
                    self._job(cell.job, cell.test)
        run = Run(
            task=comparison.task,
            name=f"comparison of {comparison.suite}",
            simulated=comparison.simulated,
            params={key: getattr(comparison, key) for key in ("suite", "split", "folds", "seeds")},
            tags=comparison.conditions.tags()
            | {"suite": comparison.suite, "command": comparison.command},
            artifacts=[folder / COMPARISON_FILE, folder / PREDICTIONS_FILE],
            started=requested / 1e9,
            ended=requested / 1e9,
        )
        self.store.publish("comparison", folder.name, str(requested), run)
