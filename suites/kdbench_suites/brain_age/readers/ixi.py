"""The IXI dataset: files such as IXI002-Guys-0828-T1.nii.gz, with their ages in IXI.xls."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

from kdbench.errors import UserError
from kdbench.tables import TABLE_SUFFIXES, Column, parse_number, read_table
from kdbench_suites.brain_age.readers.entry import Entry

FILE_NAME = re.compile(r"IXI(\d+)-([a-z]+)-\d+[-_]T1\.nii(\.gz)?", re.IGNORECASE)
COLUMNS = {"IXI_ID": Column(["ixiid"], required=True), "AGE": Column(["age"], required=True)}
# Some subjects have two rows. Ages that differ by more than this cannot both be right.
AGE_TOLERANCE_YEARS = 1


def is_ixi_table(path: Path) -> bool:
    return path.stem.casefold() == "ixi" and path.suffix.lower() in TABLE_SUFFIXES


def ixi_scans(files: Iterable[Path]) -> list[Path]:
    return [file for file in files if FILE_NAME.fullmatch(file.name)]


def read_ixi(folder: Path, scans: Iterable[Path], tables: Iterable[Path]) -> list[Entry]:
    """The ages come from the first of `tables` that is IXI's, else from one beside the folder."""
    table = next(filter(is_ixi_table, tables), None)
    table = table or next(filter(is_ixi_table, sorted(folder.parent.iterdir())), None)
    if table is None:
        raise UserError(f"{folder} has IXI scans, but no IXI.xls with their ages. Put it there.")
    ages: dict[float | None, list[float]] = defaultdict(list)
    for row in read_table(table, COLUMNS):
        listed = ages[parse_number(row.cells["IXI_ID"])]
        if (age := parse_number(row.cells["AGE"])) is not None:
            listed.append(age)
    return [_entry(scan, ages, table.name) for scan in scans]


def _entry(scan: Path, ages: dict[float | None, list[float]], table: str) -> Entry:
    match = FILE_NAME.fullmatch(scan.name)
    assert match
    subject, site, listed = f"IXI{int(match[1]):03}", match[2], ages.get(int(match[1]))
    if listed is None:
        return Entry(scan, subject, site, problem=f"no age: {table} has no row for it")
    if not listed:
        return Entry(scan, subject, site, problem=f"no age: its row in {table} has none")
    if max(listed) - min(listed) > AGE_TOLERANCE_YEARS:
        problem = f"conflicting ages in {table}: {min(listed):.1f} and {max(listed):.1f}"
        return Entry(scan, subject, site, problem=problem)
    return Entry(scan, subject, site, age=fmean(listed))
