"""The workspace's own files. A kill leaves the old content or the new, never half."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kdbench.errors import UserError

PARTIAL_PREFIX, SCRATCH_PREFIX = ".partial-", ".kdbench-scratch-"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` once it is written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Clear what a kill left behind. Nothing else may be writing to the folder."""
    for partial in folder.glob(f"{PARTIAL_PREFIX}*"):
        partial.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1))


class Damaged(UserError):
    """A file of the workspace is not as it was written."""

    def __init__(self, path: str | Path) -> None:
        super().__init__(path)

    def __str__(self) -> str:
        return f"{self.args[0]} is damaged. Restore or delete it, and give the command again."


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise Damaged(path) from None


def stamp_of(path: Path) -> list[int]:
    """It changes with the content. The change time moves even if a copy keeps the other."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
