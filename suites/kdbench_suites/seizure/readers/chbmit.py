"""CHB-MIT as PhysioNet distributes it: a folder for each case, with EDF files and a summary.

Only the seizure times are taken from a summary. Its clocks have no dates, and lose whole days.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from kdbench.user_files import read_text
from kdbench_suites.seizure.readers.entry import Entry

FILE_NAME = re.compile(r"(chb\d\d)(-summary\.txt|[a-z]?_\d+\+?\.edf)")
# The numbers in "Seizure 2 End Time" cannot be trusted, so starts and ends pair by position.
SEIZURE_TIME = r"Seizure\s+(?:\d+\s+)?{}\s+Time:\s*(\d+)\s*sec"


def read_chbmit(files: Iterable[Path]) -> list[Entry]:
    folders: dict[tuple[Path, str], list[Path]] = {}
    for file in files:
        if match := FILE_NAME.fullmatch(file.name):
            found = folders.setdefault((file.parent, match[1]), [])
            found += [file] if file.suffix == ".edf" else []
    return [
        entry for (folder, case), edfs in folders.items() for entry in _case(folder, case, edfs)
    ]


def _case(folder: Path, case: str, edfs: list[Path]) -> list[Entry]:
    summary = folder / f"{case}-summary.txt"
    if not summary.is_file():
        return [
            Entry(edf, case, fatal=f"{summary.name}, with its seizures, is missing") for edf in edfs
        ]
    sections = re.split(r"File Name:\s*(\S+)", read_text(summary))[1:]
    listed = [
        _listed(folder / name, case, text)
        for name, text in zip(sections[::2], sections[1::2], strict=True)
    ]
    # chb24's summary omits the recordings without seizures.
    unlisted = sorted(set(edfs) - {entry.path for entry in listed})
    entries = listed + [Entry(edf, case) for edf in unlisted]
    with_seizures = {entry.path for entry in listed if entry.seizures or entry.doubt}
    for marker in sorted(folder.glob(f"{case}*.edf.seizures")):
        if marker.with_suffix("") not in with_seizures:
            fatal = (
                f"{summary.name} is cut short or altered: it lacks the seizures of {marker.stem}"
            )
            return [Entry(entry.path, case, fatal=fatal) for entry in entries]
    return entries


def _listed(path: Path, case: str, text: str) -> Entry:
    onsets, ends = (re.findall(SEIZURE_TIME.format(word), text) for word in ("Start", "End"))
    count = re.search(r"Number of Seizures in File:\s*(\d+)", text)
    if not count or not int(count[1]) == len(onsets) == len(ends):
        doubt = "its count of seizures in the summary does not match the times there"
        return Entry(path, case, in_order=True, doubt=doubt)
    seizures = tuple(zip(map(float, onsets), map(float, ends), strict=True))
    return Entry(path, case, seizures, in_order=True)
