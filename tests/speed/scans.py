"""Preparing raw scans, against ANTsPy with the same skull stripper."""

import json
import os
import shutil
from pathlib import Path
from statistics import fmean

from speed.measuring import kdbench, python, report

SCANS = 24


def prepare(folder):
    source = Path(os.environ.get("KDBENCH_TEST_DATA", ""), "ixi-hh")
    if not source.is_dir():
        print("raw scans: skipped, as KDBENCH_TEST_DATA has no ixi-hh")
        return
    files = [shutil.copy(file, folder) for file in sorted(source.glob("*.nii.gz"))[-SCANS:]]
    (folder / "scans.csv").write_text("path,age\n" + "".join(f"{file},50\n" for file in files))
    space = folder / "space"
    ours = kdbench("prepare", "brain-age", "--data", folder / "scans.csv", "--workspace", space)
    baseline = python("-m", "speed.plain.scans", folder, *files)
    report(f"{SCANS} raw scans", ours, baseline)
    dice = fmean(json.loads(note.read_text())["dice"] for note in space.rglob("*2mm.json"))
    theirs = float(baseline.stdout.split()[-1])
    print(f"  mean Dice with the template: {dice:.3f}, baseline {theirs:.3f}")
