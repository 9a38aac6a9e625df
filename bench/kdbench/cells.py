"""What a table's cells say: numbers, times, folds and paths, as people write them."""

import math
import os
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath

import pandas as pd

from kdbench.errors import UserError
from kdbench.user_files import is_file

DATE_SPELLINGS = (
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%Y/%m/%d",
    "%d-%b-%Y",
    "%d %b %Y",
)
TIME_SPELLINGS = ["ISO8601"] + [
    f"{date} {clock}"
    for date in DATE_SPELLINGS
    for clock in ("%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
]


def parse_times(texts: Sequence[str], where: str) -> list[float | None]:
    """A column of dates with times, as seconds since 1970. Empty cells give None."""
    column = pd.Series(texts, dtype=object).replace("", None)
    readings = []
    for form in TIME_SPELLINGS:
        with suppress(ValueError):
            times = pd.to_datetime(column, format=form, utc=True)
            seconds = [None if pd.isna(time) else time.timestamp() for time in times]
            readings += [] if seconds in readings else [seconds]
            if form == "ISO8601":
                break
    example = next((text for text in texts if text), "")
    if len(readings) != 1 or any(text and ":" not in text for text in texts):
        cause = (
            "could have the day or the month first"
            if readings[1:]
            else "are not all dates with times"
        )
        raise UserError(
            f"The times in {where}, such as '{example}', {cause}. Write 2024-03-25 14:30:00."
        )
    return readings[0]


def parse_number(text: str) -> float | None:
    """With a decimal point or comma, and any spaces between thousands. None if it is not finite."""
    text = re.sub(r"(?<=\d) (?=\d{3}(?!\d))", "", unicodedata.normalize("NFKC", text))
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None


def fold_name(text: str) -> str:
    """A spreadsheet or pandas may have saved fold 1 as 1.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", text)


def relative_file(table: Path, text: str) -> Path:
    """A path in a table is relative to the table, and may be written as on Windows."""
    windows = PureWindowsPath(text)
    if windows.drive and os.name != "nt":
        # The table has come from another computer, with the folders that lay beside it.
        tails = (table.parent.joinpath(*windows.parts[at:]) for at in range(1, len(windows.parts)))
        folder = windows.parent.name
        found = (tail for tail in tails if is_file(tail) and tail.parent.name == folder)
        return next(found, table.parent / windows.as_posix())
    return table.parent / text.replace("\\", "/")
