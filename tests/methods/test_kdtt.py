"""Values worked by hand: student (0.2, −0.3), teacher (−1, 2), label 1."""

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from sklearn.metrics import roc_auc_score
from torch import nn

from kdbench.methods.base import Lesson, Output, Step
from kdbench.methods.codings import TwoClasses
from kdbench.metrics import area_under_roc
from kdbench.registry import lookup

CE, KL, MSE = 0.974077, 1.407753, 2.364354
NO_FEATURES = torch.zeros(1, 0)


@pytest.mark.parametrize(
    ("name", "params", "present", "expected"),
    [
        ("cross-entropy", {}, 1, CE),
        ("detector", {}, 1, CE),
        ("kdtt-kl", {}, 1, KL),
        ("kdtt-mse", {}, 1, MSE),
        ("kdtt-kl", {"scale_by_temperature": False}, 1, 0.7 * CE + (KL - 0.7 * CE) / 4.3**2),
        ("tf-kd", {"temperature": 4.3}, 1, CE + 0.8 * (KL - 0.7 * CE) / 0.5),
        ("kdtt-kl", {}, 0, 0.7 * CE),
        ("kdtt-mse", {}, 0, 0.7 * CE),
    ],
)
def test_loss(name, params, present, expected):
    student = Output(torch.tensor([[0.2, -0.3]]), NO_FEATURES)
    teacher = Lesson(torch.tensor([[-1.0, 2]]), NO_FEATURES, torch.tensor([float(present)]))
    step = Step(student, torch.ones(1), TwoClasses(), torch.tensor([0]), 1, 1, nn.Module(), teacher)
    loss = sum(lookup("method", name)(**params).loss(step).values())
    assert loss.item() == pytest.approx(expected, abs=5e-6)


def test_a_constant_teacher_says_the_mean_of_its_logits():
    lesson = Lesson(
        torch.tensor([[1.0, 2], [3, 6], [9, 9]]), NO_FEATURES, torch.tensor([1.0, 1, 0])
    )
    assert (
        lookup("method", "kdtt-kl")(constant_teacher=True).adapt(lesson).logits.tolist()
        == [[2, 4]] * 3
    )


def test_confident_predictions_keep_their_order():
    first, second = TwoClasses().predict(torch.tensor([[-10.0, 10], [-11, 11]]))
    assert first < second


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), max_size=30))
def test_the_auc_is_scikit_learns(pairs):
    targets, scores = np.array([(0, 2), (1, 3), *pairs], dtype=float).T
    assert area_under_roc(targets, scores) == pytest.approx(roc_auc_score(targets, scores))
