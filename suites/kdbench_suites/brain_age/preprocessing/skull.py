"""Skull stripping, with deepbet (Fisch et al. 2024)."""

import warnings
from functools import cache
from typing import Any

import nibabel as nib
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from kdbench.errors import UnusableFile
from kdbench_suites.brain_age.scans import Scan

# A brain fills 1 to 1.9 litres, and a head over 3.
LARGEST_BRAIN_LITRES = 2.3
SMALLEST_BRAIN_LITRES = 0.5


def brain_mask(scan: Scan) -> NDArray[np.bool_]:
    """Where the brain is. A scan that is already stripped keeps its own outline."""
    mask = scan.voxels != scan.voxels[0, 0, 0]
    if litres(mask, scan) <= LARGEST_BRAIN_LITRES:
        mask = ndimage.binary_fill_holes(mask)
    if litres(mask, scan) > LARGEST_BRAIN_LITRES:
        mask = _strip(scan)
    if not SMALLEST_BRAIN_LITRES <= litres(mask, scan) <= LARGEST_BRAIN_LITRES:
        raise UnusableFile(
            f"no plausible brain: it would fill {litres(mask, scan):.2f} litres; "
            "check the voxel size and orientation in its header"
        )
    return np.asarray(mask)


def litres(mask: NDArray[np.bool_], scan: Scan) -> float:
    return float(np.count_nonzero(mask) * scan.spacing.prod() / 1e6)


def _strip(scan: Scan) -> NDArray[np.bool_]:
    image = nib.Nifti1Image(scan.voxels, np.diag([*scan.spacing, 1]))
    try:
        _, mask, _ = _extractor().run(image)
    except (AssertionError, ValueError) as error:  # How deepbet says that it found nothing.
        raise UnusableFile("no brain found in it") from error
    return np.asarray(mask.dataobj, dtype=bool)


@cache
def _extractor() -> Any:
    import torch
    from deepbet import BrainExtraction

    with warnings.catch_warnings():
        # deepbet's weights come only as TorchScript, which a user can do nothing about.
        warnings.filterwarnings("ignore", r"`torch\.jit\.")
        extractor = BrainExtraction(no_gpu=True)
        # This keeps the maps in oneDNN's layout between layers, and pools them there.
        for network in (extractor.model, extractor.bbox_model):
            network.forward = torch.jit.optimize_for_inference(network).forward
    return extractor
