"""Recognising the layout of each path that the user gives."""

from collections.abc import Sequence
from pathlib import Path

from kdbench.errors import UserError
from kdbench.tables import TABLE_SUFFIXES, NoSuchTable, only_table
from kdbench.user_files import files_under
from kdbench_suites.brain_age.readers.adni import read_adni
from kdbench_suites.brain_age.readers.bids import read_bids
from kdbench_suites.brain_age.readers.entry import Entry
from kdbench_suites.brain_age.readers.fcp import read_fcp
from kdbench_suites.brain_age.readers.groups import select_groups
from kdbench_suites.brain_age.readers.ixi import read_ixi
from kdbench_suites.brain_age.readers.lookup import Folder
from kdbench_suites.brain_age.readers.named import read_named
from kdbench_suites.brain_age.readers.oasis import read_oasis
from kdbench_suites.brain_age.readers.table import COLUMNS, read_own_table
from kdbench_suites.brain_age.settings import Data

EXPECTED = (
    "Give a folder of IXI, OASIS, ADNI, 1000-FCP or BIDS, or a table with the columns path and age."
)


def read_sources(sources: Sequence[Path], data: Data) -> list[Entry]:
    """A table without paths is taken for a cohort's own, of a given folder or else of its own."""
    entries: list[Entry] = []
    others: dict[Path, NoSuchTable] = {}
    for file in (source for source in sources if source.is_file()):
        if file.suffix.lower() not in TABLE_SUFFIXES:
            unpack = " Unpack it first." if file.suffix in (".tar", ".zip", ".gz") else ""
            raise UserError(f"{file} is not a table.{unpack} {EXPECTED}")
        try:
            entries += read_own_table(file)
        except NoSuchTable as error:
            others[file] = error
    used: set[Path] = set()
    given = [source for source in sources if source.is_dir()]
    for path in given or dict.fromkeys(file.parent for file in others):
        found = _read_folder(Folder(path, files_under(path), list(others), used), data)
        if given and not found:
            raise UserError(f"Found no scans with ages in {path}. {EXPECTED}")
        entries += found
    for file in sorted(set(others) - used):
        raise others[file]
    datasets = dict.fromkeys(entry.dataset for entry in entries)
    by_dataset = ([entry for entry in entries if entry.dataset == name] for name in datasets)
    return [entry for own in by_dataset for entry in select_groups(own, data.groups)]


def _read_folder(folder: Folder, data: Data) -> list[Entry]:
    if not folder.given and (table := only_table(folder.path, COLUMNS)):
        return read_own_table(table)
    readers = (read_ixi, read_oasis, read_adni, read_fcp)
    entries = [entry for read in readers for entry in read(folder)] + read_bids(folder, data)
    if entries := entries or read_named(folder):
        return entries
    table = only_table(folder.path, COLUMNS)
    return read_own_table(table) if table else []
