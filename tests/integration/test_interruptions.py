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


def test_twenty_kills_and_some_ctrl_c(brains, undisturbed, tmp_path):
    chance, workspace = random.Random(0), tmp_path / "before"
    blows = ["coordinator", "worker"] * 10 + ["ctrl-c"] * 3
    chance.shuffle(blows)
    process = None

    def reports():
        return {file: file.stat().st_mtime_ns for file in workspace.glob("jobs/*") if file.exists()}

    for blow in blows:
        before = reports()
        if process is None:
            words = words_for(brains, workspace, "--workers", 2)
            process = psutil.Popen([*KDBENCH, *words], stderr=subprocess.DEVNULL)
        # Most blows fall while jobs are running, and the others during the start.
        if blow != "coordinator" or chance.random() < 0.7:
            wait_until(lambda before=before: reports() != before)
            time.sleep(chance.uniform(0, 1))
        else:
            time.sleep(chance.uniform(0, 6))
        assert process.poll() is None
        family = process.children(recursive=True)
        if blow == "worker":
            workers = [
                own for own in family if not gone(own) and "popen_loky" in str(own.cmdline())
            ]
            chance.choice(workers).kill()
            continue
        process.send_signal(signal.SIGKILL if blow == "coordinator" else signal.SIGINT)
        assert process.wait() == (-signal.SIGKILL if blow == "coordinator" else 130)
        wait_until(lambda family=family: all(map(gone, family)))
        process = None
    if process:
        process.kill()
        process.wait()
        wait_until(lambda: all(map(gone, family)))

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
