"""Does my training method really beat the baselines?

This is the whole public API. Names are imported when first used, so that the command starts fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kdbench.api import demo, export, inspect, leaderboard, prepare, run, search, status
    from kdbench.errors import JobsFailed, UserError

__all__ = [
    "JobsFailed",
    "UserError",
    "demo",
    "export",
    "inspect",
    "leaderboard",
    "prepare",
    "run",
    "search",
    "status",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("kdbench")
    if name not in __all__:
        raise AttributeError(f"module 'kdbench' has no attribute '{name}'")
    return getattr(import_module("kdbench.errors" if name[0].isupper() else "kdbench.api"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
