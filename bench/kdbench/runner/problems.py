"""Why a step failed, in a form that travels as JSON and needs no class of the user's."""

import errno
from typing import Literal, TypedDict

import torch

from kdbench.errors import is_full_disk
from kdbench.plugins import explained
from kdbench.training.loop import Diverged


class Problem(TypedDict):
    # Only divergence is a property of the job itself, and so counts as a trial's result.
    kind: Literal["diverged", "disk", "error", "blocked"]
    cause: str


def diagnose(error: BaseException, batch_size: int) -> Problem:
    if isinstance(error, Diverged):
        return Problem(kind="diverged", cause=str(error))
    if is_full_disk(error):
        return Problem(kind="disk", cause="The disk is full.")
    if _out_of_memory(error):
        cause = (
            f"A batch of {batch_size} does not fit in memory. Lower --jobs-per-gpu or --workers, "
            "which changes no result, or else training.batch_size, which changes the recipe."
        )
        return Problem(kind="error", cause=cause)
    return Problem(kind="error", cause=explained(error))


def _out_of_memory(error: BaseException) -> bool:
    # On a CPU, torch raises a plain RuntimeError.
    return (
        isinstance(error, torch.OutOfMemoryError | MemoryError)
        or getattr(error, "errno", None) == errno.ENOMEM
        or "can't allocate memory" in str(error)
    )
