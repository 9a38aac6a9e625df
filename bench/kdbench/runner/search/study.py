"""One row's search on one fold: which trials to train, which to prune, and which wins."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction

from kdbench.files import read_json, write_json
from kdbench.hashing import digest
from kdbench.runner.jobs import Job
from kdbench.runner.plan import Plan
from kdbench.runner.rows import Overrides, Row, row_of
from kdbench.runner.search.samplers import SAMPLERS, Point
from kdbench.runner.search.space import defaults_of, space_of
from kdbench.runner.task import Fold
from kdbench.tracking.records import Mark, StudyRecord, TrialRecord
from kdbench.training.selection import Cost

# After each share of the epochs, a trial goes on if it is in this best share of those so far.
RUNGS = ((Fraction(1, 4), Fraction(1, 3)), (Fraction(1, 2), Fraction(1, 2)))
# Of a whole training, about what the average trial then takes.
PRUNED_SHARE = 0.5


class Study:
    """A trial is judged only against those with lower numbers, once they have all got as far.

    So nothing depends on who finishes first, and a larger budget continues a smaller one.
    """

    def __init__(self, plan: Plan, row: Row, fold: Fold, chosen: Overrides) -> None:
        """`chosen` holds the winners that the row builds on."""
        suite = plan.suite
        self.row, self.fold, self.budget = row, fold, suite.search.trials
        self._workspace, space = plan.workspace, space_of(suite, row)
        self._defaults = {name: defaults_of(suite, row)[name] for name in space}

        def job(point: Point) -> Job:
            assert row.backbone
            tried = row_of(suite, row.name, row.backbone, {**chosen, row.key: point})
            return plan.job(tried, fold, suite.search.seed)

        self.job: Callable[[Point], Job] = job
        first, metric = job(self._defaults), suite.task.metrics[0]
        self._selection, epochs = first.training.selection, first.recipe.epochs
        rungs = {math.ceil(at * epochs): kept for at, kept in RUNGS if suite.search.pruned}
        self._rungs = {**rungs, epochs: Fraction(1)}
        record = StudyRecord(
            id="",
            task=suite.task.name,
            suite=suite.name,
            label=f"{row.name} on {row.backbone_name}, fold {fold.name}",
            simulated=plan.dataset.simulated,
            privacy=plan.privacy(),
            params={"method": row.name, "backbone": row.backbone_name, "fold": fold.name}
            | suite.search.model_dump(include={"sampler", "wave", "seed"})
            | {"prune": suite.search.pruned},
            metric=metric.name,
            higher_is_better=metric.higher_is_better,
            space=space,
            trials=[],
        )
        name = digest(
            [first.id, list(record.model_dump()["space"].items()), suite.search.content()]
        )
        self._file = plan.workspace.studies / f"{name}.json"
        self.record = (
            StudyRecord.model_validate(read_json(self._file))
            if self._file.exists()
            else record.model_copy(update={"id": name})
        )
        self._saved = self.record.model_dump()
        self._sampler = SAMPLERS[suite.search.sampler](self.record, suite.search, self._best)

    @property
    def trials(self) -> list[TrialRecord]:
        return self.record.trials[: self.budget]

    @property
    def ended(self) -> int:
        return sum(trial.state != "running" for trial in self.trials)

    @property
    def finished(self) -> bool:
        return self.ended == self.budget

    @property
    def winner(self) -> TrialRecord | None:
        return self._best(self.trials) if self.finished else None

    def advance(self) -> list[tuple[int, int]]:
        """Judge and propose all that can be. Gives the trials to train, each with the epoch."""
        while True:
            wanted, count = self._judge(), len(self.trials)
            self._propose()
            if len(self.trials) == count:
                return wanted

    def diverge(self, number: int) -> None:
        self.trials[number].state, self.trials[number].ended = "diverged", time.time()

    def save(self) -> None:
        if (content := self.record.model_dump()) != self._saved:
            write_json(self._file, content)
            self._saved = content

    def _propose(self) -> None:
        trials = self.record.trials
        while len(trials) < self.budget:
            informers = trials[: self._sampler.informed_by(len(trials))] if trials else []
            if any(trial.state == "running" for trial in informers):
                return
            point = self._sampler.propose(len(trials)) if trials else self._defaults
            if point is None:
                self.budget = len(trials)
                return
            trials.append(TrialRecord(params=point, job=self.job(point).id))

    def _judge(self) -> list[tuple[int, int]]:
        wanted: list[tuple[int, int]] = []
        alive = list(enumerate(self.trials))
        for rung, (epochs, kept) in enumerate(self._rungs.items()):
            costs: list[Cost] = []
            passed, waiting, last = [], False, rung == len(self._rungs) - 1
            for number, trial in alive:
                if len(trial.marks) == rung and not self._mark(trial, epochs):
                    if trial.state == "running":
                        wanted.append((number, epochs))
                        waiting = True
                elif last:
                    trial.state = "complete"
                elif not waiting:
                    cost = self._cost(trial.marks[rung])
                    ahead = sum(other <= cost for other in costs)
                    costs.append(cost)
                    if ahead < max(1, math.floor(kept * len(costs))):
                        passed.append((number, trial))
                    else:
                        trial.state = "pruned"
            alive = passed
        return wanted

    def _mark(self, trial: TrialRecord, epochs: int) -> bool:
        """Take its figures at this epoch from its job's files, if the job has got that far."""
        record = self._workspace.job(trial.job).so_far() if trial.state == "running" else None
        if record is None or len(record.history) < epochs:
            return False
        best = record.history[self._selection.best_epoch(record.history[:epochs]) - 1]
        score = self._selection.score(best)
        trial.marks.append(
            Mark(
                epochs=epochs,
                score=None if math.isnan(score) else score,
                loss=best["validation_loss"],
            )
        )
        trial.seconds, trial.ended = record.seconds * epochs / len(record.history), record.ended
        return True

    def _cost(self, mark: Mark) -> Cost:
        """Always by the metric, because a parameter can change what the loss means."""
        return replace(self._selection, by_loss=False).cost_of(mark.score, mark.loss)

    def _best(self, trials: Sequence[TrialRecord]) -> TrialRecord | None:
        complete = (trial for trial in trials if trial.state == "complete")
        return min(complete, key=lambda trial: self._cost(trial.marks[-1]), default=None)
