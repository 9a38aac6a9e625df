"""Recognising the layout of each path that the user gives."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from kdbench.errors import UserError
from kdbench_suites.brain_age.readers.entry import Entry
from kdbench_suites.brain_age.readers.ixi import is_ixi_table, ixi_scans, read_ixi
from kdbench_suites.brain_age.readers.table import read_own_table
from kdbench_suites.tables import TABLE_SUFFIXES, NoSuchTable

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
    files = sorted(folder.rglob("[!.]*"))
    scans = ixi_scans(files)
    tables = {}
    for file in files:
        if file.parent == folder and file.suffix.lower() in TABLE_SUFFIXES:
            with suppress(NoSuchTable):
                tables[file.name] = read_own_table(file)
    ixi_tables = list(filter(is_ixi_table, [*given, *files]))
    if scans and (not tables or any(table.name not in tables for table in ixi_tables)):
        return read_ixi(folder, scans, ixi_tables)
    if len(tables) > 1:
        raise UserError(f"{folder} has several tables: {', '.join(tables)}. Give one as --data.")
    if not tables:
        raise UserError(f"Found no scans with ages in {folder}. {EXPECTED}")
    return tables.popitem()[1]
