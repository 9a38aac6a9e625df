"""What the schedule needs of any place that runs work."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from functools import partial
from typing import Any, Self

import cloudpickle

# It is called with a device's name.
Work = Callable[[str], Any]
# Stands for whichever device is best where the work lands.
ANY_DEVICE = ""
ALLOCATOR = {
    # Without these two, glibc maps and unmaps every large tensor, which takes a third of a step.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**32),
    # Its caches of small blocks keep freed tensors from merging, and the heap then grows sevenfold.
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0:glibc.malloc.hugetlb=1",
    # Parquet files are then written in memory that training has freed.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def worker_environment(threads: int) -> dict[str, str]:
    return ALLOCATOR | dict.fromkeys(THREAD_VARIABLES, str(threads))


class WorkerDied(Exception):
    """The work was cut off from outside, so it may succeed if it is tried again."""


class Pool(ABC):
    """Leaving the context stops the work that is still in hand."""

    size: int
    # For messages, as in "on 2 × cpu".
    description: str

    def __enter__(self) -> Self:
        return self

    @abstractmethod
    def __exit__(self, *error: object) -> None: ...

    @property
    @abstractmethod
    def busy(self) -> int:
        """How many pieces of work are in hand."""

    @property
    def free(self) -> int:
        return self.size - self.busy

    @abstractmethod
    def start(self, name: str, work: Work) -> None:
        """The same name must mean the same work."""

    @abstractmethod
    def finished(self, timeout: float | None = None) -> list[tuple[str, Any]]:
        """Wait for some work to end. Gives each one's name, and its result or exception."""


class FuturePool(Pool):
    """One piece of work for each device slot."""

    def __init__(self, devices: Sequence[str]) -> None:
        self.size, self._devices = len(devices), devices
        self._running: dict[Future[Any], tuple[int, str]] = {}

    @property
    def busy(self) -> int:
        return len(self._running)

    def start(self, name: str, work: Work) -> None:
        slot = min(set(range(self.size)) - {slot for slot, _ in self._running.values()})
        self._running[self._submit(slot, work)] = slot, name

    def finished(self, timeout: float | None = None) -> list[tuple[str, Any]]:
        done = wait(self._running, timeout, FIRST_COMPLETED).done
        ended = [(future, *self._running.pop(future)) for future in done]
        return [(name, self._outcome(slot, future)) for future, slot, name in ended]

    @abstractmethod
    def _submit(self, slot: int, work: Work) -> Future[Any]: ...

    def _outcome(self, slot: int, future: Future[Any]) -> Any:
        return future.exception() or future.result()


class Borrowed(FuturePool):
    """A user's executor. It stays theirs to shut down."""

    def __init__(self, executor: Executor, devices: Sequence[str]) -> None:
        super().__init__(devices)
        self._executor, self.description = executor, type(executor).__name__

    def __exit__(self, *error: object) -> None:
        for future in self._running:
            future.cancel()

    def _submit(self, slot: int, work: Work) -> Future[Any]:
        # Plain pickle cannot carry the classes of a plugin or a notebook.
        return self._executor.submit(
            partial(_unpacked, cloudpickle.dumps(work)), self._devices[slot]
        )


def _unpacked(work: bytes, device: str) -> Any:
    return cloudpickle.loads(work)(device)
