"""The three methods of Gunasekaran et al. on one full-size patient, and its preparation alone."""

import json
import shutil

import numpy as np

from speed.measuring import ON_GPU, kdbench, python, report
from speed.patient import write_patient

# The recipe of `seizure-small`.
CASE = {"backbone": "cnn-lstm", "epochs": 10, "batch_size": 16}
# For one window: the two convolutions and the two LSTM layers.
FORWARD_FLOPS = 2 * 59 * (57 * 9 * 18 * 32 + 28 * 9 * 32 * 64 + 1280 * (768 + 3 * 320))


def flops(parts):
    """Of four trainings with their predictions, and one pass of the teacher."""
    passes = len(parts["pairs"])
    for prefix in ("detector ", "", "", ""):
        drawn = 2 * np.bincount([int(window[2]) for window in parts[f"{prefix}train"]]).min()
        passes += CASE["epochs"] * (3 * drawn + len(parts[f"{prefix}validation"]))
        passes += len(parts[f"{prefix}test"])
    return passes * FORWARD_FLOPS


def windows_of(table, workspace):
    """Each part's windows as kdbench has split them: the file, the second and the class."""
    from support import plan_for

    [fold] = plan_for("seizure-small", table, workspace).folds
    parts = fold.parts | {f"detector {n}": part for n, part in fold.view("detection").parts.items()}
    parts["pairs"] = fold.paired({"offset_seconds": 300, "onset": False})
    return {
        name: [
            (str(table.parent / sample.partition("@")[0]), int(sample.partition("@")[2]), target)
            for sample, target in part.samples[["sample", "target"]].to_numpy()
        ]
        for name, part in parts.items()
    }


def made_up_windows(folder):
    """Spectra in about those numbers, where there is nothing to read EDF files with."""
    file, chance = folder / "spectra.npy", np.random.default_rng(0)
    np.save(file, chance.standard_normal((7200, 18, 114), np.float32).astype(np.float16))
    sizes = {"train": (900, 200), "validation": (220, 60), "test": (600, 120)}
    parts = {
        prefix + name: [
            (str(file), int(chance.integers(3570)), target)
            for target, count in enumerate(counts)
            for _ in range(count)
        ]
        for prefix in ("", "detector ")
        for name, counts in sizes.items()
    }
    return parts | {"pairs": parts["train"][::-1]}


def compare(folder):
    case = folder / "case.json"
    if ON_GPU:
        parts = made_up_windows(folder)
        case.write_text(json.dumps(CASE | {"parts": parts}))
        ours = python("-m", "speed.engine", case)
    else:
        table = write_patient(folder)
        ours = kdbench(
            *("run", "seizure-small", "--data", table, "--workspace", folder / "space"),
            *("--methods", "cross-entropy,kdtt-kl,kdtt-mse"),
        )
        parts = windows_of(table, folder / "space")
        case.write_text(json.dumps(CASE | {"parts": parts}))
    report("seizure", ours, python("-m", "speed.plain.seizure", case), flops=flops(parts))


def prepare(folder):
    for hours, hours_in_a_file in ((40, 1), (40, 20), (160, 1)):
        table = write_patient(own := folder / "eeg", hours, hours_in_a_file)
        ours = kdbench("prepare", "seizure-small", "--data", table, "--workspace", own / "space")
        baseline = python("-m", "speed.plain.eeg", own, *own.glob("p1/*.edf"))
        report(f"{hours} hours of EEG in files of {hours_in_a_file} h", ours, baseline)
        shutil.rmtree(own)
