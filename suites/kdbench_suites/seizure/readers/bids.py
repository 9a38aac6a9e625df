"""EEG in BIDS, as SzCORE and NEMAR write it. Start times are in scans.tsv or events.tsv."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from kdbench.cells import parse_number, parse_times
from kdbench.errors import UserError
from kdbench.tables import Column, read_table
from kdbench_suites.bids import root_of, study_name
from kdbench_suites.seizure.readers.entry import Entry

SUBJECT = re.compile(r"sub-[a-zA-Z\d]+")
SIGNAL = re.compile(r"(sub-([a-zA-Z\d]+).*)_eeg\.(edf|bdf|vhdr|set)")
EVENTS = re.compile(r"(sub-([a-zA-Z\d]+).*)_events\.tsv")
EVENT_COLUMNS = {
    "onset": Column(["onset"], required=True),
    "duration": Column(["duration"], required=True),
    "eventType or trial_type": Column(["eventtype", "trialtype"], required=True),
    "start": Column(["datetime"]),
}
SCAN_COLUMNS = {"filename": Column(["filename"], required=True), "start": Column(["acqtime"])}
# In an event's type, in lower case.
SEIZURE = re.compile(r"seizure|(?<![a-z])(sz|ictal)(?![a-z])")
NO_SEIZURE = re.compile(
    r"(?<![a-z])(no[nt]?|pre|post|inter|peri)[\W_]*(seizure|ictal|sz)|(seizure|sz)[\W_]*free"
)
PERHAPS = re.compile(r"\?|possib|probab|suspect|psychogenic|non[\W_]*epileptic")


def read_bids(files: Iterable[Path]) -> list[Entry]:
    """The files may be of several datasets."""
    roots = defaultdict(list)
    for file in files:
        if match := SUBJECT.match(file.name):
            roots[root_of(file, match[0])].append(file)
    return [
        replace(entry, study=study)
        for root, own in roots.items()
        for study in [study_name(root)]
        for entry in _dataset(own)
    ]


def _dataset(files: list[Path]) -> list[Entry]:
    """A run counts if it has a signal or events."""
    cases: dict[str, dict[Path, Path]] = defaultdict(dict)
    scans = defaultdict(list)
    for file in files:
        signal = SIGNAL.fullmatch(file.name)
        if match := signal or (EVENTS.fullmatch(file.name) if file.parent.name == "eeg" else None):
            run = file.with_name(match[1])
            if signal or run not in cases[match[2]]:
                cases[match[2]][run] = file if signal else file.with_name(f"{match[1]}_eeg.edf")
        elif match := re.fullmatch(r"sub-([a-zA-Z\d]+).*_scans\.tsv", file.name):
            scans[match[1]].append(file)
    return [entry for case, runs in cases.items() for entry in _case(case, runs, scans[case])]


def _case(case: str, runs: dict[Path, Path], scans: list[Path]) -> list[Entry]:
    try:
        starts = {run: start for table in scans for run, start in _starts(table).items()}
        events = {run: _events(Path(f"{run}_events.tsv"), case) for run in runs}
    except UserError as error:
        return [Entry(path, case, fatal=str(error).rstrip(".")) for path in runs.values()]
    # SzCORE marks a run without seizures as background, so there a missing file means unknown.
    marks_background = any(
        entry and not entry.seizures and entry.start for entry in events.values()
    )
    absent = Entry(Path(), case, doubt="its events.tsv is missing" if marks_background else "")
    entries = []
    for run, path in runs.items():
        entry = events[run] or absent
        entries.append(replace(entry, path=path, start=starts.get(run, entry.start)))
    return entries


def _starts(table: Path) -> dict[Path, float]:
    rows = [
        row.cells for row in read_table(table, SCAN_COLUMNS) if "_eeg." in row.cells["filename"]
    ]
    times = parse_times([row.get("start", "") for row in rows], table.name)
    return {
        table.parent / row["filename"].rpartition("_eeg.")[0]: time
        for row, time in zip(rows, times, strict=True)
        if time is not None
    }


def _events(table: Path, case: str) -> Entry | None:
    if not table.exists():
        # A link to a file that was never fetched says that there are events, but not which.
        return (
            Entry(table, case, doubt="its events.tsv is a broken link")
            if table.is_symlink()
            else None
        )
    rows = read_table(table, EVENT_COLUMNS)
    # dateTime is the start of the recording, repeated in each row.
    times = parse_times([row.cells.get("start", "") for row in rows[:1]], table.name)
    seizures, doubt = [], ""
    for row in rows:
        kind = row.cells["eventType or trial_type"].lower()
        if SEIZURE.search(NO_SEIZURE.sub(" ", kind)):
            onset, duration = parse_number(row.cells["onset"]), parse_number(row.cells["duration"])
            if PERHAPS.search(kind):
                doubt = f"row {row.number} of its events.tsv may or may not be a seizure: {kind}"
            elif onset is None or duration is None:
                doubt = f"row {row.number} of its events.tsv lacks an onset or a duration"
            else:
                seizures.append((onset, onset + duration))
    return Entry(table, case, tuple(seizures), next(iter(times), None), doubt=doubt)
