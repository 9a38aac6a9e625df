"""Fetching open datasets: with checksums and progress, and continuing where it stopped."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import requests
from rich.progress import DownloadColumn, Progress, TextColumn, TransferSpeedColumn

from kdbench.errors import UserError
from kdbench.runner.display import console

TIMEOUT_SECONDS = 60
ATTEMPTS = 3
CHUNK_BYTES = 2**16


@dataclass(frozen=True)
class Order:
    folder: Path
    # Empty means all.
    cases: Sequence[str] = ()
    # In place of the dataset's own address.
    mirror: str | None = None


def matches(file: Path, checksum: str) -> bool:
    """`checksum` is as in "sha256:1f3a…"."""
    algorithm, _, expected = checksum.partition(":")
    with file.open("rb") as content:
        found = hashlib.file_digest(content, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return found.hexdigest() == expected


def fetch(base: str, name: str, folder: Path, checksum: str | None) -> bool:
    """Whether it had to be fetched. The file gets its name only once it is whole and right."""
    file, url = folder / name, f"{base.rstrip('/')}/{quote(name)}"
    if file.exists() and (checksum is None or matches(file, checksum)):
        return False
    partial = file.with_name(f".{file.name}.part")
    file.parent.mkdir(parents=True, exist_ok=True)
    for _ in range(ATTEMPTS):
        try:
            _continue(url, partial, name)
        except requests.HTTPError as error:
            raise UserError(f"Cannot download {name}: {error}") from None
        except requests.RequestException as error:
            cause = f"the connection to {url} failed ({type(error).__name__})"
            continue
        if checksum is None or matches(partial, checksum):
            partial.replace(file)
            return True
        partial.unlink()
        cause = "its checksum is wrong"
    raise UserError(f"Cannot download {name}: {cause}. Give the command again to continue.")


def _continue(url: str, partial: Path, name: str) -> None:
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as answer:
        if have and answer.status_code == requests.codes.range_not_satisfiable:
            return
        answer.raise_for_status()
        have *= answer.status_code == requests.codes.partial_content
        total = have + int(answer.headers.get("Content-Length", 0))
        columns = TextColumn(name, markup=False), *Progress.get_default_columns()[1:]
        columns = *columns, DownloadColumn(), TransferSpeedColumn()
        bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        with bar, partial.open("ab" if have else "wb") as file:
            task = bar.add_task("", total=total or None, completed=have)
            for chunk in answer.iter_content(CHUNK_BYTES):
                bar.advance(task, file.write(chunk))
