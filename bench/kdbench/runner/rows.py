"""A suite's rows: each method on each backbone, with its parameters, coding and teacher."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kdbench.backbones.base import Backbone
from kdbench.errors import UserError, unknown
from kdbench.methods.base import CodingMethod, DerivedMethod, Entrant, Floor, Method
from kdbench.registry import Component, fingerprint, known, lookup
from kdbench.runner.suite import Suite
from kdbench.tracking.records import NO_BACKBONE


@dataclass(frozen=True)
class Row:
    name: str
    entrant: Entrant
    # The rest is None for a floor.
    backbone: type[Backbone] | None = None
    coder: CodingMethod | None = None
    teacher: "Row | None" = None

    @property
    def backbone_name(self) -> str:
        return self.backbone.name if self.backbone else NO_BACKBONE

    @property
    def view(self) -> str:
        return self.coder.view if self.coder else ""

    @property
    def params(self) -> dict[str, Any]:
        return {"method": self.entrant.name, **self.entrant.model_dump(mode="json")}

    @cached_property
    def content(self) -> dict[str, Any]:
        """All that the row's results depend on. Its name is no part of that."""
        return {
            "method": _entrant_content(self.entrant),
            "backbone": self.backbone and [self.backbone.name, fingerprint(self.backbone)],
            "coder": self.coder and _entrant_content(self.coder),
            "teacher": self.teacher and self.teacher.content,
        }


def _entrant_content(entrant: Entrant) -> list[Any]:
    params = entrant.model_dump(mode="json", exclude={"base"})
    return [entrant.name, fingerprint(type(entrant)), params]


def rows_of(suite: Suite) -> list[Row]:
    """Floors first, then each backbone's methods."""
    for name in [*suite.file.params, suite.baseline]:
        _entrant(suite, name, NO_BACKBONE)
    entrants = {
        name: _entrant(suite, name, NO_BACKBONE)
        for name in [*suite.task.always, *suite.file.methods]
    }
    floors = [
        Row(name, entrant) for name, entrant in entrants.items() if isinstance(entrant, Floor)
    ]
    methods = [name for name, entrant in entrants.items() if not isinstance(entrant, Floor)]
    if methods and not suite.file.backbones:
        raise UserError(f"'{methods[0]}' needs a backbone. Name one in the suite's `backbones`.")
    backbones = [_suited(suite, lookup("backbone", name)) for name in suite.file.backbones]
    return floors + [_row(suite, name, backbone, ()) for backbone in backbones for name in methods]


def _row(suite: Suite, name: str, backbone: type[Backbone], waiting: tuple[str, ...]) -> Row:
    """`waiting` holds the rows that build on this one, to catch a circle."""
    if name in waiting:
        raise UserError(f"A method cannot build on itself: {' -> '.join([*waiting, name])}.")
    method = _entrant(suite, name, backbone.name)
    if not isinstance(method, Method):
        raise UserError(f"'{waiting[-1]}' cannot build on '{name}', which trains no network.")
    coder = method if isinstance(method, CodingMethod) else None
    if isinstance(method, DerivedMethod):
        coder = _row(suite, method.base, backbone, (*waiting, name)).coder
    if coder is None:
        raise UserError(f"'{name}' has no coding. Make it a CodingMethod or a DerivedMethod.")
    teacher = method.teacher()
    taught_by = _row(suite, teacher, backbone, (*waiting, name)) if teacher else None
    return Row(name, method, backbone, coder, taught_by)


def _entrant(suite: Suite, name: str, backbone: str) -> Entrant:
    """The suite's row of that name, or else the registered method with its defaults."""
    given = dict(suite.file.params.get(name, {}))
    method = str(given.pop("method", name))
    if method not in known("method"):
        variants = [row for row, params in suite.file.params.items() if "method" in params]
        raise unknown("method", method, [*known("method"), *variants])
    kind: type[Entrant] = _suited(suite, lookup("method", method))
    values = kind.backbone_defaults.get(backbone, {}) | given
    if issubclass(kind, DerivedMethod):
        values["base"] = values.get("base") or kind.model_fields["base"].default or suite.task.base
    return kind.parse(values, f"params.{name}")


def _suited(suite: Suite, component: type[Component]) -> Any:
    if missing := component.needs - suite.task.traits:
        raise UserError(
            f"The {component.kind} '{component.name}' does not suit the task "
            f"'{suite.task.name}': it needs {' and '.join(sorted(missing))}."
        )
    return component
