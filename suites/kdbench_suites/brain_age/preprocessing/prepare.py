"""Preparing a cohort's scans in parallel, and leaving out those that fail."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from kdbench.errors import UserError
from kdbench.runner.display import say
from kdbench.runner.preparation import Preparation
from kdbench.runner.task import OK
from kdbench_suites.brain_age.cohort import leave_out_copies
from kdbench_suites.brain_age.grid import FULL_VOXEL_MM
from kdbench_suites.brain_age.preprocessing.cache import CachedScan
from kdbench_suites.brain_age.preprocessing.contact_sheet import Thumbnail, write_contact_sheet
from kdbench_suites.brain_age.scans import files_of
from kdbench_suites.brain_age.settings import Data

WORKER_GIGABYTES = 3


def prepare_cohort(cohort: pd.DataFrame, data: Data, preparation: Preparation) -> pd.DataFrame:
    """It also draws the contact sheet, and leaves out scans that turn out to be the same."""
    cohort = prepare_scans(cohort, data, preparation)
    _show(cohort, preparation.folder)
    return leave_out_copies(cohort, "digest")


def prepare_scans(cohort: pd.DataFrame, data: Data, preparation: Preparation) -> pd.DataFrame:
    """The cohort with each usable scan's `array`, its `digest`, and that of its `source`."""
    paths = cohort.loc[cohort["status"] == OK, "path"].map(Path)
    digests = preparation.digests([file for path in paths for file in files_of(path)])
    preprocessed = bool(cohort.loc[paths.index, "preprocessed"].any())
    folder = preparation.folder / "scans"
    scans = {
        row: CachedScan(path, {f: digests[f] for f in files_of(path)}, preprocessed, folder)
        for row, path in paths.items()
    }
    found = {row: scan.report(data.voxel_mm) for row, scan in scans.items()}
    shown_mm = data.voxel_mm if preprocessed else FULL_VOXEL_MM
    missing = {
        row: scan
        for row, scan in scans.items()
        if found[row] is None or (shown_mm != data.voxel_mm and scan.report(shown_mm) is None)
    }
    if missing and not preprocessed and not all(map(find_spec, ("deepbet", "SimpleITK"))):
        raise UserError('Raw scans need the mri extra. In the source: pip install ".[mri]"')
    work = {str(scan.source): partial(_prepare, scan, data.voxel_mm) for scan in missing.values()}
    preparation.run("Preparing scans", work, WORKER_GIGABYTES)
    found |= {row: scan.report(data.voxel_mm) for row, scan in missing.items()}

    reports = pd.DataFrame(
        list(found.values()),
        index=paths.index,
        columns=["digest", "dice", "correlation", "problem"],
    )
    reports["array"] = [scan.array(data.voxel_mm) for scan in scans.values()]
    reports["source"] = [array.stem for array in reports["array"]]
    reports["finest"] = [scan.array(shown_mm) for scan in scans.values()]
    cohort = cohort.join(reports)
    cohort["status"] = cohort["problem"].where(cohort["problem"].notna(), cohort["status"])
    return cohort


def _prepare(scan: CachedScan, voxel_mm: int) -> str | None:
    """Gives its problem at once, since a wrong setting would otherwise show only after hours."""
    scan.prepare(voxel_mm)
    problem: str | None = (scan.report(voxel_mm) or {}).get("problem")
    if problem and not scan.preprocessed:
        return f"{problem}. If the scans are already preprocessed, set data.preprocessed=true."
    return problem


def _show(cohort: pd.DataFrame, folder: Path) -> None:
    """The worst registrations come first."""
    shown = cohort[cohort["digest"].notna()].sort_values("dice", kind="stable")
    thumbnails = [
        Thumbnail(
            row.finest,
            row.sample if row.preprocessed else f"{row.sample}  Dice {row.dice:.3f}",
            rejected=row.status != OK,
        )
        for row in shown.itertuples()
    ]
    if pages := write_contact_sheet(thumbnails, folder):
        say(f"Contact sheet, page 1 of {len(pages)}: {pages[0]}")
    if pages and not shown["preprocessed"].any():
        dice = shown["dice"]
        say(f"Dice with the template: median {dice.median():.3f}, lowest {dice.min():.3f}.")
