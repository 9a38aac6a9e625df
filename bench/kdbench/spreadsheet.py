"""CSV that a spreadsheet shows as it is."""

import pandas as pd

# Text that starts with one of these would be run as a formula, or lose its own apostrophe.
FORMULA_START = r"^(?=[=+\-@\t\r'])"


def to_csv(table: pd.DataFrame) -> str:
    """Text that could be taken for a formula gets an apostrophe in front."""
    guarded = table.replace(FORMULA_START, "'", regex=True)
    return str(guarded.to_csv(index=False, lineterminator="\n"))
