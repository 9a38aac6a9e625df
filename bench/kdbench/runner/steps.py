"""The pieces of work that workers do. Each leaves its result in files, written atomically."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from kdbench.files import atomic, remove_partial_files, write_json
from kdbench.methods.base import Floor
from kdbench.runner.jobs import Job
from kdbench.runner.provenance import environment
from kdbench.runner.task import Part
from kdbench.runner.workspace import JobFiles, Workspace
from kdbench.tracking.records import JobRecord
from kdbench.training.batches import Batches, each_input
from kdbench.training.loop import Progress, Trainer
from kdbench.training.replay import Replay

# A worker keeps one fold's three parts on its device, for the next job on that fold.
_opened: dict[str, tuple[str, Batches]] = {}


def _open(role: str, part: Part, device: torch.device) -> Batches:
    if role not in _opened or _opened[role][0] != part.digest:
        _opened.pop(role, None)
        _opened[role] = part.digest, part.open(device)
    return _opened[role][1]


@dataclass(frozen=True, eq=False)
class Step(ABC):
    job: Job
    workspace: Workspace

    @property
    def files(self) -> JobFiles:
        return self.workspace.job(self.job.id)

    @property
    def label(self) -> str:
        return self.job.label

    @property
    def progress(self) -> Path:
        """The file through which it tells the coordinator how far it has come."""
        return self.files.folder / "progress.json"

    def __call__(self, device_name: str) -> None:
        device = torch.device(device_name)
        torch.set_num_threads(self.job.recipe.threads)
        if device.type == "cuda":
            torch.cuda.set_device(device.index or 0)
            torch.backends.cudnn.benchmark = True
        self.run(device)

    @abstractmethod
    def run(self, device: torch.device) -> None: ...

    def report(self, epoch: int, detail: str = "") -> None:
        write_json(self.progress, {"epoch": epoch, "detail": detail})

    def predict(self, weights: dict[str, Tensor], part: Batches) -> Tensor:
        if isinstance(self.job.row.entrant, Floor):
            predictions = self.job.row.entrant.predict(weights, part)
        else:
            network = self.job.network(weights, part.targets.device)
            logits = network.outputs(each_input(part, self.job.recipe.batch_size)).logits
            predictions = network.coding.predict(logits)
        if not predictions.isfinite().all():
            raise ValueError("Some of its predictions are not finite.")
        return predictions.double().cpu()


@dataclass(frozen=True, eq=False)
class Train(Step):
    # Filled in with the curves and the environment when the job ends.
    record: JobRecord

    def run(self, device: torch.device) -> None:
        job, files, started = self.job, self.files, time.time()
        remove_partial_files(files.folder)
        train = _open("train", job.train, device)
        validation = _open("validation", job.validation, device)
        if isinstance(job.row.entrant, Floor):
            model = job.row.entrant.fit(train, validation)
            progress = Progress(weights=model, seconds=time.time() - started)
        else:
            teacher = (
                Replay.for_part(self.workspace.replay(job.replay_id), train)
                if job.teacher
                else None
            )
            trainer = Trainer(job.training, train, validation, teacher)
            progress = trainer.run(files.checkpoint, self._report)
        predictions = self.predict(progress.weights, validation).numpy()
        with atomic(files.weights) as partial:
            partial.write_bytes(save({k: v.contiguous() for k, v in progress.weights.items()}))
        with atomic(files.validation) as partial:
            job.validation.samples.assign(prediction=predictions).to_parquet(partial)
        ended = {
            "history": progress.history,
            "best_epoch": progress.best_epoch,
            "seconds": progress.seconds,
            "ended": time.time(),
            "provenance": self.record.provenance | environment(device),
        }
        write_json(files.record, self.record.model_dump() | ended)
        for leftover in (files.checkpoint, files.error):
            leftover.unlink(missing_ok=True)

    def _report(self, progress: Progress) -> None:
        name = self.job.metric.name
        best = progress.history[progress.best_epoch - 1][f"validation_{name}"]
        self.report(len(progress.history), f"validation {name} {best:.3g}")


@dataclass(frozen=True, eq=False)
class Teach(Step):
    """Record the job's outputs on its students' stream."""

    student: Job

    @property
    def label(self) -> str:
        return f"outputs of {self.job.label}"

    @property
    def folder(self) -> Path:
        return self.workspace.replay(self.student.replay_id)

    @property
    def progress(self) -> Path:
        return self.folder / "progress.json"

    def run(self, device: torch.device) -> None:
        student = self.student
        remove_partial_files(self.folder)
        teacher = self.job.network(load_file(self.files.weights), device)
        part = _open("train", student.lesson, device)
        replay = Replay.for_part(self.folder, part)
        replay.record(teacher, part, student.training.stream, student.recipe, self.report)


@dataclass(frozen=True, eq=False)
class Predict(Step):
    """The only step that is given test data."""

    test: Part

    @property
    def label(self) -> str:
        return f"test of {self.job.label}"

    def run(self, device: torch.device) -> None:
        weights = load_file(self.files.weights, device=str(device))
        predictions = self.predict(weights, _open("test", self.test, device)).numpy()
        with atomic(self.files.test(self.test.digest)) as partial:
            self.test.samples.assign(prediction=predictions).to_parquet(partial)
