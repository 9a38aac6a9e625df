"""Where a user wants the jobs to run."""

import re
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import torch

from kdbench.errors import UserError
from kdbench.runner.executors.local import Workers, workers_that_fit
from kdbench.runner.executors.pool import ANY_DEVICE, Borrowed, Pool
from kdbench.runner.suite import Suite
from kdbench.runner.workspace import Workspace

# How many jobs are handed to a queue at a time, unless `workers` says otherwise.
QUEUED_JOBS = 32
# About what a job of the small suites takes. Larger backbones and batches take more.
JOB_GIGABYTES = 1.5


@dataclass(frozen=True)
class Placement:
    workers: int | None = None
    devices: Sequence[str] = ()
    jobs_per_gpu: int = 1
    slurm: bool = False
    executor: Executor | None = None

    def __post_init__(self) -> None:
        if min(self.jobs_per_gpu, 1 if self.workers is None else self.workers) < 1:
            raise UserError("workers and jobs_per_gpu must be 1 or more.")
        if self.slurm and (self.devices or self.executor or self.jobs_per_gpu > 1):
            raise UserError("SLURM places the jobs itself. Use the suite's slurm table instead.")
        if self.workers and self.jobs_per_gpu > 1:
            raise UserError("Give --workers or --jobs-per-gpu, not both.")

    def pool(self, suite: Suite, workspace: Workspace) -> Pool:
        threads, queued = suite.recipe.threads, self.workers or QUEUED_JOBS
        if self.slurm:
            from kdbench.runner.executors.slurm import Cluster

            return Cluster(suite.slurm, workspace.root / "slurm", queued, threads)
        if self.executor:
            slots = self.slots(threads) if self.devices else [ANY_DEVICE] * queued
            return Borrowed(self.executor, slots)
        return Workers(self.slots(threads), threads)

    def slots(self, threads: int, gpu_count: int | None = None) -> list[str]:
        """Each worker's device: by default every GPU, or as many as the cores and memory allow."""
        count = torch.cuda.device_count() if gpu_count is None else gpu_count
        gpus = [f"cuda:{index}" for index in range(count)]
        devices = [re.sub(r"^(?=\d+$)", "cuda:", name.lower()) for name in self.devices]
        if devices in ([], ["cuda"]) and gpus:
            devices = gpus
        for device in devices:
            if device not in ("cpu", *gpus):
                raise UserError(
                    f"There is no device '{device}' here. Choose from: {', '.join(['cpu', *gpus])}."
                )
        if devices in ([], ["cpu"]):
            return ["cpu"] * (self.workers or workers_that_fit(JOB_GIGABYTES, threads))
        workers = self.workers or len(devices) * self.jobs_per_gpu
        return [devices[slot % len(devices)] for slot in range(workers)]
