"""The tables of a brain-age suite that belong to the task."""

from typing import Literal

from pydantic import Field, NonNegativeFloat

from kdbench.settings import Listed, Settings


class Data(Settings):
    # The volumes are already stripped, registered and scaled.
    preprocessed: bool = False
    voxel_mm: Literal[2, 4, 8] = 2
    # Cut from every side of the field of view. At 16, the brain still fits in 60% of the voxels.
    crop_mm: Literal[0, 8, 16] = 0
    # The defaults keep out codes for "missing", such as 0 or 999, and ages in months.
    min_age: NonNegativeFloat = 3
    max_age: NonNegativeFloat = 110
    # Diagnoses to keep beside the healthy subjects, or "all".
    groups: Listed[str] = []
    # The rest is for BIDS. The column of participants.tsv with the age, where that is not clear.
    age_column: str = ""
    age_ranges: Literal["leave-out", "midpoint"] = "leave-out"
    # The session that a subject's single age is of, or "all". By default the first.
    age_session: str = ""
    # Such as "acq-mprage" or "run-2", where a session has several scans. By default the first.
    acquisition: str = ""


class Protocol(Settings):
    name: Literal["cross-validation", "leave-one-site-out", "external", "optimistic"] = (
        "cross-validation"
    )
    # Under "external", the datasets or sites that are tested on, and never trained on.
    test: Listed[str] = []
    folds: int = Field(default=5, ge=2)
    # The share of a fold's subjects outside its test part.
    validation_fraction: float = Field(default=0.15, gt=0, le=0.5)
    seed: int = 0


class Augmentation(Settings):
    # Each is drawn uniformly within plus and minus the value, for each axis.
    rotation_degrees: float = Field(default=10, ge=0, le=180)
    shift_mm: NonNegativeFloat = 10
    # Swap left and right half of the time.
    mirror: bool = False
    # Linear interpolation blurs, which at 4 mm makes training scans unlike the ones scored.
    interpolation: Literal["linear", "nearest"] = "linear"
