"""What a user asked to run, and the command that asks for it again."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kdbench.errors import UserError
from kdbench.plugins import load_plugins
from kdbench.runner.display import say
from kdbench.runner.suite import Suite, is_suite_file, load_suite
from kdbench.settings import as_list
from kdbench.tracking.privacy import without_paths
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
    plugins: tuple[Path, ...] = ()

    def load(self) -> Suite:
        """The plugins' methods join the suite's, or if they have none, their backbones."""
        added = load_plugins(self.plugins)
        suite = load_suite(self.suite, self.settings)
        if suite.task.reads_files and not self.data:
            raise UserError("Say where the data is, with --data PATH.")
        for path in self.data:
            if not path.exists():
                raise UserError(f"The data path {path} does not exist.")
        kind = "method" if any(one.kind == "method" for one in added) else "backbone"
        key = f"{kind}s"
        own = [one for one in added if one.kind == kind]
        if key in self.settings:
            asked = getattr(suite.file, key)
            asked = [suite.file.params.get(name, {}).get("method", name) for name in asked]
            if own and not any(one.name in asked for one in own):
                say(f"--{key} leaves out {', '.join(one.name for one in own)}.", "yellow")
            return suite
        suited = [one for one in own if set(one.needs) <= set(suite.task.traits)]
        # If none suits the task, the reason is given when the rows are made.
        names = as_list([*getattr(suite.file, key), *(one.name for one in suited or own)])
        return replace(suite, file=suite.file.model_copy(update={key: names}))

    def command(self, hidden: Sequence[str] | None = None, **narrowed: Any) -> str:
        """The shell command, with the given keys of the suite, or `folds`, in place of its own.

        With `hidden`, it holds no paths, and none of those keys.
        """
        suite, data = str(self.suite), [str(path) for path in self.data]
        if is_suite_file(suite):
            suite = str(Path(suite).resolve()) if hidden is None else Path(suite).name
        words = ["kdbench", "run", suite]
        for path in data:
            words += ["--data", path if hidden is None else "DATA"]
        for plugin in self.plugins:
            words += ["--plugin", str(plugin) if hidden is None else plugin.name]
        own = {k: v for k, v in self.settings.items() if k.partition(".")[0] not in narrowed}
        for key, value in {**own, "folds": self.folds, **narrowed}.items():
            if _is_slurm(key) or {key, key.removesuffix("s")} & set(hidden or ()):
                continue
            if hidden is not None:
                value = without_paths(_without(hidden, key, value))
            if key not in (*SELECTIONS, "folds"):
                words += ["--set", f"{key}={_as_toml(value)}"]
            elif items := as_list(value):
                words += [f"--{key}", ",".join(map(str, items))]
        if self.split != "test":
            words += ["--split", self.split]
        return shlex.join(words)

    @property
    def mentions_slurm(self) -> bool:
        return any(map(_is_slurm, self.settings))


def _without(hidden: Sequence[str], key: str, value: Any) -> Any:
    """A whole table may be set at once, and a `tuned` one is keyed by the folds' names."""
    if not isinstance(value, Mapping):
        return value
    if key.partition(".")[0] == "tuned" and "fold" in hidden:
        return {}
    return {name: item for name, item in value.items() if f"{key}.{name}" not in hidden}


def _is_slurm(key: str) -> bool:
    return key.partition(".")[0] == "slurm"


def _as_toml(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{json.dumps(key)} = {_as_toml(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    return json.dumps(value, ensure_ascii=False, default=str)
