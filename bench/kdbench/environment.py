"""Settings for the libraries and processes that start meanwhile."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

# Python would import from the working folder, which may be someone else's workspace.
SAFE_IMPORTS = {"PYTHONSAFEPATH": "1"}


@contextmanager
def defaulting(variables: Mapping[str, str]) -> Iterator[None]:
    """Set those that the user has not, and leave the environment as it was."""
    unset = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(unset)
    try:
        yield
    finally:
        for name in unset:
            os.environ.pop(name, None)
