"""Bad scans and recordings among good ones: each is named, and the rest are prepared."""

import gzip
import os
import pickle
import resource
from datetime import datetime

import nibabel as nib
import numpy as np
import pytest

from kdbench_suites.seizure.simulator import CHANNELS, simulate_patients, write_edf
from support import Trap, command

MEMORY_CAP_BYTES = 2 * 10**9
SHAPE = (24, 28, 24)
NOISE = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)


def nifti(voxels=NOISE, **fields):
    content = nib.Nifti1Image(voxels, np.diag([8.0, 8, 8, 1])).to_bytes()
    header = nib.Nifti1Header(content[:348])
    for name, value in fields.items():
        header[name] = value
    return header.binaryblock + content[348:]


def capped(*words):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP_BYTES,) * 2)

    # Arrow's own allocator reserves a gigabyte that it never touches.
    environment = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system"}
    result = command(*words, "--workers", 1, preexec_fn=cap, env=environment)
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr
    assert "Warning" not in result.stderr
    return result.stderr


def reason_for(name, said):
    [line] = [line for line in said.splitlines() if line.startswith("Left out") and name in line]
    return line.partition(": ")[2]


SCANS = {
    "empty.nii": (b"", "unreadable"),
    "hollow.nii.gz": (b"", "unreadable"),
    "cut.nii": (nifti()[:2000], "unreadable"),
    "snipped.nii.gz": (gzip.compress(nifti())[:9000], "unreadable"),
    "text.nii": (b"path,age\n" * 99, "unreadable"),
    "recording.mgz": (b"0       X" + b" " * 999, "unreadable"),
    "nan.nii": (nifti(NOISE * np.nan), "it is blank"),
    "zeros.nii": (nifti(NOISE * 0), "it is blank"),
    "series.nii": (nifti(np.stack([NOISE] * 3, -1)), "not one 3D volume"),
    "slice.nii": (nifti(NOISE[0]), "not one 3D volume"),
    "complex.nii": (nifti(NOISE.astype(np.complex64)), "not real numbers"),
    "huge.nii": (nifti(dim=[3, 30000, 30000, 30000, 1, 1, 1, 1]), "too large"),
    "boastful.nii": (nifti(dim=[3, 500, 500, 500, 1, 1, 1, 1]), "its shape is 500×500×500"),
    "flat-axis.nii": (nifti(srow_x=[0, 0, 0, 0]), "unreadable"),
    "lost-axes.nii": (nifti(srow_x=[np.nan] * 4), "unreadable"),
    "thin-voxels.nii": (nifti(srow_x=[1e-3, 0, 0, 0], srow_y=[0, 1e-3, 0, 0]), "voxel size"),
    "bright.nii": (nifti(NOISE * 1e6), "past 65504"),
    "lonely.hdr": (nifti()[:348], "file not found"),
    "pickled.npy": (None, "unreadable"),
}


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """What `prepare` says of them. The folder is read-only, and has a space and an accent."""
    root = tmp_path_factory.mktemp("scans")
    (folder := root / "données 1").mkdir()
    files = {name: content for name, (content, _) in SCANS.items()}
    files["pickled.npy"] = pickle.dumps(Trap(root / "sprung"))
    files["bonne tête.nii"] = nifti()
    files["nan outside.nii"] = nifti(np.where(NOISE > -1, NOISE, np.nan))
    files["t.csv"] = ("path,age\n" + "".join(f"{name},40\n" for name in files)).encode()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    folder.chmod(0o555)
    said = capped("prepare", "brain-age-demo", "--data", folder, "--workspace", root / "w")
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == files
    assert not (root / "sprung").exists()
    return said


@pytest.mark.parametrize("name", SCANS)
def test_a_bad_scan_is_named(scans, name):
    assert SCANS[name][1] in reason_for(f" {name.partition('.')[0]}", scans)


def test_the_good_scans_are_used(scans):
    assert f"Using 2 of {len(SCANS) + 2} scans" in scans


def patched(at, text):
    return lambda content: content[:at] + text.encode() + content[at + len(text) :]


# Where the first channel's fields lie in an EDF header.
PHYSICAL_MINIMUM, SAMPLES = 256 + 104 * len(CHANNELS), 256 + 216 * len(CHANNELS)
RECORDINGS = {
    "empty": (lambda content: b"", "unreadable"),
    "half-a-header": (lambda content: content[:1000], "unreadable"),
    "cut": (lambda content: content[:50_000], "truncated"),
    "a-scan": (lambda content: nifti(), "unreadable"),
    "many-records": (patched(236, "9999999 "), "truncated"),
    "many-channels": (patched(252, "9999"), "unreadable"),
    "many-samples": (patched(SAMPLES, "99999999"), "truncated"),
    "slow": (patched(244, "8       "), "its rate of 32 Hz"),
    "nan-scale": (patched(PHYSICAL_MINIMUM, "nan     "), "not finite"),
    "heart": (patched(256 + 16 * 17, "ECG  "), "missing channels: CZ-PZ"),
    "gaps": (patched(192, "EDF+D"), "gaps inside"),
}


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    root = tmp_path_factory.mktemp("recordings")
    table = simulate_patients(root, patients=1, days=3)
    for year, (name, (spoil, _)) in enumerate(RECORDINGS.items(), start=2021):
        file = root / f"sim1/{name}.edf"
        write_edf(file, datetime(year, 1, 1), np.resize(NOISE, (18, 256 * 60)))
        file.write_bytes(spoil(file.read_bytes()))
        table.write_text(f"{table.read_text()}sim1/{name}.edf,sim1,,\n")
    return capped("prepare", "seizure-demo", "--data", table, "--workspace", root / "w")


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_bad_recording_is_named(recordings, name):
    assert RECORDINGS[name][1] in reason_for(f" {name}.edf", recordings)


def test_the_good_recordings_are_used(recordings):
    assert "sim1: train" in recordings
