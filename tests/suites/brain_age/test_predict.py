import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kdbench
from kdbench.runner.comparison import write_comparison
from kdbench_suites.brain_age.simulator import simulate_cohort
from support import plan_for, run_here

SETTINGS = {"training.epochs": 2, "methods": "ridge,ensemble", "protocol.validation_fraction": 0.3}


@pytest.fixture(scope="module")
def plan(brains, tmp_path_factory):
    plan = run_here(plan_for("brain-age-demo", brains, tmp_path_factory.mktemp("w"), SETTINGS))
    with plan.workspace.held():
        write_comparison(plan, {})
    return plan


@pytest.fixture
def predict(plan):
    return lambda inputs, method="ridge", **options: kdbench.predict(
        inputs, method=method, workspace=plan.workspace.root, **options
    )


def cells_of(plan, method):
    return [
        (cell, plan.workspace.job(cell.job.id)) for cell in plan.cells if cell.row.name == method
    ]


@pytest.mark.parametrize("method", ["ridge", "ensemble"])
def test_a_known_scan_gets_its_stored_test_prediction(plan, predict, brains, method):
    stored = pd.concat(
        pd.read_parquet(files.test(c.fold.test.digest)) for c, files in cells_of(plan, method)
    )
    table = predict(brains, method)
    assert set(table["models"]) == {1}
    assert table["prediction"].tolist() == pytest.approx(
        stored.sort_values("sample")["prediction"].tolist()
    )


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    return simulate_cohort(tmp_path_factory.mktemp("more"), 20).with_name("sim-019_visit-1.nii")


def test_a_known_subject_is_found_by_content_or_by_name(predict, brains, stranger, tmp_path):
    copy = shutil.copy(brains.with_name("sim-003_visit-1.nii"), tmp_path / "renamed.nii")
    (tmp_path / "later.csv").write_text(f"path,age,subject\n{stranger},,SIM-003\n")
    table = predict([stranger, copy, tmp_path / "later.csv"])
    assert (table["models"].tolist(), set(table["status"])) == ([3, 1, 1], {"ok"})


def test_the_gap_is_corrected_by_each_models_validation_errors(plan, predict, stranger):
    [row] = predict(stranger, age=70).itertuples()
    validations = [pd.read_parquet(files.validation) for _, files in cells_of(plan, "ridge")]
    lines = [stats.linregress(own["target"], own["prediction"]) for own in validations]
    expected = np.mean([line.intercept + 70 * line.slope for line in lines])
    assert (row.gap, row.corrected_gap) == pytest.approx(
        (row.prediction - 70, row.prediction - expected)
    )
    assert row.spread > 0
    assert row.simulated


def test_a_bad_input_is_flagged_and_not_scored(predict, stranger, tmp_path):
    (tmp_path / "empty.nii").touch()
    nib.save(nib.Nifti1Image(np.ones((9, 9, 9), np.int16), np.eye(4)), tmp_path / "small.nii")
    table = predict([tmp_path / "empty.nii", stranger, tmp_path / "small.nii"])
    assert table["prediction"].notna().tolist() == [False, True, False]
    assert table["status"].str[:10].tolist() == ["unreadable", "ok", "the models"]
    assert predict(tmp_path / "empty.nii")["models"].tolist() == [0]
    with pytest.raises(kdbench.UserError, match="Did you mean 'ridge'"):
        predict(stranger, "ridg")


def test_only_the_latest_version_predicts(plan, brains, stranger, tmp_path):
    workspace = shutil.copytree(plan.workspace.root, tmp_path / "w")
    changed = SETTINGS | {"methods": "ridge", "params.ridge.voxel_mm": 16}
    write_comparison(run_here(plan_for("brain-age-demo", brains, workspace, changed, folds=0)), {})
    assert kdbench.predict(stranger, method="ridge", workspace=workspace)["models"].tolist() == [1]
