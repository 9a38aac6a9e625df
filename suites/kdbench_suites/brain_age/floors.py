"""What can be had without a network."""

import itertools
from collections.abc import Iterator

import torch
from pydantic import PositiveFloat
from torch import Tensor
from torch.nn import functional

from kdbench.methods.base import Floor
from kdbench.registry import register
from kdbench.training.batches import Batches
from kdbench_suites.brain_age.grid import grid_shape
from kdbench_suites.brain_age.volumes import Volumes

# With more scans than voxels, `ridge` holds only so many at a time.
BLOCK_SCANS = 512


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
        ages = train.targets.double()
        centre = torch.stack([own.sum(dim=0) for own in self._voxels(train)]).sum(dim=0) / len(ages)
        mean = ages.mean()
        candidates = _ridge_path((own - centre for own in self._voxels(train)), ages - mean)
        predictions = mean + torch.cat(
            [(own - centre) @ candidates for own in self._voxels(validation)]
        )
        errors = (predictions - validation.targets[:, None]).abs().mean(dim=0)
        weights = candidates[:, errors.argmin()]
        return {"weights": weights, "intercept": mean - centre @ weights}

    def predict(self, model: dict[str, Tensor], part: Batches) -> Tensor:
        products = [own @ model["weights"] for own in self._voxels(part)]
        return torch.cat(products) + model["intercept"]

    def _voxels(self, part: Batches) -> Iterator[Tensor]:
        """(scans, voxels), for a block of scans at a time."""
        assert isinstance(part, Volumes)
        x, y, z = (max(1, side) for side in grid_shape(self.voxel_mm, part.data.crop_mm))
        for block in part.in_order(BLOCK_SCANS):
            coarse = [
                functional.adaptive_avg_pool3d(part.inputs(few), (x, y, z))
                for few in block.split(16)
            ]
            yield torch.cat(coarse).flatten(1).double()


def _ridge_path(blocks: Iterator[Tensor], targets: Tensor) -> Tensor:
    """(features, penalties): the weights for penalties from 1e-4 to 100 mean eigenvalues."""
    first = next(blocks)
    blocks, features = itertools.chain([first], blocks), first.shape[1]
    if len(targets) < features:
        inputs = torch.cat(list(blocks))
        return inputs.T @ _solved(inputs @ inputs.T, targets)
    gram, along = first.new_zeros(features, features), first.new_zeros(features)
    for block, own in zip(blocks, targets.split(BLOCK_SCANS), strict=True):
        gram.addmm_(block.T, block)
        along.addmv_(block.T, own)
    return _solved(gram, along)


def _solved(gram: Tensor, values: Tensor) -> Tensor:
    eigenvalues, vectors = torch.linalg.eigh(gram)
    penalties = torch.logspace(-4, 2, 13).to(gram) * eigenvalues.mean().clamp(min=1e-12)
    solved: Tensor = vectors @ ((vectors.T @ values)[:, None] / (eigenvalues[:, None] + penalties))
    return solved
