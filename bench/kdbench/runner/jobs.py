"""A job is one training, named by its content."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from kdbench.hashing import digest
from kdbench.metrics import Metric
from kdbench.runner.models import Model
from kdbench.runner.rows import Row
from kdbench.runner.task import Part
from kdbench.training.batches import Stream
from kdbench.training.loop import LOOP_VERSION, Training
from kdbench.training.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Job:
    """It holds nothing of the test part, so nothing that trains it can see any."""

    row: Row
    fold: str
    # None for a floor, which leaves nothing to chance.
    seed: int | None
    train: Part
    validation: Part
    recipe: Recipe
    # The task's fingerprint and augmentation settings.
    task: dict[str, Any]
    metric: Metric
    teacher: "Job | None"
    # What the teacher is shown for each training sample: the training part, or its pairs.
    lesson: Part

    @cached_property
    def id(self) -> str:
        content = [self.row.content, self.train.digest, self.validation.digest]
        if self.row.backbone:
            content += [self.fold, str(self.seed), self.recipe.content(), self.task]
            content += [f"loop {LOOP_VERSION}", self.replay_id]
        return digest(content)

    @cached_property
    def replay_id(self) -> str:
        """Names the teacher's outputs that this job learns from. Empty without a teacher."""
        return digest([self.teacher.id, self.lesson.digest]) if self.teacher else ""

    @property
    def label(self) -> str:
        if not self.row.backbone:
            return f"{self.row.name}, fold {self.fold}"
        return f"{self.row.name} on {self.row.backbone_name}, fold {self.fold}, seed {self.seed}"

    @property
    def replays(self) -> bool:
        """Whether it learns from a record of its teacher's outputs."""
        return (
            self.teacher is not None and not self.row.joins_base and not self.row.method.uses_maps
        )

    @property
    def training(self) -> Training:
        assert self.seed is not None
        stream = Stream(self.fold, self.seed, student=self.teacher is not None)
        row = self.row
        assert row.coder is not None
        assert row.backbone is not None
        return Training(row.method, row.coder, row.backbone, self.recipe, stream, self.metric)

    def model(self, weights: dict[str, torch.Tensor]) -> Model:
        targets = torch.tensor(self.train.samples["target"].to_numpy(), dtype=torch.float32)
        return Model(self.row, weights, self.train.input_shape, targets, self.recipe)
