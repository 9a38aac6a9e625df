"""Trained models on new inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
import torch
from safetensors.torch import load_file

from kdbench.errors import UserError, unknown
from kdbench.files import read_json
from kdbench.hashing import digest
from kdbench.metrics import Values
from kdbench.registry import lookup
from kdbench.runner.executors.pool import ANY_DEVICE
from kdbench.runner.job_files import JobFiles
from kdbench.runner.models import Model
from kdbench.runner.preparation import Preparation
from kdbench.runner.rows import Row, floor_of, row_of
from kdbench.runner.stored_models import MODELS, SEEN, StoredModel, StoredModels
from kdbench.runner.suite import Suite, suite_from
from kdbench.runner.workspace import Workspace
from kdbench.tracking.records import NO_BACKBONE
from kdbench.training.batches import Batches
from kdbench.training.devices import ready_device


@dataclass(frozen=True)
class Asked:
    """What a user can say of the inputs. Each task reads what applies to it."""

    # One for each input.
    targets: Sequence[float] = ()
    case: str | None = None


@dataclass(frozen=True)
class Trained:
    fold: str
    model: Model
    # Its fold's training and validation samples, with the task's identities.
    seen: pd.DataFrame
    files: JobFiles

    @cached_property
    def validation(self) -> pd.DataFrame:
        """Its predictions of its validation part."""
        return self.files.predictions(self.files.validation)

    def predict(self, part: Batches) -> Values:
        return self.model.predict(part)

    @property
    def device(self) -> torch.device:
        return ready_device(ANY_DEVICE, self.model.recipe.threads)


def apply(
    workspace: Workspace,
    inputs: Sequence[Path],
    method: str,
    backbone: str | None,
    suite_name: str | None,
    asked: Asked,
) -> pd.DataFrame:
    """By all folds and seeds of the row's latest version."""
    for path in inputs:
        if not path.exists():
            raise UserError(f"{path} does not exist.")
    runs = _runs_with(workspace, method, backbone, suite_name)
    latest = runs[0][1]
    suite, trained = suite_from(latest.suite, latest.file), {}
    for folder, run in (found for found in runs if found[1].conditions == latest.conditions):
        seen = pd.read_parquet(folder / SEEN)
        for stored in run.models:
            if stored.variant == latest.models[0].variant and stored.job not in trained:
                trained[stored.job] = _loaded(suite, stored, seen, workspace.job(stored.job))
    preparation = Preparation(workspace.prepared(suite.task.name))
    table = suite.task.apply(inputs, list(trained.values()), asked, preparation)
    return table.assign(simulated=latest.simulated)


def _runs_with(
    workspace: Workspace, method: str, backbone: str | None, suite: str | None
) -> list[tuple[Path, StoredModels]]:
    """The latest first, each with only that row's finished models."""
    runs = {
        f: StoredModels.model_validate(read_json(f / MODELS))
        for f in workspace.requested()
        if (f / MODELS).exists()
    }
    found = [
        (folder, model)
        for folder, run in runs.items()
        for model in run.models
        if workspace.job(model.job).has_model
    ]
    for name, wanted, of in (
        ("method", method, lambda folder, model: model.method),
        ("suite", suite, lambda folder, model: runs[folder].suite),
        ("backbone", backbone, lambda folder, model: model.backbone),
    ):
        choices = {of(*pair) for pair in found}
        if wanted is None and len(choices) > 1:
            raise UserError(
                f"'{method}' has several {name}s. Add --{name} {' or '.join(sorted(choices))}."
            )
        if wanted is not None and wanted not in choices:
            raise unknown(f"trained {name}", wanted, choices)
        found = [pair for pair in found if wanted in (None, of(*pair))]
    return [
        (folder, run.model_copy(update={"models": models}))
        for folder, run in runs.items()
        if (models := [model for at, model in found if at == folder])
    ]


def _loaded(suite: Suite, stored: StoredModel, seen: pd.DataFrame, files: JobFiles) -> Trained:
    row, own = _row(suite, stored), seen[seen["fold"] == stored.fold]
    if digest(row.content) != stored.content:
        raise UserError(
            f"The code of {stored.method} has changed since it was trained. Run it again."
        )
    if not files.has_sound_model():
        raise files.give_up(files.weights)
    targets = torch.tensor(
        own.loc[own["part"] == "train", "target"].to_numpy(), dtype=torch.float32
    )
    model = Model(row, load_file(files.weights), stored.input_shape, targets, suite.recipe)
    return Trained(stored.fold, model, own, files)


def _row(suite: Suite, stored: StoredModel) -> Row:
    overrides = {(name, backbone): params for name, backbone, params in stored.lineage}
    if stored.backbone == NO_BACKBONE:
        return floor_of(suite, stored.method, overrides)
    return row_of(suite, stored.method, lookup("backbone", stored.backbone), overrides)
