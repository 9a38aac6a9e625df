"""Inception-ResNet-v2 (Szegedy et al. 2017) in 3D.

The stem trims its borders as the 2D network does. The reductions pad, so that 48×56×48 fits too.
A pair of 1×n and n×1 convolutions becomes three, one along each axis.
"""

import torch
from torch import Tensor, nn

from kdbench.backbones.base import Backbone
from kdbench.backbones.layers.convolution import speed_up_convolutions
from kdbench.registry import register


def unit(
    inputs: int,
    outputs: int,
    kernel: int | tuple[int, int, int] = 1,
    stride: int = 1,
    padded: bool = True,
) -> nn.Module:
    x, y, z = (kernel,) * 3 if isinstance(kernel, int) else kernel
    padding = (x // 2, y // 2, z // 2) if padded else 0
    return nn.Sequential(
        nn.Conv3d(inputs, outputs, (x, y, z), stride, padding, bias=False),
        nn.BatchNorm3d(outputs, eps=1e-3),
        nn.ReLU(inplace=True),
    )


def along_each_axis(inputs: int, middle: int, outputs: int, length: int) -> list[nn.Module]:
    return [
        unit(inputs, middle, (1, 1, length)),
        unit(middle, middle, (1, length, 1)),
        unit(middle, outputs, (length, 1, 1)),
    ]


def halve() -> nn.Module:
    return nn.MaxPool3d(3, stride=2, padding=1)


class Branches(nn.ModuleList):
    """Parallel chains of layers, joined along the channels."""

    def __init__(self, *chains: list[nn.Module]) -> None:
        super().__init__(nn.Sequential(*chain) for chain in chains)

    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([chain(maps) for chain in self], dim=1)


class Residual(nn.Module):
    def __init__(self, branches: Branches, joined: int, channels: int, scale: float) -> None:
        super().__init__()
        self.branches = branches
        self.expand = nn.Conv3d(joined, channels, 1)
        self.scale = scale

    def forward(self, maps: Tensor) -> Tensor:
        return torch.add(maps, self.expand(self.branches(maps)), alpha=self.scale)


def stem(channels: int) -> list[nn.Module]:
    return [
        unit(channels, 32, 3, stride=2, padded=False),
        unit(32, 32, 3, padded=False),
        unit(32, 64, 3),
        nn.MaxPool3d(3, stride=2),
        unit(64, 80),
        unit(80, 192, 3, padded=False),
        nn.MaxPool3d(3, stride=2),
        Branches(
            [unit(192, 96)],
            [unit(192, 48), unit(48, 64, 5)],
            [unit(192, 64), unit(64, 96, 3), unit(96, 96, 3)],
            [nn.AvgPool3d(3, stride=1, padding=1, count_include_pad=False), unit(192, 64)],
        ),
    ]


def block_a() -> nn.Module:
    branches = Branches(
        [unit(320, 32)],
        [unit(320, 32), unit(32, 32, 3)],
        [unit(320, 32), unit(32, 48, 3), unit(48, 64, 3)],
    )
    return nn.Sequential(Residual(branches, 128, 320, scale=0.17), nn.ReLU(inplace=True))


def reduction_a() -> nn.Module:
    return Branches(
        [unit(320, 384, 3, stride=2)],
        [unit(320, 256), unit(256, 256, 3), unit(256, 384, 3, stride=2)],
        [halve()],
    )


def block_b() -> nn.Module:
    branches = Branches([unit(1088, 192)], [unit(1088, 128), *along_each_axis(128, 160, 192, 7)])
    return nn.Sequential(Residual(branches, 384, 1088, scale=0.1), nn.ReLU(inplace=True))


def reduction_b() -> nn.Module:
    return Branches(
        [unit(1088, 256), unit(256, 384, 3, stride=2)],
        [unit(1088, 256), unit(256, 288, 3, stride=2)],
        [unit(1088, 256), unit(256, 288, 3), unit(288, 320, 3, stride=2)],
        [halve()],
    )


def block_c(last: bool) -> nn.Module:
    branches = Branches([unit(2080, 192)], [unit(2080, 192), *along_each_axis(192, 224, 256, 3)])
    residual = Residual(branches, 448, 2080, scale=1 if last else 0.2)
    return residual if last else nn.Sequential(residual, nn.ReLU(inplace=True))


@register
class DeepBrainNet(Backbone):
    """Inception-ResNet-v2 in 3D, with 10, 20 and 10 blocks."""

    name = "deepbrainnet"
    version = 1
    citation = "Bashyam et al. 2020, MRI Signatures of Brain Age and Disease over the Lifespan"
    needs = frozenset({"volumes"})
    smallest_side = 43

    def __init__(self, input_shape: tuple[int, ...]) -> None:
        super().__init__(input_shape)
        self.layers = nn.Sequential(
            nn.Sequential(*stem(input_shape[0])),
            nn.Sequential(*(block_a() for _ in range(10))),
            nn.Sequential(reduction_a(), *(block_b() for _ in range(20))),
            nn.Sequential(reduction_b(), *(block_c(last=index == 9) for index in range(10))),
            unit(2080, 1536),
            nn.AdaptiveAvgPool3d(1),
            nn.Flatten(),
            nn.Linear(1536, self.width),
        )
        speed_up_convolutions(self)

    def stages(self) -> list[nn.Module]:
        return list(self.layers)[:4]

    def forward(self, volumes: Tensor) -> Tensor:
        features: Tensor = self.layers(volumes)
        return features
