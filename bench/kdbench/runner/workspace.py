"""The folder that holds prepared data, jobs, comparisons and the MLflow store."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from kdbench.errors import UserError
from kdbench.files import read_json, write_json

WORKSPACE_FORMAT = 1


class JobFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.weights = folder / "weights.safetensors"
        self.validation = folder / "validation.parquet"
        # Written last: a job is finished when this exists.
        self.record = folder / "job.json"
        self.checkpoint = folder / "checkpoint.pt"
        self.error = folder / "error.txt"

    def test(self, part_digest: str) -> Path:
        return self.folder / f"test-{part_digest}.parquet"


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
        if workspace.marker.exists() and read_json(workspace.marker)["format"] > WORKSPACE_FORMAT:
            raise UserError(f"A newer kdbench wrote the workspace {chosen}. Upgrade kdbench.")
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

    def prepared(self, task: str) -> Path:
        return self.root / "prepared" / task

    def simulated(self, task: str) -> Path:
        return self.root / "simulated" / task

    def job(self, job_id: str) -> JobFiles:
        return JobFiles(self.root / "jobs" / job_id)

    def replay(self, replay_id: str) -> Path:
        return self.root / "replays" / replay_id

    @contextmanager
    def held(self) -> Iterator[None]:
        """Create the workspace if need be, and keep other writers out. A kill frees the lock."""
        if not self.marker.exists():
            write_json(self.marker, {"format": WORKSPACE_FORMAT})
        holder = self.root / "holder.json"
        lock = FileLock(self.root / "workspace.lock")
        try:
            lock.acquire(timeout=1)
        except Timeout:
            raise UserError(
                f"The workspace {self.root} is in use by {read_json(holder)}. "
                "Wait for that command to end, or choose another --workspace."
            ) from None
        try:
            write_json(holder, f"process {os.getpid()} on {socket.gethostname()}")
            yield
        finally:
            lock.release()
