from typing import ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from kdbench.methods.base import Step
from kdbench.methods.space import Space
from kdbench.methods.tf_kd import WEIGHTS, TeacherFreeDistillation
from kdbench.registry import register


@register
class GatedDistillation(TeacherFreeDistillation):
    """Gated distillation with hints: follow the teacher as far as it is right."""

    name = "gated-kd"
    version = 1
    citation = "Yang et al., Regularizing Brain Age Prediction via Gated Knowledge Distillation"
    needs = frozenset({"numeric targets"})
    space: ClassVar[Space] = {**TeacherFreeDistillation.space, "hint_weight": WEIGHTS}

    hint_weight: NonNegativeFloat = 0.8  # λ₂
    gate: bool = True
    gate_width: PositiveFloat = 5  # η, in the target's units

    def trust(self, step: Step) -> Tensor:
        """ψ: 1 where the teacher is exact, falling to 0 at an error of η (eq. 6)."""
        if not self.gate:
            return torch.ones_like(step.targets)
        error = (step.coding.predict(step.teacher.logits) - step.targets).abs()
        return 1 - (error / self.gate_width).clamp(max=1)

    def loss(self, step: Step) -> dict[str, Tensor]:
        """Eq. 9."""
        terms, trust = super().loss(step), self.trust(step)
        hint = (step.teacher.features - step.student.features).square().sum(dim=1)
        return {
            "label": terms["label"],
            "distill": trust * terms["distill"],
            "hint": trust * self.hint_weight * hint,
        }

    def observe(self, step: Step) -> dict[str, Tensor]:
        return {"gate": self.trust(step)}
