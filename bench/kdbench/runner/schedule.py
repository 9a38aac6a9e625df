"""Running a graph of steps on a pool. A failure takes only the steps that wait for it."""

import errno
import heapq
import os
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass

from kdbench.runner.board import Board
from kdbench.runner.executors.pool import Pool, WorkerDied
from kdbench.runner.graph import Graph
from kdbench.runner.problems import Problem, diagnose
from kdbench.runner.steps import Predict, Step, Train

POLL_SECONDS = 0.5
# A step is given up when its worker has died this often without a new checkpoint.
MOST_DEATHS = 2


@dataclass(frozen=True)
class Errand:
    """A step, then the test predictions that wait for it, which spares them a turn in a queue."""

    step: Step
    tests: tuple[Step, ...]

    def __call__(self, device: str) -> Problem | None:
        problem = self.step(device)
        for test in () if problem else self.tests:
            # One that fails is tried again by itself, and reported then.
            test(device)
        return problem


class Schedule:
    def __init__(self, graph: Graph, pool: Pool, board: Board) -> None:
        self._graph, self._pool, self._board = graph, pool, board
        self._outcomes: dict[Step, Problem | None] = {}
        self._order: dict[Step, tuple[int, int]] = {}
        self._ready: list[tuple[tuple[int, int], Step]] = []
        self._running: dict[str, Step] = {}
        self._unreported: deque[Step] = deque()
        self._deaths: Counter[tuple[Step, int]] = Counter()

    def run(self, ended: Callable[[Step, Problem | None], None]) -> None:
        """`ended` is called once for each step, and may add more to the graph."""
        while True:
            # Workers get their next step before the coordinator turns to anything slow.
            self._dispatch()
            self._board.refresh()
            if self._unreported:
                step = self._unreported.popleft()
                ended(step, self._outcomes[step])
            elif not self._pool.busy:
                return
            if self._pool.busy:
                for name, outcome in self._pool.finished(0 if self._unreported else POLL_SECONDS):
                    self._receive(self._running.pop(name), outcome)

    def succeeded(self, step: Step) -> bool:
        return step in self._outcomes and self._outcomes[step] is None

    def _dispatch(self) -> None:
        for rank, step in self._graph.ranked[len(self._order) :]:
            self._order[step] = rank, len(self._order)
            self._board.add(step)
            needed = self._graph.needs[step]
            if needed is None or needed in self._outcomes:
                self._release(step, needed)
        while self._ready and self._pool.free:
            _, step = heapq.heappop(self._ready)
            if step.done:
                self._end(step, None)
                continue
            tests = (other for other in self._graph.followers[step] if isinstance(other, Predict))
            self._running[step.name] = step
            self._board.start(step)
            self._pool.start(step.name, Errand(step, tuple(tests)))

    def _release(self, step: Step, needed: Step | None) -> None:
        problem = self._outcomes[needed] if needed else None
        if needed is None or problem is None:
            heapq.heappush(self._ready, (self._order[step], step))
        elif isinstance(step, Train) and needed.job.id != step.job.id:
            cause = f"blocked by its teacher, {needed.job.label}"
            self._end(step, Problem(kind="blocked", cause=cause))
        elif isinstance(step, Train):
            self._end(step, problem)
        else:
            self._end(step, Problem(kind="blocked", cause=problem["cause"]))

    def _receive(self, step: Step, outcome: Problem | BaseException | None) -> None:
        if isinstance(outcome, WorkerDied):
            checkpoint = step.files.checkpoint
            attempt = step, checkpoint.stat().st_mtime_ns if checkpoint.exists() else 0
            self._deaths[attempt] += 1
            if self._deaths[attempt] < MOST_DEATHS:
                self._board.retry(step)
                self._release(step, None)
                return
            outcome = Problem(kind="error", cause=str(outcome))
        elif isinstance(outcome, BaseException):
            outcome = diagnose(outcome, step.job.recipe.batch_size)
        if outcome and outcome["kind"] == "disk":
            # No other step would fare better.
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._end(step, outcome)

    def _end(self, step: Step, problem: Problem | None) -> None:
        self._outcomes[step] = problem
        self._unreported.append(step)
        self._board.end(step, problem)
        for follower in self._graph.followers[step]:
            if follower in self._order:
                self._release(follower, step)
