"""How a target becomes network outputs and back."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn


class Coding(nn.Module, ABC):
    """Targets and predictions are (batch,); outputs and labels are (batch, width).

    A module, so that what it takes from the training targets is stored with the weights.
    """

    width: int
    # For messages.
    description: ClassVar[str] = "a coding"

    @abstractmethod
    def label(self, targets: Tensor) -> Tensor:
        """What the outputs should say for these targets."""

    @abstractmethod
    def as_label(self, outputs: Tensor) -> Tensor:
        """What the outputs do say, in the form of a label."""

    @abstractmethod
    def predict(self, outputs: Tensor) -> Tensor:
        """The prediction, in the target's units."""

    @abstractmethod
    def distance(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The loss of each sample against a label."""

    @abstractmethod
    def distillation(self, outputs: Tensor, teacher: Tensor, temperature: float) -> Tensor:
        """The loss of each sample against a teacher's outputs."""

    def label_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self.distance(outputs, self.label(targets))


class Number(Coding):
    """One output, scaled by the training targets' mean and spread, under an L1 loss."""

    width = 1
    mean: Tensor
    spread: Tensor

    def __init__(self, targets: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", targets.mean())
        self.register_buffer("spread", targets.std(correction=0))

    def label(self, targets: Tensor) -> Tensor:
        return targets[:, None]

    def as_label(self, outputs: Tensor) -> Tensor:
        return self.mean + self.spread * outputs

    def predict(self, outputs: Tensor) -> Tensor:
        return self.as_label(outputs)[:, 0]

    def distance(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return (self.as_label(outputs) - labels).abs()[:, 0]

    def distillation(self, outputs: Tensor, teacher: Tensor, temperature: float) -> Tensor:
        """The L1 distance to the teacher's prediction; a number has no temperature."""
        return self.distance(outputs, self.as_label(teacher))


class Logits(Coding):
    """Outputs are the logits of a distribution, under a KL divergence summed over it."""

    description = "a distribution over bins or classes"

    def as_label(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=1)

    def distance(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return (torch.xlogy(labels, labels) - labels * outputs.log_softmax(dim=1)).sum(dim=1)

    def distillation(self, outputs: Tensor, teacher: Tensor, temperature: float) -> Tensor:
        """τ² KL(teacher ‖ student), both softened by the temperature τ."""
        softened = self.as_label(teacher / temperature)
        return temperature**2 * self.distance(outputs / temperature, softened)


class TwoClasses(Logits):
    """Targets are 0 or 1, so the KL divergence is the cross-entropy. Predicts the chance of 1."""

    width = 2

    def label(self, targets: Tensor) -> Tensor:
        return torch.stack([1 - targets, targets], dim=1)

    def predict(self, outputs: Tensor) -> Tensor:
        # In float32, confident predictions would round to 1 and tie.
        return self.as_label(outputs.double())[:, 1]


class Bins(Logits):
    """Bins at 12, 16, ... 96, and on in the same steps as far as the training targets reach.

    The prediction is the expectation over the bins.
    """

    FIRST, LAST, STEP = 12, 96, 4
    centres: Tensor

    def __init__(self, targets: Tensor) -> None:
        super().__init__()
        first = min(self.FIRST, self.STEP * math.floor(targets.min().item() / self.STEP))
        last = max(self.LAST, self.STEP * math.ceil(targets.max().item() / self.STEP))
        self.register_buffer("centres", torch.arange(first, last + 1, self.STEP).to(targets.dtype))
        self.width = len(self.centres)

    def predict(self, outputs: Tensor) -> Tensor:
        return (self.as_label(outputs) * self.centres).sum(dim=1)
