"""Deciding which cases can be used, and preparing their recordings' spectra in parallel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kdbench.errors import UserError
from kdbench.runner.cached import read_note
from kdbench.runner.display import say
from kdbench.runner.preparation import Preparation
from kdbench.runner.task import OK
from kdbench.user_files import is_file
from kdbench_suites.seizure.cases import Case, NoTimeline
from kdbench_suites.seizure.protocols import Split, split_timeline
from kdbench_suites.seizure.recordings import files_of
from kdbench_suites.seizure.settings import Data, Protocol
from kdbench_suites.seizure.spectra import CachedSpectra
from kdbench_suites.seizure.timeline import HOUR, Timeline


@dataclass(frozen=True)
class Assessed:
    case: Case
    timeline: Timeline | None
    splits: Sequence[Split]
    status: str

    def problems(self) -> list[str]:
        names = self.case.file_names()
        return [f"{names[path]}: {problem}" for path, problem in self.case.problems().items()]

    def row(self) -> dict[str, object]:
        case, timeline = self.case, self.timeline
        return {
            "case": case.name,
            "files": sum(map(is_file, case.headers)),
            "hours": sum(header.seconds or 0 for header in case.headers.values()) / HOUR,
            "seizures": sum(len(entry.seizures) for entry in case.entries),
            "usable_seizures": len(timeline.usable) if timeline else 0,
            "interictal_hours": timeline.recorded_seconds(timeline.interictal) / HOUR
            if timeline
            else 0,
            "status": self.status,
            "files_left_out": "; ".join(self.problems()),
        }


@dataclass(frozen=True)
class Prepared:
    cases: Sequence[Assessed]
    spectra: Mapping[Path, CachedSpectra]


def assess(case: Case, data: Data, protocol: Protocol) -> Assessed:
    timeline = None
    try:
        timeline = case.timeline(data)
        return Assessed(case, timeline, split_timeline(timeline, protocol), OK)
    except NoTimeline as reason:
        return Assessed(case, timeline, [], str(reason))


def prepare_cases(
    cases: Sequence[Case], data: Data, protocol: Protocol, preparation: Preparation
) -> Prepared:
    assessed = [assess(case, data, protocol) for case in cases]
    timelines = [one.timeline for one in assessed if one.timeline and one.splits]
    paths = [recording.path for timeline in timelines for recording in timeline.recordings]
    spectra = prepare_spectra(paths, data.mains_hz, preparation)
    failures = {path: problem for path, one in spectra.items() if (problem := one.problem)}
    if failures:
        assessed = [assess(replace(case, failures=failures), data, protocol) for case in cases]
    _report(assessed)
    return Prepared([one for one in assessed if one.splits], spectra)


def prepare_spectra(
    paths: Sequence[Path], mains_hz: int, preparation: Preparation
) -> dict[Path, CachedSpectra]:
    files = {path: files_of(path) for path in paths}
    digests = preparation.digests([file for own in files.values() for file in own])
    spectra = {
        path: CachedSpectra(path, {f: digests[f] for f in own}, mains_hz, preparation.folder)
        for path, own in files.items()
    }
    missing = {one.key: one for one in spectra.values() if read_note(one.array) is None}
    preparation.run_on_threads("Preparing recordings", [one.prepare for one in missing.values()])
    return spectra


def _report(assessed: Sequence[Assessed]) -> None:
    for one in assessed:
        for problem in one.problems():
            say(f"Left out {problem}", "yellow")
        if one.status != OK:
            say(f"Left out {one.case.name}: {one.status}", "yellow")
    if not any(one.splits for one in assessed):
        raise UserError("No case can be used. The lines above give each one's reason.")
    say("Windows in each part, as interictal / preictal / ictal:")
    for one in assessed:
        for split in one.splits:
            say(f"  {one.case.name}{split.suffix}: {split.counts()}")
