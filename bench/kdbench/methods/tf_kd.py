from typing import Any, ClassVar

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from kdbench.methods.base import DerivedMethod, Step
from kdbench.methods.space import Range, Space
from kdbench.registry import register

# The grids are those of Yang et al.
TEMPERATURES = Range(low=1, high=25, log=True, grid=(1, 5, 10, 25))
WEIGHTS = Range(low=0.05, high=1, log=True, grid=(0.2, 0.4, 0.6, 0.8))


@register
class TeacherFreeDistillation(DerivedMethod):
    """Teacher-free distillation: learn from a trained copy of the same network."""

    name = "tf-kd"
    version = 1
    citation = "Yuan et al. 2020, Revisiting Knowledge Distillation via Label Smoothing"
    backbone_defaults: ClassVar[dict[str, dict[str, Any]]] = {
        "densenet121": {"temperature": 25},
        "deepbrainnet": {"temperature": 25},
    }
    space: ClassVar[Space] = {"temperature": TEMPERATURES, "distill_weight": WEIGHTS}

    temperature: PositiveFloat = 10  # τ
    distill_weight: NonNegativeFloat = 0.8  # λ

    def teacher(self) -> str:
        return self.base

    def loss(self, step: Step) -> dict[str, Tensor]:
        """Yang et al., eq. 5."""
        return {
            "label": step.label_loss(),
            "distill": self.distill_weight * step.distillation_loss(self.temperature),
        }
