"""A suite's rows: each method on each backbone, with its parameters, coding and teacher."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch

from kdbench.backbones.base import Backbone
from kdbench.errors import UserError, unknown
from kdbench.fingerprints import fingerprint
from kdbench.methods.base import CodingMethod, Control, DerivedMethod, Entrant, Floor, Method
from kdbench.methods.codings import Coding
from kdbench.registry import PLUGIN_HINT, Component, known, lookup
from kdbench.runner.suite import Suite
from kdbench.settings import as_list
from kdbench.tracking.records import NO_BACKBONE
from kdbench.training.recipe import Recipe

# The keys of the recipe that a row can set for itself, and a search can tune.
OWN_TRAINING = ("learning_rate", "weight_decay")
# A row's name and backbone.
RowKey = tuple[str, str]
# Parameters that take the place of the suite's.
Overrides = Mapping[RowKey, Mapping[str, Any]]


@dataclass(frozen=True)
class Row:
    name: str
    entrant: Entrant
    # The rest is None for a floor.
    backbone: type[Backbone] | None = None
    coder: CodingMethod | None = None
    teacher: "Row | None" = None
    # The row that it takes its coding from, if not itself.
    base: "Row | None" = None
    # Where it departs from the suite's recipe.
    training: dict[str, Any] = field(default_factory=dict)

    @property
    def backbone_name(self) -> str:
        return self.backbone.name if self.backbone else NO_BACKBONE

    @property
    def key(self) -> RowKey:
        return self.name, self.backbone_name

    @property
    def method(self) -> Method:
        """The one whose loss trains it. A floor has none."""
        assert isinstance(self.entrant, Method)
        return self.base.method if self.base and isinstance(self.entrant, Control) else self.entrant

    @property
    def joins_base(self) -> bool:
        return isinstance(self.entrant, Control) and self.entrant.joins_base

    @property
    def view(self) -> str:
        return self.coder.view if self.coder else ""

    @property
    def params(self) -> dict[str, Any]:
        return {
            "method": self.entrant.name,
            **self.entrant.model_dump(mode="json"),
            **self.training,
        }

    @property
    def lineage(self) -> list["Row"]:
        """Itself, and all the rows that it builds on."""
        others = (other for other in (self.teacher, self.base) if other)
        return [self, *(row for other in others for row in other.lineage)]

    @property
    def variant(self) -> list[Any]:
        """Its content, with what it and its teachers change in the recipe."""
        return [self.content, self.training, self.teacher and self.teacher.variant]

    @cached_property
    def content(self) -> dict[str, Any]:
        """All that the row's results depend on, but for its recipe. Its name is no part of it."""
        borrows = isinstance(self.entrant, Control)
        return ({"loss": _entrant_content(self.method)} if borrows else {}) | {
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
    for name in [*suite.file.params, *suite.search.space, suite.baseline]:
        _entrant(suite, name, NO_BACKBONE, {})
    plain = [
        floor_of(suite, name, {}) for name in as_list([*suite.task.always, *suite.file.methods])
    ]
    floors = [row for row in plain if isinstance(row.entrant, Floor)]
    methods = [row.name for row in plain if not isinstance(row.entrant, Floor)]
    if methods and not suite.file.backbones:
        raise UserError(f"'{methods[0]}' needs a backbone. Name one in the suite's `backbones`.")
    backbones = [_suited(suite, lookup("backbone", name)) for name in suite.file.backbones]
    return floors + [
        row_of(suite, name, backbone, {}) for backbone in backbones for name in methods
    ]


def floor_of(suite: Suite, name: str, overrides: Overrides) -> Row:
    return Row(name, _entrant(suite, name, NO_BACKBONE, overrides)[0])


def row_of(
    suite: Suite,
    name: str,
    backbone: type[Backbone],
    overrides: Overrides,
    waiting: tuple[str, ...] = (),
) -> Row:
    """`waiting` holds the rows that build on this one, to catch a circle."""
    if name in waiting:
        raise UserError(f"A method cannot build on itself: {' -> '.join([*waiting, name])}.")

    def needed(other: str, on: type[Backbone] = backbone) -> Row:
        return row_of(suite, other, on, overrides, (*waiting, name))

    method, training = _entrant(suite, name, backbone.name, overrides)
    if not isinstance(method, Method):
        raise UserError(f"'{waiting[-1]}' cannot build on '{name}', which trains no network.")
    base = needed(method.base) if isinstance(method, DerivedMethod) else None
    coder = method if isinstance(method, CodingMethod) else base.coder if base else None
    if coder is None:
        raise UserError(f"'{name}' has no coding. Make it a CodingMethod or a DerivedMethod.")
    if base and isinstance(method, Control):
        training = base.training | training
    teacher, on = method.teacher(), method.teachers_backbone()
    larger = _suited(suite, lookup("backbone", on)) if on else backbone
    row = Row(
        name, method, backbone, coder, needed(teacher, larger) if teacher else None, base, training
    )
    _check_parts(row, method, coder)
    return row


def _check_parts(row: Row, method: Method, coder: CodingMethod) -> None:
    kind = method.coding_kind
    if kind is not Coding and not isinstance(coder.coding(torch.tensor([0.0, 1.0])), kind):
        raise UserError(
            f"'{row.name}' needs {kind.description}, which '{coder.name}' does not give. "
            f"Choose another params.{row.name}.base."
        )
    if (
        isinstance(method, Control)
        and row.base
        and (row.base.teacher or isinstance(row.base.entrant, Control))
    ):
        raise UserError(
            f"'{row.name}' needs a base that costs one training, unlike '{row.base.name}'."
        )
    for own in (row, row.teacher) if method.uses_maps else ():
        if own and own.backbone and own.backbone.stages is Backbone.stages:
            raise UserError(
                f"'{row.name}' needs feature maps, and '{own.backbone.name}' has no stages()."
            )


def _entrant(
    suite: Suite, name: str, backbone: str, overrides: Overrides
) -> tuple[Entrant, dict[str, Any]]:
    """The suite's row of that name, or else the registered method, and its own recipe keys."""
    given = {**suite.file.params.get(name, {}), **overrides.get((name, backbone), {})}
    method = str(given.pop("method", name))
    if method not in known("method"):
        variants = [row for row, params in suite.file.params.items() if "method" in params]
        raise unknown("method", method, [*known("method"), *variants], PLUGIN_HINT)
    kind: type[Entrant] = _suited(suite, lookup("method", method))
    values = kind.backbone_defaults.get(backbone, {}) | given
    if issubclass(kind, DerivedMethod):
        values["base"] = values.get("base") or kind.model_fields["base"].default or suite.task.base
    own = set(OWN_TRAINING) - set(kind.model_fields) if issubclass(kind, Method) else set()
    training = {key: values.pop(key) for key in sorted(own & set(values))}
    training = Recipe.parse(training, f"params.{name}").model_dump(include=set(training))
    return kind.parse(values, f"params.{name}"), training


def _suited(suite: Suite, component: type[Component]) -> Any:
    if missing := set(component.needs) - set(suite.task.traits):
        raise UserError(
            f"The {component.kind} '{component.name}' does not suit the task "
            f"'{suite.task.name}': it needs {' and '.join(sorted(missing))}, and the task has "
            f"{' and '.join(sorted(suite.task.traits))}."
        )
    return component
