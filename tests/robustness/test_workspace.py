"""A workspace that is damaged, changed, cleaned or someone else's."""

import json
import os
import pickle
import shutil
from pathlib import Path

import nibabel as nib
import pandas as pd
import pytest
import torch

import kdbench
from eeg import hollow_edf
from kdbench.hashing import file_digest
from kdbench.runner.executors.local import Workers
from kdbench.runner.preparation import Preparation
from kdbench.runner.steps import Teach, Train
from kdbench.runner.workspace import Workspace
from kdbench_suites.brain_age.preprocessing.cache import CachedScan
from kdbench_suites.seizure.preparation import prepare_spectra
from kdbench_suites.seizure.spectra import CachedSpectra
from support import Toy, Trap, command, in_process, plan_for, run_here, steps_of, trainer_for

SETTINGS = {"training.epochs": 2, "methods": "ldl,tf-kd", "protocol.folds": 2}


def flip(path):
    """One bit in the middle, which leaves the file's size and structure as they were."""
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def cut(path):
    path.write_bytes(path.read_bytes()[:100])


def run(brains, workspace, **settings):
    options = {"settings": SETTINGS | settings, "folds": 0, "workspace": workspace}
    return in_process(kdbench.run, "brain-age-demo", brains, **options)


@pytest.fixture(scope="module")
def finished(brains, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("finished")
    run(brains, workspace)
    return workspace


@pytest.fixture
def workspace(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "w")


def contents(workspace, pattern):
    return {file.relative_to(workspace): file.read_bytes() for file in workspace.glob(pattern)}


@pytest.mark.parametrize("damage", [flip, cut])
def test_a_damaged_checkpoint_starts_the_job_again(damage, tmp_path):
    def trained(checkpoint, until=None):
        return trainer_for("ldl", Toy(32), Toy(8), tmp_path).run(checkpoint, until=until)

    trained(tmp_path / "c.pt", until=2)
    damage(tmp_path / "c.pt")
    assert trained(tmp_path / "c.pt").history == trained(tmp_path / "none.pt").history


def test_damaged_scans_and_notes_are_made_again(workspace, brains):
    before = contents(workspace, "prepared/*/scans/*.npy")
    arrays = [workspace / name for name in before]
    flip(arrays[0])
    cut(arrays[1])
    arrays[2].unlink()
    cut(arrays[3].with_suffix(".json"))
    cut(workspace / "prepared/brain-age/digests.json")
    untouched = arrays[4].stat().st_mtime_ns
    assert not steps_of(plan_for("brain-age-demo", brains, workspace, SETTINGS, folds=0))
    assert contents(workspace, "prepared/*/scans/*.npy") == before
    assert arrays[4].stat().st_mtime_ns == untouched


@pytest.mark.parametrize("damage", [flip, cut])
def test_damaged_spectra_are_made_again(damage, tmp_path):
    def array():
        return prepare_spectra([edf], 60, Preparation(tmp_path / "cache"))[edf].array

    hollow_edf(edf := tmp_path / "a.edf", 0, 40)
    before = array().read_bytes()
    damage(array())
    assert array().read_bytes() == before


@pytest.mark.parametrize("mishap", [Path.unlink, cut])
def test_a_file_that_is_away_or_half_copied_is_not_left_out_for_good(mishap, brains, tmp_path):
    hollow_edf(edf := tmp_path / "a.edf", 0, 40)
    scan = Path(shutil.copy(next(brains.parent.glob("*.nii")), tmp_path))
    volume = CachedScan(scan, {scan: file_digest(scan)}, True, tmp_path)
    spectra = CachedSpectra(edf, {edf: file_digest(edf)}, 60, tmp_path)
    for file, prepare in ((scan, lambda: volume.prepare(8)), (edf, spectra.prepare)):
        mishap(file)
        with pytest.raises(kdbench.UserError, match="changed or went out of reach"):
            prepare()
    assert not list(tmp_path.glob("*.json"))


def test_a_teachers_damaged_weights_and_outputs_are_made_again(workspace, brains):
    plan = plan_for(
        "brain-age-demo", brains, workspace, SETTINGS | {"methods": "gated-kd"}, folds=0
    )
    weights = plan.workspace.job(plan.cells[0].job.teacher.id).weights
    outputs = next(workspace.glob("replays/*/epoch-2.pt"))
    before = weights.read_bytes(), torch.load(outputs)["features"]
    flip(weights)
    flip(outputs)
    run_here(plan)
    assert weights.read_bytes() == before[0]
    assert torch.equal(torch.load(outputs)["features"], before[1])


@pytest.mark.parametrize("name", ["job.json", "validation.parquet", "weights.safetensors"])
def test_a_damaged_result_is_named_and_then_made_again(name, workspace, brains):
    before = kdbench.export(workspace=workspace)["prediction"]
    for file in workspace.glob(f"jobs/*/{name}"):
        cut(file)
    for method in ("ldl", "tf-kd"):
        with pytest.raises(kdbench.UserError, match=f"{name} was damaged"):
            kdbench.predict(brains, method=method, workspace=workspace)
    run(brains, workspace)
    assert kdbench.export(workspace=workspace)["prediction"].equals(before)
    assert kdbench.predict(brains, method="ldl", workspace=workspace)["models"].any()


def test_a_change_invalidates_just_what_depends_on_it(workspace, brains, tmp_path):
    table = shutil.copytree(brains.parent, tmp_path / "moved") / brains.name

    def missing():
        plan = plan_for("brain-age-demo", table, workspace, SETTINGS, folds=0)
        return plan, sorted(step.name.partition("-")[0] for step in steps_of(plan))

    def redraw(part):
        file = table.with_name(part.samples["sample"][0] + ".nii")
        image = nib.load(file)
        nib.save(nib.Nifti1Image(image.get_fdata() + 1, image.affine, image.header), file)

    pd.read_csv(table).assign(site="mended")[::-1].to_csv(table, index=False)
    plan, steps = missing()
    assert steps == []
    redraw(plan.folds[0].test)
    assert missing()[1] == ["test", "test"]
    redraw(plan.folds[0].train)
    assert missing()[1] == ["teach", "test", "test", "train", "train"]
    assert len(contents(workspace, "prepared/*/scans/*.npy")) == 20 + 2


def test_someone_elses_files_run_no_code(workspace, brains, tmp_path):
    trap = Trap(tmp_path / "sprung")
    plan = plan_for(
        "brain-age-demo", brains, workspace, SETTINGS | {"methods": "gated-kd"}, folds=0
    )
    [teach] = [step for step in steps_of(plan) if isinstance(step, Teach)]
    [train] = [step for step in steps_of(plan) if isinstance(step, Train)]
    train.folder.mkdir()
    for step, file in ((train, train.files.checkpoint), (teach, teach.folder / "epoch-1.pt")):
        torch.save({"logits": trap}, file)
        step("cpu")
        train("cpu")
    for file in workspace.glob("jobs/*/weights.safetensors"):
        file.write_bytes(pickle.dumps(trap))
    with pytest.raises(kdbench.UserError, match="damaged"):
        kdbench.predict(brains, method="ldl", workspace=workspace)
    assert not trap.file.exists()
    pickle.loads(pickle.dumps(trap))
    assert trap.file.exists()


@pytest.mark.parametrize("content", ["", "[]", '{"format": "one"}'])
def test_a_damaged_marker_is_named(content, workspace):
    (workspace / "kdbench-workspace.json").write_text(content)
    with pytest.raises(kdbench.UserError, match=r"kdbench-workspace\.json is damaged"):
        kdbench.status(workspace=workspace)


def test_workers_and_libraries_take_nothing_from_someone_elses_folder(workspace, monkeypatch):
    for name in ("loky.py", "multiprocessing.py"):
        (workspace / name).write_text("open('sprung', 'w')")
    (workspace / "cache/matplotlib").mkdir(parents=True)
    (workspace / "cache/matplotlib/matplotlibrc").write_text("lines.linewidth: 9")
    monkeypatch.chdir(workspace)
    for name in ("TORCHINDUCTOR_CACHE_DIR", "MPLCONFIGDIR"):
        monkeypatch.delenv(name, raising=False)

    def look(device):
        import matplotlib

        return matplotlib.rcParams["lines.linewidth"], os.environ["TORCHINDUCTOR_CACHE_DIR"]

    with Workspace.at(workspace).held(), Workers(["cpu"]) as workers:
        workers.start("look", look)
        [(_, (width, compiled))] = workers.finished()
        assert not Path(compiled).exists()
    assert (width, (workspace / "sprung").exists()) == (1.5, False)


def test_cleaning_loses_no_result_and_no_current_model(workspace, brains, tmp_path):
    old = set(workspace.glob("jobs/*/weights.safetensors"))
    # The first ldl is then no longer the latest, but it still teaches the latest tf-kd.
    run(brains, workspace, **{"training.epochs": 1, "methods": "ldl"})
    board = run(brains, workspace, **{"params.tf-kd.temperature": 2, "methods": "tf-kd"})
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "checkpoint.pt").touch()
    (workspace / "jobs/link").symlink_to(elsewhere)
    (workspace / "prepared/seizure").symlink_to(elsewhere)

    everything, weights = "prepared,checkpoints,old-weights", "jobs/*/weights.safetensors"
    before = contents(workspace, weights)
    sizes = kdbench.clean(also=everything, dry_run=True, workspace=workspace).set_index("kind")
    kdbench.clean(workspace=workspace)
    assert contents(workspace, weights) == before
    assert not list(workspace.glob("replays/*"))
    kdbench.clean(also=everything, workspace=workspace)
    [gone] = set(before) - set(contents(workspace, weights))
    assert workspace / gone in old
    assert json.loads((workspace / gone).with_name("job.json").read_text())["teacher"]
    assert sizes.loc["old-weights", "bytes"] == len(before[gone])
    assert not list(workspace.glob("prepared/brain-age/**/*.*"))
    assert (elsewhere / "checkpoint.pt").exists()
    pd.testing.assert_frame_equal(kdbench.leaderboard(workspace=workspace), board)
    assert not steps_of(plan_for("brain-age-demo", brains, workspace, SETTINGS, folds=0))


def test_cleaning_spares_a_users_files_in_folders_of_the_same_name(workspace):
    names = "cache/torch/a", "replays/mine/a", "prepared/a.npy", "prepared/brain-age/a.npy"
    files = [workspace / name for name in names]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    kdbench.clean(also="prepared", workspace=workspace)
    assert all(file.exists() for file in files)


def test_cleaning_waits_for_no_run_and_takes_no_unknown_kind(workspace):
    with Workspace.at(workspace).held(), pytest.raises(kdbench.UserError, match="in use"):
        kdbench.clean(workspace=workspace)
    with pytest.raises(kdbench.UserError, match="Did you mean 'old-weights'"):
        kdbench.clean(also="oldweights", workspace=workspace)


def test_status_shows_the_disk(workspace):
    jobs = sum(file.stat().st_size for file in workspace.glob("jobs/*/*"))
    assert kdbench.status(workspace=workspace).attrs["bytes"]["jobs"] == jobs
    assert f"jobs {jobs / 1e6:.1f} MB" in command("status", "--workspace", workspace).stdout
