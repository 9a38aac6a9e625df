"""A raw T1 scan to MNI space: skull stripping, N4, affine registration, z-score."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from kdbench.errors import UnusableFile
from kdbench_suites.brain_age.grid import FIRST_VOXEL_MM, FULL_VOXEL_MM, grid_shape
from kdbench_suites.brain_age.preprocessing.skull import brain_mask
from kdbench_suites.brain_age.scans import Scan

BIAS_FIELD_VOXEL_MM = 6
REGISTRATION_VOXELS_MM = (8, 4)
BRAIN_RADIUS_MM = 40
MARGIN_MM = 16
FWHM_PER_SIGMA = 2.355


@dataclass(frozen=True)
class Registered:
    """A z-scored 96×112×96 volume, and how well its outline and contrast fit the template."""

    volume: NDArray[np.float32]
    dice: float
    correlation: float


def preprocess(scan: Scan) -> Registered:
    # Threads sum in varying order, and the same scan must always give the same array.
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    mask = brain_mask(scan)
    box = tuple(
        slice(max(side.start - margin, 0), side.stop + margin)
        for side, margin in zip(
            ndimage.find_objects(mask.astype(np.uint8))[0],
            (MARGIN_MM / scan.spacing).astype(int),
            strict=True,
        )
    )
    voxels, mask = scan.voxels[box], mask[box]
    # N4 takes logarithms, so intensities have to be positive.
    voxels = np.where(mask, voxels - voxels[mask].min(initial=0), 0)
    outline = _image(mask, scan.axes)
    try:
        brain = _blur_to_grid(_correct_bias(_image(voxels / voxels.max(), scan.axes), outline))
        transform = _register(brain, outline)
    except RuntimeError as error:
        raise UnusableFile("registers badly: it could not be aligned at all") from error

    template, template_mask = _template()
    volume = _array(sitk.Resample(brain, template, transform))
    inside = _array(sitk.Resample(outline, template, transform)) >= 0.5
    shared = inside & template_mask
    core = ndimage.binary_erosion(shared, iterations=2)
    if not core.any() or volume[core].std() == 0:
        raise UnusableFile("registers badly: it shares no structure with the template")
    scores = (volume - volume[inside].mean()) / volume[inside].std()
    return Registered(
        volume=np.where(inside, scores, 0).astype(np.float32),
        dice=float(2 * shared.sum() / (inside.sum() + template_mask.sum())),
        correlation=float(np.corrcoef(volume[core], _array(template)[core])[0, 1]),
    )


def _correct_bias(brain: Any, outline: Any) -> Any:
    """N4 (Tustison et al. 2010). The field is smooth, so a coarse copy is enough to fit it."""
    coarse = _shrink(brain, BIAS_FIELD_VOXEL_MM)
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetMaximumNumberOfIterations([30, 30, 30])
    n4.Execute(coarse, (_shrink(outline, BIAS_FIELD_VOXEL_MM) > 0.99) & (coarse > 0))
    return brain * sitk.Exp(-n4.GetLogBiasFieldAsImage(brain))


def _blur_to_grid(image: Any) -> Any:
    """Remove detail that 2 mm cannot hold, which would alias and differ between scanners."""
    widths = np.sqrt(np.maximum(FULL_VOXEL_MM**2 - np.square(image.GetSpacing()), 0))
    sigmas = widths / FWHM_PER_SIGMA / image.GetSpacing()
    blurred = sitk.GetImageFromArray(ndimage.gaussian_filter(_array(image), sigmas).T)
    blurred.CopyInformation(image)
    return blurred


def _register(brain: Any, outline: Any) -> Any:
    """The affine map from the template to the brain, started from its centre and size."""
    template, template_mask = _template()
    affine = sitk.AffineTransform(
        sitk.CenteredTransformInitializer(
            _in_radii(template),
            _in_radii(brain),
            sitk.AffineTransform(3),
            sitk.CenteredTransformInitializerFilter.MOMENTS,
        )
    )
    size = _array(outline).sum() * np.prod(outline.GetSpacing())
    scale = (size / (template_mask.sum() * FULL_VOXEL_MM**3)) ** (1 / 3)
    affine.SetMatrix((np.eye(3) * scale).ravel().tolist())
    for voxel_mm in REGISTRATION_VOXELS_MM:
        registration = sitk.ImageRegistrationMethod()
        registration.SetMetricAsCorrelation()
        registration.SetInterpolator(sitk.sitkLinear)
        registration.SetOptimizerAsRegularStepGradientDescent(
            learningRate=voxel_mm / 4 / BRAIN_RADIUS_MM,
            minStep=voxel_mm / 100 / BRAIN_RADIUS_MM,
            numberOfIterations=100,
            relaxationFactor=0.7,
            gradientMagnitudeTolerance=1e-12,
        )
        registration.SetInitialTransform(affine, inPlace=True)
        registration.Execute(*(_in_radii(_shrink(image, voxel_mm)) for image in (template, brain)))
    affine.SetCenter(np.multiply(affine.GetCenter(), BRAIN_RADIUS_MM).tolist())
    affine.SetTranslation(np.multiply(affine.GetTranslation(), BRAIN_RADIUS_MM).tolist())
    return affine


def _in_radii(image: Any) -> Any:
    """In this unit, a step of the matrix moves the cortex as far as the same step of the shift.

    ITK sizes a step in raw parameters, whatever their scales, so in mm one can flip the brain.
    """
    scaled = sitk.Image(image)
    scaled.SetSpacing(np.divide(image.GetSpacing(), BRAIN_RADIUS_MM).tolist())
    scaled.SetOrigin(np.divide(image.GetOrigin(), BRAIN_RADIUS_MM).tolist())
    return scaled


def _shrink(image: Any, voxel_mm: float) -> Any:
    return sitk.BinShrink(image, [max(1, round(voxel_mm / step)) for step in image.GetSpacing()])


@cache
def _template() -> tuple[Any, NDArray[np.bool_]]:
    """nilearn's MNI152 brain (ICBM 2009a) and its mask, on the grid."""
    from nilearn.datasets import load_mni152_brain_mask, load_mni152_template

    grid = _image(np.zeros(grid_shape(FULL_VOXEL_MM)), np.eye(3) * FULL_VOXEL_MM, FIRST_VOXEL_MM)
    brain, mask = (
        _image(image.get_fdata(), image.affine[:3, :3], image.affine[:3, 3])
        for image in (load_mni152_template(resolution=1), load_mni152_brain_mask(resolution=1))
    )
    return sitk.Resample(_blur_to_grid(brain), grid), _array(sitk.Resample(mask, grid)) >= 0.5


def _image(voxels: NDArray[Any], axes: NDArray[Any], origin: Any = (0, 0, 0)) -> Any:
    """Brain and template are both given in RAS, so ITK's own LPS convention never matters."""
    spacing = np.linalg.norm(axes, axis=0)
    image = sitk.GetImageFromArray(voxels.T.astype(np.float32))
    image.SetSpacing(spacing.tolist())
    image.SetDirection((axes / spacing).ravel().tolist())
    image.SetOrigin([float(position) for position in origin])
    return image


def _array(image: Any) -> NDArray[np.float32]:
    return np.asarray(sitk.GetArrayFromImage(image).T)
