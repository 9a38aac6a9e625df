"""What a backbone is."""

from typing import ClassVar

from torch import nn

from kdbench.registry import Component, Kind


class Backbone(nn.Module, Component):
    """Maps (batch, *input_shape) to (batch, width). The method's coding adds the head."""

    kind: ClassVar[Kind] = "backbone"
    width: ClassVar[int] = 88
    head_layers: ClassVar[int] = 3
    # The shortest input side that survives the network's pooling.
    smallest_side: ClassVar[int] = 1
    # What `kdbench check` feeds it, unless it needs volumes or spectrograms.
    example_shape: ClassVar[tuple[int, ...]] = (16,)

    def __init__(self, input_shape: tuple[int, ...]) -> None:
        """`input_shape` is one sample's, channels first."""
        super().__init__()

    def stages(self) -> list[nn.Module]:
        """The modules whose outputs are its feature maps, from the finest to the coarsest."""
        return []
