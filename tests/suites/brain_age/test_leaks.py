import shutil

import cloudpickle
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from kdbench.errors import UserError
from kdbench.runner.steps import Predict
from kdbench_suites.brain_age.settings import Protocol
from kdbench_suites.brain_age.splits import split_cohort
from support import plan_for, run_here, steps_of


def cohort_of(visits, seed=0):
    chance = np.random.default_rng(seed)
    subjects = np.repeat(np.arange(len(visits)), visits)
    return pd.DataFrame(
        {
            "sample": [f"scan-{number}" for number in range(len(subjects))],
            "subject": [f"s{number}" for number in subjects],
            "age": chance.uniform(20, 85, len(visits))[subjects]
            + chance.uniform(0, 3, len(subjects)),
            "site": [f"site-{number % 3}" for number in range(len(subjects))],
            "fold": "",
        }
    )


@given(st.lists(st.integers(1, 4), min_size=8, max_size=60), st.integers(2, 6), st.integers(0, 99))
def test_no_subject_lies_in_two_parts_and_each_scan_is_tested_once(visits, folds, seed):
    cohort = cohort_of(visits, seed)
    splits = split_cohort(cohort, Protocol(folds=folds, seed=seed))
    assert len(splits) == folds
    assert (sum(split.test for split in splits) == 1).all()
    for split in splits:
        parts = [
            set(cohort["subject"][rows]) for rows in (split.train, split.validation, split.test)
        ]
        assert all(parts)
        assert sum(map(len, parts)) == len(set.union(*parts)) == len(visits)


def test_someone_scanned_at_two_sites_is_not_trained_on_when_either_is_tested():
    cohort = cohort_of([1, 1, 1, 2] * 10)
    for split in split_cohort(cohort, Protocol(name="leave-one-site-out")):
        assert set(cohort["site"][split.test]) == {split.name}
        seen = set(cohort["subject"][split.train | split.validation])
        assert not seen & set(cohort["subject"][split.test])


def test_every_part_spans_the_ages():
    cohort = cohort_of([1] * 200)
    for split in split_cohort(cohort, Protocol()):
        assert (split.test.sum(), split.validation.sum()) == (40, 24)
        for rows in (split.test, split.validation):
            # By chance alone, the mean of so few would stray by 3 years.
            assert cohort["age"][rows].mean() == pytest.approx(cohort["age"].mean(), abs=0.7)


def test_given_folds_that_split_a_subject_are_refused():
    cohort = cohort_of([2] * 6).assign(fold=["0", "1", "1"] * 4)
    with pytest.raises(UserError, match="Subject s0 is in the folds 0 and 1"):
        split_cohort(cohort, Protocol())


@pytest.mark.parametrize(
    ("subjects", "folds", "message"), [(4, 5, "5 subjects or more"), (3, 3, "too small")]
)
def test_too_few_subjects(subjects, folds, message):
    with pytest.raises(UserError, match=message):
        split_cohort(cohort_of([1] * subjects), Protocol(folds=folds))


def test_a_training_reaches_its_worker_without_the_test_part(brains, tmp_path):
    plan = plan_for("brain-age-demo", brains, tmp_path, {"methods": "tf-kd"}, folds=0)
    tested = plan.folds[0].test.samples["sample"]
    for step in steps_of(plan):
        sent = cloudpickle.dumps(step)
        assert {name.encode() in sent for name in tested} == {isinstance(step, Predict)}


def test_changing_the_test_scans_and_labels_changes_no_weights(brains, tmp_path):
    shutil.copytree(brains.parent, tmp_path / "data")
    table = pd.read_csv(brains)
    table["fold"] = table["subject"].str[-3:].astype(int) % 3
    tested = table["fold"] == 0

    def train(workspace):
        table.to_csv(tmp_path / "data/table.csv", index=False)
        settings = {"training.epochs": 2, "augmentation.rotation_degrees": 10}
        plan = run_here(
            plan_for("brain-age-demo", tmp_path / "data/table.csv", workspace, settings, folds=0)
        )
        files = {cell.row.name: plan.workspace.job(cell.job.id) for cell in plan.cells}
        predicted = pd.read_parquet(files["ldl"].test(plan.folds[0].test.digest))["prediction"]
        return {name: job.weights.read_bytes() for name, job in files.items()}, predicted

    weights, predictions = train(tmp_path / "before")
    # These ages lie beyond the bins, and would move any mean, spread or stratum that saw them.
    table.loc[tested, "age"] = np.linspace(5, 108, tested.sum())
    for seed, name in enumerate(table.loc[tested, "path"]):
        noise = np.random.default_rng(seed).normal(5, 3, (48, 56, 48))
        nib.save(nib.Nifti1Image(noise, np.diag([4, 4, 4, 1])), tmp_path / "data" / name)
    other_weights, other_predictions = train(tmp_path / "after")

    assert len(weights) == 8
    assert other_weights == weights
    assert (other_predictions != predictions).all()
