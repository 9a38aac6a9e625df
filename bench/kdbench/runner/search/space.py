"""What a search may change in a row."""

from typing import Any

from kdbench.errors import UserError, unknown
from kdbench.methods.base import Control, Method
from kdbench.methods.space import Range, Value
from kdbench.runner.rows import OWN_TRAINING, Row, row_of
from kdbench.runner.suite import Suite

# The learning rate is searched this many times below and above the suite's.
LEARNING_RATE_REACH = 5
NOT_TUNABLE = ("method", "base")

Dimensions = dict[str, Range | list[Value]]


def space_of(suite: Suite, row: Row) -> Dimensions:
    """The method's own, less what the suite has fixed, and then the suite's overrides."""
    assert isinstance(row.entrant, Method)
    fixed, rate = suite.file.params.get(row.name, {}), defaults_of(suite, row)["learning_rate"]
    space: Dimensions = {
        name: dimension if isinstance(dimension, Range) else list(dimension)
        for name, dimension in row.entrant.space.items()
        if name not in fixed
    }
    low, high = (float(f"{rate * LEARNING_RATE_REACH**power:.3g}") for power in (-1, 1))
    space["learning_rate"] = Range(low=low, high=high, log=True)
    for name, given in suite.search.space.get(row.name, {}).items():
        space[name] = _parsed(row, name, given)
    return {name: _checked(suite, row, name, dimension) for name, dimension in space.items()}


def defaults_of(suite: Suite, row: Row) -> dict[str, Any]:
    values = suite.recipe.model_dump(include=set(OWN_TRAINING)) | row.params
    return {name: value for name, value in values.items() if name not in NOT_TUNABLE}


def tuned_first(suite: Suite, row: Row) -> list[Row]:
    """The rows whose winners this one builds on: its teacher, and its base for the coding."""
    # A control takes its base's recipe too, but always tunes its own learning rate.
    not_taken = {"learning_rate"} if isinstance(row.entrant, Control) else set(OWN_TRAINING)
    takes_tuned = row.base and set(space_of(suite, row.base)) - not_taken
    return [other for other in (row.teacher, row.base if takes_tuned else None) if other]


def _parsed(row: Row, name: str, given: Any) -> Range | list[Value]:
    key = f"search.space.{row.name}.{name}"
    if isinstance(given, dict):
        return Range.parse(given, key)
    if given == []:
        raise UserError(f"{key} has no values. Give one to fix it, or several to choose from.")
    return list(given) if isinstance(given, list | tuple) else [given]


def _checked(
    suite: Suite, row: Row, name: str, dimension: Range | list[Value]
) -> Range | list[Value]:
    """A value that the method refuses shows now, and each value gets the parameter's type."""
    defaults = defaults_of(suite, row)
    if name not in defaults:
        raise unknown(f"parameter of {row.name}", name, defaults)

    def typed(value: Value) -> Any:
        assert row.backbone
        tried = row_of(suite, row.name, row.backbone, {row.key: {name: value}})
        return tried.params[name]

    if not isinstance(dimension, Range):
        return list(dict.fromkeys(map(typed, dimension)))
    ends = [typed(value) for value in (dimension.low, dimension.high, *dimension.grid)]
    if isinstance(ends[0], bool):
        raise UserError(f"'{name}' of {row.name} is true or false. Give a list, not a range.")
    return dimension.model_copy(update={"integer": isinstance(ends[0], int)})
