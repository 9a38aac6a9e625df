import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from sklearn.linear_model import Ridge as ReferenceRidge

from kdbench_suites.brain_age import volumes
from kdbench_suites.brain_age.floors import Ridge
from kdbench_suites.brain_age.preprocessing.raw import _template
from kdbench_suites.brain_age.settings import Augmentation, Data

SHAPE = (24, 28, 24)


def part_of(arrays, folder, ages=None, device="cpu", crop_mm=0, **augmentation):
    folder.mkdir(exist_ok=True)
    files = [folder / f"{number}.npy" for number in range(len(arrays))]
    for file, array in zip(files, arrays, strict=True):
        np.save(file, array)
    ages = [40] * len(arrays) if ages is None else list(ages)
    return volumes.Volumes(
        files,
        ages,
        Data(voxel_mm=8, crop_mm=crop_mm),
        Augmentation(**augmentation),
        torch.device(device),
    )


def noise_volumes(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, *SHAPE)).astype(np.float16)


def test_the_augmentation_is_scipys_rigid_motion(tmp_path, device):
    [volume] = noise_volumes(1)
    signed = np.array([1, -0.5, 0.3, 1, -1, 0.4, 0])
    noise = torch.tensor((signed[None] + 1) / 2, dtype=torch.float32, device=device)
    moved = part_of([volume], tmp_path, device=device).augmented(
        torch.tensor([0], device=device), noise
    )

    # The noise lists the array's axes backwards. At 8 mm, 10 mm are 1.25 voxels.
    matrix = Rotation.from_euler("XYZ", 10 * signed[:3], degrees=True).as_matrix()[::-1, ::-1]
    centre, shift = (np.array(SHAPE) - 1) / 2, 1.25 * signed[3:6][::-1]
    expected = ndimage.affine_transform(
        volume.astype(float), matrix, centre - matrix @ centre + shift, order=1, mode="nearest"
    )
    assert np.abs(moved[0, 0].cpu().numpy() - expected).max() < 1e-3


def test_the_mirror_swaps_left_and_right(tmp_path):
    arrays = noise_volumes(2)
    part = part_of(arrays, tmp_path, rotation_degrees=0, shift_mm=0, mirror=True)
    moved = part.augmented(torch.arange(2), torch.tensor([[0.1] * 7, [0.9] * 7]))[:, 0].numpy()
    assert np.abs(moved - [arrays[0, ::-1], arrays[1]]).max() < 1e-3


def test_nearest_neighbours_shift_without_blur(tmp_path):
    arrays = noise_volumes(1)
    part = part_of(arrays, tmp_path, rotation_degrees=0, interpolation="nearest")
    moved = part.augmented(torch.arange(1), torch.tensor([[0.5] * 5 + [0.99, 0.5]]))
    assert np.array_equal(moved[0, 0, :-1], arrays[0, 1:])


def test_the_largest_crop_keeps_the_whole_template_brain(tmp_path):
    brain = _template()[1]
    assert brain[8:-8, 8:-8, 8:-8].sum() == brain.sum()
    arrays = noise_volumes(1)
    cropped = part_of(arrays, tmp_path, crop_mm=16).inputs(torch.arange(1))
    assert np.array_equal(cropped[:, 0], arrays[:, 2:-2, 2:-2, 2:-2])


def test_a_part_too_large_for_memory_gives_the_same_batches(tmp_path, monkeypatch):
    arrays = noise_volumes(3)
    monkeypatch.setattr("kdbench.training.batches.RESIDENT_CPU_BYTES", 0)
    assert np.array_equal(
        part_of(arrays, tmp_path).inputs(torch.tensor([2, 0]))[:, 0], arrays[[2, 0]]
    )


@pytest.mark.parametrize(("voxel_mm", "blocks"), [(8, (1, 1, 1)), (100, (12, 14, 12))])
def test_ridge_is_scikit_learns_with_the_best_penalty(tmp_path, voxel_mm, blocks, monkeypatch):
    monkeypatch.setattr("kdbench_suites.brain_age.floors.BLOCK_SCANS", 7)
    ages = np.random.default_rng(1).uniform(20, 80, 40).round()
    arrays = noise_volumes(40) + (ages[:, None, None, None] * np.linspace(0, 0.002, 24)).astype(
        np.float16
    )
    train = part_of(arrays[:30], tmp_path / "train", ages[:30])
    validation = part_of(arrays[30:], tmp_path / "validation", ages[30:])
    floor = Ridge(voxel_mm=voxel_mm)
    predicted = floor.predict(floor.fit(train, validation), validation).numpy()

    split = [
        size for side, block in zip(SHAPE, blocks, strict=True) for size in (side // block, block)
    ]
    voxels = arrays.astype(float).reshape(40, *split).mean(axis=(2, 4, 6)).reshape(40, -1)
    scale = voxels[:30].var(axis=0).sum() * 30 / min(voxels[:30].shape)
    candidates = [
        ReferenceRidge(penalty * scale).fit(voxels[:30], ages[:30]).predict(voxels[30:])
        for penalty in np.logspace(-4, 2, 13)
    ]
    best = min(candidates, key=lambda candidate: np.abs(candidate - ages[30:]).mean())
    assert predicted == pytest.approx(best, abs=1e-3)
