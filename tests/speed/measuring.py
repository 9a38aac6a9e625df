"""Time and memory of a whole command, and the matrix-multiply rate that bounds it."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch

ROOT = Path(__file__).parents[2]
ON_GPU = torch.cuda.is_available()
SAMPLING_SECONDS = 0.25


@dataclass(frozen=True)
class Cost:
    seconds: float
    # Of all its processes together, with shared pages counted once. On a GPU, of the GPU.
    peak_bytes: int
    stdout: str

    def __str__(self):
        return f"{self.seconds:.3g} s, {self.peak_bytes / 1e9:.2f} GB"


def python(*words, **options):
    """Runs in the checkout's source, so that kdbench need not be installed."""
    folders = [ROOT / name for name in ("bench", "suites", "leaderboard", "tests")]
    folders.append(Path(sys.prefix, "baselines"))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    environment.pop("MLFLOW_TRACKING_URI", None)
    # Or it would wait for the disk behind the inputs that were just written.
    os.sync()
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        before, peak, started = _gpu_bytes(), 0, time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, words)],
            stdout=stdout,
            stderr=stderr,
            env=environment,
            **options,
        )
        while process.poll() is None:
            peak = max(peak, _gpu_bytes() - before if ON_GPU else _tree_bytes(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLING_SECONDS)
        seconds = time.perf_counter() - started
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            raise RuntimeError(f"{process.args} failed:\n{stderr.read()[-3000:]}")
        return Cost(seconds, peak, stdout.read())


def kdbench(*words, **options):
    return python("-m", "kdbench", *words, **options)


def report(case, ours, baseline, name="baseline", flops=None):
    line = (
        f"{case}: {baseline.seconds / ours.seconds:.2f}× as fast, in "
        f"{ours.peak_bytes / baseline.peak_bytes:.0%} of the memory "
        f"(kdbench {ours}; {name} {baseline})"
    )
    if flops:
        shares = [flops / cost.seconds / multiply_rate() for cost in (ours, baseline)]
        line += "; {:.0%} and {:.0%} of the matrix-multiply rate".format(*shares)
    print(line, flush=True)


@cache
def multiply_rate():
    """FLOP a second on the whole machine, in the precision that training uses there."""
    side, kind, device = (8192, torch.half, "cuda") if ON_GPU else (2048, torch.float, "cpu")
    matrix, times = torch.randn(side, side, dtype=kind, device=device), []
    for _ in range(6):
        started = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - started)
    return 2 * side**3 / min(times)


def _gpu_bytes():
    free, total = torch.cuda.mem_get_info() if ON_GPU else (0, 0)
    return total - free


def _tree_bytes(pid):
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        threads = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for file in threads for child in file.read_text().split()]
    except OSError:  # It has just ended.
        return 0
    own = sum(1024 * int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return own + sum(map(_tree_bytes, children))
