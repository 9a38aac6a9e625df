from collections import Counter

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from kdbench.errors import UserError
from kdbench.runner.steps import Predict, Train
from support import plan_for, run_here, steps_of

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def plan(brains, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("workspace")
    return lambda **settings: plan_for(
        "brain-age-demo", brains, workspace, {"training.epochs": 2} | settings, folds=0
    )


def predicted(plan, name):
    [cell] = (cell for cell in plan.cells if cell.row.name == name)
    return pd.read_parquet(plan.workspace.job(cell.job.id).test(cell.fold.test.digest))[
        "prediction"
    ]


def test_twice_the_epochs_is_its_base_with_its_own_loss_for_twice_as_long(plan):
    control = run_here(
        plan(methods="twice-the-epochs", params={"twice-the-epochs": {"base": "ps-kd"}})
    )
    longer = run_here(plan(methods="ps-kd", training={"epochs": 4} | rest_of_recipe(control)))
    assert predicted(control, "twice-the-epochs").equals(predicted(longer, "ps-kd"))


@pytest.mark.parametrize("control", ["twice-the-epochs", "ensemble"])
def test_a_control_has_its_bases_learning_rate(plan, control):
    [cell] = plan(methods=control, params={"ldl": {"learning_rate": 1e-5}}).cells
    assert cell.job.recipe.learning_rate == 1e-5


def rest_of_recipe(plan):
    return plan.suite.recipe.model_dump(exclude={"epochs"})


def test_the_ensemble_is_the_mean_of_its_base_and_one_more_training(plan):
    both = plan(methods="ldl,ensemble")
    assert Counter(map(type, steps_of(both))) == {Train: 2, Predict: 2}
    cell = run_here(both).cells[1]
    network = cell.job.model(load_file(both.workspace.job(cell.job.id).weights)).network(CPU)
    part = cell.fold.test.open(CPU)
    second = network.coding.predict(network.outputs([part.inputs(torch.arange(len(part)))]).logits)
    first = predicted(both, "ldl").to_numpy()
    assert first != pytest.approx(second.numpy())
    assert predicted(both, "ensemble").tolist() == pytest.approx((first + second.numpy()) / 2)


def test_fitnets_learns_from_a_live_teacher_of_another_backbone(plan):
    planned = plan(methods="fitnets", training={"epochs": 1})
    steps = [(type(step), step.job.row.key) for step in steps_of(planned)]
    student = "fitnets", "sfcn-slim"
    assert steps == [(Train, ("ldl", "resnet18")), (Train, student), (Predict, student)]
    record = run_here(planned).workspace.job(planned.cells[0].job.id).so_far()
    assert record.history[0]["train_loss_hint"] > 0


@pytest.mark.parametrize(
    ("method", "base", "cause"),
    [
        ("decoupled-kd", "regression", "needs a distribution over bins or classes"),
        ("ensemble", "tf-kd", "a base that costs one training"),
        ("tf-kd", "cross-entropy", "it needs two classes, and the task has numeric targets"),
    ],
)
def test_what_does_not_suit_is_refused(plan, method, base, cause):
    with pytest.raises(UserError, match=cause):
        plan(methods=method, params={method: {"base": base}})
