"""Bringing a registered volume to the suite's grid."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from kdbench.errors import UnusableFile
from kdbench_suites.brain_age.grid import FIELD_OF_VIEW_MM, grid_shape

# The longest side of any image in a standard space lies in this range.
PLAUSIBLE_EXTENT_MM = (150, 320)
# The field of view at 0.3 mm has a few less.
MOST_PADDED_VOXELS = 320_000_000


def to_grid(
    voxels: NDArray[np.floating], spacing: NDArray[np.float64], voxel_mm: float
) -> NDArray[np.float32]:
    """Pad or crop about the centre to the field of view, then resample."""
    shape, field = np.array(voxels.shape), np.array(FIELD_OF_VIEW_MM)
    if not PLAUSIBLE_EXTENT_MM[0] <= (shape * spacing).max() <= PLAUSIBLE_EXTENT_MM[1]:
        # Arrays carry no voxel size, and scripts often save a placeholder of 1.
        spacing = np.full(3, (field / shape).min())
    if (field / spacing).prod() > MOST_PADDED_VOXELS:
        steps = "×".join(f"{step:g}" for step in spacing)
        raise UnusableFile(f"its voxel size of {steps} mm is too fine to be true")
    missing = np.round(field / spacing).astype(int) - shape
    sides = [int(side) for extra in missing[::-1] for side in (extra // 2, extra - extra // 2)]
    volume = torch.from_numpy(voxels.astype(np.float32))[None, None]
    volume = functional.pad(volume, sides, value=float(voxels[0, 0, 0]))
    target = grid_shape(voxel_mm)
    # Averaging whole blocks, after interpolating to a multiple of the grid, keeps out aliasing.
    blocks = [-(-side // wanted) for side, wanted in zip(volume.shape[2:], target, strict=True)]
    multiple = [block * wanted for block, wanted in zip(blocks, target, strict=True)]
    volume = functional.interpolate(volume, multiple, mode="trilinear")
    return np.asarray(functional.avg_pool3d(volume, blocks)[0, 0].numpy())
