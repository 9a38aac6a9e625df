from torch import Tensor

from kdbench.methods.base import CodingMethod
from kdbench.methods.codings import Coding, TwoClasses
from kdbench.registry import register


@register
class CrossEntropy(CodingMethod):
    """Cross-entropy on the class."""

    name = "cross-entropy"
    version = 1
    citation = "Gunasekaran et al. 2024, Knowledge Distillation Through Time"
    needs = frozenset({"two classes"})

    def coding(self, targets: Tensor) -> Coding:
        return TwoClasses()
