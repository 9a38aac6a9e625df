"""A file of predictions, checked and typed."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from kdbench.cells import fold_name, parse_number
from kdbench.errors import UserError
from kdbench.registry import known
from kdbench.runner.display import say
from kdbench.runner.task import Task
from kdbench.spreadsheet import unguarded
from kdbench.tables import Column, read_large_table
from kdbench.tracking.records import CELL
from kdbench_leaderboard.export import EXPORT_FORMAT, OF_A_JOB, OF_A_TABLE
from kdbench_leaderboard.imports.matching import TARGET_TOLERANCE

NAMES = ["suite", "method", "backbone", "fold", "sample", "group"]
NUMBERS = ["seed", "target", "prediction"]
# Past it, a float no longer holds every whole number.
LARGEST_NUMBER = 2**53


def read_predictions(file: Path, task: type[Task], suite: str | None) -> pd.DataFrame:
    """Indexed by row number. With `suite`, all rows go under that name."""
    if not file.is_file():
        raise UserError(f"The file {file} does not exist.")
    required = [name for name in NAMES + NUMBERS if name != "suite" or suite is None]
    own = [*task.breakdowns, task.unit, *task.columns]
    columns = {
        name: Column([name.replace("_", "")], name in required)
        for name in [*NAMES, *NUMBERS, *own, *OF_A_TABLE, *OF_A_JOB]
    }
    frame = read_large_table(file, columns)
    if frame.empty:
        raise UserError(f"{file} has a header, but no rows.")
    frame = _of_task(file, frame, task)
    if suite is not None:
        frame["suite"] = pd.Categorical([suite]).repeat(len(frame))
    for name in frame:
        frame[name] = frame[name].cat.remove_unused_categories()
        if name in (*NUMBERS, *task.columns):
            frame[name] = frame[name].map(parse_number).astype(float)
        else:
            frame[name] = frame[name].map(unguarded).astype("category")
    _check_cells(file, frame, task)
    frame["seed"] = frame["seed"].astype(int)
    frame["fold"] = frame["fold"].map(fold_name)
    if "view" not in frame:
        views = {name: getattr(method, "view", "") for name, method in known("method").items()}
        frame["view"] = frame["method"].map(lambda name: views.get(name, "")).astype("category")
    _check_jobs(file, frame)
    return frame


def _of_task(file: Path, frame: pd.DataFrame, task: type[Task]) -> pd.DataFrame:
    if any((parse_number(text) or 0) > EXPORT_FORMAT for text in set(frame.get("format", ()))):
        raise UserError(f"A newer kdbench wrote {file}. Upgrade kdbench.")
    if "task" not in frame:
        return frame
    own = frame[frame["task"].isin([task.name, ""])]
    if own.empty:
        raise UserError(f"{file} holds predictions of {frame['task'].iloc[0]}, not of {task.name}.")
    if len(own) < len(frame):
        say(
            f"Left out {len(frame) - len(own)} predictions of other tasks. Import each by itself.",
            "yellow",
        )
    return own


def _check_cells(file: Path, frame: pd.DataFrame, task: type[Task]) -> None:
    def refuse(wrong: pd.Series, cause: str) -> None:
        if wrong.any():
            raise UserError(f"Row {wrong.idxmax()} of {file} {cause}.")

    for name in NAMES:
        refuse(frame[name] == "", f"has no {name}")
        refuse(
            frame[name].str.contains(r"[\x00-\x1f\x7f-\x9f]"),
            f"has a control character in its {name}",
        )
    for name in NUMBERS:
        refuse(frame[name].isna(), f"has no finite number as its {name}")
        refuse(frame[name].abs() > LARGEST_NUMBER, f"has a {name} past ±{LARGEST_NUMBER:g}")
    refuse(frame["seed"] % 1 != 0, "has a seed that is not a whole number")
    if "two classes" in task.traits:
        refuse(~frame["target"].isin([0, 1]), "has a target other than 0 or 1")
    for text in frame["params"].cat.categories if "params" in frame else ():
        refuse((frame["params"] == text) & (not _is_table(text)), "has params that are not JSON")


def _is_table(text: str) -> bool:
    try:
        return isinstance(json.loads(text or "{}"), dict)
    except ValueError:
        return False


def _check_jobs(file: Path, frame: pd.DataFrame) -> None:
    """Every job of a fold has to score the same samples, each once and with the same target."""
    twice = frame.duplicated(["suite", *CELL, "sample"])
    if twice.any():
        raise UserError(
            f"Row {twice.idxmax()} of {file} predicts {frame['sample'][twice.idxmax()]} a second "
            "time for one method, backbone, fold and seed."
        )
    samples = frame.groupby(["suite", "view", "fold", "sample"], observed=True)
    first = samples[["target", "group"]].transform("first")
    differs = np.abs(frame["target"] - first["target"]) > TARGET_TOLERANCE
    for name, wrong in (("target", differs), ("group", frame["group"] != first["group"])):
        if wrong.any():
            at = wrong.idxmax()
            raise UserError(
                f"Row {at} of {file} gives {frame['sample'][at]} the {name} {frame[name][at]}, "
                f"and an earlier row {first[name][at]}."
            )
    wanted = samples.size().groupby(["suite", "view", "fold"], observed=True).size().to_dict()
    sizes = frame.groupby(["suite", "view", *CELL], observed=True).size()
    for (suite, view, method, backbone, fold, seed), size in sizes.items():
        if size < wanted[suite, view, fold]:
            raise UserError(
                f"In {file}, {method} on {backbone} with seed {seed} predicts {size} of the "
                f"{wanted[suite, view, fold]} samples of fold {fold}. All must predict the same."
            )
