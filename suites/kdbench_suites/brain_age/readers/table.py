"""A user's own table, with a path and an age, and perhaps a subject, a site and a fold."""

from pathlib import Path

from kdbench.cells import fold_name, parse_number, relative_file
from kdbench.errors import UserError
from kdbench.tables import PERSON_SPELLINGS, Column, TableRow, read_table
from kdbench_suites.brain_age.readers.entry import SITE, Entry, subject_in
from kdbench_suites.brain_age.readers.groups import GROUP

COLUMNS = {
    "path": Column(
        ["path", "filepath", "scanpath", "imagepath", "file", "filename", "scan", "image", "t1"],
        required=True,
    ),
    "age": Column(["age", "ageyears", "ageinyears", "ageatscan"], required=True),
    "subject": Column(PERSON_SPELLINGS),
    # It may name the scan or the person, so it counts only where nothing better does.
    "id": Column(["id"]),
    "site": SITE,
    "fold": Column(["fold"]),
    "dataset": Column(["dataset", "cohort", "study"]),
    # In a table of one's own, `group` may mean anything.
    "diagnosis": Column([name for name in GROUP.spellings if name != "group"]),
}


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
    path = relative_file(table, cells["path"])
    if not problem and not path.exists():
        problem = f"file not found: see {where}"
    return Entry(
        path=path,
        subject=cells.get("subject") or subject_in(cells["path"]) or cells.get("id", ""),
        site=cells.get("site", ""),
        fold=fold_name(cells.get("fold", "")),
        age=age,
        problem=problem,
        dataset=cells.get("dataset", ""),
        group=cells.get("diagnosis"),
    )
