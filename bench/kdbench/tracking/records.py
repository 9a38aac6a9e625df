"""What is stored of jobs and comparisons, in the workspace and in MLflow."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, field_validator

from kdbench.errors import UserError
from kdbench.hashing import digest
from kdbench.methods.space import Range, Value
from kdbench.tracking.privacy import Privacy

RECORD_FORMAT = 1
COMPARISON_FILE = "comparison.json"
# A comparison's tables, each stored as NAME.parquet. An import has only the first.
Table = Literal["predictions", "curves", "trials"]
REQUESTED_FILE = "requested.json"
# In a floor's backbone column.
NO_BACKBONE = "none"

Split = Literal["test", "validation"]
# An import is unverified if it did not say on which data, split and recipe it was trained.
Origin = Literal["trained", "imported", "imported, unverified"]
CELL = ["method", "backbone", "fold", "seed"]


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
    privacy: Privacy
    # One entry for each epoch.
    history: list[dict[str, float]] = []
    best_epoch: int = 0
    seconds: float = 0
    ended: float = 0
    # Tells whether the weights' file is still whole. Without it, only its header can.
    weights_digest: str | None = None


class Mark(Record):
    """A trial's validation figures, at the best of its first `epochs`."""

    epochs: int
    # None where the validation part cannot be scored.
    score: float | None
    loss: float


class TrialRecord(BaseModel):
    params: dict[str, Value]
    job: str
    state: Literal["running", "complete", "pruned", "diverged"] = "running"
    # One for each epoch at which it was judged.
    marks: list[Mark] = []
    seconds: float = 0
    ended: float = 0

    @property
    def score(self) -> float | None:
        return self.marks[-1].score if self.marks else None


class StudyRecord(Versioned):
    """The search for one row on one fold."""

    id: str
    task: str
    suite: str
    label: str
    simulated: bool
    privacy: Privacy
    # The row, the fold and the search's settings.
    params: dict[str, Any]
    metric: str
    higher_is_better: bool
    space: dict[str, Range | list[Value]]
    trials: list[TrialRecord]


class Conditions(Record):
    """Hashes that must all be equal for results to share a table. An import may have none."""

    data: str = ""
    split: str = ""
    recipe: str = ""

    def tags(self) -> dict[str, str]:
        return {f"{name}_hash": value for name, value in self.model_dump().items()}


class CellRecord(Record):
    fold: str
    seed: int
    job: str
    trained: bool
    # The digest of the test part, if the comparison holds predictions of it.
    test: str | None
    # What a search chose.
    tuned: dict[str, Any] = {}
    # Of training, its teachers' included. None if it is not known.
    seconds: float | None = None


class RowRecord(Record):
    method: str
    backbone: str
    # Tells apart rows of one name that differ in parameters or code.
    variant: str
    # Names the code of its backbone and of the loop. Empty where that is not known.
    backbone_version: str = ""
    params: dict[str, Any]
    # Not empty for a teacher that solves another problem, and so is not ranked.
    view: str = ""
    # What trains this row alone, without paths or names.
    command: str = ""
    origin: Origin = "trained"
    # For an import, how many versions of the method its maker had scored on test data.
    tried: int = 0
    cells: list[CellRecord]

    @property
    def used_params(self) -> dict[str, Any]:
        """A tuned parameter is a list, with a value for each fold in the order of their names."""
        by_fold = {cell.fold: cell.tuned for cell in self.cells}
        chosen = [by_fold[fold] for fold in sorted(by_fold)]
        names = dict.fromkeys(name for own in chosen for name in own)
        return self.params | {name: [own.get(name) for own in chosen] for name in names}


class Comparison(Versioned):
    """What one `run` asked for, or what one `import` brought."""

    imported: bool = False
    cohort: str
    suite: str
    task: str
    baseline: str
    simulated: bool
    protocol: str
    caveat: str
    conditions: Conditions
    # How much each method was tuned, in words.
    budget: str
    split: Split
    folds: list[str]
    seeds: list[int]
    command: str
    rows: list[RowRecord]
    privacy: Privacy = Privacy()

    def disguised(self) -> "Comparison":
        """The same without names and paths, and without the secret behind the pseudonyms."""
        privacy, content = self.privacy, self.model_dump(exclude={"privacy"})
        content["folds"] = sorted(privacy.value("fold", name) for name in self.folds)
        for row in content["rows"]:
            row["params"] = privacy.params(row["params"])
            row["cells"] = [privacy.params(cell) for cell in row["cells"]]
            row["cells"].sort(key=lambda cell: (cell["fold"], cell["seed"]))
        return Comparison.model_validate(content | {"command": privacy.command or self.command})

    @property
    def id(self) -> str:
        return digest(self.model_dump())
