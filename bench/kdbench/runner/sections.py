"""The tables of a suite that say how it is tuned, and where it runs."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from kdbench.settings import Settings

UNTUNED = "no tuning"
MOST_TRIALS = 10_000


class Search(Settings):
    # For each method, backbone and fold.
    trials: int = Field(default=0, ge=0, le=MOST_TRIALS)
    sampler: Literal["tpe", "random", "grid", "two-stage"] = "tpe"
    # By default, grids are trained in full and the other searches are pruned.
    prune: bool | None = None
    # How many trials TPE proposes at a time. Results depend on it, so it never follows --workers.
    wave: PositiveInt = 4
    # The seed that trials are proposed and trained with, whichever seeds the winner gets.
    seed: NonNegativeInt = 0
    # By row name, then by parameter: a list of values, or a table with `low` and `high`.
    space: dict[str, dict[str, Any]] = {}

    @property
    def pruned(self) -> bool:
        return self.sampler in ("tpe", "random") if self.prune is None else self.prune

    @property
    def budget(self) -> str:
        pruned = ", pruned" if self.pruned else ""
        return f"{self.trials} trials for each method and fold ({self.sampler}{pruned})"

    def content(self) -> list[Any]:
        """What a study's trials depend on. Their number is no part of it, so that it can grow."""
        return [self.sampler, self.pruned, self.wave, self.seed]


class Tuned(Settings):
    """The winners of a search, as `search --output` writes them."""

    budget: str = UNTUNED
    # The hash of the split that they were chosen on.
    split: str = ""
    # By row name, backbone and fold. A fold's winner has seen other folds' test subjects.
    params: dict[str, dict[str, dict[str, dict[str, Any]]]] = {}


class Slurm(Settings):
    partition: str | None = None
    # A job that needs longer is requeued, and continues from its checkpoint.
    time_minutes: int = Field(default=240, ge=2)
    # A job uses one. 0 trains on the CPU.
    gpus: int = Field(default=1, ge=0, le=1)
    gpu_type: str | None = None
    memory_gb: PositiveFloat | None = None
    # Any other options of sbatch, by their long names, such as `account`.
    options: dict[str, bool | int | str] = {}
