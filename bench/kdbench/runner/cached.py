"""An array in the workspace, with a note beside it that tells whether it is still whole."""

import errno
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from kdbench.errors import UnusableFile, UserError
from kdbench.files import Damaged, read_json, stamp_of, write_json
from kdbench.hashing import file_digest


def write_note(array: Path, note: dict[str, Any]) -> None:
    """Written last."""
    seal = {"digest": file_digest(array), "stamp": stamp_of(array)}
    write_json(array.with_suffix(".json"), note | seal)


def write_problem(array: Path, reason: UnusableFile, sources: Mapping[Path, str]) -> None:
    """Note why the files with these digests give no array, unless their content is not the cause.

    The note lasts as long as the content does, which a dropped mount must not.
    """
    # A damaged header can ask for a position or a size that the system refuses.
    of_content = (None, errno.EINVAL, errno.EOVERFLOW)
    cause, unchanged = reason.__cause__, False
    with suppress(OSError):
        unchanged = all(file_digest(file) == found for file, found in sources.items())
    if not unchanged or getattr(cause, "errno", None) not in of_content:
        raise UserError(
            f"{next(iter(sources))} changed or went out of reach while it was read ({reason}). "
            "Give the command again."
        )
    write_json(array.with_suffix(".json"), {"problem": str(reason)})


def read_note(array: Path) -> dict[str, Any] | None:
    """None if the array has to be made, or made again. It is read only if it has been touched."""
    try:
        note: dict[str, Any] = read_json(array.with_suffix(".json"))
        if "digest" in note and note.get("stamp") != stamp_of(array):
            if file_digest(array) != note["digest"]:
                return None
            write_json(array.with_suffix(".json"), note | {"stamp": stamp_of(array)})
    except (FileNotFoundError, Damaged):
        return None
    return note
