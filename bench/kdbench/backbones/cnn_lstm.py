import torch
from torch import Tensor, nn

from kdbench.backbones.base import Backbone
from kdbench.registry import register

MAPS, BANDS = 64, 12


@register
class ConvolutionalLSTM(Backbone):
    """Two convolutions, then two LSTM layers over the frames of one window."""

    name = "cnn-lstm"
    version = 1
    citation = "Gunasekaran et al. 2024, Knowledge Distillation Through Time"
    needs = frozenset({"spectrograms"})
    width = 320
    head_layers = 1

    def __init__(self, input_shape: tuple[int, ...]) -> None:
        """Inputs are (channels, frames, frequencies). Only the frequencies are pooled."""
        super().__init__(input_shape)
        # No batch norm, so that even in training no output depends on the rest of the batch.
        self.convolutions = nn.Sequential(
            nn.Conv2d(input_shape[0], MAPS // 2, 3, stride=(1, 2), padding=1),
            nn.MaxPool2d((1, 2)),
            nn.ReLU(inplace=True),
            nn.Conv2d(MAPS // 2, MAPS, 3, padding=1),
            nn.AdaptiveMaxPool2d((None, BANDS)),
            nn.ReLU(inplace=True),
        )
        self.lstm = nn.LSTM(MAPS * BANDS, self.width, num_layers=2, batch_first=True)

    def stages(self) -> list[nn.Module]:
        return [layer for layer in self.convolutions if isinstance(layer, nn.ReLU)]

    def forward(self, spectrograms: Tensor) -> Tensor:
        frames = self.convolutions(spectrograms).permute(0, 2, 3, 1).flatten(2)
        # Rounding to 16 bits would build up from frame to frame.
        with torch.autocast(frames.device.type, enabled=False):
            states: Tensor = self.lstm(frames.float())[0]
        return states[:, -1]
