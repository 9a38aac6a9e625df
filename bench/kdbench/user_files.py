"""Finding and reading the files that a user gives."""

import os
from pathlib import Path

from kdbench.errors import UserError

MOST_TEXT_BYTES = 10**7
# For names out of a table. Path's own methods raise on one that is too long.
is_file, is_folder = os.path.isfile, os.path.isdir


def files_under(folder: Path) -> list[Path]:
    """Sorted, through links to folders, and without hidden files and folders."""
    files = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(files)


def check_size(path: Path, most_bytes: int = MOST_TEXT_BYTES, error: type = UserError) -> None:
    if path.stat().st_size > most_bytes:
        limit = f"{most_bytes // 10**9} GB" if most_bytes >= 10**9 else f"{most_bytes // 10**6} MB"
        raise error(f"{path} is past the limit of {limit} for such a file.")


def read_text(path: Path, most_bytes: int = MOST_TEXT_BYTES) -> str:
    """A user's text file, in any encoding that editors and spreadsheets save in."""
    from charset_normalizer import from_path

    check_size(path, most_bytes)
    text = from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None:
        raise UserError(f"{path} is not a text file. Save it as UTF-8.")
    return str(text)
