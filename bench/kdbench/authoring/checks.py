"""Testing a plugin in seconds, and pointing at the line that fails."""

import inspect
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from kdbench.authoring.model_checks import BackboneChecks, FloorChecks, MethodChecks
from kdbench.authoring.task_checks import TaskChecks
from kdbench.backbones.base import Backbone
from kdbench.methods.base import Floor
from kdbench.plugins import explained, load_plugins
from kdbench.runner.task import Task
from kdbench.runner.workspace import Workspace
from kdbench.training.loop import BadValues


@dataclass(frozen=True)
class Finding:
    component: str
    check: str
    # Empty if it passed.
    problem: str


def check_file(file: Path) -> Iterator[Finding]:
    """A component's checks stop at the first that fails, as the later ones build on it."""
    torch.set_num_threads(1)
    for component in load_plugins([file]):
        with tempfile.TemporaryDirectory() as folder, Workspace(Path(folder)).held():
            suite = _checks_for(component)(component, Path(folder))
            for name, check in suite.checks().items():
                problem = _problem(component, check)
                yield Finding(component.name, name, problem)
                if problem:
                    break


def _checks_for(component: Any) -> "type[MethodChecks | FloorChecks | TaskChecks]":
    if issubclass(component, Task):
        return TaskChecks
    if issubclass(component, Backbone):
        return BackboneChecks
    return FloorChecks if issubclass(component, Floor) else MethodChecks


def _problem(component: type, check: Callable[[], object]) -> str:
    try:
        check()
    except Exception as error:
        message = explained(error)
        if ", line " in message:
            return message
        # No line of the user's raised it, so point at the one that made the values.
        hooks = [error.hook] if isinstance(error, BadValues) else []
        names = (*hooks, "loss", "forward", "predict", "load", "split")
        own = next((vars(component)[name] for name in names if name in vars(component)), None)
        message = str(error) if hooks else message
        if own is None:
            return message
        code = inspect.unwrap(own).__code__
        return f"{code.co_filename}, line {code.co_firstlineno}: {message}"
    return ""
