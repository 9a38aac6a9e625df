"""Names and seeds that depend on content alone."""

import hashlib
import json
from pathlib import Path
from typing import Any

DIGITS = 20


def digest(content: Any) -> str:
    """Name anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:DIGITS]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGITS]


def derive_seed(*parts: str | int) -> int:
    return int(digest(parts)[:15], 16)
