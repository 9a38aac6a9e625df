"""Opening a recording with MNE: EDF, BDF or BrainVision."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mne
import numpy as np
from numpy.typing import NDArray

from kdbench.errors import UnusableFile, reading
from kdbench.user_files import is_file
from kdbench_suites.seizure.montage import MissingChannels, montage
from kdbench_suites.seizure.plain_edf import (
    BLOCK,
    IDENTITY,
    RECORD_SECONDS,
    RECORDS,
    SUBTYPE,
    PlainEDF,
)

RATES_HZ = (100, 20_000)
READERS = {".edf": "read_raw_edf", ".bdf": "read_raw_bdf", ".vhdr": "read_raw_brainvision"}
# MNE sets and restores one level of logging for all threads, and logs to stdout.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Header:
    # In seconds since 1970.
    start: float | None = None
    # As the header states it, even if the file is cut short.
    seconds: float | None = None
    simulated: bool = False
    # Why the signal cannot be used, if so.
    problem: str = ""


def files_of(path: Path) -> list[Path]:
    return [path, *map(Path, _open(path).filenames)] if path.suffix.lower() == ".vhdr" else [path]


def read_header(path: Path) -> Header:
    try:
        raw = _open(path)
        with reading(), path.open("rb") as file:
            fixed = b"" if path.suffix.lower() == ".vhdr" else file.read(BLOCK).replace(b"\0", b" ")
            present = raw.n_times / raw.info["sfreq"]
            # A count of -1 means that the recorder never wrote one.
            stated = max(0, int(fixed[RECORDS])) * float(fixed[RECORD_SECONDS]) if fixed else 0
    except UnusableFile as reason:
        return Header(problem=str(reason))
    problem = ""
    try:
        montage(raw.ch_names)
    except MissingChannels as reason:
        problem = str(reason)
    if not RATES_HZ[0] <= raw.info["sfreq"] <= RATES_HZ[1]:
        problem = (
            f"its rate of {raw.info['sfreq']:g} Hz is outside {RATES_HZ[0]} to {RATES_HZ[1]} Hz"
        )
    if present < stated - 1e-3:
        problem = f"truncated: it holds {present:.0f} of its {stated:.0f} seconds"
    if fixed[SUBTYPE][3:5] == b"+D":
        problem = "it has gaps inside (EDF+D); split it into continuous files"
    date = raw.info["meas_date"]
    simulated = b"simulated" in fixed[IDENTITY].lower()
    return Header(date and date.timestamp(), round(stated or present, 3), simulated, problem)


class Signal:
    """The 18 standard channels in µV, read a piece at a time."""

    def __init__(self, path: Path) -> None:
        self._raw = _open(path)
        matrix = montage(self._raw.ch_names)
        needed = matrix.any(axis=0)
        self._plain = PlainEDF.of(path, matrix)
        if not needed.all() and path.suffix.lower() != ".vhdr":
            # An ECG at a higher rate would make MNE resample the EEG to that.
            self._raw = _open(path, include=np.array(self._raw.ch_names)[needed].tolist())
            matrix = matrix[:, needed]
        self._matrix = (1e6 * matrix).astype(np.float32)
        self.rate: float = self._raw.info["sfreq"]
        self.length: int = self._raw.n_times

    def read(self, start: int, stop: int) -> NDArray[np.float32]:
        stop = min(stop, self.length)
        with reading():
            if self._plain:
                return self._plain.read(start, stop)
            with _one_at_a_time:
                volts = self._raw.get_data(start=start, stop=stop, verbose="error")
        return np.asarray(self._matrix @ volts.astype(np.float32))


def _open(path: Path, include: list[str] | None = None) -> Any:
    suffix = path.suffix.lower()
    if not is_file(path):
        raise UnusableFile("file not found")
    if suffix not in READERS:
        raise UnusableFile(f"its format is not one of {', '.join(READERS)}")
    options = {
        "include": include,
        "exclude_after_unique": True,
        "encoding": "latin1",
        "stim_channel": None,
    }
    with reading(), _one_at_a_time:
        return getattr(mne.io, READERS[suffix])(
            path, verbose="error", **({} if suffix == ".vhdr" else options)
        )
