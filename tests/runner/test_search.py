"""One small search on real networks, and all that it leaves behind."""

import json
import shlex
import shutil

import optuna
import pandas as pd
import pytest
from optuna_dashboard import wsgi
from typer.testing import CliRunner
from werkzeug.test import Client

import kdbench
from kdbench.api.results import store_of
from kdbench.cli.commands import app
from support import in_process, runs_of

SETTINGS = {"training.epochs": 4, "training.warmup_epochs": 0, "protocol.folds": 2}
OPTIONS = {"methods": "regression,tf-kd", "folds": 0, "trials": 4, "settings": SETTINGS}


@pytest.fixture(scope="module")
def searched(brains, tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    winners = in_process(
        kdbench.search,
        "brain-age-demo",
        brains,
        workspace=folder / "work",
        output=folder / "tuned.toml",
        **OPTIONS,
    )
    return folder, winners


@pytest.fixture
def workspace(searched, tmp_path):
    return shutil.copytree(searched[0] / "work", tmp_path / "work")


def test_a_search_never_touches_test_data_or_the_leaderboard(searched, workspace):
    winners = searched[1]
    assert winners["method"].tolist() == ["regression", "ldl", "tf-kd"]
    assert (winners["validation_mae"] <= winners["default_mae"]).all()
    assert winners["pruned"].sum() > 0
    assert not list(workspace.glob("jobs/*/test-*"))
    with pytest.raises(kdbench.UserError, match="no results yet"):
        kdbench.leaderboard(workspace=workspace)


def test_a_protocol_that_validates_on_test_data_is_not_searched(brains, workspace):
    optimistic = OPTIONS | {"settings": {"protocol.name": "optimistic"}}
    with pytest.raises(kdbench.UserError, match="validates on its test data"):
        kdbench.search("brain-age-demo", brains, workspace=workspace, **optimistic)


def test_trials_are_nested_under_their_study_in_mlflow(workspace):
    store = store_of(workspace)
    parents = pd.Series(run.data.tags["mlflow.parentRunId"] for run in runs_of(store, "trial"))
    assert parents.value_counts().to_dict() == {
        run.info.run_id: 4 for run in runs_of(store, "study")
    }
    assert {run.info.status for run in runs_of(store, "trial")} == {"FINISHED"}


def test_studies_open_in_optuna_dashboard(searched, workspace):
    storage = optuna.storages.RDBStorage(f"sqlite:///{workspace}/optuna.db")
    client = Client(wsgi(storage))
    details = [
        client.get(f"/api/studies/{study['study_id']}").json
        for study in client.get("/api/studies").json["study_summaries"]
    ]
    assert [len(study["trials"]) for study in details] == [4, 4, 4]
    best = sorted(study["best_trials"][0]["values"][0] for study in details)
    assert best == pytest.approx(sorted(searched[1]["validation_mae"]))


def test_the_winner_gets_every_seed_and_its_suite_file_trains_the_same(
    searched, brains, workspace, capsys
):
    options = OPTIONS | {"seeds": [0, 1], "workspace": workspace}
    board = in_process(kdbench.run, "brain-age-demo", brains, **options)
    assert "2 finished before, 3 to train" in capsys.readouterr().err
    assert set(board["budget"]) == {"4 trials for each method and fold (tpe, pruned)"}
    assert board["method"].tolist() in (["regression", "tf-kd"], ["tf-kd", "regression"])

    used = json.loads(board.set_index("method").loc["tf-kd", "params"])
    for name, value in searched[1].set_index("method").loc["tf-kd", "params"].items():
        assert used[name] == [value]

    tuned = searched[0] / "tuned.toml"
    with pytest.raises(kdbench.UserError, match="would take the place of"):
        kdbench.run(tuned, brains, settings={"params.ldl.sigma": 3}, folds=0, workspace=workspace)
    again = in_process(kdbench.run, tuned, brains, seeds=[0, 1], folds=0, workspace=workspace)
    assert "4 finished before, 0 to train" in capsys.readouterr().err
    same = ["method", "mae", "p_value", "budget", "caveat"]
    pd.testing.assert_frame_equal(again[same], board[same])
    with pytest.raises(kdbench.UserError, match=r"no tuned parameters for regression.*fold 1"):
        kdbench.run(tuned, brains, workspace=workspace)

    jobs = runs_of(store_of(workspace), "job")
    student = next(run for run in jobs if run.data.params["method"] == "tf-kd")
    words = shlex.split(student.data.tags["kdbench.command"])[1:]
    repeated = CliRunner().invoke(app, [*words, "--workspace", str(workspace)])
    assert "1 finished before, 0 to train" in repeated.stderr
    assert "Tuning" not in repeated.stderr


def test_winners_of_another_split_are_labelled(searched, brains, workspace):
    options = {"methods": "regression", "folds": 0, "settings": {"protocol.seed": 1}}
    board = in_process(
        kdbench.run, searched[0] / "tuned.toml", brains, workspace=workspace, **options
    )
    assert "tuned on another split" in board["caveat"][0]


def test_a_paused_trial_ends_as_an_undisturbed_training(searched, brains, workspace, tmp_path):
    """The defaults are trial 0, which pauses at each rung."""
    plain = OPTIONS | {"trials": 0, "methods": "regression"}
    fresh = shutil.copytree(workspace, tmp_path / "fresh", ignore=shutil.ignore_patterns("jobs"))
    for space in (workspace, fresh):
        in_process(kdbench.run, "brain-age-demo", brains, workspace=space, **plain)
    [weights] = fresh.glob("jobs/*/weights.safetensors")
    assert weights.read_bytes() == (workspace / weights.relative_to(fresh)).read_bytes()


def test_the_command_prints_the_winners(brains, workspace):
    words = ["search", "brain-age-demo", "--data", brains, "--workspace", workspace]
    words += ["--methods", "tf-kd", "--folds", "0", "--trials", "4"]
    words += [word for key, value in SETTINGS.items() for word in ("--set", f"{key}={value}")]
    printed = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout
    assert printed.startswith("Validation MAE on SIMULATED data")
    assert "temperature" in printed
    assert max(map(len, printed.splitlines())) <= 80
