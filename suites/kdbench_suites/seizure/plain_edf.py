"""The usual kind of EDF file, read as its 16-bit integers, which is quicker than MNE."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

BLOCK = 256
# The fields of the first block that MNE does not pass on. BDF has the same.
IDENTITY, SUBTYPE = slice(8, 168), slice(192, 236)
RECORDS, RECORD_SECONDS, CHANNELS = slice(236, 244), slice(244, 252), slice(252, 256)
# The header has each of these fields for all channels in turn, in so many bytes.
FIELDS = {
    "label": 16,
    "transducer": 80,
    "unit": 8,
    "physical_low": 8,
    "physical_high": 8,
    "digital_low": 8,
    "digital_high": 8,
    "filter": 80,
    "samples": 8,
}


@dataclass(frozen=True)
class PlainEDF:
    path: Path
    # For each channel, in each record.
    samples: int
    # From a record's channels to the wanted ones in µV: (wanted, channels) and (wanted, 1).
    gains: NDArray[np.float32]
    offsets: NDArray[np.float32]

    @classmethod
    def of(cls, path: Path, matrix: NDArray[np.float64]) -> "PlainEDF | None":
        """None unless it holds the matrix's channels alone, at one rate, and the needed in µV."""
        if path.suffix.lower() != ".edf":
            return None
        needed = matrix.any(axis=0)
        try:
            with path.open("rb") as file:
                count = int(file.read(BLOCK)[CHANNELS])
                fields = {
                    n: np.frombuffer(file.read(w * count), f"S{w}") for n, w in FIELDS.items()
                }
            [samples] = set(fields["samples"].astype(int))
            if count != matrix.shape[1] or set(np.char.strip(fields["unit"][needed])) != {b"uV"}:
                return None
            low, high, least, most = (fields[n][needed].astype(float) for n in list(FIELDS)[3:7])
        except ValueError:
            return None
        if not ((most > least) & (high != low)).all():
            return None
        gain, gains = (high - low) / (most - least), np.zeros(matrix.shape, np.float32)
        gains[:, needed] = matrix[:, needed] * gain
        offsets = matrix[:, needed] @ (low - gain * least)
        return cls(path, int(samples), gains, offsets[:, None].astype(np.float32))

    def read(self, start: int, stop: int) -> NDArray[np.float32]:
        import torch

        channels = self.gains.shape[1]
        first, last = start // self.samples, -(-stop // self.samples)
        size = channels * self.samples
        position = BLOCK * (channels + 1) + 2 * size * first
        records = np.fromfile(self.path, "<i2", size * (last - first), offset=position)
        stored = records.reshape(-1, channels, self.samples).swapaxes(0, 1)
        values = stored.astype(np.float32, order="C").reshape(channels, -1)
        # NumPy's product would start threads of its own beside those that prepare recordings.
        signal = torch.addmm(*map(torch.from_numpy, (self.offsets, self.gains, values))).numpy()
        return signal[:, start - first * self.samples : stop - first * self.samples]
