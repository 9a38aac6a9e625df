"""A user's own table, with a path and an age, and perhaps a subject, a site and a fold."""

import re
from pathlib import Path

from kdbench.cells import fold_name, parse_number, relative_file
from kdbench.errors import UserError
from kdbench.runner.display import say
from kdbench.tables import PERSON_SPELLINGS, Column, TableRow, read_table, spelling
from kdbench.user_files import is_file
from kdbench_suites.brain_age.readers.entry import SITE, Entry, subject_in
from kdbench_suites.brain_age.readers.groups import GROUP, is_healthy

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
    "diagnosis": Column([name for name in GROUP.spellings if name != "group"]),
}
# These may mean anything, so they count as a diagnosis only where they name a healthy group.
PERHAPS_DIAGNOSIS = re.compile(r".*(group|diagnosis|dx)|condition|disease|status|label")
PERHAPS_PERSON = re.compile(r".*(id|name|code|number)|mrn|individual")
# On average. A column that repeats more names a scanner or the like.
MOST_SCANS_EACH = 5
YEARS = re.compile(r"(?<=\d)\s*(y|yrs?|years?)$", re.IGNORECASE)


def read_own_table(table: Path) -> list[Entry]:
    rows = read_table(table, COLUMNS, others=True)
    if not rows:
        raise UserError(f"{table} has a header, but no rows.")
    others = {name: [row.others[name] for row in rows] for name in rows[0].others}
    if "diagnosis" not in rows[0].cells and (name := _diagnosis_in(others)):
        for row, group in zip(rows, others.pop(name), strict=True):
            row.cells["diagnosis"] = group
    if others:
        say(f"Columns of {table.name} that are not used: {', '.join(others)}")
    entries = [_entry(table, row) for row in rows]
    if not all("subject" in row.cells or subject_in(row.cells["path"]) for row in rows):
        _refuse_hidden_people(table, entries, others)
    return entries


def _diagnosis_in(columns: dict[str, list[str]]) -> str | None:
    named = (name for name in columns if PERHAPS_DIAGNOSIS.fullmatch(spelling(name)))
    return next((name for name in named if any(map(is_healthy, set(columns[name])))), None)


def _refuse_hidden_people(table: Path, entries: list[Entry], columns: dict[str, list[str]]) -> None:
    """A column that joins scans which would otherwise count as different people."""
    for name, cells in columns.items():
        people = {(c, e.subject or e.path) for c, e in zip(cells, entries, strict=True) if c}
        count = len({cell for cell, _ in people})
        if (
            PERHAPS_PERSON.fullmatch(spelling(name))
            and count < len(people) <= MOST_SCANS_EACH * count
        ):
            raise UserError(
                f"The column '{name}' of {table} repeats as a person's name would, and a person's "
                "scans must share a fold. Rename it to `subject`, or add a `subject` column."
            )


def _entry(table: Path, row: TableRow) -> Entry:
    cells = row.cells
    where = f"row {row.number} of {table.name}"
    age = parse_number(YEARS.sub("", cells["age"]))
    problem = ""
    if age is None:
        problem = f"no age: {where} has " + (f"'{cells['age']}'" if cells["age"] else "none")
    # Guessing either of these could put one person on both sides of a split.
    for name in ("fold", "subject", "path"):
        if cells.get(name) == "":
            problem = f"no {name}: {where} has none"
    path = relative_file(table, cells["path"])
    if not problem and not is_file(path):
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
