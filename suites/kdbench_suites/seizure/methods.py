"""The teacher that detects seizures, and what can be forecast without a network."""

import itertools

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from kdbench.methods.base import Floor
from kdbench.methods.cross_entropy import CrossEntropy
from kdbench.metrics import area_under_roc
from kdbench.registry import register
from kdbench.training.batches import Batches, each_input
from kdbench_suites.seizure.batches import Spectrograms, WindowList
from kdbench_suites.seizure.timeline import HOUR
from kdbench_suites.seizure.windows import distance_to

DETECTION = "detection"
# Delta, theta, alpha, beta, and low and high gamma.
BAND_EDGES_HZ = (1, 4, 8, 13, 30, 60, 129)
PENALTIES = (1, 0.1, 0.01, 0.001)


@register
class Detector(CrossEntropy):
    """The teacher: cross-entropy on ictal against interictal windows."""

    name = "detector"
    version = 1
    needs = frozenset({"eeg"})
    view = DETECTION


def _windows(part: Batches) -> WindowList:
    assert isinstance(part, Spectrograms)
    return part.windows


@register
class Clock(Floor):
    """Which class's known windows are nearer in time. It reads no EEG."""

    name = "clock"
    version = 1
    needs = frozenset({"eeg"})

    def fit(self, train: Batches, validation: Batches) -> dict[str, Tensor]:
        """Networks have a use of the validation part, so the clock knows it too."""
        return {
            "times": torch.tensor([*_windows(train).times, *_windows(validation).times]),
            "classes": torch.cat([train.targets, validation.targets]).cpu(),
        }

    def predict(self, model: dict[str, Tensor], part: Batches) -> Tensor:
        times = np.array(_windows(part).times)
        known, classes = model["times"].cpu().numpy(), model["classes"].cpu().numpy()
        # When the validation part is scored, it must not find itself.
        other = ~np.isin(known, times)
        far, near = (distance_to(times, known[other & (classes == label)]) for label in (0, 1))
        # Whole seconds subtract exactly, so windows after all known ones tie.
        lead = far - near
        return torch.from_numpy((1 + lead / (np.abs(lead) + HOUR)) / 2)


@register
class BandPower(Floor):
    """Logistic regression on each channel's log power in six bands."""

    name = "band-power"
    version = 1
    citation = "Park et al. 2011, Seizure Prediction with Spectral Power of EEG"
    needs = frozenset({"eeg"})

    def fit(self, train: Batches, validation: Batches) -> dict[str, Tensor]:
        """With balanced classes, and the L2 penalty that is best on validation data."""
        powers, held_out = band_powers(train), band_powers(validation)
        centre, spread = powers.mean(dim=0), powers.std(dim=0, correction=0).clamp(min=1e-3)
        models = []
        for penalty in PENALTIES:
            fitted = logistic_regression(
                (powers - centre) / spread, train.targets.double(), penalty
            )
            weights = fitted[:-1] / spread
            models.append({"weights": weights, "intercept": fitted[-1] - centre @ weights})
        targets = validation.targets.double().cpu().numpy()
        return max(
            models,
            key=lambda model: area_under_roc(targets, (held_out @ model["weights"]).cpu().numpy()),
        )

    def predict(self, model: dict[str, Tensor], part: Batches) -> Tensor:
        return (band_powers(part) @ model["weights"] + model["intercept"]).sigmoid()


def band_powers(part: Batches) -> Tensor:
    """(samples, channels × bands)."""
    hertz = torch.tensor(_windows(part).frequencies, device=part.targets.device)
    bands = torch.stack(
        [(hertz >= low) & (hertz < high) for low, high in itertools.pairwise(BAND_EDGES_HZ)]
    )
    powers = [(2 * spectra).exp().mean(dim=2) @ bands.T.float() for spectra in each_input(part, 16)]
    return torch.cat(powers).log().flatten(1).double()


def logistic_regression(inputs: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """The weights, then the intercept, that minimise the balanced loss + penalty ‖w‖² / 2."""
    shares = torch.where(targets == 1, 1 / targets.sum(), 1 / (1 - targets).sum()) / 2
    fitted = inputs.new_zeros(inputs.shape[1] + 1, requires_grad=True)
    optimiser = torch.optim.LBFGS([fitted], max_iter=500, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimiser.zero_grad()
        logits = inputs @ fitted[:-1] + fitted[-1]
        loss = functional.binary_cross_entropy_with_logits(logits, targets, shares, reduction="sum")
        loss = loss + penalty / 2 * fitted[:-1].square().sum()
        loss.backward()
        return loss

    optimiser.step(objective)
    return fitted.detach()
