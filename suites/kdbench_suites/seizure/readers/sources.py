"""Recognising the layout of each path that the user gives."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kdbench.errors import UserError
from kdbench.tables import TABLE_SUFFIXES, only_table
from kdbench.user_files import files_under
from kdbench_suites.bids import COPIES
from kdbench_suites.seizure.readers.bids import read_bids
from kdbench_suites.seizure.readers.chbmit import read_chbmit
from kdbench_suites.seizure.readers.entry import Entry
from kdbench_suites.seizure.readers.table import COLUMNS, read_own_table

EXPECTED = (
    "Give a folder of CHB-MIT or of EEG in BIDS, or a table with the columns path, onset and end."
)


def read_sources(sources: Sequence[Path]) -> list[Entry]:
    entries = list(dict.fromkeys(entry for source in sources for entry in _read(source)))
    studies = defaultdict(set)
    for entry in entries:
        studies[entry.case.casefold()].add(entry.study)
    return [_renamed(e) if e.study and len(studies[e.case.casefold()]) > 1 else e for e in entries]


def _renamed(namesake: Entry) -> Entry:
    """Without commas or spaces, so that --set data.cases can name it."""
    return replace(namesake, case=re.sub(r"\W+", "-", f"{namesake.study} {namesake.case}"))


def _read(source: Path) -> list[Entry]:
    if source.is_file() and source.suffix.lower() not in TABLE_SUFFIXES:
        raise UserError(f"{source} is not a table. {EXPECTED}")
    if table := (source if source.is_file() else only_table(source, COLUMNS)):
        return read_own_table(table)
    files = [
        file for file in files_under(source) if not COPIES & set(file.relative_to(source).parts)
    ]
    if entries := read_bids(files) or read_chbmit(files):
        return entries
    raise UserError(f"Found no recordings with seizure times in {source}. {EXPECTED}")
