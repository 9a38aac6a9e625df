"""Copying the workspace's results to MLflow. The files are the truth, so this can be repeated."""

import json
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path

import pandas as pd

from kdbench.files import read_json
from kdbench.registry import known, lookup
from kdbench.runner.display import say
from kdbench.runner.workspace import Workspace
from kdbench.tracking.privacy import Privacy
from kdbench.tracking.records import (
    COMPARISON_FILE,
    REQUESTED_FILE,
    Comparison,
    JobRecord,
    StudyRecord,
)
from kdbench.tracking.server import Server, Unreachable
from kdbench.tracking.store import Run, Store

UNTESTED = "untested"
# How long a server that has failed is left alone while training goes on.
REST_SECONDS = 300


class Publisher:
    """To the workspace's own store, or to a server, which gets pseudonyms and no local paths."""

    def __init__(self, workspace: Workspace, server: Server | None = None) -> None:
        self.workspace, self.server = workspace, server
        self._failed_at = -float("inf")

    @cached_property
    def store(self) -> Store:
        if self.server:
            return Store.remote(self.server, self.workspace.mlflow)
        return Store.embedded(self.workspace.mlflow)

    def everything(self) -> Store:
        """Publish all that the store lacks. Raises Unreachable if a server fails."""

        def publish() -> None:
            # A server that is down shows here, even if there is nothing to publish.
            self.store.comparisons()
            for file in sorted(self.workspace.studies.glob("[!.]*.json")):
                self._study(StudyRecord.model_validate(read_json(file)))
            for folder in reversed(self.workspace.requested()):
                self._comparison(folder)

        self._writing(publish)
        return self.store

    def catch_up(self) -> None:
        self._failed_at = -float("inf")
        self._if_reachable(self.everything)

    def job(self, job_id: str, test: str | None) -> None:
        self._if_reachable(lambda: self._job(job_id, test))

    def study(self, study: StudyRecord) -> None:
        self._if_reachable(lambda: self._study(study))

    def _if_reachable(self, publish: Callable[[], object]) -> None:
        if time.monotonic() - self._failed_at < REST_SECONDS:
            return
        try:
            self._writing(publish)
        except Unreachable as error:
            self._failed_at = time.monotonic()
            say(f"{error} What it misses is published later.", "yellow")

    def _writing(self, publish: Callable[[], object]) -> None:
        try:
            with self.server.reaching() if self.server else nullcontext(), self.store.writing():
                publish()
        except Unreachable:
            # The server may have done more than it could confirm.
            vars(self).pop("store", None)
            raise

    def _privacy(self, record: JobRecord | StudyRecord | Comparison) -> Privacy:
        return record.privacy if self.server else Privacy()

    def _job(self, job_id: str, test: str | None) -> str:
        """The job's run id. `test` is the digest of the test part that it has predicted."""
        published = self.store.find("job", job_id)
        if published and published.stamp and test in (None, published.stamp):
            return published.run_id
        files = self.workspace.job(job_id)
        record = files.so_far()
        assert record
        privacy, task = self._privacy(record), lookup("task", record.task)
        sources = {"validation": files.validation} | ({"test": files.test(test)} if test else {})
        frames = {part: files.predictions(file) for part, file in sources.items()}
        scores = {"best_epoch": record.best_epoch, "training_seconds": record.seconds}
        for part, predictions in frames.items():
            frame = task.calibrated(predictions, frames["validation"])
            scored = task.score(frame) | (
                {} if record.view else task.details(frame.assign(fold="", seed=0))
            )
            prefix = "test" if part == "test" else "selected_validation"
            scores |= {f"{prefix}_{name}": value for name, value in scored.items()}
        tags = record.provenance | {"suite": record.suite, "weights": files.weights.as_uri()}
        if self.server:
            within = files.weights.relative_to(self.workspace.root).as_posix()
            tags |= {"command": privacy.command, "weights": f"WORKSPACE/{within}"}
        if record.teacher and self.workspace.job(record.teacher).record.exists():
            tags["teacher_run"] = self._job(record.teacher, None)
        run = Run(
            task=record.task,
            name=privacy.label(record.label, record.params["fold"]),
            simulated=record.simulated,
            params=privacy.params(record.params),
            tags=tags,
            curves=dict(enumerate(record.history, start=1)),
            scores=scores,
            artifacts={file.name: _parquet(file, privacy) for file in sources.values()},
            started=record.ended - record.seconds,
            ended=record.ended,
        )
        return self.store.publish("job", job_id, test or UNTESTED, run)

    def _study(self, study: StudyRecord) -> None:
        ended = {n: trial for n, trial in enumerate(study.trials) if trial.state != "running"}
        published, privacy = self.store.find("study", study.id), self._privacy(study)
        if not ended or (published and published.stamp == str(len(ended))):
            return
        label, metric = privacy.label(study.label, study.params["fold"]), study.metric
        scores = [t.score for t in ended.values() if t.state == "complete" and t.score is not None]
        best = (max if study.higher_is_better else min)(scores, default=float("nan"))
        run = Run(
            task=study.task,
            name=f"search of {label}",
            simulated=study.simulated,
            params=privacy.params(
                study.params
                | {f"space.{name}": found for name, found in study.model_dump()["space"].items()}
            ),
            tags={"suite": study.suite},
            scores={"trials": len(ended), f"best_validation_{metric}": best},
            started=min(trial.ended - trial.seconds for trial in ended.values()),
            ended=max(trial.ended for trial in ended.values()),
        )
        parent = self.store.publish("study", study.id, "publishing its trials", run)
        for number, trial in ended.items():
            key = f"{study.id}-{number}"
            if (found := self.store.find("trial", key)) and found.stamp:
                continue
            job = self.workspace.job(trial.job).so_far()
            history = job.history[: trial.marks[-1].epochs] if job and trial.marks else []
            run = Run(
                task=study.task,
                name=f"{label}, trial {number}",
                simulated=study.simulated,
                params=privacy.params(
                    {"trial": number} | {f"params.{k}": v for k, v in trial.params.items()}
                ),
                tags={"suite": study.suite, "state": trial.state, "job": trial.job},
                curves=dict(enumerate(history, start=1)),
                scores={}
                if trial.score is None
                else {f"selected_validation_{metric}": trial.score},
                started=trial.ended - trial.seconds,
                ended=trial.ended,
                parent=parent,
            )
            self.store.publish("trial", key, trial.state, run)
        published = self.store.find("study", study.id)
        assert published
        self.store.restamp(published, str(len(ended)))

    def _comparison(self, folder: Path) -> None:
        requested = read_json(folder / REQUESTED_FILE)
        published = self.store.find("comparison", folder.name)
        if published and published.stamp:
            self.store.restamp(published, str(max(requested, int(published.stamp))))
            return
        comparison = Comparison.model_validate(read_json(folder / COMPARISON_FILE))
        if comparison.task not in known("task"):
            return
        for row in () if comparison.imported else comparison.rows:
            for cell in row.cells:
                files = self.workspace.job(cell.job)
                if cell.trained and files.record.exists():
                    tested = cell.test and files.test(cell.test).exists()
                    self._job(cell.job, cell.test if tested else None)
        privacy, shown = self._privacy(comparison), comparison
        if self.server:
            shown = comparison.disguised()
        tables = sorted(folder.glob("[!.]*.parquet"))
        run = Run(
            task=shown.task,
            name=f"comparison of {shown.suite}",
            simulated=shown.simulated,
            params=shown.model_dump(include={"suite", "split", "folds", "seeds", "budget"}),
            tags=shown.conditions.tags() | {"suite": shown.suite, "command": shown.command},
            artifacts={COMPARISON_FILE: json.dumps(shown.model_dump()).encode()}
            | {file.name: _parquet(file, privacy) for file in tables},
            started=requested / 1e9,
            ended=requested / 1e9,
        )
        self.store.publish("comparison", folder.name, str(requested), run)


def _parquet(file: Path, privacy: Privacy) -> bytes:
    if not privacy.secret:
        return file.read_bytes()
    return bytes(privacy.frame(pd.read_parquet(file)).to_parquet())
