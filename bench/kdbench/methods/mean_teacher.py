import copy
import math
from typing import ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from kdbench import DerivedMethod, Logits, Range, Setup, Space, Step, register


@register
class MeanTeacher(DerivedMethod):
    """Mean teacher: agree with a moving average of the network, on another view of the sample."""

    name = "mean-teacher"
    version = 1
    citation = "Tarvainen and Valpola 2017, Mean Teachers Are Better Role Models"
    coding_kind = Logits
    space: ClassVar[Space] = {
        "consistency_weight": Range(low=1, high=300, log=True),
        "decay": [0.9, 0.99, 0.999],
    }

    consistency_weight: NonNegativeFloat = 100
    decay: float = Field(default=0.99, ge=0, lt=1)  # α
    # The share of the epochs over which the consistency term sets in.
    ramp: PositiveFloat = 0.25

    def state(self, setup: Setup) -> nn.Module:
        return copy.deepcopy(setup.network).eval().requires_grad_(False)

    def loss(self, step: Step) -> dict[str, Tensor]:
        with torch.no_grad():
            target = step.coding.as_label(step.state(step.other_inputs()).logits)
        distance = (step.coding.as_label(step.student.logits) - target).square().mean(dim=1)
        risen = math.exp(-5 * (1 - min(1, step.epoch / (self.ramp * step.epochs))) ** 2)
        return {
            "label": step.label_loss(),
            "consistency": self.consistency_weight * risen * distance,
        }

    def observe(self, step: Step) -> dict[str, Tensor]:
        # Early on it is the plain mean, so that the random start is soon forgotten.
        share = max(1 - self.decay, 1 / (step.number + 1))
        current = step.network.state_dict()
        for name, average in step.state.state_dict().items():
            if average.is_floating_point():
                average.lerp_(current[name], share)
        return {}
