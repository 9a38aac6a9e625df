"""Each other command at its usual size and at ten times that, also through the Python API."""

import contextlib
import io
import itertools
import time

import numpy as np
import pandas as pd

import kdbench as api
from eeg import hollow_edf
from speed.measuring import kdbench
from speed.overheads import SMALL, write_cohort
from speed.patient import ONSETS


def write_predictions(file, seeds):
    """The first paper's table: 30 rows on five folds of 3,655 scans."""
    chance = np.random.default_rng(0)
    names, ages = [f"s{number}" for number in range(3655)], chance.uniform(20, 80, 3655)
    cohort = pd.DataFrame({"sample": names, "group": names, "target": ages, "suite": "big"})
    methods = ["regression", *(f"method-{number}" for number in range(5))]
    pd.concat(
        cohort.assign(method=method, backbone=backbone, seed=seed, fold=cohort.index % 5).assign(
            prediction=(ages + chance.normal(0, 4, len(ages))).round(3)
        )
        for method, backbone, seed in itertools.product(methods, "abcde", range(seeds))
    ).to_csv(file, index=False)


def write_patients(folder, count):
    rows = ["path,onset,end"]
    for case, hour in itertools.product(range(count), range(40)):
        hollow_edf(folder / f"p{case}/{hour}.edf", 3600 * hour)
        times = f"{ONSETS[hour]},{ONSETS[hour] + 60}" if hour in ONSETS else ","
        rows.append(f"p{case}/{hour}.edf,{times}")
    (folder / "patients.csv").write_text("\n".join(rows))
    return folder / "patients.csv"


def cases(folder, scale):
    """Each command's name, its words, and the same in Python if it can be repeated."""
    results, trained = folder / "results", folder / "trained"
    there, here = ("--workspace", results), ("--workspace", trained)
    write_predictions(folder / "in.csv", scale)
    patients, scans = write_patients(folder, 2 * scale), write_cohort(folder / "new", 100 * scale)
    run = (*SMALL, "--data", write_cohort(folder / "cohort", 40), "--methods", "ldl", *here)
    seeds = ("--seeds", ",".join(map(str, range(5 * scale))))
    yield "import", ("import", folder / "in.csv", "--task", "brain-age", *there), None
    yield "leaderboard", ("leaderboard", *there), lambda: api.leaderboard(workspace=results)
    yield "leaderboard as HTML", ("leaderboard", "--output", folder / "a.html", *there), None
    pair = "method-0", "regression"
    yield "compare", ("compare", *pair, *there), lambda: api.compare(*pair, workspace=results)
    yield "export", ("export", folder / "out.csv", *there), lambda: api.export(workspace=results)
    words = "inspect", "seizure", "--data", patients
    yield "inspect, EEG", words, lambda: api.inspect("seizure", patients)
    yield "run --dry-run", ("run", *run, *seeds, "--dry-run"), None
    yield "run, the same at each size", ("run", *run), None
    words = "predict", "--method", "ldl", scans, *here
    yield "predict", words, lambda: api.predict(scans, method="ldl", workspace=trained)
    yield "search", ("search", *run, "--trials", 4 * scale), None


def growth(folder):
    print(f"--help: {kdbench('--help').seconds:.2f} s")
    for words in (("list",), ("new", "mine"), ("check", "mine.py"), ("demo",)):
        print(f"{words[0]}: {kdbench(*words, cwd=folder)}", flush=True)
    for scale in (1, 10):
        (folder / str(scale)).mkdir()
        for name, words, call in cases(folder / str(scale), scale):
            line = f"{name}, {scale}×: {kdbench(*words)}"
            if call:
                started = time.perf_counter()
                with contextlib.redirect_stderr(io.StringIO()):
                    call()
                line += f"; then in Python {time.perf_counter() - started:.3g} s"
            print(line, flush=True)
