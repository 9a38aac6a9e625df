"""Suite files: what to compare, on which task, under which protocol and recipe."""

import sys
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeInt

from kdbench.errors import UserError, unknown
from kdbench.registry import known, lookup
from kdbench.runner.sections import Search, Slurm, Tuned
from kdbench.runner.task import Task
from kdbench.settings import Listed, Settings
from kdbench.training.recipe import Recipe
from kdbench.user_files import read_text

SUITE_FORMAT = 1


class SuiteFile(Settings):
    format: int = SUITE_FORMAT
    task: str
    description: str = ""
    methods: Listed[str] = Field(min_length=1)
    backbones: Listed[str] = []
    seeds: Listed[NonNegativeInt] = Field(default=[0, 1, 2], min_length=1)
    baseline: str = ""
    data: dict[str, Any] = {}
    protocol: dict[str, Any] = {}
    augmentation: dict[str, Any] = {}
    training: dict[str, Any] = {}
    search: dict[str, Any] = {}
    tuned: dict[str, Any] = {}
    slurm: dict[str, Any] = {}
    # By row name. A table with a `method` key makes a new row of that method.
    params: dict[str, dict[str, Any]] = {}


@dataclass(frozen=True)
class Suite:
    name: str
    file: SuiteFile
    task: Task
    recipe: Recipe
    search: Search
    tuned: Tuned
    slurm: Slurm

    @property
    def budget(self) -> str:
        """How much each method is tuned, in words."""
        return self.search.budget if self.search.trials else self.tuned.budget

    @property
    def baseline(self) -> str:
        return self.file.baseline or self.task.baseline

    def section(self, name: str) -> dict[str, Any]:
        """One of the task's tables, with its defaults filled in."""
        settings: Settings = getattr(self.task, name)
        return settings.model_dump()


def built_in_suites() -> dict[str, Path]:
    """Those that lie beside a task in its package."""
    modules = [sys.modules.get(task.__module__) for task in known("task").values()]
    folders = [Path(str(own.__file__)).parent for own in modules if own and own.__package__]
    paths = [path for folder in folders for path in folder.glob("*.toml")]
    return {path.stem: path for path in sorted(paths, key=lambda path: path.stem)}


def is_suite_file(source: str | Path) -> bool:
    return Path(source).suffix.lower() == ".toml"


def suite_name(source: str | Path) -> str:
    return Path(source).stem if is_suite_file(source) else str(source)


def load_suite(source: str | Path, settings: Mapping[str, Any] | None = None) -> Suite:
    """A built-in suite by name or a TOML file, with dotted keys such as `training.epochs` set."""
    values = _read(_locate(source))
    for key, value in (settings or {}).items():
        _assign(values, key, value)
    return suite_from(suite_name(source), values)


def suite_from(name: str, values: Mapping[str, Any]) -> Suite:
    if str(values.get("format", SUITE_FORMAT)) not in map(str, range(1, SUITE_FORMAT + 1)):
        raise UserError(
            f"The suite has format {values['format']!r}, and this kdbench reads format "
            f"{SUITE_FORMAT}. Upgrade kdbench."
        )
    file = SuiteFile.parse(values)
    task = lookup("task", file.task)
    sections = {
        table: task.sections.get(table, Settings).parse(getattr(file, table), table)
        for table in ("data", "protocol", "augmentation")
    }
    return Suite(
        name=name,
        file=file,
        task=task(**sections),
        recipe=Recipe.parse(file.training, "training"),
        search=Search.parse(file.search, "search"),
        tuned=Tuned.parse(file.tuned, "tuned"),
        slurm=Slurm.parse(file.slurm, "slurm"),
    )


def _locate(source: str | Path) -> Path:
    if is_suite_file(source):
        if not Path(source).is_file():
            raise UserError(f"The suite file {source} does not exist.")
        return Path(source)
    suites = built_in_suites()
    if str(source) not in suites:
        raise unknown("suite", str(source), suites)
    return suites[str(source)]


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from None


def _assign(values: dict[str, Any], key: str, value: Any) -> None:
    *tables, last = key.split(".")
    for name in tables:
        values = values.setdefault(name, {})
        if not isinstance(values, dict):
            raise UserError(f"Cannot set '{key}', because '{name}' is a value and has no keys.")
    values[last] = value
