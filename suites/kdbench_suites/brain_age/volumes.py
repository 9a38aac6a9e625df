"""Prepared volumes as batches, rotated and shifted on the training device."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from kdbench.training.batches import StoredBatches
from kdbench_suites.brain_age.settings import Augmentation, Data


class Volumes(StoredBatches):
    def __init__(
        self,
        files: Sequence[Path],
        ages: Sequence[float],
        data: Data,
        augmentation: Augmentation,
        device: torch.device,
    ) -> None:
        self.files, self.data, self.augmentation = files, data, augmentation
        super().__init__(ages, device)
        moves = augmentation.rotation_degrees or augmentation.shift_mm or augmentation.mirror
        # Three angles, three shifts and the mirror.
        self.noise_width = 7 if moves else 0
        # grid_sample lists coordinates from the last axis to the first.
        self._half_extent_mm = (
            torch.tensor(self.input_shape[:0:-1], device=device) * data.voxel_mm / 2
        )

    def read(self, index: int) -> Tensor:
        margin = self.data.crop_mm // self.data.voxel_mm
        inner = slice(margin, -margin or None)
        return torch.from_numpy(np.load(self.files[index]))[None, inner, inner, inner]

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
        mode = "bilinear" if settings.interpolation == "linear" else "nearest"
        # A grid is three times its volume's size, and each of a CPU's threads takes one volume.
        count = torch.get_num_threads() if volumes.is_cpu else len(volumes)
        for own, moves in zip(volumes.split(count), motion.split(count), strict=True):
            grid = _grid(moves, volumes.shape[2:])
            own.copy_(functional.grid_sample(own, grid, mode, "border", align_corners=False))
        return volumes


def _grid(motion: Tensor, shape: Sequence[int]) -> Tensor:
    """That of `affine_grid`, as a sum over the axes, which writes it only once."""
    grid = motion[:, :, 3, None, None, None]
    for axis, side in enumerate(shape):
        centres = (2 * torch.arange(side, device=motion.device) + 1) / side - 1
        along = centres.view([side if other == axis else 1 for other in range(3)])
        grid = grid + motion[:, :, 2 - axis, None, None, None] * along
    return grid.movedim(1, -1)


def _rotation(angles: Tensor) -> Tensor:
    """(batch, 3) angles about each axis in turn, to (batch, 3, 3)."""
    turns = torch.eye(3, device=angles.device).repeat(3, len(angles), 1, 1)
    for axis, angle in enumerate(angles.T):
        first, second = (axis + 1) % 3, (axis + 2) % 3
        turns[axis, :, first, first] = turns[axis, :, second, second] = angle.cos()
        turns[axis, :, first, second], turns[axis, :, second, first] = -angle.sin(), angle.sin()
    return turns[0] @ turns[1] @ turns[2]
