"""Recognising the layout of each path that the user gives."""

from collections.abc import Sequence
from pathlib import Path

from kdbench.errors import UserError
from kdbench.files import files_under
from kdbench.tables import TABLE_SUFFIXES, NoSuchTable, only_table
from kdbench_suites.brain_age.readers.entry import Entry
from kdbench_suites.brain_age.readers.ixi import is_ixi_table, ixi_scans, read_ixi
from kdbench_suites.brain_age.readers.table import COLUMNS, read_own_table

EXPECTED = "Give a folder with IXI's scans and IXI.xls, or a table with the columns path and age."


def read_sources(sources: Sequence[Path]) -> list[Entry]:
    files = [source for source in sources if source.is_file()]
    folders = [source for source in sources if source.is_dir()]
    entries = []
    for file in files:
        if file.suffix.lower() not in TABLE_SUFFIXES:
            unpack = " Unpack it first." if file.suffix in (".tar", ".zip") else ""
            raise UserError(f"{file} is not a table.{unpack} {EXPECTED}")
        try:
            entries += read_own_table(file)
        except NoSuchTable:
            if not is_ixi_table(file):
                raise
            folders = folders or [file.parent]
    for folder in folders:
        entries += _read_folder(folder, files)
    return entries


def _read_folder(folder: Path, given: list[Path]) -> list[Entry]:
    files, table = files_under(folder), only_table(folder, COLUMNS)
    scans = ixi_scans(files)
    ixi_tables = [file for file in [*given, *files] if is_ixi_table(file) and file != table]
    if scans and (ixi_tables or not table):
        return read_ixi(folder, scans, ixi_tables)
    if not table:
        raise UserError(f"Found no scans with ages in {folder}. {EXPECTED}")
    return read_own_table(table)
