"""Tensors that are only kept while a job runs: its checkpoint, and its teacher's outputs."""

from pathlib import Path
from typing import Any

import torch

from kdbench.files import atomic


def save_tensors(path: Path, content: dict[str, Any]) -> None:
    # Given a path, torch would hide that the disk is full.
    with atomic(path) as partial, partial.open("wb") as file:
        torch.save(content, file)
