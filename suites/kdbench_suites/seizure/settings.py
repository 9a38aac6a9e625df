"""The tables of a seizure suite that belong to the task."""

from typing import Literal

from pydantic import Field, PositiveFloat

from kdbench.settings import Listed, Settings


class Data(Settings):
    # Empty means every case that is found.
    cases: Listed[str] = []
    mains_hz: Literal[50, 60] = 60
    # From one seizure's end to the next usable one. Below 35, preictal time could hold a seizure.
    seizure_gap_minutes: float = Field(default=35, ge=35)


class Protocol(Settings):
    name: Literal["prospective", "per-class", "leave-one-seizure-out"] = "prospective"
    # What a case needs. Under `prospective`, two thirds lie before the cut and one third after.
    interictal_hours: PositiveFloat = 3
