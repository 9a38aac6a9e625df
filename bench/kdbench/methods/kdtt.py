"""Knowledge distillation through time: a detector that sees the future teaches a forecaster."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor

from kdbench.methods.base import Lesson, Step
from kdbench.methods.cross_entropy import CrossEntropy
from kdbench.methods.space import Range, Space
from kdbench.registry import register


class DistillationThroughTime(CrossEntropy):
    needs = frozenset({"two classes", "timelines"})
    # Adam ignores the scale of a loss, so of the two weights only their ratio counts.
    space: ClassVar[Space] = {
        "distill_weight": Range(low=0.02, high=2, log=True, grid=(0.02, 0.1, 0.5, 2))
    }

    label_weight: NonNegativeFloat = 0.7  # α
    distill_weight: NonNegativeFloat = 0.5  # β
    offset_seconds: NonNegativeInt = 300
    # With "onset", a window before an event is paired with the event itself.
    pair: Literal["offset", "onset"] = "offset"
    # A control: the teacher says the same of every sample.
    constant_teacher: bool = False

    def teacher(self) -> str:
        return "detector"

    def pairing(self) -> dict[str, Any]:
        return {"offset_seconds": self.offset_seconds, "onset": self.pair == "onset"}

    def adapt(self, lesson: Lesson) -> Lesson:
        if not self.constant_teacher:
            return lesson
        mean = lesson.present @ lesson.logits / lesson.present.sum().clamp(min=1)
        return replace(lesson, logits=mean.expand_as(lesson.logits))

    def loss(self, step: Step) -> dict[str, Tensor]:
        """Gunasekaran et al., eq. 1, in Hinton's form."""
        return {
            "label": self.label_weight * step.label_loss(),
            "distill": self.distill_weight * self.distance(step),
        }

    def observe(self, step: Step) -> dict[str, Tensor]:
        return {"paired": step.teacher.present}

    @abstractmethod
    def distance(self, step: Step) -> Tensor:
        """From the teacher's logits. 0 for a sample without a pair."""


@register
class KullbackLeiblerThroughTime(DistillationThroughTime):
    """Distillation through time, by the KL divergence from a detector that runs ahead."""

    name = "kdtt-kl"
    version = 1
    space: ClassVar[Space] = {
        "temperature": Range(low=1, high=16, log=True, grid=(1, 2, 4.3, 16)),
        **DistillationThroughTime.space,
    }

    temperature: PositiveFloat = 4.3  # t
    # The paper's equation lacks Hinton's factor t², and its code has it.
    scale_by_temperature: bool = True

    def distance(self, step: Step) -> Tensor:
        scaled = step.distillation_loss(self.temperature)
        return scaled if self.scale_by_temperature else scaled / self.temperature**2


@register
class SquaredErrorThroughTime(DistillationThroughTime):
    """Distillation through time, by the squared error from the logits of that detector."""

    name = "kdtt-mse"
    version = 1

    def distance(self, step: Step) -> Tensor:
        return step.teacher.present * (step.student.logits - step.teacher.logits).square().mean(
            dim=1
        )
