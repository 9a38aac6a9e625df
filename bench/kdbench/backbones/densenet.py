import torch
from torch import Tensor, nn

from kdbench.backbones.base import Backbone
from kdbench.backbones.layers.convolution import speed_up_convolutions
from kdbench.backbones.layers.pooling import halved
from kdbench.registry import register


class Transition(nn.Sequential):
    """MONAI's, pooled before its 1³ convolution, which gives the same in an eighth of the work."""

    def forward(self, input: Tensor) -> Tensor:
        norm, relu, convolution, _ = self
        # Unlike average pooling, sums keep the channels last.
        maps: Tensor = convolution(halved(relu(norm(input)), torch.add) / 8)
        return maps


@register
class DenseNet121(Backbone):
    """DenseNet-121 in 3D."""

    name = "densenet121"
    version = 1
    citation = "Huang et al. 2017, Densely Connected Convolutional Networks"
    needs = frozenset({"volumes"})
    smallest_side = 29

    def __init__(self, input_shape: tuple[int, ...]) -> None:
        from monai.networks.nets import DenseNet  # Takes seconds, so only where it is needed.

        super().__init__(input_shape)
        self.network = DenseNet(
            spatial_dims=3,
            in_channels=input_shape[0],
            out_channels=self.width,
            block_config=(6, 12, 24, 16),
        )
        for number in (1, 2, 3):
            getattr(self.network.features, f"transition{number}").__class__ = Transition
        speed_up_convolutions(self)

    def stages(self) -> list[nn.Module]:
        return [getattr(self.network.features, f"denseblock{number}") for number in (1, 2, 3, 4)]

    def forward(self, volumes: Tensor) -> Tensor:
        features: Tensor = self.network(volumes)
        return features
