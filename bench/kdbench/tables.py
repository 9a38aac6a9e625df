"""Tables as people save them: CSV, TSV or Excel, with a title above the header and empty rows."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from kdbench.errors import UserError
from kdbench.user_files import check_size, read_text

SPREADSHEET_SUFFIXES = (".xls", ".xlsx", ".xlsm", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *SPREADSHEET_SUFFIXES)
MAX_BYTES = 200_000_000
MAX_LARGE_BYTES = 2_000_000_000
SEPARATORS = ",;\t|"
HEADER_ROWS = 50
HEAD_CHARACTERS = 100_000
MISSING = ("n/a", "#n/a", "na", "nan", "null", "none", "-")
PERSON_SPELLINGS = [
    word + ending
    for word in ("subject", "participant", "patient", "subj", "sub", "person")
    for ending in ("", "id", "s", "name", "no", "number")
] + ["ptid", "pid", "eid"]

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
    # Stripped text for the columns that the table has. "n/a" and the like are empty.
    cells: dict[str, str]
    # If asked for, the same for its other columns, by the names that occur once in its header.
    others: dict[str, str] = field(default_factory=dict)


def read_table(
    path: Path,
    columns: Mapping[str, Column],
    missing: Sequence[str] = MISSING,
    *,
    others: bool = False,
) -> list[TableRow]:
    """The rows under the first header that has every required column."""
    check_size(path, MAX_BYTES, NoSuchTable)
    try:
        found = [
            rows
            for grid in _grids(path)
            if (rows := _rows(path, grid, columns, missing, others)) is not None
        ]
    except (CalamineError, csv.Error) as error:
        raise NoSuchTable(f"{path} cannot be read as a table: {error}.") from None
    if not found:
        raise _no_header(path, columns)
    if len(found) > 1:
        raise UserError(f"{path} has several sheets with such a table. Keep one, or join them.")
    return found[0]


def header_of(path: Path, columns: Mapping[str, Column]) -> list[str]:
    """All the names in the first header that has every required column."""
    for grid in _grids(path):
        for header in itertools.islice(grid, HEADER_ROWS):
            if _positions(path, header, columns) is not None:
                return [name.strip() for name in header]
    raise _no_header(path, columns)


def spelling(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def read_large_table(path: Path, columns: Mapping[str, Column]) -> pd.DataFrame:
    """As `read_table`, for millions of rows: categories of text, indexed by their row numbers.

    No text is taken to mean "missing".
    """
    if path.suffix.lower() in SPREADSHEET_SUFFIXES:
        rows = read_table(path, columns, missing=())
        return pd.DataFrame([r.cells for r in rows], [r.number for r in rows], dtype="category")
    text = read_text(path, MAX_LARGE_BYTES)
    for separator in SEPARATORS:
        head, start = io.StringIO(text[:HEAD_CHARACTERS], ""), 0
        grid = csv.reader(head, delimiter=separator)
        for above, header in enumerate(itertools.islice(grid, HEADER_ROWS)):
            if positions := _positions(path, header, columns):
                # pandas would miscount the rows to skip where they end in a lone carriage return.
                text = text[start:]
                return _parsed(path, text, separator, above, positions)
            start = head.tell()
    raise _no_header(path, columns)


def _parsed(
    path: Path, text: str, separator: str, above: int, positions: dict[str, int]
) -> pd.DataFrame:
    try:
        # With the header as a row, a longer row is an error, and not taken for an index.
        whole = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=separator,
            header=None,
            dtype="category",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise UserError(f"{path} cannot be read as a table: {str(error).strip()}.") from None
    frame = pd.DataFrame(
        {name: whole[at].map(str.strip).astype("category") for name, at in positions.items()}
    )
    frame.index += above + 1
    headers = (frame == frame.iloc[0]).all(axis=1)
    return frame[~headers & (frame != "").any(axis=1)]


def _no_header(path: Path, columns: Mapping[str, Column]) -> NoSuchTable:
    *others, last = (f"'{name}'" for name, column in columns.items() if column.required)
    required = f"{', '.join(others)} and {last}" if others else last
    return NoSuchTable(f"{path} has no header row with the columns {required}.")


def only_table(folder: Path, columns: Mapping[str, Column]) -> Path | None:
    """The one table directly in a folder that has these columns, if there is any."""
    found = []
    for file in sorted(folder.glob("[!.~]*")):
        if file.suffix.lower() in TABLE_SUFFIXES and file.is_file():
            with suppress(NoSuchTable):
                read_table(file, columns)
                found.append(file)
    if len(found) > 1:
        names = ", ".join(file.name for file in found)
        raise UserError(f"{folder} has several tables: {names}. Give one as --data.")
    return found[0] if found else None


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
        text = read_text(path, MAX_BYTES) + "\n\n"
        for separator in SEPARATORS:
            yield csv.reader(io.StringIO(text, ""), delimiter=separator, skipinitialspace=True)


def _cell_text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _rows(
    path: Path, grid: Grid, columns: Mapping[str, Column], missing: Sequence[str], others: bool
) -> list[TableRow] | None:
    numbered = ((number, [cell.strip() for cell in row]) for number, row in enumerate(grid, 1))
    for number, header in numbered:
        if number > HEADER_ROWS:
            break
        if (positions := _positions(path, header, columns)) is None:
            continue
        rows, cells = [], header
        wanted = positions, _unmatched(header, positions) if others else {}
        for number, cells in numbered:
            if any(cells[len(header) :]):
                raise UserError(
                    f"Row {number} of {path} has more cells than the header. "
                    "Put quotes around values that hold the separator, such as a decimal comma."
                )
            padded = ["" if cell.casefold() in missing else cell for cell in cells] + [""] * len(
                header
            )
            if any(padded) and cells != header:
                found = ({name: padded[at] for name, at in own.items()} for own in wanted)
                rows.append(TableRow(number, *found))
        if cells:
            raise UserError(f"Row {number} of {path} opens a quote that is never closed.")
        return rows
    return None


def _unmatched(header: list[str], positions: dict[str, int]) -> dict[str, int]:
    keys = list(map(spelling, header))
    return {
        header[at]: at
        for at, key in enumerate(keys)
        if key and keys.count(key) == 1 and at not in positions.values()
    }


def _positions(
    path: Path, header: list[str], columns: Mapping[str, Column]
) -> dict[str, int] | None:
    keys = list(map(spelling, header))
    matches = {
        name: next((own for own in column.spellings if own in keys), None)
        for name, column in columns.items()
    }
    if any(column.required and matches[name] is None for name, column in columns.items()):
        return None
    for name, found in matches.items():
        if found and keys.count(found) > 1:
            raise UserError(f"{path} has two '{name}' columns. Remove or rename one.")
    return {name: keys.index(found) for name, found in matches.items() if found}
