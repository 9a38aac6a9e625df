"""`python -m speed [CASE ...]`. With a GPU, the default is the training cases, which run there."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

import torch

from speed.brain_age import BACKBONES
from speed.measuring import ON_GPU, multiply_rate

# Each case's module, function and first arguments. Modules load late, as some need all of kdbench.
TRAINING = {name: ("brain_age", "compare", name) for name in BACKBONES}
TRAINING["seizure"] = "seizure", "compare"
CASES = TRAINING | {
    "eeg": ("seizure", "prepare"),
    "scans": ("scans", "prepare"),
    "job": ("overheads", "of_a_job"),
    "plan": ("overheads", "of_a_plan"),
    "cohort": ("overheads", "of_a_cohort"),
    "commands": ("commands", "growth"),
}

if set(sys.argv[1:]) - set(CASES):
    sys.exit(f"The cases are: {' '.join(CASES)}")
hardware = torch.cuda.get_device_name() if ON_GPU else torch.backends.cpu.get_cpu_capability()
print(
    f"torch {torch.__version__}, {len(os.sched_getaffinity(0))} cores, {hardware}: "
    f"matrices multiply at {multiply_rate() / 1e9:.0f} GFLOP/s",
    flush=True,
)
for case in sys.argv[1:] or (TRAINING if ON_GPU else CASES):
    module, function, *arguments = CASES[case]
    with tempfile.TemporaryDirectory() as folder:
        getattr(importlib.import_module(f"speed.{module}"), function)(*arguments, Path(folder))
    sys.stdout.flush()
