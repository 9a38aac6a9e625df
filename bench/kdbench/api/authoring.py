"""The commands that help with writing a plugin."""

from pathlib import Path

import pandas as pd


def new(name: str, *, folder: str | Path = ".") -> Path:
    """Write a working method to NAME.py, and give its path."""
    from kdbench.authoring.scaffold import write_method

    return write_method(name, Path(folder))


def check(file: str | Path) -> pd.DataFrame:
    """Test a plugin on toy data. A row for each check, whose `problem` is empty if it passed."""
    from kdbench.authoring.checks import check_file

    return pd.DataFrame(map(vars, check_file(Path(file))))
