"""Spectra with MNE and SciPy, a window at a time."""

import sys
from pathlib import Path

import mne
import numpy as np
from scipy.signal import stft

from kdbench_suites.seizure.frames import RATE_HZ, WINDOW_SECONDS, frequencies
from kdbench_suites.seizure.montage import PAIRS


def spectra(file, starts=None):
    """(18, 59, 114) for each window that begins at one of these seconds. By default all of it."""
    raw = mne.io.read_raw_edf(file, verbose="error")
    signal = 1e6 * raw.get_data(picks=["-".join(pair) for pair in PAIRS])
    length, bins = WINDOW_SECONDS * RATE_HZ, frequencies(60)
    if starts is None:
        starts = range(0, signal.shape[1] // RATE_HZ - WINDOW_SECONDS + 1, WINDOW_SECONDS)
    for start in starts:
        window = signal[:, start * RATE_HZ :][:, :length]
        found = stft(window, RATE_HZ, nperseg=RATE_HZ, boundary=None)[2][:, bins]
        yield np.log(np.abs(found).clip(1e-3)).swapaxes(1, 2).astype(np.float32)


if __name__ == "__main__":
    for number, recording in enumerate(sys.argv[2:]):
        np.save(Path(sys.argv[1], f"{number}.npy"), np.array(list(spectra(recording)), np.float16))
