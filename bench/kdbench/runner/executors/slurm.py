"""Work as SLURM jobs. They outlive a killed coordinator, and the next one takes them up again."""

import getpass
import shlex
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import submitit

from kdbench.errors import UserError
from kdbench.files import read_json, write_json
from kdbench.hashing import digest
from kdbench.runner.executors.pool import ANY_DEVICE, Pool, Work, WorkerDied, worker_environment
from kdbench.runner.sections import Slurm

QUEUE_POLL_SECONDS = 10
# A network file system can show a result a little later than the queue shows its job's end.
LATE_RESULT_SECONDS = 15
# submitit counts every requeue of a job with a short limit as a timeout.
MOST_REQUEUES = 1000
RESULT = "result.json"


@dataclass(frozen=True)
class Submitted:
    """Its result comes back as JSON, which another command can read without running code."""

    work: Work
    device: str
    result: Path

    def __call__(self) -> None:
        # submitit ignores SIGTERM, which would keep a cancelled job on its GPU.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        write_json(self.result, self.work(self.device))

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        """Asks submitit for a requeue. The work finds its own checkpoint."""
        return submitit.helpers.DelayedSubmission(self)


class Cluster(Pool):
    """A job's state comes from squeue and its result from a file, so no accounting is needed."""

    description = "SLURM"

    def __init__(self, settings: Slurm, folder: Path, size: int, threads: int) -> None:
        if not all(map(shutil.which, ("sbatch", "squeue", "srun"))):
            raise UserError("--slurm needs sbatch, squeue and srun. Run it on a login node.")
        self.size, self._settings, self._folder, self._threads = size, settings, folder, threads
        # When each piece of work was last known to be in the queue.
        self._seen: dict[str, float] = {}
        self._inherited: set[str] | None = None
        self._polled = 0.0

    def __exit__(self, *error: object) -> None:
        if self._seen and (queue := self._queue(patience=2)):
            prefix = self._job_name("")
            own = [number for name, number in queue.items() if name.startswith(prefix)]
            subprocess.run(["scancel", *own], capture_output=True, check=False)

    @property
    def busy(self) -> int:
        return len(self._seen)

    def start(self, name: str, work: Work) -> None:
        if self._inherited is None:
            self._inherited = set(self._queue() or ())
        self._seen[name] = time.monotonic()
        if self._job_name(name) in self._inherited:
            self._inherited.remove(self._job_name(name))
        else:
            self._submit(name, work)

    def finished(self, timeout: float | None = None) -> list[tuple[str, Any]]:
        time.sleep(timeout or 0)
        ended = []
        for name in self._seen:
            if (self._folder / name / RESULT).exists():
                ended.append((name, read_json(self._folder / name / RESULT)))
                shutil.rmtree(self._folder / name, ignore_errors=True)
        ended = ended or self._vanished()
        for name, _ in ended:
            del self._seen[name]
        return ended

    def _vanished(self) -> list[tuple[str, Any]]:
        if time.monotonic() - self._polled < QUEUE_POLL_SECONDS:
            return []
        queue, self._polled = self._queue(), time.monotonic()
        for name in self._seen:
            # A controller that does not answer says nothing of its jobs.
            if queue is None or self._job_name(name) in queue:
                self._seen[name] = self._polled
        cause = (
            "Its SLURM job ended without a result; see the log in {}. If it ran out of memory, "
            "raise slurm.memory_gb or lower training.batch_size."
        )
        return [
            (name, WorkerDied(cause.format(self._folder / name)))
            for name, seen in self._seen.items()
            if self._polled - seen > LATE_RESULT_SECONDS
        ]

    def _submit(self, name: str, work: Work) -> None:
        settings, result = self._settings, self._folder / name / RESULT
        result.unlink(missing_ok=True)
        gpus = ":".join(filter(None, ["gpu", settings.gpu_type, "1"])) if settings.gpus else None
        executor = submitit.SlurmExecutor(result.parent, max_num_timeout=MOST_REQUEUES)
        executor.update_parameters(
            job_name=self._job_name(name),
            partition=settings.partition,
            time=settings.time_minutes,
            gres=gpus,
            mem=f"{round(settings.memory_gb * 1024)}M" if settings.memory_gb else None,
            cpus_per_task=self._threads,
            signal_delay_s=30,
            stderr_to_stdout=True,
            wckey=None,
            setup=[
                f"export {variable}={shlex.quote(value)}"
                for variable, value in worker_environment(self._threads).items()
            ],
            additional_parameters={"requeue": True, **settings.options},
        )
        try:
            executor.submit(Submitted(work, ANY_DEVICE if gpus else "cpu", result))
        except submitit.core.utils.FailedJobError as error:
            raise UserError(
                f"SLURM refused a job: {' '.join(str(error).split())}. "
                "Check the suite's slurm table; slurm.gpus=0 asks for no GPU."
            ) from None

    def _job_name(self, name: str) -> str:
        return f"kdbench-{digest(str(self._folder))[:8]}-{name}"

    def _queue(self, patience: float = 60) -> dict[str, str] | None:
        """The user's jobs: each name with its number. None if the controller does not answer."""
        command = ["squeue", "--noheader", "--all", "--user", getpass.getuser(), "--format=%i %j"]
        try:
            listing = subprocess.check_output(command, text=True, timeout=patience)
        except subprocess.SubprocessError:
            return None
        lines = (line.partition(" ") for line in listing.splitlines())
        return {name: number for number, _, name in lines}
