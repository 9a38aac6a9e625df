"""The brain age of new scans."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from kdbench.errors import UserError
from kdbench.runner.applying import Asked, Trained
from kdbench.runner.preparation import Preparation
from kdbench.runner.task import OK
from kdbench_suites.brain_age.cohort import checked_cohort
from kdbench_suites.brain_age.preprocessing.prepare import prepare_scans
from kdbench_suites.brain_age.readers.entry import Entry, subject_in
from kdbench_suites.brain_age.readers.groups import EVERYONE
from kdbench_suites.brain_age.readers.sources import read_sources
from kdbench_suites.brain_age.scans import without_suffix
from kdbench_suites.brain_age.settings import Augmentation, Data
from kdbench_suites.brain_age.volumes import Volumes

SEEN_BY_ALL = "every model was trained on this subject; train the other folds too"


def apply_to_scans(
    inputs: Sequence[Path],
    models: Sequence[Trained],
    asked: Asked,
    data: Data,
    preparation: Preparation,
) -> pd.DataFrame:
    known = pd.concat(model.seen for model in models).drop_duplicates("sample")
    data = data.model_copy(update={"preprocessed": bool(known["preprocessed"].any())})
    entries = _entries(inputs, asked, data)
    scans = checked_cohort(entries, data)
    if data.preprocessed:
        shape, usable = known["shape"].iloc[0], scans["status"] == OK
        other = usable & (scans["shape"] != shape)
        scans.loc[other, "status"] = f"the models take preprocessed volumes of {shape}"
    scans = prepare_scans(scans, data, preparation)
    usable = scans[scans["status"] == OK]
    # A row for each usable scan, and a column for each model, which is empty if that saw it.
    ages = pd.DataFrame(np.nan, usable.index, range(len(models)))
    if len(usable):
        part = Volumes(
            list(usable["array"]), [0] * len(usable), data, Augmentation(), models[0].device
        )
        people = _people(usable, known)
        for number, model in enumerate(models):
            seen = set(model.seen["group"].str.casefold())
            ages[number] = np.where([not own & seen for own in people], model.predict(part), np.nan)
    gaps = ages.sub(usable["age"], axis=0)
    biases = np.transpose([_bias(model.validation, usable["age"]) for model in models])
    table = scans[["path"]].assign(
        prediction=ages.mean(axis=1),
        spread=ages.std(axis=1),
        models=ages.count(axis=1).reindex(scans.index, fill_value=0),
        age=scans["age"],
        gap=gaps.mean(axis=1),
        corrected_gap=(gaps - biases).mean(axis=1),
    )
    unseen = (table["models"] > 0) | (scans["status"] != OK)
    return table.assign(status=scans["status"].where(unseen, SEEN_BY_ALL))


def _entries(inputs: Sequence[Path], asked: Asked, data: Data) -> list[Entry]:
    """Here patients count too, and a scan needs no age."""
    files = [path for path in inputs if without_suffix(path.name) != path.name]
    if asked.targets and len(asked.targets) != len(files):
        raise UserError(f"--age gives {len(asked.targets)} ages for {len(files)} scan files.")
    ages: Sequence[float | None] = asked.targets or [None] * len(files)
    entries = [Entry(f, subject_in(str(f)), age=age) for f, age in zip(files, ages, strict=True)]
    if sources := [path for path in inputs if path not in files]:
        listed = read_sources(sources, data.model_copy(update={"groups": [EVERYONE]}))
        ageless = ("no age", "no exact age", "conflicting ages")
        entries += [
            replace(e, problem="", age=None) if e.problem.startswith(ageless) else e for e in listed
        ]
    return entries


def _people(scans: pd.DataFrame, known: pd.DataFrame) -> list[set[str]]:
    """Who each scan may be of: its own subject, and whoever had the same volume."""
    lookups = {
        column: known["group"]
        .str.casefold()
        .groupby(known[column].str.casefold())
        .agg(set)
        .to_dict()
        for column in ("person", "source", "digest")
    }
    return [
        set().union(*(found.get(scan[column].casefold(), ()) for column, found in lookups.items()))
        for scan in scans.to_dict("records")
    ]


def _bias(validation: pd.DataFrame, ages: pd.Series) -> pd.Series:
    """The error that a model makes at these ages, as a line through its validation errors."""
    if validation["target"].nunique() < 2:
        return ages * np.nan
    slope, intercept = np.polyfit(
        validation["target"], validation["prediction"] - validation["target"], 1
    )
    return slope * ages + intercept
