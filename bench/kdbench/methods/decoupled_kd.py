from typing import ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from kdbench import DerivedMethod, Logits, Range, Space, Step, register


def decoupled(logits: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """The logits of the target's class against all others, and those of the others alone."""
    is_target = torch.zeros_like(logits, dtype=torch.bool).scatter(1, target[:, None], True)
    # Not minus infinity, whose product with a probability of 0 is undefined.
    others = logits.masked_fill(is_target, -1e9)
    both = torch.stack([logits.gather(1, target[:, None])[:, 0], others.logsumexp(dim=1)], dim=1)
    return both, others


@register
class DecoupledDistillation(DerivedMethod):
    """Decoupled distillation: weigh the target's class and the other classes apart."""

    name = "decoupled-kd"
    version = 1
    citation = "Zhao et al. 2022, Decoupled Knowledge Distillation"
    coding_kind = Logits
    space: ClassVar[Space] = {
        "temperature": Range(low=1, high=16, log=True),
        "target_weight": Range(low=0.1, high=4, log=True),
        "others_weight": Range(low=0.1, high=16, log=True),
    }

    temperature: PositiveFloat = 4
    target_weight: NonNegativeFloat = 1  # α
    others_weight: NonNegativeFloat = 8  # β
    # The share of the epochs over which the two terms set in.
    ramp: PositiveFloat = 1 / 12

    def teacher(self) -> str:
        return self.base

    def loss(self, step: Step) -> dict[str, Tensor]:
        target = step.coding.label(step.targets).argmax(dim=1)
        student = decoupled(step.student.logits / self.temperature, target)
        teacher = decoupled(step.teacher.logits / self.temperature, target)
        scale = min(1, step.epoch / (self.ramp * step.epochs)) * self.temperature**2
        of_target, of_others = (
            scale * step.coding.distillation(own, theirs, 1)
            for own, theirs in zip(student, teacher, strict=True)
        )
        return {
            "label": step.label_loss(),
            "target_class": self.target_weight * of_target,
            "other_classes": self.others_weight * of_others,
        }
