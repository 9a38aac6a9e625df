import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from kdbench.methods.codings import TwoClasses
from kdbench.registry import known, lookup
from kdbench.training.loop import Trainer
from kdbench.training.network import Network
from support import PAPER_METHODS, Toy, taught_by, training_for

# GFLOP to train on one 96×112×96 scan, measured on independent implementations.
PAPER_BACKBONES = {
    "sfcn": 81,
    "resnet18": 88,
    "resnet50": 115,
    "densenet121": 121,
    "deepbrainnet": 120,
}
BACKBONES = [*PAPER_BACKBONES, "sfcn-slim"]
FULL, HALF = (1, 96, 112, 96), (1, 48, 56, 48)


def on_meta(name, shape):
    with torch.device("meta"):
        return lookup("backbone", name)(shape), torch.empty(2, *shape)


@pytest.mark.parametrize("name", PAPER_BACKBONES)
def test_is_its_real_size(name):
    backbone, volumes = on_meta(name, FULL)
    with FlopCounterMode(display=False) as counter:
        backbone(volumes).sum().backward()
    # DeepBrainNet's padded reductions leave its late blocks more voxels.
    slack = 0.2 if name == "deepbrainnet" else 0.05
    assert counter.get_total_flops() / 2e9 == pytest.approx(PAPER_BACKBONES[name], rel=slack)


@pytest.mark.parametrize("name", BACKBONES)
def test_gives_88_features_down_to_its_smallest_input(name):
    for shape in (HALF, (1, *[lookup("backbone", name).smallest_side] * 3)):
        backbone, volumes = on_meta(name, shape)
        assert backbone(volumes).shape == (2, 88)


def test_the_head_is_three_linear_layers_with_relu_between():
    network = training_for("ldl").network((6,), torch.tensor([50.0]), torch.device("cpu"))
    assert [type(layer) for layer in network.head] == [nn.Linear, nn.ReLU] * 2 + [nn.Linear]
    assert network.head[-1].out_features == 22


@pytest.mark.parametrize("name", BACKBONES)
def test_takes_a_step_at_full_size(name, device):
    part = Toy(2, FULL, device=device)
    network = training_for("ldl", lookup("backbone", name)).network(FULL, part.targets, device)
    # One scan halves the time, and still leaves batch norm several voxels.
    network.coding.label_loss(network(part.values[:1]).logits, part.targets[:1]).backward()
    first = next(network.parameters())
    before = first.clone()
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    assert all(parameter.isfinite().all() for parameter in network.parameters())
    assert not torch.equal(first, before)


@pytest.mark.parametrize("name", BACKBONES)
def test_every_method_trains_with_it(name, device, tmp_path):
    backbone = lookup("backbone", name)
    part = Toy(2, (1, *[max(32, backbone.smallest_side)] * 3), device=device)
    replay = None
    for method in PAPER_METHODS:
        student = method in ("tf-kd", "gated-kd")
        training = training_for(method, backbone, student, epochs=1, learning_rate=1e-4)
        trainer = Trainer(training, part, part, replay if student else None)
        key, before = next((k, v.clone()) for k, v in trainer.network.named_parameters())
        progress = trainer.run(tmp_path / "checkpoint.pt")
        assert 0 < progress.history[0]["train_loss"] < float("inf")
        assert not torch.equal(progress.weights[key], before)
        if method == "ldl":
            replay = taught_by(trainer, part, tmp_path, epochs=1)


@pytest.mark.parametrize("name", known("backbone"))
def test_its_feature_maps_get_coarser(name):
    shape = (18, 59, 114) if name == "cnn-lstm" else (1, 48, 56, 48)
    network = Network(lookup("backbone", name)(shape), TwoClasses()).eval()
    with torch.no_grad():
        sizes = [own[0, 0].numel() for own in network(torch.ones(1, *shape), maps=True).maps]
    assert len(sizes) > 1
    assert sizes == sorted(sizes, reverse=True)
