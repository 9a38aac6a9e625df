"""Small stand-ins for a task's data and backbone, and short ways to drive the engine."""

import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import kdbench
from kdbench.api.running import request_for
from kdbench.backbones.base import Backbone
from kdbench.methods.base import CodingMethod
from kdbench.metrics import MAE
from kdbench.registry import lookup
from kdbench.runner.graph import Graph
from kdbench.runner.plan import Plan
from kdbench.runner.preparation import Preparation
from kdbench.runner.rows import rows_of
from kdbench.runner.workspace import Workspace
from kdbench.training.batches import Batches, Stream
from kdbench.training.loop import Trainer, Training
from kdbench.training.recipe import Recipe
from kdbench.training.teachers import Replay

PAPER_METHODS = ["regression", "mll", "ldl", "tf-kd", "ps-kd", "gated-kd"]
KDBENCH = [sys.executable, "-m", "kdbench"]


class Toy(Batches):
    """Noise, with the age written into the first half of each input."""

    noise_width = 1

    def __init__(self, count, shape=(6,), seed=0, device="cpu"):
        generator = torch.Generator().manual_seed(seed)
        ages = 20 + 60 * torch.rand(count, generator=generator)
        values = 0.3 * torch.randn(count, *shape, generator=generator)
        values.flatten(1)[:, : values[0].numel() // 2] += (ages[:, None] - 50) / 20
        self.targets, self.values, self.input_shape = ages.to(device), values.to(device), shape

    def inputs(self, indices):
        return self.values[indices]

    def augmented(self, indices, noise):
        return (
            (self.values[indices].T + 0.1 * (noise[:, 0] - 0.5)).T
            if self.values.dim() == 2
            else self.values[indices]
        )


class Tiny(Backbone):
    name = "tiny"

    def __init__(self, input_shape):
        super().__init__(input_shape)
        self.layers = nn.Sequential(
            nn.Linear(input_shape[0], 88), nn.BatchNorm1d(88), nn.ReLU(), nn.Dropout(0.1)
        )

    def forward(self, inputs):
        return self.layers(inputs)


class Trap:
    """Unpickling it creates a file."""

    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return self.file.touch, ()


def training_for(method, backbone=Tiny, student=False, base="ldl", **recipe):
    method = lookup("method", method)() if isinstance(method, str) else method
    coder = method if isinstance(method, CodingMethod) else lookup("method", base)()
    recipe = Recipe(
        **{"epochs": 3, "batch_size": 8, "learning_rate": 3e-3, "warmup_epochs": 0} | recipe
    )
    return Training(method, coder, backbone, recipe, Stream("0", 0, student), MAE)


def taught_by(teacher, train, folder, epochs):
    """The replay of a finished trainer's best epoch."""
    teacher.network.load_state_dict(teacher.progress.weights)
    replay = Replay.for_part(folder / "replay", train)
    recipe = teacher.recipe.model_copy(update={"epochs": epochs})
    replay.record(teacher.network, train, Stream("0", 0, student=True), recipe, lambda epoch: None)
    return replay


def trainer_for(method, train, validation, folder, **options):
    """A trainer whose teacher, if it needs one, is already trained."""
    student = method in ("tf-kd", "gated-kd")
    training, replay = training_for(method, student=student, **options), None
    if student:
        teacher = trainer_for(options.get("base", "ldl"), train, validation, folder, **options)
        teacher.run(folder / "teacher.pt")
        replay = taught_by(teacher, train, folder, training.recipe.epochs)
    return Trainer(training, train, validation, replay)


def plan_for(suite, data, workspace, settings=None, **options):
    request = request_for(suite, data, settings, **options)
    loaded, space = request.load(), Workspace.at(workspace)
    prepared = loaded.task.prepare(request.data, Preparation(space.prepared(loaded.task.name), 1))
    return Plan(request, loaded, rows_of(loaded), loaded.task.split(prepared), space)


def steps_of(plan):
    return Graph.of_cells(plan).needs


def run_here(plan):
    """Run a plan's steps in this process, which spares the start of a worker."""
    for step in steps_of(plan):
        assert step("cpu") is None
    return plan


def in_process(function, *arguments, **options):
    """`kdbench.run` or `kdbench.search` on threads, which spares the start of workers."""
    with ThreadPoolExecutor(2) as executor:
        return function(*arguments, executor=executor, **options)


def runs_of(store, kind):
    experiments = [found.experiment_id for found in store.client.search_experiments()]
    return store.client.search_runs(experiments, f"tags.`kdbench.kind` = '{kind}'")


def predictions_in(workspace):
    return (
        kdbench.export(workspace=workspace)[["method", "sample", "prediction"]].to_numpy().tolist()
    )


def wait_until(condition, seconds=180):
    """Gives the first true value. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    if not found:
        pytest.skip(f"needs {name}")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def command(*words, **options):
    return subprocess.run([*KDBENCH, *map(str, words)], capture_output=True, text=True, **options)
