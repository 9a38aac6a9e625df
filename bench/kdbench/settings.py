"""The base of everything that a suite can set."""

from collections.abc import Mapping
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from kdbench.errors import UserError, unknown


def as_list(value: Any) -> list[Any]:
    """A list without repeats, from a list, from text with commas or from a single value."""
    if isinstance(value, str):
        value = [item.strip() for item in value.split(",") if item.strip()]
    items = list(value) if isinstance(value, list | tuple | range) else [value]
    return list({repr(item): item for item in items}.values())


Item = TypeVar("Item")
Listed = Annotated[list[Item], BeforeValidator(as_list)]


class Settings(BaseModel):
    """Frozen, validated values. A misspelt key is an error, never a silent default."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        validate_default=True,
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], section: str = "") -> Self:
        """Validate a user's values; errors name the key as `section.key`."""
        prefix = f"{section}." if section else ""
        for key in values:
            if key not in cls.model_fields:
                raise unknown("key", prefix + key, (prefix + name for name in cls.model_fields))
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            key = (prefix + ".".join(map(str, problem["loc"]))).rstrip(".")
            if problem["type"] == "missing":
                raise UserError(f"The key '{key}' is missing.") from None
            cause = problem["msg"].removeprefix("Value error, ")
            given = f" = {problem['input']!r}" if problem["loc"] else ""
            raise UserError(f"Bad setting {key}{given}: {cause}.") from None
