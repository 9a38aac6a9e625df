"""An array in the workspace, with a note beside it that tells whether it is still whole."""

from pathlib import Path
from typing import Any

from kdbench.files import Damaged, read_json, stamp_of, write_json
from kdbench.hashing import file_digest


def write_note(array: Path, note: dict[str, Any], made: bool = True) -> None:
    """Written last. Where no array could be made, the note says why."""
    seal = {"digest": file_digest(array), "stamp": stamp_of(array)} if made else {}
    write_json(array.with_suffix(".json"), note | seal)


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
