from torch import Tensor, nn

from kdbench.backbones.base import Backbone
from kdbench.registry import register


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

    def stages(self) -> list[nn.Module]:
        return [getattr(self.network.features, f"denseblock{number}") for number in (1, 2, 3, 4)]

    def forward(self, volumes: Tensor) -> Tensor:
        features: Tensor = self.network(volumes)
        return features
