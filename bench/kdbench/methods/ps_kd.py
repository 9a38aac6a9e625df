from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from kdbench.methods.base import DerivedMethod, Setup, Step
from kdbench.methods.space import Range, Space
from kdbench.registry import register


@register
class ProgressiveSelfDistillation(DerivedMethod):
    """Progressive self-distillation: blend the label with the last epoch's prediction."""

    name = "ps-kd"
    version = 1
    citation = "Kim et al. 2021, Self-Knowledge Distillation with Progressive Refinement of Targets"
    space: ClassVar[Space] = {"final_blend": Range(low=0.1, high=0.9, grid=(0.2, 0.4, 0.6, 0.8))}

    final_blend: float = Field(default=0.8, ge=0, le=1)

    def state(self, setup: Setup) -> nn.Module:
        state = nn.Module()
        state.register_buffer("last", torch.zeros(setup.samples, setup.coding.width))
        state.register_buffer("seen", torch.zeros(setup.samples, 1))
        return state

    def loss(self, step: Step) -> dict[str, Tensor]:
        last = step.state.get_buffer("last")[step.indices]
        # A sample met for the first time has no past prediction, and keeps the plain label.
        seen = step.state.get_buffer("seen")[step.indices]
        blend = seen * self.final_blend * step.epoch / step.epochs
        label = (1 - blend) * step.coding.label(step.targets) + blend * last
        return {"blended_label": step.coding.distance(step.student.logits, label)}

    def observe(self, step: Step) -> dict[str, Tensor]:
        step.state.get_buffer("last")[step.indices] = step.coding.as_label(step.student.logits)
        step.state.get_buffer("seen")[step.indices] = 1
        return {}
