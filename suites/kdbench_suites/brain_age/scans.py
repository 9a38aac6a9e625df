"""Reading scan files: NIfTI, Analyze, MGH, and NumPy arrays."""

import math
import re
from collections.abc import Sequence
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
# OASIS-1 and OASIS-2 keep no true orientation in their headers. These are where their axes point.
KNOWN_AXES = {
    re.compile(r"OAS1_\d{4}_MR\d_[^/]*_t88_(masked_)?gfc\.(hdr|img)$"): "LAS",
    re.compile(r"OAS1_\d{4}_MR\d_[^/]*(_anon|_sbj_111)\.(hdr|img)$"): "ASL",
    re.compile(r"OAS2_\d{4}_MR\d/(RAW/)?mpr-\d\.nifti\.(hdr|img)$"): "ASL",
}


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


def known_axes(path: Path) -> str:
    return next((axes for name, axes in KNOWN_AXES.items() if name.search(path.as_posix())), "")


def read_header(path: Path) -> Header:
    if not all(file.is_file() for file in files_of(path)):
        raise UnusableFile("file not found")
    with reading():
        image = _open(path)
        header = getattr(image, "header", None)
        shape = _volume_shape(image.shape)
        if known_axes(path):
            return Header(shape, oriented=True, simulated=False)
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
        if axis_codes := known_axes(path):
            affine = _affine(axis_codes, image.header.get_zooms()[:3])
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


def _affine(axis_codes: str, spacing: Sequence[float]) -> NDArray[np.float64]:
    affine = np.diag([0.0, 0, 0, 1])
    for axis, (towards, sign) in enumerate(nib.orientations.axcodes2ornt(axis_codes)):
        affine[int(towards), axis] = sign * spacing[axis]
    return affine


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
