from functools import cache

import nibabel as nib
import numpy as np
import pytest
import torch
from deepbet import BrainExtraction
from scipy import ndimage

from kdbench.hashing import file_digest
from kdbench.runner.preparation import Preparation
from kdbench.runner.suite import load_suite
from kdbench_suites.brain_age.preprocessing.cache import CachedScan
from kdbench_suites.brain_age.preprocessing.raw import preprocess
from kdbench_suites.brain_age.preprocessing.resampling import to_grid
from kdbench_suites.brain_age.preprocessing.skull import _extractor, brain_mask
from kdbench_suites.brain_age.scans import read_scan


@cache
def preprocessed(path):
    return preprocess(read_scan(path))


def report_of(path, folder):
    cached = CachedScan(path, {path: file_digest(path)}, False, folder)
    cached.prepare(4)
    return cached.report(4)


def one(folder, pattern):
    return next(folder.glob(pattern))


def test_the_brain_mask_matches_an_independent_segmentation(real_data):
    for reference in sorted((real_data / "mri-scans/ixi-hh-segmentations").glob("*.nii.gz"))[:2]:
        mask = brain_mask(read_scan(one(real_data / "ixi-hh", f"{reference.name[:6]}*")))
        truth = ndimage.binary_fill_holes(read_scan(reference).voxels > 0)
        assert 2 * (mask & truth).sum() / (mask.sum() + truth.sum()) > 0.95


def test_the_optimised_stripper_is_deepbets():
    volume = torch.rand(1, 1, 64, 64, 64, generator=torch.Generator().manual_seed(0))
    plain = BrainExtraction(no_gpu=True)
    for name in ("model", "bbox_model"):
        with torch.no_grad():
            found, expected = (getattr(own, name)(volume) for own in (_extractor(), plain))
        assert (found - expected).abs().max() < 1e-3


@pytest.mark.parametrize(
    "pattern", ["ixi-hh/IXI567*", "mri-scans/IXI533*", "mri-scans/fcon1000/**/*.nii.gz"]
)
def test_a_real_scan_lands_on_the_template_z_scored(real_data, pattern):
    registered = preprocessed(min(real_data.glob(pattern)))
    brain = registered.volume[registered.volume != 0]
    assert registered.volume.shape == (96, 112, 96)
    assert (brain.mean(), brain.std()) == pytest.approx((0, 1), abs=1e-3)
    assert registered.dice > 0.93
    assert registered.correlation > 0.45


def test_another_orientation_gives_the_same_volume(real_data, tmp_path):
    path = one(real_data, "ixi-hh/IXI567*")
    nib.save(
        nib.load(path).as_reoriented(np.array([[1, -1], [2, 1], [0, -1]])), tmp_path / "turned.nii"
    )
    assert np.array_equal(preprocessed(tmp_path / "turned.nii").volume, preprocessed(path).volume)


def test_a_header_that_lies_about_orientation_is_caught(real_data, tmp_path):
    scan = read_scan(min(real_data.glob("mri-scans/fcon1000/**/*.nii.gz")))
    nib.save(
        nib.Nifti1Image(scan.voxels[:, ::-1], np.diag([*scan.spacing, 1])), tmp_path / "wrong.nii"
    )
    assert report_of(tmp_path / "wrong.nii", tmp_path)["problem"].startswith("registers badly")


@pytest.mark.parametrize("kind", ["inverted as in a T2", "segmentation"])
def test_another_modality_is_caught(kind, real_data, tmp_path):
    path = min(real_data.glob("mri-scans/ixi-hh-segmentations/*.nii.gz"))
    if kind != "segmentation":
        t1 = nib.load(min(real_data.glob("mri-scans/fcon1000/**/*.nii.gz")))
        voxels, path = t1.get_fdata(), tmp_path / "t2.nii"
        brightest = np.percentile(voxels[voxels > 0], 99)
        inverted = (1.2 * brightest - voxels.clip(max=brightest)) * (voxels > 0)
        nib.save(nib.Nifti1Image(inverted, t1.affine), path)
    assert "check that it is a T1" in report_of(path, tmp_path)["problem"]


def test_very_large_ventricles_are_no_reason_to_leave_a_scan_out(real_data, tmp_path):
    assert "problem" not in report_of(one(real_data, "ixi-hh/IXI175*"), tmp_path)


def test_a_coarser_grid_averages_blocks():
    volume = np.random.default_rng(0).normal(size=(96, 112, 96))
    blocks = volume.reshape(48, 2, 56, 2, 48, 2).mean(axis=(1, 3, 5))
    for spacing in (2, 1):  # An array without a header has steps of 1.
        assert to_grid(volume, np.full(3, spacing), 4) == pytest.approx(blocks, abs=1e-5)


def test_another_standard_space_is_padded_and_not_stretched():
    volume = np.pad(np.ones((70, 90, 70)), [(10, 11), (10, 9), (10, 11)])
    on_grid = to_grid(volume, np.full(3, 2), 2)
    assert on_grid.shape == (96, 112, 96)
    assert [side.stop - side.start for side in ndimage.find_objects(on_grid.astype(int))[0]] == [
        70,
        90,
        70,
    ]


def test_bad_scans_are_named_and_only_changed_ones_are_prepared_again(tmp_path, capsys):
    def save(name, seed):
        volume = np.random.default_rng(seed).normal(size=(24, 28, 24))
        nib.save(nib.Nifti1Image(volume, np.eye(4)), tmp_path / name)

    def prepare():
        task = load_suite("brain-age-demo").task
        return task.prepare([tmp_path / "t.csv"], Preparation(tmp_path / "cache", 1)).set_index(
            "sample"
        )

    names = ["a.nii", "b.nii", "copy.nii.gz", "cut.nii", "nan.nii"]
    for name, seed in zip(names, [0, 1, 0, 2, 3], strict=True):
        save(name, seed)
    (tmp_path / "cut.nii").write_bytes((tmp_path / "cut.nii").read_bytes()[:2000])
    nib.save(nib.Nifti1Image(np.full((24, 28, 24), np.nan), np.eye(4)), tmp_path / "nan.nii")
    (tmp_path / "t.csv").write_text("path,age\n" + "".join(f"{name},40\n" for name in names))

    before = prepare()
    said = capsys.readouterr().err
    assert before.index.tolist() == ["a", "b"]
    for line in ("copy: a copy of a", "cut: unreadable", "nan: it is blank"):
        assert f"Left out {line}" in said
    assert "nan.nii: it is blank" in said.partition("Contact sheet")[0]
    assert list((tmp_path / "cache").glob("contact-sheet-*.png"))

    written = before.loc["a", "array"].stat().st_mtime_ns
    save("b.nii", 9)
    after = prepare()
    assert (after["digest"] != before["digest"]).tolist() == [False, True]
    assert after.loc["a", "array"].stat().st_mtime_ns == written
