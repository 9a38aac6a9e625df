"""Running a graph of steps on workers. A failure takes only the steps that wait for it."""

import shutil
import traceback
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from kdbench.files import read_json
from kdbench.runner.display import Bars, say
from kdbench.runner.plan import Graph
from kdbench.runner.steps import Predict, Step, Teach, Train
from kdbench.runner.workers import Workers

# A teacher's outputs are worth keeping for students to come, unless they are larger than this.
KEPT_REPLAY_BYTES = 32e6
POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Failure:
    label: str
    cause: str


class Schedule:
    def __init__(self, graph: Graph, workers: Workers, publish: Callable[[Step], None]) -> None:
        """`publish` is called with each job's last step."""
        self._graph, self._workers, self._publish = graph, workers, publish
        self._followers: dict[Step | None, list[Step]] = defaultdict(list)
        for step, needed in graph.items():
            self._followers[needed].append(step)
        self._waiting = dict(graph)
        self._running: set[Step] = set()
        self._done: set[Step | None] = {None}
        self._failures: list[Failure] = []
        self._bars = Bars("Training", sum(isinstance(step, Train) for step in graph))

    def run(self) -> list[Failure]:
        with self._bars:
            self._dispatch()
            while self._workers.busy:
                ended = self._workers.finished(POLL_SECONDS)
                for step, error in ended:
                    self._end(step, error)
                # Workers get their next step before the coordinator turns to MLflow.
                self._dispatch()
                for step, error in ended:
                    tested_later = any(isinstance(s, Predict) for s in self._followers[step])
                    if not error and not tested_later:
                        self._publish(step)
                self._show()
        return self._failures

    def _dispatch(self) -> None:
        while self._workers.free:
            ready = (step for step, needed in self._waiting.items() if needed in self._done)
            if (step := next(ready, None)) is None:
                return
            del self._waiting[step]
            self._running.add(step)
            self._workers.start(step, step)

    def _end(self, step: Step, error: BaseException | None) -> None:
        self._running.remove(step)
        self._bars.drop(step)
        detail = self._progress(step).get("detail")
        step.progress.unlink(missing_ok=True)
        if error:
            cause = f"{type(error).__name__}: {error}"
            with suppress(OSError):  # The disk may be full.
                step.files.folder.mkdir(parents=True, exist_ok=True)
                step.files.error.write_text("".join(traceback.format_exception(error)), "utf-8")
                cause += f" (traceback in {step.files.error})"
            self._fail(step, cause)
            return
        self._done.add(step)
        if isinstance(step, Train):
            self._bars.advance(f"{step.label}: {detail}" if detail else step.label)
        lesson = self._graph[step]
        if isinstance(lesson, Teach) and self._done.issuperset(self._followers[lesson]):
            folder = lesson.folder
            if sum(file.stat().st_size for file in folder.iterdir()) > KEPT_REPLAY_BYTES:
                shutil.rmtree(folder)

    def _fail(self, step: Step, cause: str, blocked: bool = False) -> None:
        if isinstance(step, Train):
            self._bars.advance(f"{step.label}: {cause}", "red")
        elif not blocked:
            say(f"{step.label}: {cause}", "red")
        if isinstance(step, Train) or not blocked:
            self._failures.append(Failure(step.label, cause))
        for follower in self._followers[step]:
            del self._waiting[follower]
            self._fail(follower, f"blocked by its teacher, {step.job.label}", blocked=True)

    def _show(self) -> None:
        for step in self._running:
            if not isinstance(step, Predict):
                progress = self._progress(step)
                epoch, detail = progress.get("epoch", 0), progress.get("detail", "")
                self._bars.show(step, step.label, int(epoch), step.job.recipe.epochs, str(detail))

    @staticmethod
    def _progress(step: Step) -> dict[str, str]:
        return read_json(step.progress) if step.progress.exists() else {}
