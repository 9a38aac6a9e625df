from collections import Counter

import pytest

from kdbench.errors import UserError
from kdbench.runner.steps import Predict, Teach, Train
from support import plan_for, run_here, steps_of


@pytest.fixture(scope="module")
def plan(brains, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("workspace")
    return lambda settings=None, **options: plan_for(
        "brain-age-demo", brains, workspace, settings, **options
    )


def job_ids(plan):
    return {(cell.row.name, cell.fold.name, cell.seed): cell.job.id for cell in plan.cells}


def changed(before, after):
    old, new = job_ids(before), job_ids(after)
    return {key[0] for key in old if old[key] != new[key]}


def test_a_teacher_is_trained_and_replayed_once_and_a_floor_once_for_all_seeds(plan):
    graph = steps_of(plan({"seeds": [0, 1]}))
    assert Counter(map(type, graph)) == {Train: 3 * (12 + 2), Teach: 3 * 2, Predict: 3 * (12 + 2)}
    for step, lesson in graph.items():
        if isinstance(step, Train) and step.job.teacher:
            assert graph[lesson].job.id == step.job.teacher.id


def test_a_teacher_that_is_no_row_is_not_tested(plan):
    graph = steps_of(plan({"methods": "tf-kd"}, folds=0))
    steps = [(type(step), step.job.row.name) for step in graph]
    assert steps == [(Train, "ldl"), (Teach, "ldl"), (Train, "tf-kd"), (Predict, "tf-kd")]


def test_the_validation_split_never_predicts_test_data(plan):
    assert Predict not in set(map(type, steps_of(plan(split="validation"))))


NETWORKS = {"regression", "mll", "ldl", "tf-kd", "ps-kd", "gated-kd"}


@pytest.mark.parametrize(
    ("settings", "retrained"),
    [
        ({"params.gated-kd.temperature": 5}, {"gated-kd"}),
        ({"params.gated-kd.temperature": 10}, set()),
        ({"params.ldl.sigma": 3}, {"ldl", "tf-kd", "ps-kd", "gated-kd"}),
        ({"training.epochs": 2}, NETWORKS),
        ({"training.threads": 2}, NETWORKS),
        ({"augmentation.shift_mm": 3}, NETWORKS),
        ({"data.crop_mm": 8}, NETWORKS | {"ridge", "mean-age"}),
        ({"protocol.seed": 1}, NETWORKS | {"ridge", "mean-age"}),
        ({"training.checkpoint_seconds": 1, "description": "other", "baseline": "ldl"}, set()),
    ],
)
def test_a_change_renames_just_the_jobs_that_depend_on_it(plan, settings, retrained):
    assert changed(plan(), plan(settings)) == retrained


def test_finished_jobs_are_not_planned_again_under_any_name(plan):
    settings = {"training.epochs": 1, "methods": "ldl"}
    run_here(plan(settings, folds=0))
    assert not steps_of(plan(settings | {"methods": "mine", "params.mine.method": "ldl"}, folds=0))
    added = steps_of(plan(settings | {"methods": "ldl,gated-kd"}, folds=0))
    assert [step.job.row.name for step in added if isinstance(step, Train)] == ["gated-kd"]


def test_impossible_requests_are_refused(plan):
    with pytest.raises(UserError, match="Unknown fold '3'"):
        steps_of(plan(folds="0,3"))
    with pytest.raises(UserError, match="20×24×20, and 'sfcn' needs 32"):
        steps_of(plan({"backbones": "sfcn"}))
