"""One small run through real workers and MLflow, and all that can be done with it afterwards."""

import io
import re
import shlex
import shutil
import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
from typer.testing import CliRunner

import kdbench
from kdbench.api.results import store_of
from kdbench.cli.commands import app
from support import KDBENCH, command, free_port, plan_for, run_here, runs_of

METHODS = ["mean-age", "regression", "ldl", "gated-kd"]
SETTINGS = {"training.epochs": 2, "protocol.folds": 2}


def run_words(brains, workspace, *more):
    settings = [word for key, value in SETTINGS.items() for word in ("--set", f"{key}={value}")]
    return ["run", "brain-age-demo", "--data", brains, "--workspace", workspace, *settings, *more]


def invoke(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0
    return result


def job_runs(workspace):
    store = store_of(workspace)
    return store.client, runs_of(store, "job")


@pytest.fixture(scope="module")
def finished(brains, tmp_path_factory):
    folder = tmp_path_factory.mktemp("with spaces é")
    result = command(*run_words(brains, "work #1", "--methods", ",".join(METHODS)), cwd=folder)
    assert result.returncode == 0, result.stderr
    assert [path.name for path in folder.iterdir()] == ["work #1"]
    return folder / "work #1", result


@pytest.fixture
def workspace(finished):
    return finished[0]


def test_results_go_to_stdout_and_progress_to_stderr(finished):
    result = finished[1]
    assert "0 finished before, 8 to train" in result.stderr
    assert result.stdout.startswith("brain-age-demo: test scores on SIMULATED data")
    assert all(method in result.stdout for method in METHODS)
    assert max(map(len, result.stdout.splitlines())) <= 80


def test_running_again_trains_nothing(finished, brains):
    again = invoke(*run_words(brains, finished[0], "--methods", ",".join(METHODS)))
    assert "8 finished before, 0 to train" in again.stderr
    assert again.stdout == finished[1].stdout
    assert len(job_runs(finished[0])[1]) == 8


def test_the_csv_agrees_with_the_export(workspace, tmp_path):
    invoke("export", tmp_path / "out.csv", "--workspace", workspace)
    exported = pd.read_csv(tmp_path / "out.csv")
    board = pd.read_csv(
        io.StringIO(invoke("leaderboard", "--format", "csv", "--workspace", workspace).stdout)
    )
    assert {"suite", "backbone", "mae", "pcc", "cs", "p_value", "p_holm", "verdict"} < set(board)
    assert {"seed", "group", "site", "format", "data_hash", "split_hash", "recipe_hash"} < set(
        exported
    )
    assert exported.groupby("method")["sample"].nunique().tolist() == [20] * 4
    errors = (exported["prediction"] - exported["target"]).abs()
    by_fold = errors.groupby([exported["method"], exported["fold"]]).mean().groupby("method").mean()
    assert board.set_index("method")["mae"].to_dict() == pytest.approx(by_fold.to_dict())
    assert board["simulated"].all()
    assert exported["simulated"].all()


def test_a_cell_alone_equals_the_cell_in_the_grid(workspace, brains, tmp_path):
    plan = run_here(
        plan_for("brain-age-demo", brains, tmp_path, SETTINGS | {"methods": "gated-kd"}, folds=1)
    )
    alone = pd.read_parquet(
        plan.workspace.job(plan.cells[0].job.id).test(plan.folds[0].test.digest)
    )
    in_grid = kdbench.export(identified=True, workspace=workspace).query(
        "method == 'gated-kd' and fold == '1'"
    )
    assert alone["prediction"].tolist() == in_grid["prediction"].tolist()


def test_mlflow_holds_all_of_a_job(workspace, tmp_path):
    client, runs = job_runs(workspace)
    student = next(
        run
        for run in runs
        if (run.data.params["method"], run.data.params["fold"]) == ("gated-kd", "0")
    )
    run_id, tags = student.info.run_id, student.data.tags
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert student.data.params["params.temperature"] == "10.0"
    for curve in (
        "train_loss_label",
        "train_loss_distill",
        "train_loss_hint",
        "train_gate",
        "validation_mae",
    ):
        assert [point.step for point in client.get_metric_history(run_id, curve)] == [1, 2]
    teacher = client.get_run(tags["kdbench.teacher_run"]).data.params
    assert (teacher["method"], teacher["fold"]) == ("ldl", "0")
    [test] = [file.path for file in client.list_artifacts(run_id) if file.path.startswith("test")]
    predictions = pd.read_parquet(client.download_artifacts(run_id, test, str(tmp_path)))
    error = (predictions["prediction"] - predictions["target"]).abs().mean()
    assert student.data.metrics["test_mae"] == pytest.approx(error)
    assert Path(
        urllib.request.url2pathname(tags["kdbench.weights"].removeprefix("file://"))
    ).is_file()
    for name in ("version.torch", "hardware", "data_hash", "split_hash", "simulated"):
        assert tags[f"kdbench.{name}"]

    shutil.copytree(workspace, tmp_path / "copy")
    repeated = invoke(*shlex.split(tags["kdbench.command"])[1:], "--workspace", tmp_path / "copy")
    assert "1 finished before, 0 to train" in repeated.stderr


def test_a_moved_workspace_and_a_lost_store_give_the_same_leaderboard(workspace, tmp_path):
    expected, moved = kdbench.leaderboard(workspace=workspace), tmp_path / "moved"
    shutil.copytree(workspace, moved)
    assert all(run.info.artifact_uri.startswith(moved.as_uri()) for run in job_runs(moved)[1])
    pd.testing.assert_frame_equal(kdbench.leaderboard(workspace=moved), expected)
    rebuilt = shutil.copytree(
        workspace, tmp_path / "rebuilt", ignore=shutil.ignore_patterns("mlflow")
    )
    pd.testing.assert_frame_equal(kdbench.leaderboard(workspace=rebuilt), expected)
    assert len(job_runs(rebuilt)[1]) == 8


def test_a_killed_run_continues_from_its_checkpoint(workspace, brains, tmp_path):
    copy = shutil.copytree(workspace, tmp_path / "copy")
    longer = SETTINGS | {"training.epochs": 25, "methods": "ps-kd"}
    options = [
        "--set",
        "training.epochs=25",
        "--set",
        "training.checkpoint_seconds=0",
        "--methods",
        "ps-kd",
    ]
    process = psutil.Popen([*KDBENCH, *map(str, run_words(brains, copy, *options, "--folds", "0"))])
    while not list(copy.glob("jobs/*/checkpoint.pt")):
        assert process.poll() is None
        time.sleep(0.01)
    for victim in [*process.children(recursive=True), process]:
        victim.kill()
    process.wait()

    weights = []
    for space in (copy, shutil.copytree(workspace, tmp_path / "undisturbed")):
        plan = run_here(plan_for("brain-age-demo", brains, space, longer, folds=0))
        weights.append(plan.workspace.job(plan.cells[0].job.id).weights.read_bytes())
    assert weights[0] == weights[1]
    assert not list(copy.glob("jobs/*/checkpoint.pt"))


def test_the_ui_serves_the_workspace_on_loopback_and_runs_none_of_its_files(workspace):
    port = free_port()
    for name in ("mlflow", "yaml", "uvicorn"):
        (workspace / f"mlflow/{name}.py").write_text("raise SystemExit")
    process = psutil.Popen(
        [*KDBENCH, "ui", "--workspace", workspace, "--port", str(port)], stderr=subprocess.DEVNULL
    )
    address = (
        f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/get-by-name?experiment_name=brain-age"
    )
    opener, answer = urllib.request.build_opener(urllib.request.ProxyHandler({})), b""
    try:
        while not answer:
            assert process.poll() is None
            with suppress(OSError):
                answer = opener.open(address).read()
            time.sleep(0.2)
        listening = [
            c.laddr.ip
            for p in process.children(True)
            for c in p.net_connections()
            if c.status == "LISTEN"
        ]
    finally:
        for started in [*process.children(recursive=True), process]:
            started.kill()
    assert b'"brain-age"' in answer
    assert set(listening) == {"127.0.0.1"}


def test_status_after_a_run(workspace):
    assert (
        "It has ended.\nJobs: 8 done, 0 running"
        in invoke("status", "--workspace", workspace).stdout
    )


def test_a_dry_run_counts_the_jobs_and_trains_nothing(workspace, brains):
    before = sorted(workspace.glob("jobs/*"))
    result = invoke(*run_words(brains, workspace, "--methods", "ldl,tf-kd", "--dry-run"))
    states = [line.split(maxsplit=4)[::4] for line in result.stdout.splitlines()[1:]]
    assert sorted(states) == [["ldl", "cached"]] * 2 + [["tf-kd", "to train"]] * 2
    assert "2 cached, 2 to train" in result.stderr
    # Two jobs of about 200,000 weights, in float32.
    assert re.search(r"Time: about [\d.]+ s.*\nDisk: about 1.6 MB", result.stderr)
    assert sorted(workspace.glob("jobs/*")) == before


def test_list_and_inspect(brains):
    assert "Hoerl and Kennard 1970" in invoke("list", "--citations").stdout
    listed = invoke("list").stdout
    assert all(
        name in listed for name in ("brain-age-ablation", "gated-kd", "ridge", "deepbrainnet")
    )
    found = invoke("inspect", "brain-age-demo", "--data", brains, "--format", "csv").stdout
    assert found.splitlines()[0] == "path,subject,site,age,status,dataset"
    assert len(found.splitlines()) == 21
    assert invoke("inspect", "brain-age-demo", "--data", brains).stdout.count(" ok ") == 20


def test_a_mistake_is_one_line_with_status_2(tmp_path):
    result = command("run", "brain-age-smal", "--data", tmp_path, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "Did you mean 'brain-age-small'?" in result.stderr
    assert not list(tmp_path.iterdir())
