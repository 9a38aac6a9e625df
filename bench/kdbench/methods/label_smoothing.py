from typing import ClassVar

from pydantic import Field
from torch import Tensor

from kdbench import DerivedMethod, Logits, Range, Space, Step, register


@register
class LabelSmoothing(DerivedMethod):
    """Label smoothing: blend the label with the uniform distribution."""

    name = "label-smoothing"
    version = 1
    citation = "Szegedy et al. 2016, Rethinking the Inception Architecture for Computer Vision"
    coding_kind = Logits
    space: ClassVar[Space] = {"smoothing": Range(low=0.01, high=0.4, log=True)}

    smoothing: float = Field(default=0.1, ge=0, le=1)  # ε

    def loss(self, step: Step) -> dict[str, Tensor]:
        label = step.coding.label(step.targets)
        smoothed = (1 - self.smoothing) * label + self.smoothing / step.coding.width
        return {"smoothed_label": step.coding.distance(step.student.logits, smoothed)}
