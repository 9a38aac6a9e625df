"""The 1000 Functional Connectomes Project: SITE/sub00440/anat/, and a text file for each site."""

import re
from collections import defaultdict
from pathlib import Path

from kdbench.cells import parse_number
from kdbench.tables import TableRow
from kdbench.user_files import read_text
from kdbench_suites.brain_age.readers.entry import Entry
from kdbench_suites.brain_age.readers.lookup import Folder, agreed

# A whole head sorts first, and is taken, so that all scans are stripped the same way.
FILE_NAME = re.compile(r"mprage_(anonymized|skullstripped)\.nii(\.gz)?")
DEMOGRAPHICS = "_demographics.txt"


def read_fcp(folder: Folder) -> list[Entry]:
    sites: dict[Path, dict[str, Path]] = defaultdict(dict)
    for file in folder.files:
        if FILE_NAME.fullmatch(file.name) and file.parent.name == "anat":
            sites[file.parents[2]].setdefault(file.parents[1].name, file)
    tables = [
        f for found in folder.tables() for f in found if f.name.lower().endswith(DEMOGRAPHICS)
    ]
    entries = []
    for site, scans in sites.items():
        named = [
            table for table in tables if table.name.lower() == site.name.lower() + DEMOGRAPHICS
        ]
        own = (named or sorted(site.glob(f"[!.]*{DEMOGRAPHICS}")))[:1]
        folder.used.update(own)
        listed = agreed([row for table in own for row in _rows(table)], "subject")
        for subject, scan in scans.items():
            cells, problem = (
                listed(subject) if own else ({}, f"no age: {site.name}{DEMOGRAPHICS} is missing")
            )
            age = parse_number(cells.get("age", ""))
            entries.append(
                Entry(scan, subject, site.name, "", age, problem, "1000-FCP", scope=site.name)
            )
    return entries


def _rows(table: Path) -> list[TableRow]:
    """The age is third and the sex fourth, but the New York sites swap them."""
    lines = (line.split() for line in read_text(table).splitlines())
    return [
        TableRow(number, {"subject": words[0], "age": words[3 if _is_sex(words[2]) else 2]})
        for number, line in enumerate(lines, start=1)
        if line and (words := [*line, "", "", ""])
    ]


def _is_sex(word: str) -> bool:
    return word.lower() in ("m", "f", "male", "female")
