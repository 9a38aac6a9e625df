"""What earlier releases stored still opens whole.

`stored/format-1.tar.xz` was written by commit 04a54e8, on simulated scans that it holds too. It has
a workspace with a search and a run, the tuned suite file, an export and the leaderboard as CSV.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import kdbench
from support import plan_for, steps_of


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(Path(__file__).parent / "stored/format-1.tar.xz", folder, filter="data")
    return folder


def test_its_leaderboard_and_its_export_give_the_same_scores(stored, tmp_path):
    kdbench.import_predictions(stored / "export.csv", "brain-age", workspace=tmp_path)
    expected = pd.read_csv(stored / "leaderboard.csv").set_index("method")["mae"].to_dict()
    for workspace in (stored / "workspace", tmp_path):
        found = kdbench.leaderboard(workspace=workspace).set_index("method")["mae"].to_dict()
        assert found == pytest.approx(expected)


def test_its_suite_file_finds_its_jobs_finished(stored):
    workspace = stored / "workspace"
    before = {file: file.stat().st_mtime_ns for file in workspace.glob("jobs/*/*")}
    kdbench.run(stored / "tuned.toml", stored / "scans", folds=0, workspace=workspace)
    assert {file: file.stat().st_mtime_ns for file in workspace.glob("jobs/*/*")} == before


def test_its_model_teaches_and_predicts_as_it_did(stored):
    workspace, settings = stored / "workspace", {"methods": "tf-kd", "tuned": {}}
    plan = plan_for(stored / "tuned.toml", stored / "scans", workspace, settings, folds=0)
    assert [type(step).__name__ for step in steps_of(plan)] == ["Teach", "Train", "Predict"]
    tested = pd.read_csv(stored / "export.csv").query("method == 'ldl'")["prediction"]
    found = kdbench.predict(stored / "scans", method="ldl", workspace=workspace)["prediction"]
    assert sorted(found.dropna()) == pytest.approx(sorted(tested), abs=1e-3)
