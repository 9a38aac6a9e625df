"""What a user asked to run, and the command that asks for it again."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kdbench.errors import UserError
from kdbench.runner.suite import Suite, is_suite_file, load_suite
from kdbench.settings import as_list
from kdbench.tracking.records import Split

# Keys of a suite that have an option of their own.
SELECTIONS = ("methods", "backbones", "seeds")


@dataclass(frozen=True)
class Request:
    suite: str | Path
    data: tuple[Path, ...]
    settings: Mapping[str, Any] = field(default_factory=dict)
    # Empty means all of them.
    folds: tuple[str, ...] = ()
    split: Split = "test"

    def __post_init__(self) -> None:
        if not self.data:
            raise UserError("Say where the data is, with --data PATH.")
        for path in self.data:
            if not path.exists():
                raise UserError(f"The data path {path} does not exist.")

    def load(self) -> Suite:
        return load_suite(self.suite, self.settings)

    def command(self, **narrowed: Any) -> str:
        """The shell command, narrowed to the given `methods`, `backbones`, `seeds` or `folds`."""
        suite = Path(self.suite).resolve() if is_suite_file(self.suite) else self.suite
        words = ["kdbench", "run", str(suite)]
        for path in self.data:
            words += ["--data", str(path)]
        for key, value in {**self.settings, "folds": self.folds, **narrowed}.items():
            if key not in (*SELECTIONS, "folds"):
                words += ["--set", f"{key}={_as_toml(value)}"]
            elif items := as_list(value):
                words += [f"--{key}", ",".join(map(str, items))]
        if self.split != "test":
            words += ["--split", self.split]
        return shlex.join(words)


def _as_toml(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{json.dumps(key)} = {_as_toml(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    return json.dumps(value, ensure_ascii=False, default=str)
