"""A command's progress: as bars on its own terminal, and in a file for `kdbench status`."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from statistics import fmean

from kdbench.files import read_json, write_json
from kdbench.runner.display import Bars
from kdbench.runner.problems import Problem
from kdbench.runner.status import Entry, State, Status
from kdbench.runner.steps import Predict, Step, Train
from kdbench.runner.workspace import Workspace

REFRESH_SECONDS = 1
# By backbone.
EpochsLeft = Callable[[], Counter[str]]


class Board:
    """It has an entry for each job, and for each other step that fails."""

    def __init__(self, workspace: Workspace, command: str, workers: int) -> None:
        self._file, self._command, self._workers = workspace.status, command, workers
        self.entries: dict[str, Entry] = {}
        self.bars, self._stage = Bars("", 0), ""
        self._epochs_left: EpochsLeft = self._epochs_in_hand
        # Of the trainings that have not ended, the epochs that are done.
        self._epochs: dict[Train, int] = {}
        self._running: set[Step] = set()
        self._epoch_seconds: dict[str, float] = {}
        self._refreshed = 0.0

    def announce(self, stage: str) -> None:
        self._stage = stage
        self.refresh(now=True)

    @contextmanager
    def stage(self, title: str, total: int, left: EpochsLeft | None = None) -> Iterator[None]:
        self.bars, self._epochs_left = Bars(title, total), left or self._epochs_in_hand
        self.announce(title.lower())
        try:
            with self.bars:
                yield
        finally:
            with suppress(OSError):  # The disk may be full.
                self.refresh(now=True)

    def note(self, key: str, label: str, state: State, detail: str = "") -> None:
        self.entries[key] = Entry(label=label, state=state, detail=detail)

    def add(self, step: Step) -> None:
        if isinstance(step, Train):
            self.note(step.job.id, step.label, "waiting")
            self._epochs[step] = 0

    def start(self, step: Step) -> None:
        self._running.add(step)
        if isinstance(step, Train):
            self.note(step.job.id, step.label, "running", "starting")

    def retry(self, step: Step) -> None:
        self._leave(step)
        self.add(step)

    def end(self, step: Step, problem: Problem | None) -> None:
        detail = self._look(step)
        self._leave(step)
        step.progress.unlink(missing_ok=True)
        state: State = "blocked" if problem and problem["kind"] == "blocked" else "failed"
        if isinstance(step, Train):
            del self._epochs[step]
            if not problem:
                state = "done" if step.files.record.exists() else "paused"
            self.note(step.job.id, step.label, state, problem["cause"] if problem else detail)
        elif problem and state == "failed":
            self.note(step.name, step.label, state, problem["cause"])

    def refresh(self, now: bool = False) -> None:
        if not now and time.monotonic() - self._refreshed < REFRESH_SECONDS:
            return
        for step in self._running:
            self._look(step)
        status = Status(
            command=self._command,
            stage=self._stage,
            jobs=list(self.entries.values()),
            seconds_left=self._seconds_left(),
        )
        write_json(self._file, status.model_dump())
        self._refreshed = time.monotonic()

    def _leave(self, step: Step) -> None:
        self._running.discard(step)
        self.bars.drop(step)

    def _look(self, step: Step) -> str:
        """Take in what the step's worker has reported, and give its latest score."""
        if isinstance(step, Predict) or not step.progress.exists():
            return ""
        report, epochs = read_json(step.progress), step.job.recipe.epochs
        self.bars.show(step, step.label, report["epoch"], epochs, report["detail"])
        if isinstance(step, Train):
            self._epochs[step] = report["epoch"]
            self._epoch_seconds[step.job.row.backbone_name] = report["seconds"] / report["epoch"]
            progress = f"epoch {report['epoch']} of {epochs}, {report['detail']}"
            self.entries[step.job.id].detail = progress
        return str(report["detail"])

    def _epochs_in_hand(self) -> Counter[str]:
        left = Counter[str]()
        for step, done in self._epochs.items():
            if step.job.row.backbone:
                left[step.job.row.backbone_name] += max(0, step.last_epoch - done)
        return left

    def _seconds_left(self) -> float | None:
        """A backbone that has not been timed yet counts as the mean of those that have."""
        if not self._epoch_seconds or not self._stage:
            return None
        usual = fmean(self._epoch_seconds.values())
        left = self._epochs_left().items()
        work = sum(epochs * self._epoch_seconds.get(name, usual) for name, epochs in left)
        return work / max(1, min(self._workers, len(self._epochs)))
