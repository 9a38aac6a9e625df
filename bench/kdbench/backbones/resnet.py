from typing import ClassVar

from torch import Tensor, nn

from kdbench.backbones.base import Backbone
from kdbench.backbones.layers.convolution import speed_up_convolutions
from kdbench.registry import register


@register
class ResNet18(Backbone):
    """ResNet-18 in 3D."""

    name = "resnet18"
    version = 1
    citation = "He et al. 2016, Deep Residual Learning for Image Recognition"
    needs = frozenset({"volumes"})
    block: ClassVar[str] = "basic"
    depths: ClassVar[tuple[int, ...]] = (2, 2, 2, 2)

    def __init__(self, input_shape: tuple[int, ...]) -> None:
        from monai.networks.nets import ResNet  # Takes seconds, so only where it is needed.

        super().__init__(input_shape)
        self.network = ResNet(
            block=self.block,
            layers=list(self.depths),
            block_inplanes=[64, 128, 256, 512],
            n_input_channels=input_shape[0],
            num_classes=self.width,
            # MONAI's defaults differ from the standard network in these two.
            conv1_t_stride=2,
            bias_downsample=False,
        )
        speed_up_convolutions(self)

    def stages(self) -> list[nn.Module]:
        return [getattr(self.network, f"layer{number}") for number in (1, 2, 3, 4)]

    def forward(self, volumes: Tensor) -> Tensor:
        features: Tensor = self.network(volumes)
        return features


@register
class ResNet50(ResNet18):
    """ResNet-50 in 3D."""

    name = "resnet50"
    version = 1
    block = "bottleneck"
    depths = (3, 4, 6, 3)
