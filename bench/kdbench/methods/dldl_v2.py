from typing import ClassVar

from pydantic import NonNegativeFloat
from torch import Tensor

from kdbench import Range, Space, Step, register
from kdbench.methods.ldl import LabelDistributionLearning


@register
class DeepLabelDistribution(LabelDistributionLearning):
    """DLDL-v2: the label distribution, and an L1 loss on the expectation."""

    name = "dldl-v2"
    version = 1
    citation = "Gao et al. 2018, Age Estimation Using Expectation of Label Distribution Learning"
    space: ClassVar[Space] = {
        **LabelDistributionLearning.space,
        "expectation_weight": Range(low=0.1, high=10, log=True),
    }

    expectation_weight: NonNegativeFloat = 1  # λ

    def loss(self, step: Step) -> dict[str, Tensor]:
        error = (step.coding.predict(step.student.logits) - step.targets).abs()
        return {"label": step.label_loss(), "expectation": self.expectation_weight * error}
