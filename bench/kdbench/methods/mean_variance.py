from typing import ClassVar

from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn import functional

from kdbench import Bins, Coding, CodingMethod, Range, Space, Step, register


class NearestBin(Bins):
    def label(self, targets: Tensor) -> Tensor:
        nearest = (self.centres - targets[:, None]).abs().argmin(dim=1)
        return functional.one_hot(nearest, self.width).to(targets.dtype)


@register
class MeanVariance(CodingMethod):
    """Mean-variance loss: cross-entropy, the error of the mean, and the spread around it."""

    name = "mean-variance"
    version = 1
    citation = "Pan et al. 2018, Mean-Variance Loss for Deep Age Estimation from a Face"
    needs = frozenset({"numeric targets"})
    space: ClassVar[Space] = {
        "mean_weight": Range(low=0.01, high=1, log=True),
        "variance_weight": Range(low=0.002, high=0.2, log=True),
    }

    mean_weight: NonNegativeFloat = 0.2  # λ₁
    variance_weight: NonNegativeFloat = 0.05  # λ₂

    def coding(self, targets: Tensor) -> Coding:
        return NearestBin(targets)

    def loss(self, step: Step) -> dict[str, Tensor]:
        chances = step.coding.as_label(step.student.logits)
        mean, centres = step.coding.predict(step.student.logits), step.coding.get_buffer("centres")
        variance = (chances * (centres - mean[:, None]).square()).sum(dim=1)
        return {
            "label": step.label_loss(),
            "mean": self.mean_weight * (mean - step.targets).square() / 2,
            "variance": self.variance_weight * variance,
        }
