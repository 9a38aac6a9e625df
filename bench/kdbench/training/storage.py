"""Tensors that are only kept while a job runs: its checkpoint, and its teacher's outputs."""

import zipfile
from pathlib import Path
from typing import Any

import torch

from kdbench.errors import UnusableFile, reading
from kdbench.files import atomic


def save_tensors(path: Path, content: dict[str, Any]) -> None:
    # Given a path, torch would hide that the disk is full.
    with atomic(path) as partial, partial.open("wb") as file:
        torch.save(content, file)


def is_whole(path: Path) -> bool:
    """torch writes a checksum of each tensor, and does not check it when it reads."""
    try:
        with reading(), zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except UnusableFile:
        return False
