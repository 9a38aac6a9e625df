"""Recordings of any length that take no room: a real header, then a hole."""

from datetime import datetime, timedelta

import numpy as np

from kdbench_suites.seizure.simulator import CHANNELS, write_edf

EPOCH = datetime(2020, 1, 1)


def hollow_edf(path, start, seconds=3600, channels=CHANNELS):
    start = start if isinstance(start, datetime) else EPOCH + timedelta(seconds=start)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_edf(path, start, np.zeros((len(channels), 256)), channels)
    with path.open("r+b") as file:
        file.seek(236)
        file.write(f"{seconds:<8}".encode())
        file.truncate(256 * (len(channels) + 1) + 512 * len(channels) * seconds)
