from torch import Tensor

from kdbench.methods.base import CodingMethod
from kdbench.methods.codings import Bins, Coding
from kdbench.registry import register


class NeighbouringBins(Bins):
    """The label lies on the two bins around the target, and its expectation is the target."""

    def label(self, targets: Tensor) -> Tensor:
        # A validation target may lie beyond the bins, which cover only the training targets.
        inside = targets.clamp(self.centres[0], self.centres[-1])
        return (1 - (self.centres - inside[:, None]).abs() / self.STEP).clamp(min=0)


@register
class MultiLabelLearning(CodingMethod):
    """Multi-label learning: KL to the two bins around the target."""

    name = "mll"
    version = 1
    citation = "Zhang and Zhang 2010, Multi-label Learning by Exploiting Label Dependency"
    needs = frozenset({"numeric targets"})

    def coding(self, targets: Tensor) -> Coding:
        return NeighbouringBins(targets)
