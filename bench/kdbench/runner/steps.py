"""The pieces of work that workers do. Each leaves its result in files, written atomically."""

import shutil
import threading
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from safetensors.torch import load_file, save
from torch import Tensor

from kdbench.files import atomic, remove_partial_files, write_json
from kdbench.hashing import file_digest
from kdbench.methods.base import Floor
from kdbench.runner.job_files import JobFiles
from kdbench.runner.jobs import Job
from kdbench.runner.models import PARTNER
from kdbench.runner.problems import Problem, diagnose
from kdbench.runner.provenance import environment
from kdbench.runner.task import Part
from kdbench.runner.workspace import Workspace
from kdbench.tracking.records import JobRecord
from kdbench.training.batches import Batches
from kdbench.training.devices import ready_device
from kdbench.training.loop import Progress, Trainer
from kdbench.training.storage import is_whole
from kdbench.training.teachers import Live, Replay, Teacher

KEPT_REPLAY_BYTES = 32e6
# A worker keeps one fold's three parts on its device, for the next job on that fold.
_opened: dict[str, tuple[tuple[Any, ...], Batches]] = {}
_one_at_a_time = threading.Lock()


@dataclass(frozen=True, eq=False)
class Step(ABC):
    job: Job
    workspace: Workspace

    @property
    def files(self) -> JobFiles:
        return self.workspace.job(self.job.id)

    @property
    def folder(self) -> Path:
        """Where it writes."""
        return self.files.folder

    @property
    def label(self) -> str:
        return self.job.label

    @property
    def progress(self) -> Path:
        """The file through which it tells the coordinator how far it has come."""
        return self.folder / "progress.json"

    @property
    @abstractmethod
    def name(self) -> str:
        """The same for the same work, in any command."""

    @property
    @abstractmethod
    def done(self) -> bool: ...

    def __call__(self, device_name: str) -> Problem | None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            # The worker of a killed command may still be at it, and threads share torch's seed.
            with _one_at_a_time, FileLock(self.folder / "step.lock"):
                if not self.done:
                    remove_partial_files(self.folder)
                    self.run(ready_device(device_name, self.job.recipe.threads))
        except Exception as error:
            problem = diagnose(error, self.job.recipe.batch_size)
            with suppress(OSError):  # The disk may be full.
                self.files.error.write_text(traceback.format_exc(), "utf-8")
                problem["cause"] += f" (traceback in {self.files.error})"
            return problem
        return None

    @abstractmethod
    def run(self, device: torch.device) -> None: ...

    def open(self, role: str, part: Part, device: torch.device) -> Batches:
        # A user's executor may go on to other workspaces, and to other augmentation.
        key = part.digest, self.job.task, self.workspace, device
        if role not in _opened or _opened[role][0] != key:
            _opened.pop(role, None)
            _opened[role] = key, part.open(device)
        return _opened[role][1]

    def report(self, epoch: int, detail: str = "", seconds: float = 0) -> None:
        write_json(self.progress, {"epoch": epoch, "detail": detail, "seconds": seconds})

    def weights_of(self, job: Job) -> dict[str, Tensor]:
        return load_file(self.workspace.job(job.id).weights)


@dataclass(frozen=True, eq=False)
class Train(Step):
    describe: Callable[[Job], JobRecord]
    # The epoch to pause at, for a trial that may yet be pruned.
    until: int | None = None
    title: str | None = None

    @cached_property
    def record(self) -> JobRecord:
        """Filled in with the curves and the environment when the job ends."""
        return self.describe(self.job)

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets the record, and not the plan that makes it, which holds the test parts."""
        return vars(self) | {"record": self.record, "describe": None}

    @property
    def label(self) -> str:
        return self.title or self.job.label

    @property
    def name(self) -> str:
        return f"train-{self.job.id}-{self.last_epoch}"

    @property
    def last_epoch(self) -> int:
        return self.until or self.job.recipe.epochs

    @property
    def done(self) -> bool:
        if self.until is None:
            return self.files.has_sound_model()
        record = self.files.so_far()
        return record is not None and len(record.history) >= self.until

    def run(self, device: torch.device) -> None:
        job, files = self.job, self.files
        validation = self.open("validation", job.validation, device)
        progress = self._fit(self.open("train", job.train, device), validation)
        record = self.record.model_dump() | {
            "history": progress.history,
            "best_epoch": progress.best_epoch,
            "seconds": progress.seconds,
            "ended": time.time(),
            "provenance": self.record.provenance | environment(device),
        }
        if job.row.backbone and len(progress.history) < job.recipe.epochs:
            write_json(files.paused, record)
            return
        weights = progress.weights
        if job.teacher and job.row.joins_base:
            weights = weights | {PARTNER + k: v for k, v in self.weights_of(job.teacher).items()}
        # Where only the weights were lost, the scores stand: a GPU would not repeat them exactly.
        if not (files.record.exists() and any(files.folder.glob("test-*.parquet"))):
            predictions = job.model(weights).predict(validation)
            with atomic(files.validation) as partial:
                job.validation.samples.assign(prediction=predictions).to_parquet(partial)
        with atomic(files.weights) as partial:
            partial.write_bytes(save({k: v.contiguous() for k, v in weights.items()}))
        write_json(files.record, record | {"weights_digest": file_digest(files.weights)})
        for leftover in (files.checkpoint, files.paused, files.error):
            leftover.unlink(missing_ok=True)

    def _fit(self, train: Batches, validation: Batches) -> Progress:
        job, started = self.job, time.time()
        if isinstance(job.row.entrant, Floor):
            model = job.row.entrant.fit(train, validation)
            return Progress(weights=model, seconds=time.time() - started)
        trainer = Trainer(job.training, train, validation, self._teacher(train))
        return trainer.run(self.files.checkpoint, self._report, self.until)

    def _teacher(self, train: Batches) -> Teacher | None:
        job, device = self.job, train.targets.device
        if job.replays:
            return Replay.for_part(self.workspace.replay(job.replay_id), train)
        if job.teacher is None or job.row.joins_base:
            return None
        paired = job.lesson.digest != job.train.digest
        network = job.teacher.model(self.weights_of(job.teacher)).network(device)
        return Live(network, self.open("pairs", job.lesson, device) if paired else None)

    def _report(self, progress: Progress) -> None:
        name = self.job.metric.name
        best = progress.history[progress.best_epoch - 1][f"validation_{name}"]
        self.report(len(progress.history), f"validation {name} {best:.3g}", progress.seconds)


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
    def name(self) -> str:
        return f"teach-{self.student.replay_id}"

    @property
    def done(self) -> bool:
        complete = self.folder / "complete"
        return complete.exists() and all(map(is_whole, self.folder.glob("[!.]*.pt")))

    def run(self, device: torch.device) -> None:
        student = self.student
        teacher = self.job.model(self.weights_of(self.job)).network(device)
        part = self.open("train", student.lesson, device)
        replay = Replay.for_part(self.folder, part)
        replay.record(teacher, part, student.training.stream, student.recipe, self.report)
        (self.folder / "complete").touch()

    def discard(self) -> None:
        """The outputs are worth keeping for students to come, unless they are large."""
        if sum(file.stat().st_size for file in self.folder.glob("*")) > KEPT_REPLAY_BYTES:
            (self.folder / "complete").unlink(missing_ok=True)
            shutil.rmtree(self.folder)


@dataclass(frozen=True, eq=False)
class Predict(Step):
    """The only step that is given test data."""

    test: Part

    @property
    def label(self) -> str:
        return f"test of {self.job.label}"

    @property
    def name(self) -> str:
        return f"test-{self.job.id}-{self.test.digest}"

    @property
    def done(self) -> bool:
        return self.files.record.exists() and self.files.test(self.test.digest).exists()

    def run(self, device: torch.device) -> None:
        model = self.job.model(self.weights_of(self.job))
        predictions = model.predict(self.open("test", self.test, device))
        with atomic(self.files.test(self.test.digest)) as partial:
            self.test.samples.assign(prediction=predictions).to_parquet(partial)
