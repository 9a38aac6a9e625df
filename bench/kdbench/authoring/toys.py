"""Data and a backbone that are small enough to train in a moment."""

import torch
from torch import Tensor, nn

from kdbench.backbones.base import Backbone
from kdbench.training.batches import Batches


class ToyData(Batches):
    """Noise whose level tells the target."""

    noise_width = 1

    def __init__(self, count: int, shape: tuple[int, ...], classes: bool, seed: int) -> None:
        generator = torch.Generator().manual_seed(seed)
        levels = torch.linspace(-1, 1, count)[torch.randperm(count, generator=generator)]
        levels = levels.sign() if classes else levels
        self.targets, self.input_shape = (
            (levels > 0).float() if classes else 50 + 30 * levels,
            shape,
        )
        self._values = 0.3 * torch.randn(count, *shape, generator=generator) + self._spread(levels)

    def inputs(self, indices: Tensor) -> Tensor:
        return self._values[indices]

    def augmented(self, indices: Tensor, noise: Tensor) -> Tensor:
        return self._values[indices] + self._spread(0.05 * (noise[:, 0] - 0.5))

    def _spread(self, values: Tensor) -> Tensor:
        return values.view(-1, *[1] * len(self.input_shape))


class ToyBackbone(Backbone):
    name = "toy"

    def __init__(self, input_shape: tuple[int, ...]) -> None:
        super().__init__(input_shape)
        convolution = (nn.Conv1d, nn.Conv1d, nn.Conv2d, nn.Conv3d)[len(input_shape) - 1]
        self.blocks = nn.Sequential(
            *(
                nn.Sequential(convolution(inputs, outputs, 3, stride=2, padding=1), nn.ReLU())
                for inputs, outputs in ((input_shape[0], 8), (8, 16), (16, self.width))
            )
        )

    def stages(self) -> list[nn.Module]:
        return list(self.blocks)

    def forward(self, inputs: Tensor) -> Tensor:
        maps: Tensor = self.blocks(inputs[..., None] if inputs.dim() == 2 else inputs)
        return maps.flatten(2).mean(dim=2)
