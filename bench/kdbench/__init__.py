"""Does my training method really beat the baselines?

This is the whole public API. Names are imported when first used, so that the command starts fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kdbench.api.results import compare, export, import_predictions, leaderboard
    from kdbench.api.running import demo, inspect, prepare, run, search, status
    from kdbench.errors import JobsFailed, UserError

__all__ = [
    "JobsFailed",
    "UserError",
    "compare",
    "demo",
    "export",
    "import_predictions",
    "inspect",
    "leaderboard",
    "prepare",
    "run",
    "search",
    "status",
]
_HOMES = ("errors", "api.results", "api.running")


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("kdbench")
    if name not in __all__:
        raise AttributeError(f"module 'kdbench' has no attribute '{name}'")
    modules = (import_module(f"kdbench.{home}") for home in _HOMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
