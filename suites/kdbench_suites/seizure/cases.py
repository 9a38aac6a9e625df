"""From what the readers found to each case's timeline, or the reason that it has none."""

import itertools
import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from kdbench.errors import UserError
from kdbench.runner.display import say
from kdbench_suites.seizure.readers.entry import Entry
from kdbench_suites.seizure.readers.sources import read_sources
from kdbench_suites.seizure.recordings import Header, read_header
from kdbench_suites.seizure.settings import Data
from kdbench_suites.seizure.timeline import HOUR, MINUTE, Recording, Seizure, Span, Timeline

# CHB-MIT recorded one patient twice, a year and a half apart.
SAME_PERSON = {"chb21": "chb01"}
# Headers give whole seconds, so neighbouring files can seem to overlap by this much.
CLOCK_TOLERANCE = 2
# What EDF+ writes in place of a date that was removed.
ANONYMOUS_DAY = datetime(1985, 1, 1, tzinfo=UTC).timestamp()
GIVE_STARTS = "give each recording's `start` in a table"


class NoTimeline(Exception):
    """A case has to be left out. The message is the reason."""


@dataclass(frozen=True)
class Case:
    name: str
    entries: Sequence[Entry]
    headers: Mapping[Path, Header]
    # Problems that showed only when the signal was read.
    failures: Mapping[Path, str] = field(default_factory=dict)

    @property
    def person(self) -> str:
        return SAME_PERSON.get(self.name, self.name)

    @property
    def simulated(self) -> bool:
        return any(header.simulated for header in self.headers.values())

    def file_names(self) -> dict[Path, str]:
        root = os.path.commonpath([path.parent for path in self.headers])
        return {path: path.relative_to(root).as_posix() for path in self.headers}

    def problems(self) -> dict[Path, str]:
        """The recordings whose signal is left out, each with the reason."""
        found = {
            entry.path: self.headers[entry.path].problem
            or self._doubt(entry)
            or self.failures.get(entry.path)
            for entry in self.entries
        }
        return {path: problem for path, problem in found.items() if problem}

    def timeline(self, data: Data) -> Timeline:
        if fatal := next((entry.fatal for entry in self.entries if entry.fatal), None):
            raise NoTimeline(fatal)
        starts, problems, names = self._starts(), self.problems(), self.file_names()
        recordings = [
            Recording(path, names[path], start, self.headers[path].seconds or 0)
            for path, start in sorted(starts.items(), key=lambda item: item[1])
        ]
        usable = [recording for recording in _apart(recordings) if recording.path not in problems]
        seizures = [found for entry in self.entries for found in self._seizures(entry, starts)]
        return Timeline(tuple(usable), _merged(seizures), data.seizure_gap_minutes * MINUTE)

    def _doubt(self, entry: Entry) -> str:
        seconds = self.headers[entry.path].seconds or math.inf
        for onset, end in entry.seizures:
            if end <= onset:
                return f"its seizure at {onset:g} s ends at {end:g} s, no later than it begins"
            if onset < 0 or end > seconds + CLOCK_TOLERANCE:
                return f"its seizure at {onset:g} to {end:g} s lies outside its {seconds:g} s"
        return entry.doubt

    def _starts(self) -> dict[Path, int]:
        """Of the recordings that have one. A table's clock and a header's are never mixed."""
        starts = {entry.path: entry.start for entry in self.entries if entry.start is not None}
        source = "the table gives it no start, though it does for others"
        if not starts:
            source = f"its header has no valid start time; {GIVE_STARTS}"
            starts = {
                path: header.start
                for path, header in self.headers.items()
                if header.start is not None
            }
        for path, header in self.headers.items():
            if path not in starts and not header.problem:
                raise NoTimeline(f"{path.name} cannot be placed: {source}")
        if len(starts) > 1 and (
            len(set(starts.values())) == 1
            or all(0 <= start - ANONYMOUS_DAY < 24 * HOUR for start in starts.values())
        ):
            raise NoTimeline(
                f"its recordings' clocks were all reset to one time or day; {GIVE_STARTS}"
            )
        first = min(starts.values(), default=0)
        return {path: round(start - first) for path, start in starts.items()}

    def _seizures(self, entry: Entry, starts: dict[Path, int]) -> list[Seizure]:
        """Where their times are in doubt, one that covers all the time in which they could lie."""
        if not entry.seizures and not entry.doubt:
            return []
        if entry.path not in starts:
            return [Seizure(*self._between_neighbours(entry, starts), certain=False)]
        start = starts[entry.path]
        if not self._doubt(entry):
            return [Seizure(start + onset, start + end) for onset, end in entry.seizures]
        following = min((other for other in starts.values() if other > start), default=math.inf)
        seconds = self.headers[entry.path].seconds or following - start
        times = [0, seconds, *itertools.chain(*entry.seizures)]
        return [Seizure(start + min(times), start + max(times), certain=False)]

    def _between_neighbours(self, entry: Entry, starts: dict[Path, int]) -> Span:
        if not entry.in_order:
            raise NoTimeline(
                f"the seizures of {entry.path.name} cannot be placed "
                f"({self.problems()[entry.path]}); "
                f"restore the file, or {GIVE_STARTS}"
            )
        order = [other.path for other in self.entries if other.in_order]
        position = order.index(entry.path)
        before = [
            starts[p] + (self.headers[p].seconds or 0) for p in order[:position] if p in starts
        ]
        after = [starts[p] for p in order[position + 1 :] if p in starts]
        bounds = max(before, default=-math.inf), min(after, default=math.inf)
        return min(bounds), max(bounds)


def read_cases(sources: Sequence[Path], data: Data) -> list[Case]:
    found: dict[str, list[Entry]] = defaultdict(list)
    for entry in read_sources(sources):
        found[entry.case.casefold()].append(entry)
    wanted = {name.casefold() for name in data.cases} or set(found)
    if absent := ", ".join(sorted(wanted - set(found))):
        if not wanted & set(found):
            raise UserError(
                f"None of data.cases is in the data, which has {', '.join(sorted(found))}."
            )
        say(f"Not in the data, though data.cases names them: {absent}", "yellow")
    return [
        Case(entries[0].case, entries, {entry.path: read_header(entry.path) for entry in entries})
        for key, entries in sorted(found.items())
        if key in wanted
    ]


def _apart(recordings: list[Recording]) -> list[Recording]:
    """The same, each ending no later than the next begins."""
    apart = recordings[:1]
    for later in recordings[1:]:
        earlier = apart.pop()
        if earlier.end - later.start > CLOCK_TOLERANCE:
            raise NoTimeline(
                f"the clocks of {earlier.name} and {later.name} overlap by "
                f"{earlier.end - later.start:g} s; {GIVE_STARTS}"
            )
        apart += [
            replace(earlier, seconds=min(earlier.seconds, later.start - earlier.start)),
            later,
        ]
    return apart


def _merged(seizures: list[Seizure]) -> tuple[Seizure, ...]:
    """A seizure that is listed twice, or that runs on in the next file, counts once."""
    merged: list[Seizure] = []
    for seizure in sorted(seizures):
        if merged and merged[-1].certain and seizure.certain and seizure.onset <= merged[-1].end:
            merged[-1] = Seizure(merged[-1].onset, max(merged[-1].end, seizure.end))
        else:
            merged.append(seizure)
    return tuple(merged)
