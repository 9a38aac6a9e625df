"""What the engine lends a task to prepare its data: a cache folder, file digests and workers."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from loky import cpu_count

from kdbench.errors import UserError
from kdbench.files import Damaged, read_json, stamp_of, write_json
from kdbench.hashing import file_digest
from kdbench.runner.display import Bars, say
from kdbench.runner.executors.local import KILLED, Workers, workers_that_fit
from kdbench.runner.executors.pool import WorkerDied

# More would only wait for Python's lock, or for the disk.
MOST_THREADS = 8
MOST_SAID = 5


@dataclass(frozen=True)
class Preparation:
    folder: Path
    workers: int | None = None

    def digests(self, paths: Sequence[Path]) -> dict[Path, str]:
        """Each file's content digest. A file is read again only when it has been touched."""
        index, stored = self.folder / "digests.json", {}
        with suppress(FileNotFoundError, Damaged):
            stored = read_json(index)
        stamps = {path: stamp_of(path) for path in paths}
        stale = [path for path in stamps if stored.get(str(path), [None])[0] != stamps[path]]
        if stale:
            with ThreadPoolExecutor() as pool:
                for path, found in zip(stale, pool.map(file_digest, stale), strict=True):
                    stored[str(path)] = [stamps[path], found]
            write_json(index, stored)
        return {path: stored[str(path)][1] for path in paths}

    def run_on_threads(self, title: str, work: Sequence[Callable[[], None]]) -> None:
        """As `run`, for light work in torch, which is done before a process would have started."""
        if not work:
            return
        import torch

        count, before = self.workers or min(cpu_count(), MOST_THREADS), torch.get_num_threads()
        pool = ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(1,))
        try:
            with Bars(title, len(work)) as bars:
                for _ in pool.map(lambda piece: piece(), work):
                    bars.advance()
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(before)

    def run(
        self, title: str, work: Mapping[str, Callable[[], str | None]], gigabytes: float
    ) -> None:
        """Do named pieces of work that each need so much memory, in parallel, under a bar.

        They leave their results in files. An error stops them all, because to go on without a
        piece would change the data by chance. What the first few return is said at once.
        """
        if not work:
            return
        count = self.workers or workers_that_fit(gigabytes)
        waiting, said = deque(work), 0
        with Workers(["cpu"] * count) as workers, Bars(title, len(work)) as bars:
            while waiting or workers.busy:
                while waiting and workers.free:
                    name = waiting.popleft()
                    workers.start(name, partial(_without_device, work[name]))
                for name, outcome in workers.finished():
                    if isinstance(outcome, WorkerDied | MemoryError):
                        raise UserError(f"Could not prepare {name}. {KILLED}.")
                    if isinstance(outcome, BaseException):
                        raise outcome
                    if outcome and (said := said + 1) <= MOST_SAID:
                        say(f"{name}: {outcome}", "yellow")
                    bars.advance()


def _without_device(work: Callable[[], str | None], device: str) -> str | None:
    return work()
