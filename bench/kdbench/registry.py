"""Tasks, methods and backbones by name.

Installed ones are found through their entry point group, `kdbench.tasks` and so on. An entry names
a module, or a package whose modules are all imported, so that a new method edits no other file.
"""

import importlib
import pkgutil
from importlib.metadata import entry_points
from typing import Any, ClassVar, Literal, TypeVar

from kdbench.errors import UserError, unknown
from kdbench.fingerprints import OWN_PACKAGES, is_built_in, remember_source

Kind = Literal["task", "method", "backbone"]
PLUGIN_HINT = "For your own, give its file with --plugin."


class Component:
    """What every registered class declares. The first line of its docstring describes it."""

    kind: ClassVar[Kind]
    name: ClassVar[str]
    citation: ClassVar[str] = ""
    # The traits that a task must have for this to suit it, such as "numeric targets".
    needs: ClassVar[frozenset[str]] = frozenset()
    # A built-in raises it when its outputs change. Users' classes are known by their code instead.
    version: ClassVar[int | None] = None


Registered = TypeVar("Registered", bound=type[Component])
_components: dict[Kind, dict[str, Any]] = {"task": {}, "method": {}, "backbone": {}}
_discovered: set[Kind] = set()


def register(component: Registered) -> Registered:
    """A class decorator that makes a task, method or backbone known under its name.

    A user's class takes the place of an earlier one, as when a notebook's cell is run again.
    """
    name = vars(component).get("name")
    if not issubclass(component, Component) or not isinstance(name, str) or "," in name:
        raise UserError(
            f"{component.__name__} has to be a method, backbone or task with a name of its own and "
            'no comma in it, as in name = "my-method".'
        )
    if missing := sorted(getattr(component, "__abstractmethods__", ())):
        raise UserError(f"{component.__name__} has to define {' and '.join(missing)}.")
    if not is_built_in(component):
        taken = known(component.kind).get(name)
        if taken and is_built_in(taken):
            raise UserError(f"There is a built-in {component.kind} '{name}'. Choose another name.")
        remember_source(component)
    _components[component.kind][name] = component
    return component


def registered(kind: Kind) -> list[Any]:
    """So far, without looking for installed ones."""
    return list(_components[kind].values())


def known(kind: Kind) -> dict[str, Any]:
    if kind not in _discovered:
        _discovered.add(kind)
        _discover(kind)
    return dict(sorted(_components[kind].items()))


def lookup(kind: Kind, name: str) -> Any:
    components = known(kind)
    if name not in components:
        raise unknown(kind, name, components, PLUGIN_HINT)
    return components[name]


def _discover(kind: Kind) -> None:
    entries = entry_points(group=f"kdbench.{kind}s")
    # The built-ins go first, so that nothing can take their names.
    for entry in sorted(entries, key=lambda entry: entry.module.split(".")[0] not in OWN_PACKAGES):
        module = importlib.import_module(entry.module)
        for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
            if child.name != "__main__":
                importlib.import_module(f"{module.__name__}.{child.name}")
