"""A built-in's version names its jobs, so it has to change whenever its outputs do.

If one of these fails and the change is meant, raise that version, and record the new value here.
"""

import pytest
import torch

from kdbench.registry import known, lookup
from kdbench.training.loop import LOOP_VERSION
from support import Toy, trainer_for

# The version, and the training loss of the second epoch.
METHODS = {
    "regression": (1, 6.7537),
    "mll": (1, 2.248),
    "ldl": (1, 2.0534),
    "tf-kd": (1, 2.1194),
    "ps-kd": (1, 0.12464),
    "gated-kd": (1, 3.5671),
}
# The version, the number of weights, and the mean size of the features at the start.
BACKBONES = {
    "sfcn": (1, 2955728, 0.0078572),
    "sfcn-slim": (1, 186304, 0.011483),
    "resnet18": (1, 33205144, 0.07576),
    "resnet50": (1, 46335384, 0.83032),
    "densenet121": (1, 11332824, 0.14165),
    "cnn-lstm": (1, 2240672, 0.021982),
    "deepbrainnet": (1, 72714616, 0.014563),
}


def test_every_built_in_backbone_is_pinned():
    assert set(known("backbone")) == set(BACKBONES)


@pytest.mark.parametrize("name", METHODS)
def test_method(name, tmp_path):
    progress = trainer_for(name, Toy(32), Toy(8), tmp_path, epochs=2).run(tmp_path / "c.pt")
    found = (lookup("method", name).version, progress.history[-1]["train_loss"])
    assert (LOOP_VERSION, found) == (1, pytest.approx(METHODS[name], rel=1e-3))


@pytest.mark.parametrize("name", BACKBONES)
def test_backbone(name):
    torch.manual_seed(0)
    part = Toy(1, (18, 59, 114) if name == "cnn-lstm" else (1, 48, 56, 48))
    backbone = lookup("backbone", name)(part.input_shape).eval()
    with torch.no_grad():
        size = backbone(part.values).abs().mean().item()
    weights = sum(parameter.numel() for parameter in backbone.parameters())
    assert (backbone.version, weights) == BACKBONES[name][:2]
    assert size == pytest.approx(BACKBONES[name][2], rel=1e-3)
