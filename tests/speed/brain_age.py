"""The six methods of Yang et al. on each backbone, at full size, in a fresh workspace."""

import csv
import json

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from speed.measuring import ON_GPU, kdbench, python, report
from speed.plain.networks import backbone

BACKBONES = ("sfcn", "resnet18", "resnet50", "densenet121", "deepbrainnet")
METHODS = "regression,mll,ldl,tf-kd,ps-kd,gated-kd"
SHAPE = (96, 112, 96)


def write_case(folder, name, training_scans, batch_size, epochs):
    """Noise, which takes as long as anatomy. The parts have the sizes that kdbench gives them."""
    sizes = {
        "train": training_scans,
        "validation": round(training_scans * 0.15 / 0.85),
        "test": max(3, training_scans // 4),
    }
    chance, parts = np.random.default_rng(0), {part: [] for part in sizes}
    for part, size in sizes.items():
        for number in range(size):
            file = folder / f"{part}-{number}.npy"
            np.save(file, chance.standard_normal(SHAPE, np.float32).astype(np.float16))
            parts[part].append((str(file), chance.uniform(20, 80)))
    with (folder / "scans.csv").open("w", newline="") as table:
        rows = [(*scan, int(part != "test")) for part, scans in parts.items() for scan in scans]
        csv.writer(table).writerows([("path", "age", "fold"), *rows])
    case = {"backbone": name, "shape": SHAPE, "batch_size": batch_size, "epochs": epochs}
    (folder / "case.json").write_text(json.dumps(case | {"parts": parts}))
    return sizes


def flops(name, sizes, epochs):
    """Of plain layers, in six trainings with their predictions and one pass of the teacher."""
    with torch.device("meta"):
        network, scans = backbone(name), torch.empty(2, 1, *SHAPE)
    with FlopCounterMode(display=False) as forward:
        features = network(scans)
    with FlopCounterMode(display=False) as backward:
        features.sum().backward()
    steps = epochs * sizes["train"]
    passes = 6 * (steps + epochs * sizes["validation"] + sizes["test"]) + steps
    return (passes * forward.get_total_flops() + 6 * steps * backward.get_total_flops()) / 2


def compare(name, folder):
    # The largest networks get one batch, to save time. kdbench's start then counts the more.
    scans, batch_size, epochs = 32 if name in ("sfcn", "resnet18") else 8, 8, 2
    if ON_GPU:
        scans, batch_size, epochs = (512, 32, 4) if name == "sfcn" else (192, 16, 2)
    work = flops(name, write_case(folder, name, scans, batch_size, epochs), epochs)
    if ON_GPU:
        ours = python("-m", "speed.engine", folder / "case.json")
        print(f"{name}: {ours.stdout.strip()}")
    else:
        settings = {"epochs": epochs, "batch_size": batch_size}
        ours = kdbench(
            *("run", "brain-age", "--data", folder / "scans.csv", "--workspace", folder / "space"),
            *("--methods", METHODS, "--backbones", name, "--folds", 0, "--seeds", 0),
            *(f"--set=training.{key}={value}" for key, value in settings.items()),
            "--set=data.preprocessed=true",
        )
    baseline = ("-m", "speed.plain.brain_age", folder / "case.json")
    report(name, ours, python(*baseline), flops=work)
    if ON_GPU and name == "sfcn":
        compiled = python(*baseline, "compiled")
        report(name, ours, compiled, "compiled baseline", work)
        ours = python("-m", "speed.engine", folder / "case.json", "compiled")
        print(f"{name} with training.compile: {ours.stdout.strip()}")
        report(f"{name} with training.compile", ours, compiled, "compiled baseline", work)
