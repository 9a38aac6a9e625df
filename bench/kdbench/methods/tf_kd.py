from typing import Any, ClassVar

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from kdbench.methods.base import DerivedMethod, Step
from kdbench.registry import register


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
