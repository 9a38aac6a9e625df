"""The cohort: a row for each scan, with its subject, site, age and status. Reads headers only."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from kdbench.errors import UnusableFile, UserError
from kdbench.runner.task import OK
from kdbench_suites.brain_age.readers.entry import Entry
from kdbench_suites.brain_age.readers.sources import read_sources
from kdbench_suites.brain_age.scans import Header, read_header, without_suffix
from kdbench_suites.brain_age.settings import Data

UNKNOWN = "unknown"


def read_cohort(sources: Sequence[Path], data: Data) -> pd.DataFrame:
    """Sorted by path, so that the order of a table's rows changes no result."""
    entries = sorted(read_sources(sources, data), key=lambda entry: os.path.normpath(entry.path))
    cohort = checked_cohort(entries, data)
    kinds = cohort.loc[cohort["status"] == OK].drop_duplicates("preprocessed")
    if len(kinds) > 1:
        raise UserError(
            f"Raw and preprocessed scans cannot be pooled, such as {' and '.join(kinds['path'])}. "
            "A network would learn to tell them apart."
        )
    if kinds["preprocessed"].any():
        _leave_out_other_shapes(cohort)
    return leave_out_copies(cohort, "path")


def checked_cohort(entries: Sequence[Entry], data: Data) -> pd.DataFrame:
    cohort = pd.DataFrame([_checked(entry, data) for entry in entries])
    cohort["age"] = cohort["age"].astype(float)
    cohort["sample"] = _sample_names(cohort["path"], cohort["status"] == OK)
    cohort["anonymous"] = cohort["subject"] == ""
    cohort["person"] = cohort["subject"].mask(cohort["anonymous"], cohort["sample"])
    # A name is one person's, unless all who have it have a scope, and these differ.
    scopes = cohort["scope"].groupby(cohort["person"].str.casefold())
    namesakes = (scopes.transform("nunique") > 1) & (scopes.transform("min") != "")
    cohort["subject"] = cohort["person"].mask(namesakes, cohort["scope"] + "/" + cohort["person"])
    for name in ("subject", "dataset", "site", "fold"):
        cohort[name] = cohort[name].groupby(cohort[name].str.casefold()).transform("min")
    cohort["subject"] = _joined(cohort["subject"], cohort["family"].replace("", None))
    return cohort


def _joined(subjects: pd.Series, links: pd.Series) -> pd.Series:
    """Subjects that share a link, however indirectly, get the first of their names."""
    people, ties = subjects.factorize()[0], links.factorize()[0]
    linked, size = ties >= 0, 2 * len(subjects)
    edges = people[linked], len(subjects) + ties[linked]
    graph = coo_array((np.ones(linked.sum()), edges), shape=(size, size))
    return subjects.groupby(connected_components(graph, directed=False)[1][people]).transform("min")


def leave_out_copies(cohort: pd.DataFrame, identity: str) -> pd.DataFrame:
    """Keep one of the scans that are equal in that column, or none if their ages differ."""
    cohort = cohort.copy()
    usable = cohort[cohort["status"] == OK]
    # Whoever shares a scan is one person, under whatever names.
    cohort["subject"] = _joined(cohort["subject"], usable[identity].reindex(cohort.index))
    for _, copies in usable[usable.duplicated(identity, keep=False)].groupby(identity):
        first, ages = copies["sample"].iloc[0], copies["age"]
        if ages.nunique() > 1:
            reason = f"listed more than once, with the ages {ages.min():g} and {ages.max():g}"
            cohort.loc[copies.index, "status"] = reason
        else:
            cohort.loc[copies.index[1:], "status"] = f"a copy of {first}"
    return cohort


def summarise(cohort: pd.DataFrame) -> str:
    usable = cohort[cohort["status"] == OK]
    summary = f"Using {len(usable)} of {len(cohort)} scans"
    if len(usable):
        summary += f", of {usable['subject'].nunique()} subjects aged "
        summary += f"{usable['age'].min():.0f} to {usable['age'].max():.0f}"
    if usable["simulated"].any():
        summary += " (simulated)"
    if anonymous := usable["anonymous"].sum():
        summary += (
            f". {anonymous} name no subject, and count as a person each: "
            "add a `subject` column if anyone was scanned twice"
        )
    return summary + "."


def _checked(entry: Entry, data: Data) -> dict[str, object]:
    header, status = Header(shape=(), oriented=False, simulated=False), entry.problem
    if not status and entry.age is not None and not data.min_age <= entry.age <= data.max_age:
        status = (
            f"age {entry.age:g} is outside data.min_age to data.max_age "
            f"({data.min_age:g} to {data.max_age:g})"
        )
    if not status:
        try:
            header = read_header(entry.path)
        except UnusableFile as reason:
            status = str(reason)
    preprocessed = data.preprocessed or entry.preprocessed or header.simulated
    if not status and not header.oriented and not preprocessed:
        status = "no orientation in its header; if it is registered, set data.preprocessed=true"
    return {
        "path": os.path.normpath(entry.path),
        "subject": entry.subject,
        "site": entry.site or entry.dataset or UNKNOWN,
        "dataset": entry.dataset or UNKNOWN,
        "scope": entry.scope,
        "family": entry.family,
        "preprocessed": preprocessed,
        "age": entry.age,
        "fold": entry.fold,
        "status": status or OK,
        "shape": "×".join(map(str, header.shape)),
        "simulated": header.simulated,
    }


def _sample_names(paths: pd.Series, usable: pd.Series) -> pd.Series:
    """Paths within the usable scans' common folder, so that moving the data renames nothing."""
    root = os.path.commonpath(
        [Path(path).parent for path in (paths[usable] if usable.any() else paths)]
    )
    names = paths.map(lambda path: Path(os.path.relpath(path, root)).as_posix())
    stems = names.map(without_suffix)
    return stems.where(names.groupby(stems).transform("nunique") == 1, names)


def _leave_out_other_shapes(cohort: pd.DataFrame) -> None:
    usable = cohort["status"] == OK
    if usable.any():
        common = cohort.loc[usable, "shape"].mode()[0]
        other = usable & (cohort["shape"] != common)
        reason = f", where the other preprocessed volumes are {common}"
        cohort.loc[other, "status"] = "its shape is " + cohort.loc[other, "shape"] + reason
