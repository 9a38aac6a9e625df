"""The IXI dataset: files such as IXI002-Guys-0828-T1.nii.gz, with their ages in IXI.xls."""

import re

from kdbench.cells import parse_number
from kdbench.tables import Column
from kdbench_suites.brain_age.readers.entry import Entry
from kdbench_suites.brain_age.readers.lookup import Folder, agreed

FILE_NAME = re.compile(r"IXI(\d+)-([a-z]+)-\d+[-_]T1\.nii(\.gz)?", re.IGNORECASE)
COLUMNS = {"IXI_ID": Column(["ixiid"], required=True), "age": Column(["age"], required=True)}


def read_ixi(folder: Folder) -> list[Entry]:
    scans = {file: match for file in folder.files if (match := FILE_NAME.fullmatch(file.name))}
    if not scans:
        return []
    rows = folder.rows(COLUMNS, "IXI scans, but no IXI.xls with their ages")
    listed, entries = (
        agreed(rows, "IXI_ID", lambda name: str(parse_number(name.removeprefix("IXI")))),
        [],
    )
    for scan, match in scans.items():
        subject = f"IXI{int(match[1]):03}"
        cells, problem = listed(subject)
        age = None if problem else parse_number(cells["age"])
        entries.append(Entry(scan, subject, match[2], "", age, problem, "IXI"))
    return entries
