"""Whatever stops a command, the same command again ends as if nothing had."""

import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress

import optuna
import psutil
import pytest

from kdbench.api.results import store_of
from support import KDBENCH, command, predictions_in, runs_of, wait_until

TRIALS, FOLDS = 6, 3


def words_for(brains, workspace, *more):
    words = ["run", "brain-age-demo", "--data", brains, "--workspace", workspace, *more]
    words += ["--methods", "ridge,ps-kd,gated-kd", "--trials", TRIALS, "--seeds", "0,1"]
    words += ["--set", "training.epochs=16", "--set", "training.checkpoint_seconds=0.2"]
    return list(map(str, words))


@pytest.fixture(scope="module")
def undisturbed(brains, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("undisturbed")
    assert command(*words_for(brains, workspace, "--workers", 1)).returncode == 0
    return workspace


def assert_whole(workspace, undisturbed):
    assert predictions_in(workspace) == predictions_in(undisturbed)
    stores = store_of(workspace), store_of(undisturbed)
    for kind in ("job", "study", "trial"):
        keys = [Counter(r.data.tags["kdbench.key"] for r in runs_of(s, kind)) for s in stores]
        assert keys[0] == keys[1]
        assert set(keys[0].values()) == {1}
    for kind in ("job", "study", "trial", "comparison"):
        assert {run.info.status for run in runs_of(stores[0], kind)} == {"FINISHED"}
    studies = optuna.get_all_study_summaries(f"sqlite:///{workspace}/optuna.db")
    assert [study.n_trials for study in studies] == [TRIALS] * 3 * FOLDS


def gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def strike(process, blow, chance):
    """Whether there was something to strike."""
    with suppress(psutil.NoSuchProcess, IndexError):
        family = process.children(recursive=True)
        if blow == "worker":
            chance.choice([own for own in family if "popen_loky" in str(own.cmdline())]).kill()
            return True
        process.send_signal(signal.SIGKILL if blow == "coordinator" else signal.SIGINT)
        process.wait()
        wait_until(lambda: all(map(gone, family)))
        return True
    return False


def test_twenty_kills_and_some_ctrl_c(brains, undisturbed, tmp_path):
    chance, workspace = random.Random(0), tmp_path / "before"
    blows = ["coordinator", "worker"] * 10 + ["ctrl-c"] * 2
    chance.shuffle(blows)

    def start():
        words = words_for(brains, workspace, "--workers", 2)
        return psutil.Popen([*KDBENCH, *words], stderr=subprocess.DEVNULL)

    def touched():
        return {folder: folder.stat().st_mtime_ns for folder in workspace.glob("jobs/*")}

    process = start()
    # The last one leaves the workspace unfinished, to be moved.
    blows.append("coordinator")
    while blows:
        # Most blows fall while jobs are running, and the others during the start.
        if blows[0] == "coordinator" and chance.random() < 0.3:
            time.sleep(chance.uniform(0, 4))
        else:
            before = touched()
            wait_until(lambda was=before, own=process: touched() != was or own.poll() is not None)
            time.sleep(chance.uniform(0, 0.7))
        if process.poll() is None and strike(process, blows[0], chance):
            blows.pop(0)
        elif process.poll() == 0:
            # On a fast machine, the work runs out before the blows do.
            assert_whole(workspace, undisturbed)
            workspace = tmp_path / f"again-{len(blows)}"
        if process.poll() is not None and blows:
            process = start()

    moved = workspace.rename(tmp_path / "after")
    finished = command(*words_for(brains, moved, "--workers", 2))
    assert finished.returncode == 0, finished.stderr
    assert_whole(moved, undisturbed)
    assert not workspace.exists()


def test_a_full_disk_is_one_message_and_spoils_nothing(root, brains, undisturbed, tmp_path):
    disk = tmp_path / "small"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk]).returncode:
        pytest.skip("cannot mount a small file system")
    try:
        words = [*KDBENCH, *words_for(brains, disk / "work")]
        full = subprocess.Popen(words, stderr=subprocess.PIPE, text=True)
        wait_until(lambda: list(disk.glob("work/jobs/*/job.json")))
        with suppress(OSError):
            (disk / "filler").write_bytes(bytes(64 * 2**20))
        messages = full.communicate()[1]
        workspace = shutil.copytree(disk / "work", tmp_path / "roomy")
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
    assert full.returncode == 2
    assert "is full. Finished jobs are safe" in messages.splitlines()[-1]
    assert "Traceback" not in messages
    finished = {file: file.read_bytes() for file in workspace.glob("jobs/*/job.json")}
    assert finished
    assert command(*words_for(brains, workspace)).returncode == 0
    assert all(file.read_bytes() == content for file, content in finished.items())
    assert_whole(workspace, undisturbed)
