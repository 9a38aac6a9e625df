"""OASIS-1 and OASIS-2: a folder for each session, such as OAS1_0001_MR1, and a table of them."""

import re
from collections import defaultdict
from pathlib import Path

from kdbench.cells import parse_number
from kdbench.tables import Column
from kdbench_suites.brain_age.readers.entry import Entry
from kdbench_suites.brain_age.readers.lookup import Folder, agreed

SESSION = re.compile(r"(OAS([12])_\d{4})_MR\d")
# A session holds its scan in several forms. The first of these that is there is taken.
FORMS = [
    re.compile(rf"{form}\.(hdr|nii|nii\.gz)$")
    for form in ("t88_gfc", "t88_masked_gfc", "sbj_111", r"mpr-\d_anon", r"mpr-\d\.nifti")
]
AGE = Column(["age"], required=True)
COLUMNS = {
    "1": {"session": Column(["id"], True), "age": AGE, "group": Column(["cdr"], True)},
    "2": {"session": Column(["mriid"], True), "age": AGE, "group": Column(["group"], True)},
}


def read_oasis(folder: Folder) -> list[Entry]:
    forms: dict[str, list[tuple[int, Path]]] = defaultdict(list)
    for file in folder.files:
        if session := SESSION.search(file.as_posix()):
            forms[session[0]] += [
                (n, file) for n, form in enumerate(FORMS) if form.search(file.name)
            ]
    entries = []
    for release, columns in COLUMNS.items():
        dataset = f"OASIS-{release}"
        scans = {name: min(own)[1] for name, own in forms.items() if own and name[3] == release}
        if not scans:
            continue
        listed = agreed(
            folder.rows(columns, f"{dataset} scans, but not their table of ages"), "session"
        )
        for session_name, scan in scans.items():
            cells, problem = listed(session_name)
            group = _rating(cells.get("group", "")) if release == "1" else cells.get("group", "")
            age = parse_number(cells.get("age", ""))
            subject = session_name.rpartition("_")[0]
            entries.append(Entry(scan, subject, dataset, "", age, problem, dataset, group))
    return entries


def _rating(text: str) -> str:
    """Only the older subjects were rated for dementia. The others are healthy."""
    rating = parse_number(text)
    return "CDR not rated" if not text else f"CDR {text if rating is None else f'{rating:g}'}"
