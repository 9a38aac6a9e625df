from typing import ClassVar

from pydantic import PositiveFloat
from torch import Tensor

from kdbench.methods.base import CodingMethod
from kdbench.methods.codings import Bins, Coding
from kdbench.methods.space import Range, Space
from kdbench.registry import register


class GaussianBins(Bins):
    """The label is a Gaussian around the target, normalised over the bins (Yang et al., eq. 1)."""

    def __init__(self, targets: Tensor, sigma: float) -> None:
        super().__init__(targets)
        self.sigma = sigma

    def label(self, targets: Tensor) -> Tensor:
        return (-((self.centres - targets[:, None]) ** 2) / (2 * self.sigma**2)).softmax(dim=1)


@register
class LabelDistributionLearning(CodingMethod):
    """Label distribution learning: KL to a Gaussian around the target."""

    name = "ldl"
    version = 1
    citation = "Geng et al. 2013, Facial Age Estimation by Learning from Label Distributions"
    needs = frozenset({"numeric targets"})
    space: ClassVar[Space] = {"sigma": Range(low=1, high=8, log=True, grid=(1, 2, 4, 8))}

    sigma: PositiveFloat = 2  # θ

    def coding(self, targets: Tensor) -> Coding:
        return GaussianBins(targets, self.sigma)
