"""Worker processes, one for each device slot, so that a death costs one piece of work."""

import os
import signal
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any, Self

from loky import ProcessPoolExecutor

# Without these, the C allocator maps and unmaps every large tensor, which takes a third of a step.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class WorkerDied(Exception):
    def __init__(self) -> None:
        super().__init__("Its worker was killed, most likely for lack of memory. Lower --workers.")


class Workers:
    """Processes start when they are first given work, and are killed when the context ends."""

    def __init__(self, devices: Sequence[str], threads: int = 1) -> None:
        self._devices = devices
        self._environment = ALLOCATOR | dict.fromkeys(THREAD_VARIABLES, str(threads))
        self._executors: dict[int, Any] = {}
        self._running: dict[Future[Any], tuple[int, Hashable]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for executor in self._executors.values():
            executor.shutdown(kill_workers=True)

    @property
    def busy(self) -> bool:
        return bool(self._running)

    @property
    def free(self) -> int:
        return len(self._devices) - len(self._running)

    def start(self, key: Hashable, work: Callable[[str], Any]) -> None:
        """Call `work` with a free slot's device."""
        taken = {slot for slot, _ in self._running.values()}
        slot = min(set(range(len(self._devices))) - taken)
        if slot not in self._executors:
            self._executors[slot] = ProcessPoolExecutor(
                1, initializer=_tie_to_parent, initargs=(os.getpid(),), env=self._environment
            )
        try:
            self._running[self._executors[slot].submit(work, self._devices[slot])] = slot, key
        except BrokenExecutor:  # It died while idle.
            del self._executors[slot]
            self.start(key, work)

    def finished(self, timeout: float | None = None) -> list[tuple[Any, Any]]:
        """Wait for some work to end. Gives each one's key, and its result or exception."""
        outcomes = []
        for future in wait(self._running, timeout, FIRST_COMPLETED).done:
            slot, key = self._running.pop(future)
            error = future.exception()
            if isinstance(error, BrokenExecutor):
                self._executors.pop(slot).shutdown()
                error = WorkerDied()
            outcomes.append((key, error or future.result()))
        return outcomes


def _tie_to_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and exit if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
