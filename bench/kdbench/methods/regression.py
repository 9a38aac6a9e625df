from torch import Tensor

from kdbench.methods.base import CodingMethod
from kdbench.methods.codings import Coding, Number
from kdbench.registry import register


@register
class Regression(CodingMethod):
    """L1 loss on the target itself."""

    name = "regression"
    version = 1
    citation = "Yang et al., Regularizing Brain Age Prediction via Gated Knowledge Distillation"
    needs = frozenset({"numeric targets"})

    def coding(self, targets: Tensor) -> Coding:
        return Number(targets)
