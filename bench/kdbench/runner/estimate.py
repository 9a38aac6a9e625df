"""What a run would train, and its time and disk as estimated from a few measured steps."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import median_low

import pandas as pd
from rich.filesize import decimal
from torch import Tensor

from kdbench.errors import UserError
from kdbench.runner.display import duration, say
from kdbench.runner.executors.local import Workers
from kdbench.runner.graph import Graph
from kdbench.runner.jobs import Job
from kdbench.runner.plan import Plan
from kdbench.runner.problems import diagnose
from kdbench.runner.run import Coordinator
from kdbench.runner.search.tuner import Tuner
from kdbench.runner.search.winners import stored_winners
from kdbench.runner.steps import Teach, Train
from kdbench.training.batches import Batches
from kdbench.training.devices import ready_device
from kdbench.training.loop import Trainer

MEASURING_SECONDS = 2
# Weights, the best weights, and Adam's two moments.
CHECKPOINT_COPIES = 4


@dataclass(frozen=True)
class Rates:
    # Seconds for one sample.
    train: float
    predict: float
    weight_bytes: int


@dataclass(frozen=True)
class Work:
    job: Job
    # Whole trainings. For trials that may be pruned, it is the expected number.
    trainings: float = 1
    # Those whose weights stay.
    kept: int = 1


def dry_run(coordinator: Coordinator, only_search: bool) -> pd.DataFrame:
    """A row for each job and study. The data is prepared, because that names the jobs."""
    with coordinator.workspace.held():
        plan = coordinator.plan()
    rows: list[tuple[object, ...]] = []
    work: list[Work] = []
    lessons: list[Job] = []
    if plan.suite.search.trials:
        tuner = Tuner(plan)
        tuner.start()
        seeds = [] if only_search else plan.suite.file.seeds
        for key, (row, fold) in tuner.slots.items():
            job, left = plan.job(row, fold, plan.suite.search.seed), tuner.trials_left(key)
            rows.append((*key, job.seed, f"{left} trials to train" if left else "cached", left))
            if left:
                work.append(Work(job, tuner.trainings_left(key), kept=min(2, left)))
                others = [seed for seed in seeds if seed != job.seed]
                rows += [(*key, seed, "after its search", 1) for seed in others]
                work += [Work(job)] * len(others)
                lessons += [job] * (1 + len(others)) if job.replays else []
        plan = replace(plan, winners=tuner.winners)
    else:
        plan = replace(plan, winners=stored_winners(plan))
    if not only_search:
        rows += _cells(plan, work, lessons)
    table = pd.DataFrame(rows, columns=["method", "backbone", "fold", "seed", "state", "jobs"])
    table = table.astype({"seed": "Int64"}).drop_duplicates(ignore_index=True)
    say(f"Jobs: {(table['jobs'] == 0).sum()} cached, {table['jobs'].sum()} to train.")
    if work := [piece for piece in work if piece.job.row.backbone]:
        _estimate(coordinator, work, lessons)
    return table.drop(columns="jobs")


def _cells(plan: Plan, work: list[Work], lessons: list[Job]) -> list[tuple[object, ...]]:
    steps = Graph.of_cells(plan).needs
    missing = {step.job.id: step.job for step in steps if isinstance(step, Train)}
    work += map(Work, missing.values())
    lessons += [step.student for step in steps if isinstance(step, Teach) and not step.done]
    return [
        (job.row.name, job.row.backbone_name, job.fold, job.seed)
        + (("to train", 1) if job.id in missing else ("cached", 0))
        for job in ({cell.job.id: cell.job for cell in plan.cells} | missing).values()
    ]


def _estimate(coordinator: Coordinator, work: list[Work], lessons: list[Job]) -> None:
    threads, rates = coordinator.suite.recipe.threads, {}
    device = coordinator.placement.slots(threads)[0]
    with coordinator.workspace.lending_cache(), Workers([device], threads) as worker:
        jobs = [job for piece in work for job in (piece.job.teacher, piece.job) if job]
        for name, job in {job.row.backbone_name: job for job in jobs}.items():
            worker.start(name, partial(_measure, job))
            [(_, rates[name])] = worker.finished()
            if isinstance(rates[name], BaseException):
                cause = diagnose(rates[name], job.recipe.batch_size)["cause"]
                raise UserError(f"A trial step of {name} failed. {cause}")
            say(f"{name} trains on {1 / rates[name].train:.3g} samples a second on {device}.")

    def seconds(job: Job) -> float:
        own: Rates = rates[job.row.backbone_name]
        drawn = job.train.drawn or len(job.train.samples)
        live = job.teacher and job.row.method.uses_maps
        teaching = rates[job.teacher.row.backbone_name].predict if job.teacher and live else 0
        return job.recipe.epochs * (
            drawn * (own.train + teaching) + len(job.validation.samples) * own.predict
        )

    total = sum(piece.trainings * seconds(piece.job) for piece in work)
    for job in lessons:
        passes = job.recipe.epochs if job.task["augmentation"] else 1
        total += (
            passes * len(job.train.samples) * rates[(job.teacher or job).row.backbone_name].predict
        )
    workers = min(coordinator.pool.size, max(1, round(sum(piece.trainings for piece in work))))
    sizes = [(piece.kept, rates[piece.job.row.backbone_name].weight_bytes) for piece in work]
    kept = sum(count * size for count, size in sizes)
    passing = workers * CHECKPOINT_COPIES * max(size for _, size in sizes)
    say(
        f"Time: about {duration(total / workers)}, with {workers} job(s) at a time at that speed.\n"
        f"Disk: about {decimal(kept)} of weights, and {decimal(passing)} of checkpoints meanwhile."
    )


class _First(Batches):
    """A part's first few samples."""

    def __init__(self, part: Batches, count: int) -> None:
        self._part, self.targets = part, part.targets[:count]
        self.input_shape, self.noise_width = part.input_shape, part.noise_width

    def inputs(self, indices: Tensor) -> Tensor:
        return self._part.inputs(indices)

    def augmented(self, indices: Tensor, noise: Tensor) -> Tensor:
        return self._part.augmented(indices, noise)


def _measure(job: Job, device_name: str) -> Rates:
    """A loss costs next to nothing, so the coding's own stands in for one that needs a teacher."""
    part = job.train.open(ready_device(device_name, job.recipe.threads))
    part = _First(part, job.recipe.batch_size)
    trainer = Trainer(replace(job.training, method=job.training.coder), part, part, None)
    return Rates(
        train=_seconds(partial(trainer.train_epoch, 1)) / len(part),
        predict=_seconds(trainer.validate) / len(part),
        weight_bytes=sum(tensor.nbytes for tensor in trainer.network.state_dict().values()),
    )


def _seconds(action: Callable[[], object]) -> float:
    """The median, which leaves out the first call's set-up."""
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < MEASURING_SECONDS:
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return median_low(times)
