"""What is stored of jobs and comparisons, in the workspace and in MLflow."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, field_validator

from kdbench.errors import UserError
from kdbench.hashing import digest

RECORD_FORMAT = 1
COMPARISON_FILE = "comparison.json"
PREDICTIONS_FILE = "predictions.parquet"
REQUESTED_FILE = "requested.json"
# In a floor's backbone column.
NO_BACKBONE = "none"

Split = Literal["test", "validation"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Versioned(Record):
    format: int = RECORD_FORMAT

    @field_validator("format")
    @classmethod
    def _readable(cls, found: int) -> int:
        if found > RECORD_FORMAT:
            raise UserError("A newer kdbench wrote these results. Upgrade kdbench.")
        return found


class JobRecord(Versioned):
    id: str
    task: str
    # The suite that first asked for it.
    suite: str
    label: str
    teacher: str | None
    view: str
    simulated: bool
    params: dict[str, Any]
    provenance: dict[str, str]
    # One entry for each epoch.
    history: list[dict[str, float]] = []
    best_epoch: int = 0
    seconds: float = 0
    ended: float = 0


class Conditions(Record):
    """Hashes that must all be equal for results to share a table."""

    data: str
    split: str
    recipe: str

    def tags(self) -> dict[str, str]:
        return {f"{name}_hash": value for name, value in self.model_dump().items()}


class CellRecord(Record):
    fold: str
    seed: int
    job: str
    trained: bool
    # The digest of the test part, if the comparison holds predictions of it.
    test: str | None


class RowRecord(Record):
    method: str
    backbone: str
    # Tells apart rows of one name that differ in parameters or code.
    variant: str
    params: dict[str, Any]
    # Not empty for a teacher that solves another problem, and so is not ranked.
    view: str = ""
    cells: list[CellRecord]


class Comparison(Versioned):
    """What one `run` asked for."""

    suite: str
    task: str
    baseline: str
    simulated: bool
    protocol: str
    caveat: str
    conditions: Conditions
    split: Split
    folds: list[str]
    seeds: list[int]
    command: str
    rows: list[RowRecord]

    @property
    def id(self) -> str:
        return digest(self.model_dump())
