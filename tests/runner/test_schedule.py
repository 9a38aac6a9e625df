import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import torch
from loky import cpu_count

import kdbench
from kdbench.cli.status import show_status
from kdbench.errors import UserError
from kdbench.runner.executors.local import Workers, workers_that_fit
from kdbench.runner.executors.placement import Placement
from kdbench.runner.executors.pool import WorkerDied
from kdbench.runner.problems import diagnose
from kdbench.runner.workspace import Workspace
from support import in_process

QUICK = {"training.epochs": 1}


def test_a_failed_teacher_blocks_its_students_and_the_rest_finish(brains, tmp_path, capsys):
    # So narrow a Gaussian has no finite label.
    settings = QUICK | {"methods": "regression,ldl,tf-kd", "params.ldl.sigma": 1e-30}
    with pytest.raises(kdbench.JobsFailed) as failed:
        in_process(
            kdbench.run, "brain-age-demo", brains, settings=settings, folds=0, workspace=tmp_path
        )
    causes = {label.split()[0]: cause for label, cause in failed.value.causes.items()}
    assert list(causes) == ["ldl", "tf-kd"]
    assert "no longer finite in epoch 1" in causes["ldl"]
    assert causes["tf-kd"].startswith("blocked by its teacher, ldl")
    board = kdbench.leaderboard(workspace=tmp_path)
    assert board.dropna(subset="rank")["method"].tolist() == ["regression"]

    jobs = kdbench.status(workspace=tmp_path)
    states = dict(zip(jobs["label"].str.split().str[0], jobs["state"], strict=True))
    assert states == {"regression": "done", "ldl": "failed", "tf-kd": "blocked"}
    show_status(tmp_path)
    assert "failed   ldl on sfcn-slim, fold 0, seed 0: The loss is no" in capsys.readouterr().out


class Dying(ThreadPoolExecutor):
    def __init__(self, deaths):
        super().__init__(1)
        self.deaths = deaths

    def submit(self, work, device):
        def die():
            raise WorkerDied("killed")

        self.deaths -= 1
        return super().submit(die) if self.deaths >= 0 else super().submit(work, device)


def test_a_step_whose_worker_dies_gets_one_more_try(brains, tmp_path):
    options = {"methods": "mean-age", "folds": 0, "workspace": tmp_path}
    with Dying(2) as executor, pytest.raises(kdbench.JobsFailed, match="fold 0: killed"):
        kdbench.run("brain-age-demo", brains, executor=executor, **options)
    with Dying(1) as executor:
        board = kdbench.run("brain-age-demo", brains, executor=executor, **options)
    assert board["rank"].tolist() == [1]


def test_a_killed_worker_costs_only_its_own_work():
    with Workers(["cpu"]) as workers:
        workers.start("first", lambda device: os.kill(os.getpid(), signal.SIGKILL))
        [(key, outcome)] = workers.finished()
        assert (key, type(outcome)) == ("first", WorkerDied)
        workers.start("second", str.upper)
        assert workers.finished() == [("second", "CPU")]


def test_a_batch_that_does_not_fit_names_the_setting(device):
    with pytest.raises(RuntimeError) as refused:
        torch.empty(2**58, device=device)
    assert "A batch of 32 does not fit" in diagnose(refused.value, 32)["cause"]
    assert "training.batch_size" in diagnose(refused.value, 32)["cause"]


@pytest.mark.parametrize(
    ("options", "slots"),
    [
        ({}, ["cuda:0", "cuda:1", "cuda:2"]),
        ({"devices": ["2", "0"], "jobs_per_gpu": 2}, ["cuda:2", "cuda:0"] * 2),
        ({"workers": 2}, ["cuda:0", "cuda:1"]),
        ({"devices": ["CPU"], "workers": 3}, ["cpu"] * 3),
    ],
)
def test_workers_are_spread_over_three_gpus(options, slots):
    assert Placement(**options).slots(threads=1, gpu_count=3) == slots


def test_workers_on_a_cpu_are_bounded_by_cores_and_memory():
    assert workers_that_fit(gigabytes=1e-6) == cpu_count()
    assert workers_that_fit(gigabytes=1e-6, threads=cpu_count()) == 1
    assert workers_that_fit(gigabytes=0.6 * psutil.virtual_memory().total / 1e9) == 1


def test_impossible_placements_are_refused(brains, tmp_path):
    with pytest.raises(UserError, match=r"no device 'cuda:3' here"):
        Placement(devices=["3"]).slots(threads=1, gpu_count=3)
    with pytest.raises(UserError, match="only with --slurm"):
        kdbench.run("brain-age-demo", brains, settings={"slurm.gpus": 0}, workspace=tmp_path)


def test_a_second_writer_is_told_who_holds_the_workspace(tmp_path):
    holder = pytest.raises(UserError, match=f"process {os.getpid()}")
    with Workspace.at(tmp_path).held(), holder, Workspace.at(tmp_path).held():
        pass
    assert Workspace.at(tmp_path).holder() is None


def test_a_newer_workspace_is_refused(tmp_path):
    Workspace.at(tmp_path).marker.write_text('{"format": 99}')
    with pytest.raises(UserError, match="Upgrade kdbench"):
        Workspace.at(tmp_path)
