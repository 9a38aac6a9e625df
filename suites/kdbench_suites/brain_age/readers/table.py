"""A user's own table, with a path and an age, and perhaps a subject, a site and a fold."""

import re
from pathlib import Path

from kdbench.errors import UserError
from kdbench.tables import (
    PERSON_SPELLINGS,
    Column,
    TableRow,
    parse_number,
    read_table,
    relative_file,
)
from kdbench_suites.brain_age.readers.entry import Entry

COLUMNS = {
    "path": Column(
        ["path", "filepath", "scanpath", "imagepath", "file", "filename", "scan", "image", "t1"],
        required=True,
    ),
    "age": Column(["age", "ageyears", "ageinyears", "ageatscan"], required=True),
    "subject": Column(PERSON_SPELLINGS),
    # It may name the scan or the person, so it counts only where nothing better does.
    "id": Column(["id"]),
    "site": Column(["site", "siteid", "centre", "center"]),
    "fold": Column(["fold"]),
}
# How BIDS, IXI, OASIS and ADNI name a person in a path.
SUBJECT_IN_PATH = re.compile(r"(?<![a-zA-Z])sub-[a-zA-Z\d]+|IXI\d{3}|OAS\d_?\d{4}|\d{3}_S_\d{4}")


def read_own_table(table: Path) -> list[Entry]:
    rows = read_table(table, COLUMNS)
    if not rows:
        raise UserError(f"{table} has a header, but no rows.")
    return [_entry(table, row) for row in rows]


def _entry(table: Path, row: TableRow) -> Entry:
    cells = row.cells
    where = f"row {row.number} of {table.name}"
    age = parse_number(cells["age"])
    problem = ""
    if age is None:
        problem = f"no age: {where} has " + (f"'{cells['age']}'" if cells["age"] else "none")
    # Guessing either of these could put one person on both sides of a split.
    for name in ("fold", "subject", "path"):
        if cells.get(name) == "":
            problem = f"no {name}: {where} has none"
    in_path = SUBJECT_IN_PATH.findall(cells["path"])
    return Entry(
        path=relative_file(table, cells["path"]),
        subject=cells.get("subject") or (in_path[-1] if in_path else cells.get("id", "")),
        site=cells.get("site", ""),
        fold=re.sub(r"^(\d+)[.,]0+$", r"\1", cells.get("fold", "")),
        age=age,
        problem=problem,
    )
