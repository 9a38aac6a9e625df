"""Simulated EDF files: noise, with a faint rhythm before each seizure and a strong one in it."""

import csv
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kdbench.files import atomic
from kdbench_suites.seizure.frames import RATE_HZ
from kdbench_suites.seizure.montage import PAIRS
from kdbench_suites.seizure.timeline import HOUR, MINUTE

CHANNELS = ["-".join(pair) for pair in PAIRS]
FIRST_START = datetime(2020, 1, 1)
# Each day has a quiet recording and, twelve hours later, one that ends in a seizure.
QUIET_SECONDS, ONSET, SEIZURE_SECONDS = 20 * MINUTE, 21 * MINUTE, 40
NOISE_MICROVOLTS, SIGN_MICROVOLTS, SEIZURE_MICROVOLTS = 30, 25, 150


def simulate_patients(folder: Path, patients: int, days: int) -> Path:
    """Write the recordings and their table, unless they are there."""
    table = folder / f"simulated-{patients}x{days}.csv"
    if table.exists():
        return table
    rows: list[list[object]] = []
    for patient, day in np.ndindex(patients, days):
        chance, case = np.random.default_rng([patient, day]), f"sim{patient + 1}"
        start = FIRST_START + timedelta(days=day)
        quiet, seized = f"{case}/day-{day + 1}-quiet.edf", f"{case}/day-{day + 1}-seizure.edf"
        write_edf(folder / quiet, start, _noise(chance, QUIET_SECONDS))
        signal = _noise(chance, ONSET + 2 * SEIZURE_SECONDS)
        time = np.arange(signal.shape[1]) / RATE_HZ
        sign = np.sin(2 * np.pi * (18 + 4 * patient) * time)
        ictal = (time >= ONSET) & (time < ONSET + SEIZURE_SECONDS)
        signal += SIGN_MICROVOLTS * sign * (time < ONSET)
        signal += SEIZURE_MICROVOLTS * (np.sin(2 * np.pi * 3 * time) + sign / 2) * ictal
        write_edf(folder / seized, start + timedelta(seconds=12 * HOUR), signal)
        rows += [[quiet, case, "", ""], [seized, case, ONSET, ONSET + SEIZURE_SECONDS]]
    with atomic(table) as partial, partial.open("w", newline="") as file:
        csv.writer(file).writerows([["path", "case", "onset", "end"], *rows])
    return table


def _noise(chance: np.random.Generator, seconds: int) -> NDArray[np.float32]:
    white = chance.standard_normal((len(CHANNELS), seconds * RATE_HZ + 1), dtype=np.float32)
    return np.asarray(NOISE_MICROVOLTS * (white[:, 1:] + 0.7 * white[:, :-1]))


def write_edf(
    path: Path,
    start: datetime,
    microvolts: NDArray[np.float32],
    channels: list[str] = CHANNELS,
    rate: int = RATE_HZ,
) -> None:
    """(channels, samples) in steps of 0.1 µV, marked as simulated in the header."""
    count, seconds = len(channels), microvolts.shape[1] // rate
    header = f"{0:<8}{'X':<80}{'simulated by kdbench':<80}{start:%d.%m.%y%H.%M.%S}"
    header += f"{256 * (count + 1):<52}{seconds:<8}{1:<8}{count:<4}"
    header += "".join(f"{channel:<16}" for channel in channels)
    header += " " * 80 * count
    for value in ("uV", -3200, 3200, -32000, 32000):
        header += f"{value:<8}" * count
    header += " " * 80 * count + f"{rate:<8}" * count + " " * 32 * count
    records = np.rint(10 * microvolts).astype("<i2").reshape(count, seconds, rate).swapaxes(0, 1)
    with atomic(path) as partial:
        partial.write_bytes(header.encode("ascii") + records.tobytes())
