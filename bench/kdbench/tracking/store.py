"""Runs in MLflow: one experiment for each task, one run for each job and comparison."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd
from filelock import FileLock

from kdbench.files import read_json
from kdbench.tracking import embedded
from kdbench.tracking.records import COMPARISON_FILE, PREDICTIONS_FILE, Comparison

if TYPE_CHECKING:
    from mlflow import MlflowClient

Kind = Literal["job", "comparison"]
TAG = "kdbench."


@dataclass(frozen=True)
class Run:
    task: str
    name: str
    simulated: bool
    params: Mapping[str, Any]
    tags: Mapping[str, str]
    artifacts: Sequence[Path]
    started: float
    ended: float
    # One entry for each epoch.
    curves: Sequence[Mapping[str, float]] = ()
    scores: Mapping[str, float] = field(default_factory=dict)


@dataclass
class Published:
    run_id: str
    suite: str
    # Says which state of the job or comparison the run shows. None if publishing was cut off.
    stamp: str | None


class Store:
    def __init__(self, client: MlflowClient, artifact_root: str, lock: FileLock) -> None:
        self.client, self._artifact_root, self._lock = client, artifact_root, lock
        self._indexes: dict[Kind, dict[str, Published]] = {}
        self._experiments: dict[str, str] = {}

    @classmethod
    def embedded(cls, folder: Path) -> Store:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / "store.lock")
        with lock:
            return cls(embedded.connect(folder), embedded.artifact_root(folder), lock)

    def writing(self) -> AbstractContextManager[Any]:
        """Keep other writers out. They may have added comparisons since this one last looked."""
        self._indexes.pop("comparison", None)
        return self._lock

    def find(self, kind: Kind, key: str) -> Published | None:
        return self._index(kind).get(key)

    def publish(self, kind: Kind, key: str, stamp: str, run: Run) -> str:
        """Create or complete the run that has this key, and give its id."""
        from mlflow.entities import Metric, Param, RunTag

        started, ended = round(run.started * 1000), round(run.ended * 1000)
        experiment = self._experiment(run.task)
        if not (published := self.find(kind, key)):
            name = f"{run.name} (simulated data)" if run.simulated else run.name
            identity = {f"{TAG}kind": kind, f"{TAG}key": key}
            created = self.client.create_run(experiment, started, identity, name)
            published = Published(created.info.run_id, run.tags["suite"], stamp=None)
            self._index(kind)[key] = published
        # With the same timestamp, a value that is logged again is not duplicated.
        metrics = [
            Metric(name, value, ended, epoch)
            for epoch, values in enumerate(run.curves, start=1)
            for name, value in values.items()
        ]
        scored = round(max(file.stat().st_mtime for file in run.artifacts) * 1000)
        if published.stamp:
            logged = self.client.get_run(published.run_id).data.metrics
            scores = {name: x for name, x in run.scores.items() if logged.get(name) != x}
        else:
            scores = dict(run.scores)
        metrics += [Metric(name, value, scored, 0) for name, value in scores.items()]
        tags = {**run.tags, "simulated": str(run.simulated).lower()}
        self.client.log_batch(
            published.run_id,
            [metric for metric in metrics if math.isfinite(metric.value)],
            [Param(name, str(value)) for name, value in run.params.items()],
            [RunTag(TAG + name, value) for name, value in tags.items()],
        )
        for file in run.artifacts:
            self.client.log_artifact(published.run_id, str(file))
        self.client.set_terminated(published.run_id, end_time=ended)
        self.restamp(published, stamp)
        return published.run_id

    def restamp(self, published: Published, stamp: str) -> None:
        if published.stamp != stamp:
            self.client.set_tag(published.run_id, f"{TAG}stamp", stamp)
            published.stamp = stamp

    def comparisons(self) -> list[Published]:
        """The latest first. A comparison's stamp is the time that it was last asked for."""
        complete = [found for found in self._index("comparison").values() if found.stamp]
        return sorted(complete, key=lambda found: int(found.stamp or 0), reverse=True)

    def comparison(self, published: Published) -> Comparison:
        with tempfile.TemporaryDirectory() as folder:
            file = self.client.download_artifacts(published.run_id, COMPARISON_FILE, folder)
            return Comparison.model_validate(read_json(Path(file)))

    def predictions(self, published: Published) -> pd.DataFrame:
        with tempfile.TemporaryDirectory() as folder:
            return pd.read_parquet(
                self.client.download_artifacts(published.run_id, PREDICTIONS_FILE, folder)
            )

    def _index(self, kind: Kind) -> dict[str, Published]:
        if kind not in self._indexes:
            self._indexes[kind] = {
                tags[f"{TAG}key"]: Published(
                    run_id, tags.get(f"{TAG}suite", ""), tags.get(f"{TAG}stamp")
                )
                for run_id, tags in self._search(kind)
            }
        return self._indexes[kind]

    def _search(self, kind: Kind) -> Iterator[tuple[str, dict[str, str]]]:
        experiments = [found.experiment_id for found in self.client.search_experiments()]
        token = None
        while experiments:
            wanted = f"tags.`{TAG}kind` = '{kind}'"
            page = self.client.search_runs(experiments, wanted, page_token=token)
            yield from ((run.info.run_id, run.data.tags) for run in page)
            if not (token := page.token):
                return

    def _experiment(self, task: str) -> str:
        if task not in self._experiments:
            found = self.client.get_experiment_by_name(task)
            if found and found.lifecycle_stage == "deleted":
                # A deleted experiment keeps its name, and refuses new runs.
                self.client.restore_experiment(found.experiment_id)
                self._indexes.clear()
            self._experiments[task] = (
                found.experiment_id
                if found
                else self.client.create_experiment(task, f"{self._artifact_root}/{task}")
            )
        return self._experiments[task]
