"""What can be had without a network."""

import torch
from pydantic import PositiveFloat
from torch import Tensor
from torch.nn import functional

from kdbench.methods.base import Floor
from kdbench.registry import register
from kdbench.training.batches import Batches, each_input
from kdbench_suites.brain_age.grid import grid_shape
from kdbench_suites.brain_age.volumes import Volumes


@register
class MeanAge(Floor):
    """The mean age of the training scans, whatever the scan."""

    name = "mean-age"
    version = 1
    needs = frozenset({"numeric targets"})

    def fit(self, train: Batches, validation: Batches) -> dict[str, Tensor]:
        return {"mean": train.targets.double().mean()}

    def predict(self, model: dict[str, Tensor], part: Batches) -> Tensor:
        return model["mean"].expand(len(part))


@register
class Ridge(Floor):
    """Ridge regression on coarse voxels, with the penalty that is best on validation data."""

    name = "ridge"
    version = 1
    citation = "Hoerl and Kennard 1970, Ridge Regression"
    needs = frozenset({"numeric targets", "volumes"})

    voxel_mm: PositiveFloat = 8

    def fit(self, train: Batches, validation: Batches) -> dict[str, Tensor]:
        voxels, ages = self._voxels(train), train.targets.double()
        centre, mean = voxels.mean(dim=0), ages.mean()
        candidates = _ridge_path(voxels.sub_(centre), ages - mean)
        predictions = mean + (self._voxels(validation) - centre) @ candidates
        errors = (predictions - validation.targets[:, None]).abs().mean(dim=0)
        weights = candidates[:, errors.argmin()]
        return {"weights": weights, "intercept": mean - centre @ weights}

    def predict(self, model: dict[str, Tensor], part: Batches) -> Tensor:
        return self._voxels(part) @ model["weights"] + model["intercept"]

    def _voxels(self, part: Batches) -> Tensor:
        assert isinstance(part, Volumes)
        x, y, z = (max(1, side) for side in grid_shape(self.voxel_mm, part.data.crop_mm))
        coarse = [
            functional.adaptive_avg_pool3d(batch, (x, y, z)) for batch in each_input(part, 16)
        ]
        return torch.cat(coarse).flatten(1).double()


def _ridge_path(inputs: Tensor, targets: Tensor) -> Tensor:
    """(features, penalties): the weights for penalties from 1e-4 to 100 mean eigenvalues."""
    few_samples = len(inputs) < inputs.shape[1]
    values, vectors = torch.linalg.eigh(inputs @ inputs.T if few_samples else inputs.T @ inputs)
    penalties = torch.logspace(-4, 2, 13).to(values) * values.mean().clamp(min=1e-12)
    projected = vectors.T @ (targets if few_samples else inputs.T @ targets)
    solved: Tensor = vectors @ (projected[:, None] / (values[:, None] + penalties))
    return inputs.T @ solved if few_samples else solved
