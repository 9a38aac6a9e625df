"""Simulated brains, already registered. With age the ventricles grow and the cortex thins."""

import csv
from pathlib import Path

import nibabel as nib
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from kdbench.files import atomic
from kdbench_suites.brain_age.grid import FIELD_OF_VIEW_MM, grid_shape
from kdbench_suites.brain_age.scans import SIMULATED_MARK

VOXEL_MM = 4
FLUID, GREY, WHITE = 0.15, 0.6, 1.0
# How far anatomy runs ahead of or behind the calendar, which no model can know.
INDIVIDUAL_YEARS = 3


def simulate_cohort(folder: Path, subjects: int) -> Path:
    """Write the volumes and their table, unless they are there. Every tenth subject returns."""
    table = folder / f"simulated-{subjects}.csv"
    if table.exists():
        return table
    rows = []
    for number in range(subjects):
        chance = np.random.default_rng(number)
        first_age, offset = chance.uniform(20, 85), chance.normal(0, INDIVIDUAL_YEARS)
        for visit in range(1 if number % 10 else 2):
            age, name = round(first_age + 2 * visit, 1), f"sim-{number:03}_visit-{visit + 1}.nii"
            _save(_brain(number, visit, age + offset), folder / name)
            rows.append([name, age, f"sim-{number:03}", "AB"[number % 2]])
    with atomic(table) as partial, partial.open("w", newline="") as file:
        csv.writer(file).writerows([["path", "age", "subject", "site"], *rows])
    return table


def _brain(subject: int, visit: int, age: float) -> NDArray[np.float64]:
    shape = grid_shape(VOXEL_MM)
    anatomy = np.random.default_rng([subject, 1])
    axes = [np.linspace(-mm / 2, mm / 2, n) for mm, n in zip(FIELD_OF_VIEW_MM, shape, strict=True)]
    x, y, z = np.meshgrid(*axes, indexing="ij")
    wear = (age - 20) / 65
    width, length, height = np.array([70, 88, 66]) * anatomy.normal(1, 0.02, 3)
    radius = np.sqrt((x / width) ** 2 + (y / length) ** 2 + (z / height) ** 2)
    folds = ndimage.gaussian_filter(anatomy.normal(size=shape), 1.2)
    folds /= folds.std()

    tissue = np.where(radius + 0.04 * folds > 0.68 + 0.14 * wear, GREY, WHITE)
    tissue[(radius > 0.8) & (np.abs(folds) < 0.1 + 0.4 * wear)] = FLUID
    ventricles = np.sqrt(((np.abs(x) - 13) / 7) ** 2 + (y / 24) ** 2 + ((z - 6) / 8) ** 2)
    tissue[ventricles < (0.9 + 0.8 * wear) * anatomy.normal(1, 0.04)] = FLUID

    scanner = np.random.default_rng([subject, 2, visit])
    image = ndimage.gaussian_filter(tissue, 0.5) + scanner.normal(0, 0.05, shape)
    brain = radius < 1
    return np.asarray(np.where(brain, (image - image[brain].mean()) / image[brain].std(), 0))


def _save(volume: NDArray[np.float64], path: Path) -> None:
    image = nib.Nifti1Image(volume.astype(np.float32), np.diag([VOXEL_MM] * 3 + [1.0]))
    image.header["descrip"] = SIMULATED_MARK
    with atomic(path) as partial:
        nib.save(image, partial)
