"""Values worked by hand: age 45, a student that believes 50 and a teacher that believes 47."""

import pytest
import torch
from hypothesis import given, strategies as st

from kdbench.methods.base import Lesson, Output, Setup, Step
from kdbench.registry import lookup

BINS = torch.arange(12, 97, 4, dtype=torch.float64)
AGE = torch.tensor([45.0], dtype=torch.float64)
STUDENT = Output((-((BINS - 50) ** 2) / 72)[None], torch.tensor([[1.0, 0, 2]]))
TEACHER = Output((-((BINS - 47) ** 2) / 32)[None], torch.tensor([[0.5, 0.5, 1]]))
LDL, SOFT_KL, HINT, GATE = 1.013942, 12.260245, 1.5, 0.6


def method(name, **params):
    return lookup("method", name)(**params)


def step_of(entrant, coding, student=STUDENT, teacher=TEACHER, epoch=1, state=None):
    state = state or entrant.state(Setup(coding, 1, None, student, teacher)).double()
    return Step(
        student,
        AGE,
        coding,
        torch.tensor([0]),
        epoch,
        10,
        state,
        Lesson(teacher.logits, teacher.features, torch.ones(1)),
    )


def total(entrant, step):
    return sum(entrant.loss(step).values()).item()


def close(value):
    return pytest.approx(value, abs=2e-6)


def test_labels():
    assert method("ldl").coding(AGE).label(AGE)[0, 7:10].tolist() == close(
        [0.035057, 0.704131, 0.259035]
    )
    assert method("mll").coding(AGE).label(AGE)[0, 7:11].tolist() == [0, 0.75, 0.25, 0]


@pytest.mark.parametrize(
    ("name", "params", "coder", "expected"),
    [
        ("mll", {}, "mll", 1.150957),
        ("ldl", {}, "ldl", LDL),
        ("tf-kd", {}, "ldl", 10.822138),
        ("gated-kd", {}, "ldl", 7.618860),
        ("gated-kd", {"gate": False}, "ldl", LDL + 0.8 * SOFT_KL + 0.8 * HINT),
        ("gated-kd", {"hint_weight": 0}, "ldl", LDL + 0.8 * GATE * SOFT_KL),
        ("gated-kd", {"gate_width": 1.5}, "ldl", LDL),
        ("ps-kd", {}, "ldl", LDL),
    ],
)
def test_loss(name, params, coder, expected):
    entrant = method(name, **params)
    assert total(entrant, step_of(entrant, method(coder).coding(AGE))) == close(expected)


def test_distillation_term_and_gate():
    gated = method("gated-kd")
    step = step_of(gated, method("ldl").coding(AGE))
    assert step.distillation_loss(10).item() == close(SOFT_KL)
    assert gated.observe(step)["gate"].item() == close(GATE)


def test_ps_kd_blends_in_the_last_epochs_prediction():
    entrant, coding = method("ps-kd"), method("ldl").coding(AGE)
    earlier = step_of(entrant, coding, student=TEACHER, epoch=4)
    entrant.observe(earlier)
    assert total(entrant, step_of(entrant, coding, epoch=5, state=earlier.state)) == close(0.581184)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("regression", 5),
        ("tf-kd", 5 + 0.8 * 3),
        ("gated-kd", 5 + 0.8 * GATE * 3 + 0.8 * GATE * HINT),
        ("ps-kd", 50 - (0.6 * 45 + 0.4 * 47)),
    ],
)
def test_over_the_regression_coding(name, expected):
    # The training ages have mean 40 and spread 10, so outputs of 1 and 0.7 say 50 and 47.
    coding = method("regression").coding(torch.tensor([30.0, 50.0], dtype=torch.float64))
    student = Output(torch.tensor([[1.0]], dtype=torch.float64), STUDENT.features)
    teacher = Output(torch.tensor([[0.7]], dtype=torch.float64), TEACHER.features)
    entrant = method(name)
    earlier = step_of(entrant, coding, student=teacher, teacher=teacher)
    entrant.observe(earlier)
    step = step_of(entrant, coding, student, teacher, epoch=5, state=earlier.state)
    assert total(entrant, step) == close(expected)


@given(st.lists(st.floats(1, 110), min_size=1, max_size=9))
def test_bins_reach_every_training_age(ages):
    ages = torch.tensor(ages, dtype=torch.float64)
    coding = method("mll").coding(ages)
    assert coding.label(ages) @ coding.centres == pytest.approx(ages)
    assert set(BINS.tolist()) <= set(coding.centres.tolist())
    assert (coding.width == 22) == bool(ages.min() >= 12 and ages.max() <= 96)
