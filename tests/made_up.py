"""Made-up predictions, in the form that `import` takes."""

import itertools
import zlib

import numpy as np
import pandas as pd

import kdbench

AWKWARD = ["<b>a_b & 100%</b>", "=1+1", "[x]$^$|\\", "_</script>--{{7*7}}"]
# 60 scans of 40 subjects.
SUBJECTS = np.r_[0:40, 0:20]
SAMPLES = pd.DataFrame(
    {
        "sample": [f"scan-{number}" for number in range(60)],
        "group": [f"person-{subject}" for subject in SUBJECTS],
        "target": np.random.default_rng(0).uniform(20, 80, 60),
        "site": np.where(SUBJECTS < 25, "north", "south"),
        "fold": (SUBJECTS % 3).astype(str),
    }
)


def predictions_of(method, backbone, spread, seeds):
    def errors(seed):
        name = zlib.crc32(f"{method}{backbone}".encode())
        return np.random.default_rng([name, seed]).normal(0, spread, len(SAMPLES))

    return pd.concat(
        SAMPLES.assign(
            prediction=SAMPLES["target"] + errors(seed), method=method, backbone=backbone, seed=seed
        )
        for seed in seeds
    )


def ages(spreads, backbones=("net",), seeds=(0, 1, 2)):
    rows = itertools.product(spreads.items(), backbones)
    frames = [predictions_of(method, on, spread, seeds) for (method, spread), on in rows]
    return pd.concat(frames, ignore_index=True)


def forecasts(aucs):
    """From each method's AUC by patient: one positive, placed among 100 negatives."""
    return pd.concat(
        pd.DataFrame(
            {
                "sample": [f"{patient}@{number}" for number in range(101)],
                "target": [0] * 100 + [1],
                "prediction": np.r_[0:100, round(100 * auc) - 0.5] / 101,
            }
        ).assign(method=method, backbone="cnn-lstm", fold=patient, group=patient, seed=0)
        for method, by_patient in aucs.items()
        for patient, auc in by_patient.items()
    )


def bring(frame, workspace, suite, task="brain-age"):
    file = workspace.parent / f"{workspace.name}-import.csv"
    frame.assign(suite=suite).to_csv(file, index=False)
    kdbench.import_predictions(file, task, workspace=workspace)
