"""What `check` asks of a task."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from kdbench.errors import UserError
from kdbench.registry import known, lookup
from kdbench.runner.preparation import Preparation
from kdbench.runner.suite import suite_from


class TaskChecks:
    def __init__(self, component: Any, folder: Path) -> None:
        self.component, self.folder = component, folder

    def checks(self) -> dict[str, Callable[[], object]]:
        has_data = not self.component.reads_files or self.component.demo
        return {"declares itself": self.declared} | (
            {"folds do not leak": self.folds} if has_data else {}
        )

    def declared(self) -> None:
        wanted = ("traits", "baseline", "base", "metrics", "group", "sections")
        if missing := [name for name in wanted if not hasattr(self.component, name)]:
            raise UserError(f"It has to set {' and '.join(missing)}.")
        for name in {self.component.baseline, self.component.base} - set(known("method")):
            lookup("method", name)

    def folds(self) -> None:
        task = suite_from(
            "check", {"task": self.component.name, "methods": self.component.base}
        ).task
        sources = [task.simulate(self.folder)] if task.demo else []
        for fold in task.split(task.prepare(sources, Preparation(self.folder))).folds:
            # Where each fold is one patient's, its parts share that group.
            column = "group" if task.unit == "fold" else "sample"
            names = [set(part.samples[column]) for part in fold.parts.values()]
            if not all(names) or sum(map(len, names)) != len(set().union(*names)):
                raise UserError(
                    f"In fold {fold.name}, a part is empty or a {column} lies in two parts."
                )
