"""The commands that fetch data, and apply trained models to it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from kdbench.api.arguments import Location, Paths, paths_of, use_plugins
from kdbench.cells import parse_number
from kdbench.errors import UserError, unknown
from kdbench.registry import known
from kdbench.runner.suite import suite_name
from kdbench.runner.workspace import Workspace
from kdbench.settings import as_list


def download(
    dataset: str,
    *,
    cases: str | Sequence[str] = (),
    output: Location | None = None,
    mirror: str | None = None,
    workspace: Location | None = None,
) -> Path:
    """Fetch what is missing of an open dataset, and give the folder to use as `data`."""
    from kdbench.runner.downloads import Order

    offered = {name: own for task in known("task").values() for name, own in task.downloads.items()}
    name = dataset.lower().replace("-", "")
    if name not in offered:
        raise unknown(
            "dataset", dataset, offered, "The others need registration: see docs/data.md."
        )
    folder = Path(output).expanduser() if output else Workspace.at(workspace).downloads / name
    offered[name](Order(folder, [str(case) for case in as_list(cases)], mirror))
    return folder


def predict(
    inputs: Paths,
    *,
    method: str,
    backbone: str | None = None,
    suite: Location | None = None,
    age: str | float | Sequence[float] | None = None,
    case: str | None = None,
    plugins: Paths = (),
    workspace: Location | None = None,
) -> pd.DataFrame:
    """The workspace's trained models on new scans or recordings, preprocessed as theirs were."""
    from kdbench.runner.applying import Asked, apply

    use_plugins(plugins)
    given = age.split(",") if isinstance(age, str) else [] if age is None else np.ravel(age)
    targets = [parse_number(str(value)) for value in given]
    if None in targets:
        raise UserError(f"Give the ages as numbers with commas between them, not '{age}'.")
    asked = Asked([target for target in targets if target is not None], case)
    name, space = None if suite is None else suite_name(suite), Workspace.at(workspace).existing()
    with space.lending_cache():
        return apply(space, paths_of(inputs), method, backbone, name, asked)
