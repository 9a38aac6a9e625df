"""A trained row, ready to predict."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from kdbench.methods.base import Floor
from kdbench.metrics import Values
from kdbench.runner.rows import Row
from kdbench.training.batches import Batches, each_input
from kdbench.training.network import Network
from kdbench.training.recipe import Recipe

# In an ensemble's weights, it marks those of its base's network.
PARTNER = "partner."


@dataclass(frozen=True)
class Model:
    row: Row
    weights: dict[str, Tensor]
    input_shape: tuple[int, ...]
    # Those of its training part, which its coding is fitted to.
    targets: Tensor
    recipe: Recipe

    def network(self, device: torch.device) -> Network:
        assert self.row.backbone is not None
        assert self.row.coder is not None
        network = Network(self.row.backbone(self.input_shape), self.row.coder.coding(self.targets))
        network.place(device, self.recipe.mixed_precision)
        network.load({k: v for k, v in self.weights.items() if not k.startswith(PARTNER)})
        return network

    def predict(self, part: Batches) -> Values:
        device = part.targets.device
        if isinstance(self.row.entrant, Floor):
            weights = {name: tensor.to(device) for name, tensor in self.weights.items()}
            predictions = self.row.entrant.predict(weights, part)
        else:
            network = self.network(device)
            logits = network.outputs(each_input(part, self.recipe.batch_size)).logits
            predictions = network.coding.predict(logits)
        if predictions.shape != part.targets.shape or not predictions.isfinite().all():
            raise ValueError("It has to predict one finite number for each sample.")
        own: Values = np.asarray(predictions.detach().double().cpu().numpy())
        if not (self.row.joins_base and self.row.base):
            return own
        theirs = {
            k.removeprefix(PARTNER): v for k, v in self.weights.items() if k.startswith(PARTNER)
        }
        return (own + replace(self, row=self.row.base, weights=theirs).predict(part)) / 2
