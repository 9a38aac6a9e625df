"""Reading scan files: NIfTI, Analyze, MGH, and NumPy arrays."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.typing import NDArray

from kdbench.errors import UnusableFile, reading

SUFFIXES = (".nii.gz", ".nii", ".mgz", ".img", ".hdr", ".npy")
MAX_VOXELS = 512**3
MIN_SIDE = 8
# Kept in the NIfTI description, so that the label follows the files wherever they are copied.
SIMULATED_MARK = b"simulated by kdbench"


@dataclass(frozen=True)
class Header:
    shape: tuple[int, ...]
    oriented: bool
    simulated: bool


@dataclass(frozen=True)
class Scan:
    """Voxels with axes towards the right, front and top, and their steps in mm as columns."""

    voxels: NDArray[np.float32]
    axes: NDArray[np.float64]

    @property
    def spacing(self) -> NDArray[np.float64]:
        return np.asarray(np.linalg.norm(self.axes, axis=0))


def without_suffix(name: str) -> str:
    return next((name[: -len(end)] for end in SUFFIXES if name.lower().endswith(end)), name)


def files_of(path: Path) -> list[Path]:
    """The files that hold a scan: two for a header and image pair, else one."""
    if path.suffix in (".img", ".hdr"):
        return [path.with_suffix(".hdr"), path.with_suffix(".img")]
    return [path]


def read_header(path: Path) -> Header:
    if not all(file.is_file() for file in files_of(path)):
        raise UnusableFile("file not found")
    with reading():
        image = _open(path)
        header = getattr(image, "header", None)
        shape = _volume_shape(image.shape)
        if isinstance(header, nib.Nifti1Header):
            oriented = bool(header["sform_code"] or header["qform_code"])
            return Header(shape, oriented, header["descrip"].item() == SIMULATED_MARK)
        return Header(shape, isinstance(image, nib.MGHImage), simulated=False)


def read_scan(path: Path) -> Scan:
    """The same scan gives the same result in whichever orientation it is stored."""
    with reading():
        image = _open(path)
        shape = _volume_shape(image.shape)
        stored, affine = (
            (image, np.eye(4)) if isinstance(image, np.ndarray) else (image.dataobj, image.affine)
        )
        if stored.dtype.kind not in "iuf":
            raise UnusableFile("its voxels are not real numbers")
        orientation = nib.io_orientation(affine)
        voxels = nib.apply_orientation(np.asarray(stored).reshape(shape), orientation)
        axes = (affine @ nib.orientations.inv_ornt_aff(orientation, shape))[:3, :3]
    # Some tools write NaN outside the brain.
    voxels = np.nan_to_num(voxels.astype(np.float32, order="C"), nan=0, posinf=0, neginf=0)
    if voxels.min() == voxels.max():
        raise UnusableFile("it is blank: every voxel has the same value, or none")
    # Rounding hides the noise that a header picks up when a scan is saved another way round.
    return Scan(voxels, axes.round(4))


def _open(path: Path) -> Any:
    return np.load(path, mmap_mode="r") if path.suffix.lower() == ".npy" else nib.load(path)


def _volume_shape(stored: tuple[int, ...]) -> tuple[int, ...]:
    shape = tuple(int(side) for side in stored if side != 1)
    described = "×".join(map(str, stored))
    if len(shape) != 3 or min(shape) < MIN_SIDE:
        raise UnusableFile(f"not one 3D volume: its shape is {described}")
    if math.prod(shape) > MAX_VOXELS:
        raise UnusableFile(f"too large: {described} is past the limit of 512³ voxels")
    return shape
