"""Worker processes, one for each device slot, so that a death costs one piece of work."""

import os
import signal
import threading
import time
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, Future
from typing import Any

import psutil
from loky import ProcessPoolExecutor, cpu_count

from kdbench.environment import SAFE_IMPORTS, defaulting
from kdbench.runner.executors.pool import FuturePool, Work, WorkerDied, worker_environment

KILLED = "Its worker was killed, most likely for lack of memory. Lower --workers"


def workers_that_fit(gigabytes: float, threads: int = 1) -> int:
    """As many as the cores and the free memory allow, where each takes so much of them."""
    fitting = int(psutil.virtual_memory().available / 1e9 / gigabytes)
    return max(1, min(cpu_count() // threads, fitting))


class Workers(FuturePool):
    """Processes start when they are first given work."""

    def __init__(self, devices: Sequence[str], threads: int = 1) -> None:
        super().__init__(devices)
        self.description = f"{len(devices)} × {devices[0].partition(':')[0]}"
        self._environment = worker_environment(threads)
        self._executors: dict[int, Any] = {}

    def __exit__(self, *error: object) -> None:
        for executor in self._executors.values():
            executor.shutdown(kill_workers=True)

    @defaulting(SAFE_IMPORTS)
    def _submit(self, slot: int, work: Work) -> Future[Any]:
        if slot not in self._executors:
            self._executors[slot] = ProcessPoolExecutor(
                1, initializer=_tie_to_parent, initargs=(os.getpid(),), env=self._environment
            )
        try:
            future: Future[Any] = self._executors[slot].submit(work, self._devices[slot])
        except BrokenExecutor:  # It died while idle.
            del self._executors[slot]
            return self._submit(slot, work)
        return future

    def _outcome(self, slot: int, future: Future[Any]) -> Any:
        if not isinstance(future.exception(), BrokenExecutor):
            return super()._outcome(slot, future)
        self._executors.pop(slot).shutdown()
        return WorkerDied(f"{KILLED} or training.batch_size.")


def _tie_to_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and exit if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
