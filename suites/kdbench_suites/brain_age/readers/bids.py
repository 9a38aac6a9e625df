"""T1 scans in BIDS. What is open, such as whose session an age is of, is never guessed."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from kdbench.cells import parse_number, parse_times
from kdbench.errors import UserError
from kdbench.tables import Column, header_of, read_table, spelling
from kdbench_suites.bids import COPIES, root_of, sidecar, study_name
from kdbench_suites.brain_age.readers.entry import SITE, Entry
from kdbench_suites.brain_age.readers.groups import GROUP
from kdbench_suites.brain_age.readers.lookup import Folder
from kdbench_suites.brain_age.settings import Data

FILE_NAME = re.compile(
    r"(sub-[a-zA-Z\d]+)(?:_ses-([a-zA-Z\d]+))?((?:_[a-z]+-[a-zA-Z\d+]+)*)_T1w\.nii(\.gz)?"
)
NOT_PLAIN = re.compile(r"_(ce-\w|part-(phase|real|imag))")
AGE_RANGE = re.compile(r"(\d+)\s*[-–]\s*(\d+)")
# A column for one session's age, such as age_ses-02.
SESSION_AGE = re.compile(r"age(?:at)?(?:ses(?:sion)?)(\w+)")
YEAR_SECONDS = 365.25 * 86400
PER_YEAR = {"year": 1, "month": 12, "week": 365.25 / 7, "day": 365.25}
SESSION = Column(["sessionid", "session"])
ALL_SESSIONS = "all"


def read_bids(folder: Folder, data: Data) -> list[Entry]:
    """The folder may hold several datasets."""
    roots: dict[Path, list[Path]] = defaultdict(list)
    for file in folder.files:
        match, within = FILE_NAME.fullmatch(file.name), file.relative_to(folder.path).parts
        if match and not COPIES & set(within):
            roots[root_of(file, match[1])].append(file)
    folder.used.update(root / "participants.tsv" for root in roots)
    return [entry for root, scans in roots.items() for entry in Dataset(root, data).entries(scans)]


def _label(session: str) -> str:
    """ses-01, ses1 and 1 are one session."""
    return re.sub(r"^0+(?=\d)", "", spelling(session).removeprefix("ses"))


@dataclass(frozen=True)
class Dataset:
    root: Path
    data: Data

    def entries(self, scans: list[Path]) -> list[Entry]:
        sessions: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for scan in scans:
            match = FILE_NAME.fullmatch(scan.name)
            assert match
            sessions[match[1], match[2] or ""].append(scan)
        return [
            replace(entry, path=scan, problem=problem or entry.problem)
            for (subject, session), own in sessions.items()
            for entry in [self._entry(subject, session)]
            for scan, problem in self._one_of(own).items()
        ]

    def _one_of(self, scans: list[Path]) -> dict[Path, str]:
        """A session's scans, each with the reason to leave it out. One has none."""
        wanted = self.data.acquisition
        plain = [scan for scan in scans if not NOT_PLAIN.search(scan.name)]
        chosen = [scan for scan in plain if f"_{wanted}_" in scan.name or not wanted][:1]
        reason = f"it does not have {wanted} in its name (data.acquisition)"
        if chosen:
            reason = f"its session's {chosen[0].name} is taken; data.acquisition can choose another"
        return (
            dict.fromkeys(scans, "it is a phase image, or has a contrast agent")
            | dict.fromkeys(plain, reason)
            | dict.fromkeys(chosen, "")
        )

    def _entry(self, subject: str, session: str) -> Entry:
        rows = self._participants.get(subject.casefold(), [])
        own = [row for row in rows if _label(row.get("session", "")) == _label(session)]
        row = (own or rows or [{}])[0]
        name, visit = self.root.name, self._visits(subject).get(_label(session), {})
        age, problem = (
            self._age(subject, session, rows, own)
            if rows or visit
            else (None, "no age: participants.tsv has no row for it")
        )
        site = visit.get("site") or row.get("site")
        return Entry(
            path=self.root,
            subject=subject,
            family=row.get("family", "") and f"{self._scope or name}/{row['family']}",
            site=f"{name}-{site}" if site else name,
            age=age,
            problem=problem,
            dataset=name,
            group=visit.get("group") or row.get("group"),
            scope=self._scope,
        )

    def _age(
        self, subject: str, session: str, rows: list[dict[str, str]], own: list[dict[str, str]]
    ) -> tuple[float | None, str]:
        visits, label, row = self._visits(subject), _label(session), (own or rows or [{}])[0]
        stated = visits.get(label, {}).get("age") or row.get(f"age {label}")
        if stated or (own and "session" in row):
            return self._years(stated or row.get("age", ""))
        if len({listed.get("age") for listed in rows}) > 1:
            return (
                None,
                "no age: participants.tsv has several for this subject, none for its session",
            )
        age, problem = self._years(row.get("age", ""))
        dated = self._dated_session(subject)
        if age is None or not session or dated in (label, ALL_SESSIONS):
            return age, problem
        times = [visits.get(name, {}).get("time", "") for name in (dated, label)]
        if all(times):
            first, this = parse_times(
                [f"{time[:10]} 00:00" for time in times], f"{subject}_sessions.tsv"
            )
            return age + ((this or 0) - (first or 0)) / YEAR_SECONDS, ""
        whose = f"is taken to be that of session {dated}" if dated else "could be of any session"
        return None, (
            f"no age for session {session}: the one in participants.tsv {whose}; "
            f"set data.age_session={session}, or ={ALL_SESSIONS} if the sessions were close"
        )

    def _years(self, text: str) -> tuple[float | None, str]:
        if ends := AGE_RANGE.fullmatch(text):
            if self.data.age_ranges == "midpoint":
                return (int(ends[1]) + int(ends[2])) / 2, ""
            return (
                None,
                f"no exact age: {text} is a range; data.age_ranges=midpoint takes its middle",
            )
        age = parse_number(text)
        return age, "" if age is not None else f"no age: its table has '{text or 'n/a'}'"

    def _dated_session(self, subject: str) -> str:
        """The one that a subject's single age is of: the first, where that is clear."""
        if self.data.age_session:
            return _label(self.data.age_session)
        visits = self._visits(subject)
        labels = {_label(folder.name) for folder in (self.root / subject).glob("ses-*")} | set(
            visits
        )
        if labels and all(visits.get(label, {}).get("time") for label in labels):
            return min(labels, key=lambda label: visits[label]["time"])
        numbered = [re.fullmatch(r"([a-z]*)(\d+)", label) for label in labels]
        if all(numbered) and len({match[1] for match in numbered if match}) == 1:
            return min((match for match in numbered if match), key=lambda match: int(match[2]))[0]
        return next(iter(labels)) if len(labels) == 1 else ""

    def _visits(self, subject: str) -> dict[str, dict[str, str]]:
        table = self.root / subject / f"{subject}_sessions.tsv"
        if not table.is_file():
            return {}
        columns = self._columns(table) | {
            "session": replace(SESSION, required=True),
            "time": Column(["acqtime"]),
        }
        return {_label(cells["session"]): cells for cells in self._rows(table, columns)}

    @cached_property
    def _participants(self) -> dict[str, list[dict[str, str]]]:
        table, rows = self.root / "participants.tsv", defaultdict(list)
        if not table.is_file():
            raise UserError(
                f"{self.root} has scans in BIDS, but no participants.tsv with their ages."
            )
        identity = {"participant_id": Column(["participantid"], required=True)}
        for cells in self._rows(table, self._columns(table) | identity):
            name = cells["participant_id"].casefold().removeprefix("sub-")
            rows[f"sub-{name}"].append(cells)
        return rows

    def _rows(self, table: Path, columns: dict[str, Column]) -> list[dict[str, str]]:
        """With the ages in years, whatever unit the table's sidecar gives them."""
        shared = self.root / f"{table.stem.rpartition('_')[2]}.json"
        described = sidecar(shared) | sidecar(table.with_suffix(".json"))
        units = {
            spelling(n): own.get("Units") for n, own in described.items() if isinstance(own, dict)
        }
        rows = [row.cells for row in read_table(table, columns)]
        for name, column in columns.items():
            unit = name.startswith("age") and next(map(units.get, column.spellings), None)
            per_year = next((n for word, n in PER_YEAR.items() if word in str(unit).lower()), 1)
            for cells in rows if per_year != 1 else ():
                age = parse_number(cells.get(name, ""))
                cells[name] = "" if age is None else repr(age / per_year)
        return rows

    def _columns(self, table: Path) -> dict[str, Column]:
        header = header_of(table, {"an id": Column(["participantid", "sessionid"], required=True)})
        by_session = {n: match for n in header if (match := SESSION_AGE.fullmatch(spelling(n)))}
        ages = [n for n in header if re.search(r"(?<![a-z])age(?!_?(group|range|cat))", n.lower())]
        ages = [name for name in ages if name not in by_session]
        wanted = spelling(self.data.age_column or "age")
        chosen = [name for name in header if spelling(name) == wanted]
        if not chosen and table.name == "participants.tsv":
            # An age of onset is no age at the scan, even if it is the only one.
            plain = re.fullmatch(
                r"age(in)?(\d*years?(bins?)?|yrs|(at)?(scan|mri))?", spelling("".join(ages))
            )
            if (ages and not plain) or self.data.age_column:
                raise UserError(
                    f"Which column of {table} has the age in years? Name one of "
                    f"{', '.join(ages or header)} with --set data.age_column=NAME."
                )
            chosen = ages
        return {
            "age": Column([spelling(name) for name in chosen]),
            **{f"age {_label(match[1])}": Column([match[0]]) for match in by_session.values()},
            "session": SESSION,
            "site": SITE,
            "group": GROUP,
            "family": Column(["familyid", "family"]),
        }

    @cached_property
    def _scope(self) -> str:
        return study_name(self.root)
