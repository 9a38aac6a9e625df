"""Tasks, methods and backbones by name.

Each kind is found through its entry point group, `kdbench.tasks` and so on. An entry names a
module, or a package whose modules are all imported, so that a new method edits no other file.
"""

import importlib
import inspect
import pkgutil
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

from kdbench.errors import UserError, unknown
from kdbench.hashing import digest, file_digest

Kind = Literal["task", "method", "backbone"]


class Component:
    """What every registered class declares. The first line of its docstring describes it."""

    kind: ClassVar[Kind]
    name: ClassVar[str]
    citation: ClassVar[str] = ""
    # The traits that a task must have for this to suit it, such as "numeric targets".
    needs: ClassVar[frozenset[str]] = frozenset()
    # Raise it when the outputs change. A class without one is known by its source instead.
    version: ClassVar[int | None] = None


Registered = TypeVar("Registered", bound=type[Component])
_components: dict[Kind, dict[str, Any]] = {"task": {}, "method": {}, "backbone": {}}


def register(component: Registered) -> Registered:
    """A class decorator that makes a task, method or backbone known under its name."""
    taken = _components[component.kind].setdefault(component.name, component)
    if taken is not component:
        raise UserError(
            f"The {component.kind} name '{component.name}' is taken by {taken.__module__}. "
            "Choose another."
        )
    return component


def known(kind: Kind) -> dict[str, Any]:
    _discover(kind)
    return dict(sorted(_components[kind].items()))


def lookup(kind: Kind, name: str) -> Any:
    components = known(kind)
    if name not in components:
        raise unknown(kind, name, components)
    return components[name]


def fingerprint(component: type[Component]) -> str:
    """Changes whenever the code's outputs may have, so that its jobs run again."""
    version = vars(component).get("version")
    if version is not None:
        return f"v{version}"
    parents = [parent for parent in component.__bases__ if hasattr(parent, "name")]
    return digest([_source_digest(inspect.getfile(component)), *map(fingerprint, parents)])


@cache
def _source_digest(file: str) -> str:
    return file_digest(Path(file))


@cache
def _discover(kind: Kind) -> None:
    for entry in entry_points(group=f"kdbench.{kind}s"):
        module = entry.load()
        for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
            importlib.import_module(f"{module.__name__}.{child.name}")
