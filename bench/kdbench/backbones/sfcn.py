"""The simple fully convolutional network: blocks of convolution, batch norm, max pool and ReLU."""

import itertools
from typing import ClassVar

from torch import Tensor, nn

from kdbench.backbones.base import Backbone
from kdbench.backbones.layers.convolution import Convolution
from kdbench.backbones.layers.pooled_block import PooledBlock
from kdbench.registry import register


@register
class SFCN(Backbone):
    """The simple fully convolutional network, with five blocks."""

    name = "sfcn"
    version = 1
    citation = (
        "Peng et al. 2021, Accurate Brain Age Prediction with Lightweight Deep Neural Networks"
    )
    needs = frozenset({"volumes"})
    smallest_side = 32
    channels: ClassVar[tuple[int, ...]] = (32, 64, 128, 256, 256)

    def __init__(self, input_shape: tuple[int, ...]) -> None:
        super().__init__(input_shape)
        self.layers = nn.Sequential(
            *itertools.starmap(PooledBlock, itertools.pairwise((input_shape[0], *self.channels))),
            Convolution(self.channels[-1], self.width, 1, bias=False),
            nn.BatchNorm3d(self.width),
            nn.ReLU(),
        )

    def stages(self) -> list[nn.Module]:
        return list(self.layers)[: len(self.channels)]

    def forward(self, volumes: Tensor) -> Tensor:
        maps: Tensor = self.layers(volumes)
        return maps.mean(dim=(2, 3, 4))


@register
class SlimSFCN(SFCN):
    """A narrow SFCN with four blocks, for laptops."""

    name = "sfcn-slim"
    version = 1
    smallest_side = 16
    channels = (16, 32, 64, 64)
