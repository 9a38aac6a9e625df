import os
import signal

import pytest

from kdbench.errors import UserError
from kdbench.runner.schedule import Schedule
from kdbench.runner.workers import WorkerDied, Workers
from kdbench.runner.workspace import Workspace
from support import plan_for


def test_a_failed_teacher_blocks_its_students_and_the_rest_finish(brains, tmp_path):
    # So narrow a Gaussian has no finite label.
    settings = {"training.epochs": 1, "methods": "regression,ldl,tf-kd", "params.ldl.sigma": 1e-30}
    plan, published = plan_for("brain-age-demo", brains, tmp_path, settings, folds=0), []
    with Workers(["cpu"]) as workers:
        failures = Schedule(plan.graph(), workers, published.append).run()
    causes = {failure.label.split()[0]: failure.cause for failure in failures}
    assert list(causes) == ["ldl", "tf-kd"]
    assert "no longer finite in epoch 1" in causes["ldl"]
    assert causes["tf-kd"].startswith("blocked by its teacher, ldl")
    assert [step.job.row.name for step in published] == ["regression"]


def test_a_killed_worker_costs_only_its_own_work():
    with Workers(["cpu"]) as workers:
        workers.start("first", lambda device: os.kill(os.getpid(), signal.SIGKILL))
        [(key, outcome)] = workers.finished()
        assert (key, type(outcome)) == ("first", WorkerDied)
        workers.start("second", str.upper)
        assert workers.finished() == [("second", "CPU")]


def test_a_second_writer_is_told_who_holds_the_workspace(tmp_path):
    holder = pytest.raises(UserError, match=f"process {os.getpid()}")
    with Workspace.at(tmp_path).held(), holder, Workspace.at(tmp_path).held():
        pass


def test_a_newer_workspace_is_refused(tmp_path):
    Workspace.at(tmp_path).marker.write_text('{"format": 99}')
    with pytest.raises(UserError, match="Upgrade kdbench"):
        Workspace.at(tmp_path)
