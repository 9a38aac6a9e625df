from collections.abc import Sequence
from typing import Any, ClassVar

from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional

from kdbench import Setup, Space, Step, register
from kdbench.methods.tf_kd import WEIGHTS, TeacherFreeDistillation


def middle(maps: Sequence[Tensor]) -> Tensor:
    return maps[len(maps) // 2]


@register
class FitNets(TeacherFreeDistillation):
    """FitNets: distillation from a larger teacher, with a hint from its middle feature map."""

    name = "fitnets"
    version = 1
    citation = "Romero et al. 2015, FitNets: Hints for Thin Deep Nets"
    needs = frozenset({"volumes"})
    uses_maps = True
    backbone_defaults: ClassVar[dict[str, dict[str, Any]]] = {
        "sfcn-slim": {"teacher_backbone": "resnet18"},
        "resnet50": {"teacher_backbone": "deepbrainnet"},
        "deepbrainnet": {"teacher_backbone": "deepbrainnet"},
    }
    space: ClassVar[Space] = {**TeacherFreeDistillation.space, "hint_weight": WEIGHTS}

    teacher_backbone: str = "resnet50"
    hint_weight: NonNegativeFloat = 1

    def teachers_backbone(self) -> str:
        return self.teacher_backbone

    def state(self, setup: Setup) -> nn.Module:
        """The regressor from the student's channels to the teacher's. It is trained too."""
        assert setup.teacher is not None
        return nn.Conv3d(
            middle(setup.student.maps).shape[1], middle(setup.teacher.maps).shape[1], 1
        )

    def loss(self, step: Step) -> dict[str, Tensor]:
        guided, hint = middle(step.student.maps), middle(step.teacher.maps)
        x, y, z = map(min, guided.shape[2:], hint.shape[2:])
        guided, hint = (functional.adaptive_avg_pool3d(own, (x, y, z)) for own in (guided, hint))
        distance = (step.state(guided) - hint).square().flatten(1).mean(dim=1) / 2
        return super().loss(step) | {"hint": self.hint_weight * distance}
