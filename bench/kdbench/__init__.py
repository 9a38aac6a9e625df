"""Does my training method really beat the baselines?

This is the whole public API. Names are imported when first used, so that the command starts fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kdbench.api.authoring import check as check, new as new
    from kdbench.api.data import download as download, predict as predict
    from kdbench.api.results import (
        compare as compare,
        export as export,
        import_predictions as import_predictions,
        leaderboard as leaderboard,
    )
    from kdbench.api.running import (
        demo as demo,
        inspect as inspect,
        prepare as prepare,
        run as run,
        search as search,
    )
    from kdbench.api.upkeep import clean as clean, status as status
    from kdbench.backbones.base import Backbone as Backbone
    from kdbench.errors import JobsFailed as JobsFailed, UserError as UserError
    from kdbench.methods.base import (
        CodingMethod as CodingMethod,
        DerivedMethod as DerivedMethod,
        Floor as Floor,
        Lesson as Lesson,
        Output as Output,
        Setup as Setup,
        Step as Step,
    )
    from kdbench.methods.codings import Bins as Bins, Coding as Coding, Logits as Logits
    from kdbench.methods.space import Range as Range, Space as Space
    from kdbench.metrics import AUC as AUC, MAE as MAE, PCC as PCC, Metric as Metric
    from kdbench.registry import register as register
    from kdbench.runner.arrays import Arrays as Arrays, ArrayTask as ArrayTask
    from kdbench.runner.task import (
        Dataset as Dataset,
        Fold as Fold,
        Inspection as Inspection,
        Part as Part,
        Task as Task,
    )
    from kdbench.settings import Settings as Settings
    from kdbench.training.batches import Batches as Batches

_MODULES = {
    "api.authoring": "check new",
    "api.results": "compare export import_predictions leaderboard",
    "api.running": "demo inspect prepare run search",
    "api.upkeep": "clean status",
    "api.data": "download predict",
    "backbones.base": "Backbone",
    "errors": "JobsFailed UserError",
    "methods.base": "CodingMethod DerivedMethod Floor Lesson Output Setup Step",
    "methods.codings": "Bins Coding Logits",
    "methods.space": "Range Space",
    "metrics": "AUC MAE PCC Metric",
    "registry": "register",
    "runner.arrays": "Arrays ArrayTask",
    "runner.task": "Dataset Fold Inspection Part Task",
    "settings": "Settings",
    "training.batches": "Batches",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("kdbench")
    if name not in _HOMES:
        raise AttributeError(f"module 'kdbench' has no attribute '{name}'.")
    return getattr(import_module(f"kdbench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
