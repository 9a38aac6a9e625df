"""A backbone with the head and coding of a method."""

from collections.abc import Iterable
from contextlib import ExitStack

import torch
from torch import Tensor, nn

from kdbench.backbones.base import Backbone
from kdbench.methods.base import NO_MAPS, Output
from kdbench.methods.codings import Coding

MEMORY_FORMATS = {4: torch.channels_last, 5: torch.channels_last_3d}


class Network(nn.Module):
    centre: Tensor | None
    spread: Tensor | None

    def __init__(self, backbone: Backbone, coding: Coding) -> None:
        super().__init__()
        # Stored with the weights, so that every input is scaled as the training data was.
        self.register_buffer("centre", None)
        self.register_buffer("spread", None)
        self.backbone = backbone
        self.head = nn.Sequential()
        for _ in range(backbone.head_layers - 1):
            self.head.extend([nn.Linear(backbone.width, backbone.width), nn.ReLU()])
        self.head.append(nn.Linear(backbone.width, coding.width))
        self.coding = coding
        self.half_type: torch.dtype | None = None

    def place(self, device: torch.device, mixed_precision: bool) -> "Network":
        """Move to the device, channels last. On CUDA, the backbone may then run in 16 bits."""
        self.to(device)
        for parameter in self.parameters():
            if parameter.dim() in MEMORY_FORMATS:
                parameter.data = parameter.data.to(memory_format=MEMORY_FORMATS[parameter.dim()])
        if mixed_precision and device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            self.half_type = torch.bfloat16 if native else torch.float16
        return self

    def load(self, weights: dict[str, Tensor]) -> None:
        if "centre" in weights:
            device = next(self.parameters()).device
            self.centre, self.spread = weights["centre"].to(device), weights["spread"].to(device)
        self.load_state_dict(weights)

    def forward(self, inputs: Tensor, maps: bool = False) -> Output:
        if self.centre is not None and self.spread is not None:
            inputs = (inputs - self.centre) / self.spread
        found: list[Tensor] = []
        with ExitStack() as stack:
            for stage in self.backbone.stages() if maps else ():
                stack.enter_context(
                    stage.register_forward_hook(lambda *call: found.append(call[2]))
                )
            with torch.autocast(inputs.device.type, self.half_type, self.half_type is not None):
                features = self.backbone(inputs)
        if features.shape != (len(inputs), self.backbone.width):
            raise ValueError(
                f"The backbone gives {tuple(features.shape)}, and has to give (batch, width), "
                f"here {(len(inputs), self.backbone.width)}."
            )
        # The head stays in float32: bfloat16 would round a prediction to a part in 256.
        features = features.float()
        return Output(
            self.head(features), features, maps=[one.float() for one in found] if maps else NO_MAPS
        )

    @torch.no_grad()
    def outputs(self, batches: Iterable[Tensor]) -> Output:
        """The joined outputs for some batches of inputs, in evaluation mode."""
        self.eval()
        each = [self(inputs) for inputs in batches]
        return Output(
            torch.cat([output.logits for output in each]),
            torch.cat([output.features for output in each]),
        )
