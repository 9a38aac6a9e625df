"""A user's own recordings, with a table that has a row for each seizure."""

import os
import re
from collections import defaultdict
from pathlib import Path

from kdbench.cells import parse_number, parse_times, relative_file
from kdbench.errors import UserError
from kdbench.runner.display import say
from kdbench.tables import PERSON_SPELLINGS, Column, TableRow, read_table
from kdbench.user_files import is_folder
from kdbench_suites.seizure.readers.entry import Entry


def _in_seconds(*names: str) -> list[str]:
    return [name + unit for name in names for unit in ("", "s", "sec", "seconds")]


COLUMNS = {
    "path": Column(["path", "filepath", "file", "filename", "recording", "edf"], required=True),
    "onset": Column(_in_seconds("onset", "seizureonset", "seizurestart"), required=True),
    "end": Column(_in_seconds("end", "offset", "stop", "seizureend", "seizureoffset")),
    "duration": Column(_in_seconds("duration", "seizureduration")),
    "case": Column(["case", "caseid", *PERSON_SPELLINGS, "id"]),
    "start": Column(["recordingstart", "filestart", "start", "starttime", "startdatetime"]),
}
SUFFIXES = (".edf", ".bdf", ".vhdr")
GROUPED = re.compile(r"[1-9]\d?[.,]\d{3}")
# Only a table that does not separate thousands has these.
UNGROUPED = re.compile(r"\d{4,}([.,]\d+)?|\d{3}[.,]\d{3}|\d+[.,]\d{4,}")


def read_own_table(table: Path) -> list[Entry]:
    rows = read_table(table, COLUMNS)
    if not rows:
        raise UserError(f"{table} has a header, but no rows.")
    if not {"end", "duration"} & set(rows[0].cells):
        raise UserError(f"{table} needs a column 'end' or 'duration' beside 'onset', in seconds.")
    _check_separators(table, rows)
    starts = parse_times(
        [row.cells.get("start", "") for row in rows], f"the start column of {table}"
    )
    by_file: dict[Path, list[tuple[TableRow, float | None]]] = defaultdict(list)
    for row, start in zip(rows, starts, strict=True):
        if "" in (row.cells["path"], row.cells.get("case")):
            raise UserError(f"Row {row.number} of {table} lacks its path or its case.")
        by_file[Path(os.path.normpath(relative_file(table, row.cells["path"])))].append(
            (row, start)
        )
    entries = [_entry(table, path, own) for path, own in by_file.items()]
    lists_all = any(not entry.seizures and not entry.doubt for entry in entries)
    return entries + _unlisted(entries, table, lists_all)


def _check_separators(table: Path, rows: list[TableRow]) -> None:
    """1,260 may be twenty-one minutes or a second and a bit, unless another time settles it."""
    times = [
        (row, row.cells.get(name, "")) for row in rows for name in ("onset", "end", "duration")
    ]
    open_times = [(row, text) for row, text in times if GROUPED.fullmatch(text)]
    settled = any(UNGROUPED.fullmatch(text) and not GROUPED.fullmatch(text) for _, text in times)
    for row, text in () if settled else open_times:
        raise UserError(
            f"In row {row.number} of {table}, {text} could have a decimal or a thousands "
            f"separator. Write the seconds as {re.sub('[.,]', '', text)}, or as {text}0."
        )


def _entry(table: Path, path: Path, rows: list[tuple[TableRow, float | None]]) -> Entry:
    cases = {row.cells.get("case", path.parent.name).casefold() for row, _ in rows}
    starts = {start for _, start in rows if start is not None}
    if len(cases) > 1 or len(starts) > 1:
        raise UserError(
            f"The rows of {table} give {path.name} more than one case or start. "
            "The start is that of the recording, not of a seizure."
        )
    seizures, doubt = [], ""
    for row, _ in rows:
        texts = [row.cells.get(name, "") for name in ("onset", "end", "duration")]
        onset, end, duration = map(parse_number, texts)
        if onset is not None and end is None and duration is not None:
            end = onset + duration
        if onset is not None and end is not None:
            seizures.append((onset, end))
        elif any(texts[:2]):
            doubt = f"row {row.number} of {table.name} does not give an onset and an end in seconds"
    case = rows[0][0].cells.get("case", path.parent.name)
    return Entry(path, case, tuple(seizures), next(iter(starts), None), doubt=doubt)


def _unlisted(entries: list[Entry], table: Path, lists_all: bool) -> list[Entry]:
    """Where the table has only seizures, the recordings beside the listed ones have none."""
    cases: dict[Path, set[str]] = defaultdict(set)
    for entry in entries:
        cases[entry.path.parent].add(entry.case.casefold())
    listed, added = {entry.path for entry in entries}, []
    for folder, candidates in cases.items():
        for file in sorted(folder.glob("[!.]*")) if is_folder(folder) else ():
            if file.suffix.lower() not in SUFFIXES or file in listed:
                continue
            named = {case for case in candidates if _names(file, case)}
            by_name = any(
                _names(entry.path, entry.case) for entry in entries if entry.path.parent == folder
            )
            owners = named if by_name else candidates
            if lists_all or len(owners) != 1:
                say(f"Left out {file}: {table.name} has no row for it", "yellow")
            else:
                added.append(Entry(file, next(iter(owners))))
    if added:
        say(f"{len(added)} recordings have no row in {table.name}, and count as free of seizures.")
    return added


def _names(file: Path, case: str) -> bool:
    return bool(re.match(re.escape(case) + r"(?![a-z\d])", file.name, re.IGNORECASE))
