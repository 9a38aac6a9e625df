"""The forms that arguments may take."""

import os
from collections.abc import Sequence
from pathlib import Path

from kdbench.plugins import load_plugins

Location = str | Path
Paths = Location | Sequence[Location]


def paths_of(given: Paths) -> tuple[Path, ...]:
    # Links stay as they are: a table's paths are relative to where the user sees it.
    listed = [given] if isinstance(given, str | Path) else given
    return tuple(dict.fromkeys(Path(os.path.abspath(Path(path).expanduser())) for path in listed))  # noqa: PTH100


def use_plugins(plugins: Paths | None) -> None:
    load_plugins(paths_of(plugins or ()))
