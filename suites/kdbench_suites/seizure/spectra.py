"""A recording's log-magnitude spectra in the workspace, named by the content of its file."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kdbench.errors import UnusableFile
from kdbench.files import atomic
from kdbench.hashing import digest
from kdbench.runner.cached import read_note, write_note, write_problem
from kdbench_suites.seizure.frames import FRAMES_PER_SECOND, RATE_HZ, frequencies
from kdbench_suites.seizure.montage import PAIRS
from kdbench_suites.seizure.recordings import Signal

# Raise it when the spectra change.
SPECTRA_VERSION = 1
HOP = RATE_HZ // FRAMES_PER_SECOND
CHUNK_FRAMES = 240
# Far below any amplifier's noise. It keeps the logarithm of a flat stretch finite.
SMALLEST_MICROVOLTS = 1e-3


@dataclass(frozen=True)
class CachedSpectra:
    source: Path
    # The digest of each of its files.
    content: Mapping[Path, str]
    mains_hz: int
    folder: Path

    @property
    def key(self) -> str:
        return digest([list(self.content.values()), self.mains_hz, SPECTRA_VERSION])

    @property
    def array(self) -> Path:
        """(frames, 18, 114) in 16 bits, so that a window is a slice that can start anywhere."""
        return self.folder / f"{self.key}.npy"

    @property
    def problem(self) -> str:
        return str((read_note(self.array) or {}).get("problem", ""))

    def prepare(self) -> None:
        try:
            signal, bins = Signal(self.source), frequencies(self.mains_hz)
            count = max(0, math.floor(signal.length * _ratio(signal) / HOP) - 1)
            header = {
                "descr": "<f2",
                "fortran_order": False,
                "shape": (count, len(PAIRS), len(bins)),
            }
            with atomic(self.array) as partial, partial.open("wb") as file:
                np.lib.format.write_array_header_1_0(file, header)
                for chunk in _spectra(signal, count, bins):
                    file.write(chunk.data)
            write_note(self.array, {})
        except UnusableFile as reason:
            write_problem(self.array, reason, self.content)


def _spectra(signal: Signal, count: int, bins: list[int]) -> Iterator[NDArray[np.float16]]:
    """The natural logarithm of the magnitude in µV, under a Hann window that sums to 1."""
    import torch

    window = torch.hann_window(RATE_HZ) / (RATE_HZ / 2)
    frames = torch.empty(CHUNK_FRAMES, len(PAIRS), RATE_HZ)
    # The bins that are kept lie in a few runs, and slices are far quicker than indices.
    runs = np.split(bins, np.flatnonzero(np.diff(bins) > 1) + 1)
    for first in range(0, count, CHUNK_FRAMES):
        stop = min(first + CHUNK_FRAMES, count)
        samples = torch.from_numpy(_resampled(signal, first * HOP, (stop + 1) * HOP))
        own = frames[: stop - first]
        torch.mul(samples.unfold(1, RATE_HZ, HOP).transpose(0, 1), window, out=own)
        sizes = torch.from_numpy(np.abs(torch.fft.rfft(own).numpy()))
        if not sizes.max().isfinite():
            raise UnusableFile("some of its samples are not finite")
        logarithms = sizes.clamp_(min=SMALLEST_MICROVOLTS).log_().half().numpy()
        yield np.concatenate([logarithms[..., run[0] : run[-1] + 1] for run in runs], axis=2)


def _ratio(signal: Signal) -> Fraction:
    return RATE_HZ / Fraction(signal.rate).limit_denominator(100)


def _resampled(signal: Signal, start: int, stop: int) -> NDArray[np.float32]:
    """Samples `start` to `stop` at 256 Hz, equal to those of resampling the whole recording."""
    up, down = _ratio(signal).as_integer_ratio()
    if up == down:
        return signal.read(start, stop)
    from scipy.signal import resample_poly

    # Whole periods of the ratio, with a second to spare on each side for the filter.
    first, last = max(0, (start - RATE_HZ) // up), -(-(stop + RATE_HZ) // up)
    piece = resample_poly(signal.read(first * down, last * down), up, down, axis=1, padtype="edge")
    return np.asarray(piece[:, start - first * up : stop - first * up], dtype=np.float32)
