"""Windows of prepared spectra as batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from kdbench.training.batches import StoredBatches, each_input
from kdbench_suites.seizure.frames import WINDOW_FRAMES

# In log units, where real spectra vary by 0.6 or more. A flat channel is not blown up past this.
SMALLEST_SPREAD = 0.1
# For each part. A process may often hold only 256 in all.
OPEN_FILES = 48


@dataclass(frozen=True)
class WindowList:
    """Where each window lies. All but the last two have an item for each."""

    arrays: Sequence[Path]
    first_frames: Sequence[int]
    times: Sequence[int]
    targets: Sequence[float]
    frequencies: Sequence[int]
    present: Sequence[bool] | None = None


class Spectrograms(StoredBatches):
    """Inputs are (18 channels, 59 frames, 114 frequencies)."""

    def __init__(self, windows: WindowList, device: torch.device) -> None:
        self.windows = windows
        self._frames = lru_cache(OPEN_FILES)(partial(np.load, mmap_mode="r"))
        super().__init__(windows.targets, device)
        if windows.present is not None:
            self.present = torch.tensor(windows.present, device=device)

    def read(self, index: int) -> Tensor:
        first = self.windows.first_frames[index]
        frames = self._frames(self.windows.arrays[index])[first : first + WINDOW_FRAMES]
        return torch.from_numpy(np.array(frames)).transpose(0, 1)

    def scaling(self) -> tuple[Tensor, Tensor]:
        """For each channel and frequency."""
        moments = [
            torch.stack([inputs.mean(dim=2), inputs.square().mean(dim=2)]).double().sum(dim=1)
            for inputs in each_input(self, 16)
        ]
        mean, square = torch.stack(moments).sum(dim=0)[:, :, None] / len(self)
        return mean.float(), (square - mean**2).clamp(min=SMALLEST_SPREAD**2).sqrt().float()

    def order(self, generator: torch.Generator) -> Tensor:
        """All of the rarer class, and as many of the other, drawn afresh in each epoch."""
        shuffled = torch.randperm(len(self), generator=generator)
        positive = torch.tensor(self.windows.targets)[shuffled] == 1
        count = min(int(positive.sum()), int((~positive).sum()))
        drawn = torch.cat([shuffled[positive][:count], shuffled[~positive][:count]])
        return drawn[torch.randperm(len(drawn), generator=generator)]
