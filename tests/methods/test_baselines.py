"""The further baselines, against their papers' formulas worked in NumPy or by hand."""

import numpy as np
import pytest
import torch
from scipy.special import rel_entr, softmax
from torch import nn

from kdbench import Lesson, Output, Setup, Step
from kdbench.authoring.model_checks import MethodChecks
from kdbench.methods.codings import TwoClasses
from kdbench.registry import known, lookup

BINS = np.arange(12, 97, 4.0)
STUDENT, TEACHER = -((BINS - 50) ** 2) / 72, -((BINS - 47) ** 2) / 32
# The bin at 44, which is nearest to the age.
AGE, NEAREST = 45.0, 8
FURTHER = ["label-smoothing", "dldl-v2", "mean-variance", "mean-teacher", "fitnets", "decoupled-kd"]


def terms_of(name, coder=None, state=None, maps=((), ()), epoch=12, step=None, **params):
    method, age = lookup("method", name)(**params), torch.tensor([AGE]).double()
    coding = (lookup("method", coder)() if coder else method).coding(age)
    student = Output(torch.tensor(STUDENT)[None], None, maps=maps[0])
    teacher = Lesson(torch.tensor(TEACHER)[None], None, torch.ones(1), maps=maps[1])
    step = Step(student, age, coding, None, epoch, 48, state, teacher, **step or {})
    return {name: term.item() for name, term in method.loss(step).items()}


def test_label_smoothing_is_torchs():
    logits, targets = torch.tensor([[0.2, -0.3]]), torch.ones(1)
    step = Step(Output(logits, None), targets, TwoClasses(), None, 1, 1, None)
    [loss] = lookup("method", "label-smoothing")().loss(step).values()
    # A KL divergence is the cross-entropy less the label's entropy.
    entropy = -(0.05 * np.log(0.05) + 0.95 * np.log(0.95))
    expected = nn.functional.cross_entropy(logits, targets.long(), label_smoothing=0.1) - entropy
    assert loss.item() == pytest.approx(expected.item())


def test_dldl_v2():
    assert terms_of("dldl-v2") == pytest.approx({"label": 1.013942, "expectation": 5}, abs=1e-5)


def test_mean_variance():
    # The student's belief is a Gaussian of width 6 around 50.
    label = np.log(6 * np.sqrt(2 * np.pi) / 4) + 0.5
    expected = {"label": label, "mean": 0.2 * 25 / 2, "variance": 0.05 * 36}
    assert terms_of("mean-variance") == pytest.approx(expected, abs=1e-5)


def test_decoupled_kd_and_its_identity_with_plain_distillation():
    own, theirs = softmax(STUDENT / 4), softmax(TEACHER / 4)
    binary = [np.array([p[NEAREST], 1 - p[NEAREST]]) for p in (theirs, own)]
    others = [np.delete(p, NEAREST) / (1 - p[NEAREST]) for p in (theirs, own)]
    terms = terms_of("decoupled-kd", "ldl")
    assert terms["target_class"] == pytest.approx(16 * rel_entr(*binary).sum())
    assert terms["other_classes"] == pytest.approx(8 * 16 * rel_entr(*others).sum())
    plain = terms["target_class"] + (1 - theirs[NEAREST]) * terms["other_classes"] / 8
    assert plain == pytest.approx(16 * rel_entr(theirs, own).sum())
    assert terms_of("decoupled-kd", "ldl", epoch=1)["target_class"] == terms["target_class"] / 4


def test_the_mean_teachers_loss():
    def average(inputs):
        return Output(inputs, None)

    other_view = {"other_inputs": lambda: torch.tensor(TEACHER)[None]}
    terms = terms_of("mean-teacher", "ldl", average, epoch=6, step=other_view)
    distance = np.mean((softmax(STUDENT) - softmax(TEACHER)) ** 2)
    assert terms["consistency"] == pytest.approx(100 * np.exp(-1.25) * distance)


def test_the_mean_teachers_average():
    method, network = lookup("method", "mean-teacher")(decay=0.6), nn.Linear(1, 1, bias=False)
    state, averages = method.state(Setup(None, 1, network, None, None)), []
    for number, weight in enumerate([4, 8, 1]):
        nn.init.constant_(network.weight, weight)
        method.observe(Step(*[None] * 6, state, number=number, network=network))
        averages.append(state.weight.item())
    assert averages == pytest.approx([4, 6, 0.6 * 6 + 0.4])
    assert not state.weight.requires_grad


def test_fitnets():
    # The student's map pools to 3.5, which the regressor makes 8 and -2.5.
    maps = [torch.arange(8.0).view(1, 1, 2, 2, 2)], [torch.tensor([6.0, 0.5]).view(1, 2, 1, 1, 1)]
    outputs = (Output(None, None, maps=own) for own in maps)
    regressor = lookup("method", "fitnets")().state(Setup(None, 1, None, *outputs))
    regressor.weight.data, regressor.bias.data = (
        torch.tensor([2.0, -1]).view(2, 1, 1, 1, 1),
        torch.ones(2),
    )
    expected = {"label": 1.013942, "distill": 0.8 * 12.260245, "hint": (4 + 9) / 2 / 2}
    assert terms_of("fitnets", "ldl", regressor, maps) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", FURTHER)
def test_it_passes_the_checks_for_users_methods(name, tmp_path):
    for check in MethodChecks(known("method")[name], tmp_path).checks().values():
        check()
    assert known("method")[name].citation


def test_a_methods_own_parameters_are_trained(tmp_path):
    checks = MethodChecks(lookup("method", "fitnets"), tmp_path)
    trainer = checks.trainer(checks.training.recipe)
    before = trainer.state.weight.detach().clone()
    trainer.train_epoch(1)
    assert not torch.equal(before, trainer.state.weight)
