"""Tables as people save them: CSV, TSV or Excel, with a title above the header and empty rows."""

import csv
import io
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from kdbench.errors import UserError
from kdbench.files import read_text

SPREADSHEET_SUFFIXES = (".xls", ".xlsx", ".xlsm", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *SPREADSHEET_SUFFIXES)
MAX_BYTES = 200_000_000
HEADER_ROWS = 50

Grid = Iterator[list[str]]


class NoSuchTable(UserError):
    """The file does not have the columns that were asked for."""


@dataclass(frozen=True)
class Column:
    # In lower case without punctuation. Where a table has several, the earliest here is taken.
    spellings: Sequence[str]
    required: bool = False


@dataclass(frozen=True)
class TableRow:
    number: int
    # Stripped text by column name, for the columns that the table has.
    cells: dict[str, str]


def read_table(path: Path, columns: Mapping[str, Column]) -> list[TableRow]:
    """The rows under the first header that has every required column."""
    if path.stat().st_size > MAX_BYTES:
        raise NoSuchTable(f"{path} is past the limit of {MAX_BYTES // 10**6} MB for a table.")
    try:
        found = [rows for grid in _grids(path) if (rows := _rows(path, grid, columns)) is not None]
    except (CalamineError, csv.Error) as error:
        raise NoSuchTable(f"{path} cannot be read as a table: {error}.") from None
    if not found:
        required = " and ".join(f"'{name}'" for name, column in columns.items() if column.required)
        raise NoSuchTable(f"{path} has no header row with the columns {required}.")
    if len(found) > 1:
        raise UserError(f"{path} has several sheets with such a table. Keep one, or join them.")
    return found[0]


def parse_number(text: str) -> float | None:
    """With a decimal point or comma. None if it is no finite number."""
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None


def relative_file(table: Path, text: str) -> Path:
    """A path in a table is relative to the table, and may be written as on Windows."""
    return table.parent / text.replace("\\", "/")


def _grids(path: Path) -> Iterator[Grid]:
    """Each sheet, or the text under each separator.

    An empty row ends each, unless an open quote has swallowed it.
    """
    if path.suffix.lower() in SPREADSHEET_SUFFIXES:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            yield ([_cell_text(cell) for cell in row] for row in [*sheet, []])
    else:
        text = read_text(path) + "\n\n"
        for separator in ",;\t|":
            yield csv.reader(io.StringIO(text, ""), delimiter=separator, skipinitialspace=True)


def _cell_text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _rows(path: Path, grid: Grid, columns: Mapping[str, Column]) -> list[TableRow] | None:
    numbered = ((number, [cell.strip() for cell in row]) for number, row in enumerate(grid, 1))
    for number, header in numbered:
        if number > HEADER_ROWS:
            break
        if (positions := _positions(path, header, columns)) is None:
            continue
        rows, cells = [], header
        for number, cells in numbered:
            if any(cells[len(header) :]):
                raise UserError(
                    f"Row {number} of {path} has more cells than the header. "
                    "Put quotes around values that hold the separator, such as a decimal comma."
                )
            padded = cells + [""] * (len(header) - len(cells))
            if any(cells) and cells != header:
                rows.append(TableRow(number, {n: padded[at] for n, at in positions.items()}))
        if cells:
            raise UserError(f"Row {number} of {path} opens a quote that is never closed.")
        return rows
    return None


def _positions(
    path: Path, header: list[str], columns: Mapping[str, Column]
) -> dict[str, int] | None:
    keys = [re.sub(r"[\W_]", "", cell.casefold()) for cell in header]
    matches = {
        name: next((spelling for spelling in column.spellings if spelling in keys), None)
        for name, column in columns.items()
    }
    if any(column.required and matches[name] is None for name, column in columns.items()):
        return None
    for name, spelling in matches.items():
        if spelling and keys.count(spelling) > 1:
            raise UserError(f"{path} has two '{name}' columns. Remove or rename one.")
    return {name: keys.index(spelling) for name, spelling in matches.items() if spelling}
