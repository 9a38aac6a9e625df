"""The folder that holds prepared data, jobs, comparisons and the MLflow store."""

import os
import shutil
import socket
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from kdbench.environment import defaulting
from kdbench.errors import UserError, explaining_full_disk
from kdbench.files import SCRATCH_PREFIX, Damaged, atomic, read_json, write_json
from kdbench.runner.job_files import JobFiles
from kdbench.tracking.records import COMPARISON_FILE, REQUESTED_FILE, Comparison, Table

if TYPE_CHECKING:
    import pandas as pd

WORKSPACE_FORMAT = 1
LOCK, HOLDER = "workspace.lock", "holder.json"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def at(cls, path: str | Path | None) -> "Workspace":
        """The workspace at `path`, else at $KDBENCH_WORKSPACE, else ./kdbench-workspace."""
        chosen = path or os.environ.get("KDBENCH_WORKSPACE") or "kdbench-workspace"
        workspace = cls(Path(chosen).expanduser().resolve())
        if workspace.root.is_file():
            raise UserError(f"The workspace {chosen} is a file. Give a folder.")
        if set("?%") & set(str(workspace.root)):
            raise UserError(f"MLflow cannot open a path with ? or %. Rename {workspace.root}.")
        if workspace.marker.exists():
            _check_format(workspace.marker)
        return workspace

    @property
    def marker(self) -> Path:
        return self.root / "kdbench-workspace.json"

    @property
    def comparisons(self) -> Path:
        return self.root / "comparisons"

    @property
    def mlflow(self) -> Path:
        return self.root / "mlflow"

    @property
    def downloads(self) -> Path:
        return self.root / "downloads"

    @property
    def studies(self) -> Path:
        return self.root / "studies"

    @property
    def optuna(self) -> Path:
        return self.root / "optuna.db"

    @property
    def status(self) -> Path:
        return self.root / "status.json"

    @property
    def cache(self) -> Path:
        """For libraries, which would otherwise write to the user's home."""
        return self.root / "cache"

    @cached_property
    def jobs(self) -> Path:
        return self.root / "jobs"

    def prepared(self, task: str) -> Path:
        return self.root / "prepared" / task

    def simulated(self, task: str) -> Path:
        return self.root / "simulated" / task

    def job(self, job_id: str) -> JobFiles:
        return JobFiles(self.jobs / job_id)

    def replay(self, replay_id: str) -> Path:
        return self.root / "replays" / replay_id

    def has(self, comparison: Comparison) -> bool:
        return (self.comparisons / comparison.id / REQUESTED_FILE).exists()

    def store(self, comparison: Comparison, tables: Mapping[Table, "pd.DataFrame"]) -> None:
        folder = self.comparisons / comparison.id
        for name, table in tables.items():
            with atomic(folder / f"{name}.parquet") as partial:
                table.to_parquet(partial, index=False)
        write_json(folder / COMPARISON_FILE, comparison.model_dump())

    def request(self, comparison: Comparison) -> None:
        """Make a stored comparison its suite's latest. Until then, it counts for nothing."""
        write_json(self.comparisons / comparison.id / REQUESTED_FILE, time.time_ns())

    def requested(self) -> list[Path]:
        """The folders of its comparisons, the latest first."""
        files = sorted(self.comparisons.glob(f"*/{REQUESTED_FILE}"), key=read_json, reverse=True)
        return [file.parent for file in files]

    def existing(self) -> "Workspace":
        if not self.marker.exists():
            raise UserError(
                f"There is no workspace at {self.root}. "
                "Give one with --workspace, or make one with `kdbench demo` or `kdbench run`."
            )
        return self

    def holder(self) -> str | None:
        """The process that is working here, if any."""
        with suppress(Timeout), FileLock(self.root / LOCK, timeout=0):
            return None
        return self._last_holder()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Create the workspace if need be, and keep other writers out. A kill frees the lock."""
        with explaining_full_disk(self.root):
            if not self.marker.exists():
                write_json(self.marker, {"format": WORKSPACE_FORMAT})
            lock = FileLock(self.root / LOCK)
            try:
                lock.acquire(timeout=1)
            except Timeout:
                raise UserError(
                    f"The workspace {self.root} is in use by {self._last_holder()}. Wait for that "
                    "command to end (see `kdbench status`), or choose another --workspace."
                ) from None
            try:
                write_json(self.root / HOLDER, f"process {os.getpid()} on {socket.gethostname()}")
                with self.lending_cache():
                    yield
            finally:
                lock.release()

    @contextmanager
    def lending_cache(self) -> Iterator[None]:
        """To the libraries that are first used meanwhile, here or in a worker that starts."""
        if not self.marker.exists():
            yield
            return
        # Someone else's workspace must bring neither torch's pickles nor Matplotlib's settings.
        fresh = self.root / f"{SCRATCH_PREFIX}{uuid.uuid4().hex}"
        variables = {
            "TORCHINDUCTOR_CACHE_DIR": str(fresh),
            "MPLCONFIGDIR": str(self.cache / "matplotlib"),
            "MATPLOTLIBRC": os.devnull,
        }
        try:
            with defaulting(variables):
                yield
        finally:
            shutil.rmtree(fresh, ignore_errors=True)

    def _last_holder(self) -> str:
        holder = self.root / HOLDER
        return read_json(holder) if holder.exists() else "another process"


def _check_format(marker: Path) -> None:
    found = None
    with suppress(Damaged, TypeError, KeyError):
        found = read_json(marker)["format"]
    if not isinstance(found, int):
        raise UserError(
            f'{marker} is damaged. This kdbench writes {{"format": {WORKSPACE_FORMAT}}}.'
        )
    if found > WORKSPACE_FORMAT:
        raise UserError(
            f"A newer kdbench wrote the workspace {marker.parent}: it has format {found}, and this "
            f"one reads format {WORKSPACE_FORMAT}. Upgrade kdbench."
        )
