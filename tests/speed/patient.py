"""A simulated patient of the size of CHB-MIT's first: 40 hours, 23 channels and 7 seizures."""

import csv
from datetime import datetime, timedelta

import numpy as np

from kdbench_suites.seizure.simulator import CHANNELS, write_edf

ALL_CHANNELS = [*CHANNELS, "P7-T7", "T7-FT9", "FT9-FT10", "FT10-T8", "ECG"]
# By the hour's file, the second of the onset.
ONSETS = {2: 2996, 3: 1467, 14: 1732, 15: 1015, 17: 1720, 20: 327, 25: 1862}
SEIZURE_SECONDS = 60


def write_patient(folder, hours=40, hours_in_a_file=1):
    """Gives its table. The signal is noise, which takes as long as EEG."""
    chance, rows, seconds = np.random.default_rng(0), [], 3600 * hours_in_a_file
    noise = 30 * chance.standard_normal((len(ALL_CHANNELS), 256 * seconds), np.float32)
    for hour in range(0, hours, hours_in_a_file):
        name, start = f"p1/{hour:03}.edf", datetime(2020, 1, 1) + timedelta(hours=hour)
        write_edf(folder / name, start, np.roll(noise, 997 * hour, axis=1), ALL_CHANNELS)
        within = [
            3600 * (at - hour) + ONSETS[at % 40]
            for at in range(hour, hour + hours_in_a_file)
            if at % 40 in ONSETS
        ]
        rows += [(name, onset, onset + SEIZURE_SECONDS) for onset in within] or [(name, "", "")]
    with (folder / "patient.csv").open("w", newline="") as table:
        csv.writer(table).writerows([("path", "onset", "end"), *rows])
    return folder / "patient.csv"
