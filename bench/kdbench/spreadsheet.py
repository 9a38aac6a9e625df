"""CSV that a spreadsheet shows as it is."""

import pandas as pd

# Text that starts with one of these would be run as a formula, or lose its own apostrophe.
FORMULA_STARTS = tuple("=+-@\t\r'")


def to_csv(table: pd.DataFrame) -> str:
    """Text that could be taken for a formula gets an apostrophe in front."""
    texts = table.select_dtypes(exclude=["number", "bool"]).astype("category")
    guarded = table.assign(**{name: column.map(_guarded) for name, column in texts.items()})
    return str(guarded.to_csv(index=False, lineterminator="\n"))


def unguarded(text: str) -> str:
    return text[1:] if text[:1] == "'" and text[1:].startswith(FORMULA_STARTS) else text


def _guarded(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
