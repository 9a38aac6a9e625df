"""The SQLite store inside a workspace, and MLflow's UI on it."""

import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from kdbench.files import atomic, remove_partial_files
from kdbench.tracking.server import IMPATIENT, URI_VARIABLE

if TYPE_CHECKING:
    from mlflow import MlflowClient

DATABASE = "mlflow.db"
# MLflow reads these when it is imported.
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # It logs a traceback for errors that it also raises.
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


def configure() -> None:
    """Call it before MLflow is imported."""
    for name, value in (QUIET | IMPATIENT).items():
        os.environ.setdefault(name, value)
    # For each run, MLflow would print the server's address with its password.
    os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"


def artifact_root(folder: Path) -> str:
    return (folder / "artifacts").as_uri()


def connect(folder: Path) -> "MlflowClient":
    """The caller holds the store's lock."""
    from mlflow import MlflowClient

    if not (folder / DATABASE).exists():
        _create(folder)
    _follow_move(folder)
    return MlflowClient(_uri(folder / DATABASE))


def serve(folder: Path, port: int) -> int:
    """Run MLflow's UI on loopback until it is stopped, and give its exit status."""
    command = [
        *(sys.executable, "-m", "mlflow", "server"),
        *("--backend-store-uri", _uri(folder / DATABASE)),
        *("--default-artifact-root", artifact_root(folder), "--no-serve-artifacts"),
        *("--host", "127.0.0.1", "--port", str(port), "--workers", "1"),
    ]
    # Its background jobs serve features that kdbench does not use, and take a gigabyte.
    environment = os.environ | QUIET | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    environment.pop(URI_VARIABLE, None)
    # Python and uvicorn import from the working folder, which must hold nobody else's files.
    with tempfile.TemporaryDirectory(dir=folder) as empty:
        return subprocess.run(command, cwd=empty, env=environment, check=False).returncode


def _uri(database: Path) -> str:
    return f"sqlite:///{database.as_posix()}"


def _create(folder: Path) -> None:
    """Under another name, because a store that is killed half built never opens."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    remove_partial_files(folder)
    with atomic(folder / DATABASE) as partial:
        SqlAlchemyStore(_uri(partial), artifact_root(folder)).engine.dispose()


def _follow_move(folder: Path) -> None:
    """MLflow stores absolute paths. The default experiment's tells where the workspace was."""
    with closing(sqlite3.connect(folder / DATABASE, timeout=60)) as database, database:
        query = "SELECT artifact_location FROM experiments WHERE experiment_id = 0"
        old = database.execute(query).fetchone()[0].rsplit("/", 3)[0] + "/"
        new = folder.parent.as_uri() + "/"
        if old == new:
            return
        paths = {"experiments": "artifact_location", "runs": "artifact_uri", "tags": "value"}
        for table, column in paths.items():
            database.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                {"old": old, "new": new},
            )
