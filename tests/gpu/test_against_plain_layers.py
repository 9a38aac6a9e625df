"""A GPU's step against plain float32 layers on the CPU. It needs nothing that training does not."""

import copy

import pytest
import torch

from kdbench.methods.ldl import LabelDistributionLearning
from kdbench.metrics import MAE
from kdbench.training.batches import Stream
from kdbench.training.loop import Trainer, Training
from kdbench.training.recipe import Recipe
from kdbench_suites.brain_age.settings import Augmentation, Data
from kdbench_suites.brain_age.volumes import Volumes
from speed.engine import BACKBONES
from speed.plain.networks import with_plain_layers

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
DEVICE = torch.device("cuda")


class Noise(Volumes):
    def __init__(self, device):
        super().__init__(range(8), range(20, 84, 8), Data(voxel_mm=4), Augmentation(), device)

    def read(self, index):
        return torch.randn(1, 48, 56, 48, generator=torch.Generator().manual_seed(index)).half()


def trainer_for(name, **recipe):
    method, part = LabelDistributionLearning(), Noise(DEVICE)
    recipe = Recipe(epochs=3, batch_size=4, **recipe)
    training = Training(method, method, BACKBONES[name], recipe, Stream("0", 0, False), MAE)
    return Trainer(training, part, part, None)


def one_step(network, part):
    logits = network.train()(part.inputs(part.in_order(8)[0])).logits
    network.coding.label_loss(logits, part.targets).mean().backward()
    kinds = {
        "outputs": [logits.detach()],
        "gradients": [parameter.grad for parameter in network.parameters()],
        "statistics": [one for name, one in network.named_buffers() if "running" in name],
    }
    return {name: torch.cat([one.flatten().cpu() for one in own]) for name, own in kinds.items()}


@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        *((name, {"mixed_precision": False}) for name in BACKBONES if name != "cnn-lstm"),
        ("sfcn", {"mixed_precision": False, "compile": True}),
        ("sfcn", {}),
    ],
)
def test_a_step(name, recipe, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    trainer = trainer_for(name, **recipe)
    plain = with_plain_layers(copy.deepcopy(trainer.network)).cpu()
    plain.half_type = None
    found = one_step(trainer.network, trainer.train)
    # Rounding switches some maxima and ReLUs, which moves gradients far more than outputs.
    outputs, gradients = (1e-3, 0.1) if recipe else (0.05, 0.5)
    for kind, exact in one_step(plain, Noise(torch.device("cpu"))).items():
        tolerance = gradients if kind == "gradients" else outputs
        assert (found[kind] - exact).norm() < tolerance * exact.norm(), kind


def test_the_augmentation_is_the_cpus():
    indices, noise = torch.arange(8), torch.rand(8, 7, generator=torch.Generator().manual_seed(0))
    found = Noise(DEVICE).augmented(indices.to(DEVICE), noise.to(DEVICE)).cpu()
    expected = Noise(torch.device("cpu")).augmented(indices, noise)
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


def test_a_compiled_training_pauses_and_keeps_ordinary_weights(tmp_path):
    trainer_for("sfcn", compile=True).run(tmp_path / "checkpoint.pt", until=2)
    trainer = trainer_for("sfcn")
    progress = trainer.run(tmp_path / "checkpoint.pt")
    assert len(progress.history) == 3
    assert progress.weights.keys() == trainer.network.state_dict().keys()
