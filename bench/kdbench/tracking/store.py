"""Runs in MLflow: one experiment for each task, one run for each job and comparison."""

from __future__ import annotations

import math
import re
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd
from filelock import FileLock

from kdbench.files import SCRATCH_PREFIX, read_json
from kdbench.tracking import embedded
from kdbench.tracking.records import COMPARISON_FILE, Comparison, Table
from kdbench.tracking.server import Server

if TYPE_CHECKING:
    from mlflow import MlflowClient

Kind = Literal["job", "comparison", "study", "trial"]
TAG = "kdbench."
LONGEST_KEY = 250
STAMP = f"{TAG}stamp"


@dataclass(frozen=True)
class Run:
    task: str
    name: str
    simulated: bool
    params: Mapping[str, Any]
    tags: Mapping[str, str]
    started: float
    ended: float
    artifacts: Mapping[str, bytes] = field(default_factory=dict)
    # By epoch.
    curves: Mapping[int, Mapping[str, float]] = field(default_factory=dict)
    scores: Mapping[str, float] = field(default_factory=dict)
    # The id of the run that it is nested under.
    parent: str | None = None


@dataclass
class Published:
    run_id: str
    suite: str
    # Says which state of the job or comparison the run shows. None if publishing was cut off.
    stamp: str | None


class Store:
    def __init__(
        self,
        client: MlflowClient,
        folder: Path,
        artifact_root: str | None,
        lock: FileLock | None = None,
        server: Server | None = None,
    ) -> None:
        self.client, self.server = client, server
        self._folder, self._artifact_root, self._lock = folder, artifact_root, lock
        self._indexes: dict[Kind, dict[str, Published]] = {}
        self._experiments: dict[str, str] = {}

    @classmethod
    def embedded(cls, folder: Path) -> Store:
        embedded.configure()
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / "store.lock")
        with lock:
            return cls(embedded.connect(folder), folder, embedded.artifact_root(folder), lock)

    @classmethod
    def remote(cls, server: Server, folder: Path) -> Store:
        """Files go to the server, or to `folder` if it is a bare database."""
        embedded.configure()
        from mlflow import MlflowClient

        root = None if server.stores_files else embedded.artifact_root(folder / "shared")
        return cls(MlflowClient(server.uri), folder, root, server=server)

    def reaching(self) -> AbstractContextManager[None]:
        return self.server.reaching() if self.server else nullcontext()

    def writing(self) -> AbstractContextManager[Any]:
        """Keep other writers out. They may have added comparisons since this one last looked."""
        self._indexes.pop("comparison", None)
        return self._lock or nullcontext()

    def find(self, kind: Kind, key: str) -> Published | None:
        return self._index(kind).get(key)

    def publish(self, kind: Kind, key: str, stamp: str, run: Run) -> str:
        """Create or complete the run that has this key, and give its id."""
        from mlflow.entities import Metric, Param, RunTag

        ended = round(run.ended * 1000)
        published = self.find(kind, key) or self._create(kind, key, run)
        # With the same timestamp, a value that is logged again is not duplicated.
        metrics = [
            Metric(_key(name), value, ended, epoch)
            for epoch, values in run.curves.items()
            for name, value in values.items()
        ]
        params = {_key(name): value for name, value in run.params.items()}
        scores, scored = {_key(name): value for name, value in run.scores.items()}, ended
        if published.stamp:
            # Parameters cannot change, and the latest value of a metric is the one that counts.
            logged = self.client.get_run(published.run_id).data.metrics
            scores = {name: x for name, x in scores.items() if logged.get(name) != x}
            params, metrics, scored = {}, [], max(ended + 1, round(time.time() * 1000))
        metrics += [Metric(name, value, scored, 0) for name, value in scores.items()]
        tags = {**run.tags, "simulated": str(run.simulated).lower()}
        self.client.set_terminated(published.run_id, end_time=ended)
        self.client.log_batch(
            published.run_id,
            [metric for metric in metrics if math.isfinite(metric.value)],
            [Param(name, str(value)) for name, value in params.items()],
            [RunTag(TAG + name, value) for name, value in tags.items()],
        )
        with self._scratch() as folder:
            for name, content in run.artifacts.items():
                Path(folder, name).write_bytes(content)
                self.client.log_artifact(published.run_id, str(Path(folder, name)))
        self.restamp(published, stamp)
        return published.run_id

    def _create(self, kind: Kind, key: str, run: Run) -> Published:
        name = f"{run.name} (simulated data)" if run.simulated else run.name
        tags = {f"{TAG}kind": kind, f"{TAG}key": key}
        tags |= {"mlflow.parentRunId": run.parent} if run.parent else {}
        experiment = self._experiment(run.task)
        if restored := self.find(kind, key):
            return restored
        created = self.client.create_run(experiment, round(run.started * 1000), tags, name)
        self._index(kind)[key] = Published(created.info.run_id, run.tags["suite"], stamp=None)
        return self._index(kind)[key]

    def restamp(self, published: Published, stamp: str) -> None:
        if published.stamp != stamp:
            self.client.set_tag(published.run_id, STAMP, stamp)
            published.stamp = stamp

    def comparisons(self) -> list[Published]:
        """The latest first. A comparison's stamp is the time that it was last asked for."""
        complete = [found for found in self._index("comparison").values() if found.stamp]
        return sorted(complete, key=lambda found: int(found.stamp or 0), reverse=True)

    def comparison(self, published: Published) -> Comparison:
        with self._scratch() as folder:
            file = self.client.download_artifacts(published.run_id, COMPARISON_FILE, folder)
            return Comparison.model_validate(read_json(Path(file)))

    def table(self, published: Published, name: Table) -> pd.DataFrame:
        with self._scratch() as folder:
            with self.reaching():
                file = self.client.download_artifacts(published.run_id, f"{name}.parquet", folder)
            return pd.read_parquet(file)

    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        """Names and ages pass through it, so it lies in the workspace wherever there is one."""
        within = next((f for f in (self._folder, self._folder.parent) if f.is_dir()), None)
        return tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=within)

    def _index(self, kind: Kind) -> dict[str, Published]:
        if kind not in self._indexes:
            index: dict[str, Published] = {}
            found = [
                (tags[f"{TAG}key"], Published(run, tags.get(f"{TAG}suite", ""), tags.get(STAMP)))
                for run, tags in self._search(kind)
            ]
            for key, published in sorted(found, key=lambda item: item[1].stamp is None):
                # A request whose answer was lost, and which was sent again, leaves an empty twin.
                if index.setdefault(key, published) is not published and not published.suite:
                    self.client.delete_run(published.run_id)
            self._indexes[kind] = index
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
            location = self._artifact_root and f"{self._artifact_root}/{task}"
            self._experiments[task] = (
                found.experiment_id if found else self.client.create_experiment(task, location)
            )
        return self._experiments[task]


def _key(name: str) -> str:
    """MLflow refuses most punctuation, which a user's loss term or metric may have."""
    return re.sub(r"[^\w\-. ]", "_", name)[:LONGEST_KEY]
