"""How every network of a suite is trained: its `[training]` table."""

import math
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from kdbench.settings import Settings


class Recipe(Settings):
    """The defaults are those of Yang et al."""

    epochs: PositiveInt = 300
    # Batch norm needs two samples.
    batch_size: int = Field(default=32, ge=2)
    learning_rate: PositiveFloat = 1e-4
    weight_decay: NonNegativeFloat = 5e-5
    warmup_epochs: NonNegativeFloat = 20
    # The first step's learning rate, as a share of the full one.
    warmup_start: float = Field(default=0.01, ge=0, le=1)
    decay: Literal["none", "cosine"] = "none"
    # What picks the best epoch: the task's metric, or the label loss, on validation data.
    select: Literal["metric", "loss"] = "metric"
    mixed_precision: bool = True
    # On CUDA, train the backbone under torch.compile.
    compile: bool = False
    # Results on a CPU differ with the number of threads, so it belongs to the recipe.
    threads: PositiveInt = 1
    checkpoint_seconds: NonNegativeFloat = 120

    def rate_at(self, epochs_done: float) -> float:
        if epochs_done < self.warmup_epochs:
            share = self.warmup_start + (1 - self.warmup_start) * epochs_done / self.warmup_epochs
        elif self.decay == "cosine":
            progress = (epochs_done - self.warmup_epochs) / (self.epochs - self.warmup_epochs)
            share = (1 + math.cos(math.pi * progress)) / 2
        else:
            share = 1
        return self.learning_rate * share

    def content(self) -> dict[str, Any]:
        """The settings that the weights depend on."""
        return self.model_dump(exclude={"checkpoint_seconds", "compile"})
