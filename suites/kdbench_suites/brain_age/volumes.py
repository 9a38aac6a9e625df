"""Prepared volumes as batches, rotated and shifted on the training device."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from kdbench.training.batches import Batches
from kdbench_suites.brain_age.grid import FIELD_OF_VIEW_MM
from kdbench_suites.brain_age.settings import Augmentation

# Larger parts are read from their files, where the system's cache serves all workers at once.
RESIDENT_CPU_BYTES = 1e9
RESIDENT_GPU_SHARE = 0.4


class Volumes(Batches):
    def __init__(
        self,
        files: Sequence[Path],
        ages: Sequence[float],
        augmentation: Augmentation,
        device: torch.device,
    ) -> None:
        self.files, self.augmentation = files, augmentation
        self.targets = torch.tensor(ages, dtype=torch.float32, device=device)
        first = self._read(0)
        self.input_shape = (1, *first.shape)
        # Three angles, three shifts and the mirror.
        moves = augmentation.rotation_degrees or augmentation.shift_mm or augmentation.mirror
        self.noise_width = 7 if moves else 0
        # grid_sample lists coordinates from the last axis to the first.
        self._half_extent_mm = torch.tensor(FIELD_OF_VIEW_MM[::-1], device=device) / 2
        self._resident = None
        if len(files) * first.nbytes <= _room(device):
            self._resident = torch.empty(len(files), *first.shape, dtype=first.dtype, device=device)
            for index in range(len(files)):
                self._resident[index] = self._read(index)

    def inputs(self, indices: Tensor) -> Tensor:
        if self._resident is not None:
            return self._resident[indices, None].float()
        volumes = torch.stack([self._read(index) for index in indices.tolist()])
        return volumes.to(indices.device)[:, None].float()

    def augmented(self, indices: Tensor, noise: Tensor) -> Tensor:
        volumes = self.inputs(indices)
        if not self.noise_width:
            return volumes
        signed, settings, extent = 2 * noise - 1, self.augmentation, self._half_extent_mm
        matrix = _rotation(signed[:, :3] * math.radians(settings.rotation_degrees))
        if settings.mirror:
            matrix[:, 2] *= torch.where(signed[:, 6:] < 0, -1, 1)
        # The grid runs from -1 to 1 along each axis, so a rigid motion is scaled by their lengths.
        shift = signed[:, 3:6, None] * settings.shift_mm
        motion = torch.cat([matrix * extent, shift], dim=2) / extent[:, None]
        grid = functional.affine_grid(motion, list(volumes.shape), align_corners=False)
        mode = "bilinear" if settings.interpolation == "linear" else "nearest"
        return functional.grid_sample(volumes, grid, mode, "border", align_corners=False)

    def _read(self, index: int) -> Tensor:
        return torch.from_numpy(np.load(self.files[index]))


def _room(device: torch.device) -> float:
    if device.type == "cuda":
        return RESIDENT_GPU_SHARE * torch.cuda.mem_get_info(device)[0]
    return RESIDENT_CPU_BYTES


def _rotation(angles: Tensor) -> Tensor:
    """(batch, 3) angles about each axis in turn, to (batch, 3, 3)."""
    turns = torch.eye(3, device=angles.device).repeat(3, len(angles), 1, 1)
    for axis, angle in enumerate(angles.T):
        first, second = (axis + 1) % 3, (axis + 2) % 3
        turns[axis, :, first, first] = turns[axis, :, second, second] = angle.cos()
        turns[axis, :, first, second], turns[axis, :, second, first] = -angle.sin(), angle.sin()
    return turns[0] @ turns[1] @ turns[2]
