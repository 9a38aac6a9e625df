"""All of a plan's studies, each opened once the winners that it builds on are known."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any

from kdbench.errors import UserError
from kdbench.files import read_json
from kdbench.runner.graph import Graph
from kdbench.runner.plan import Plan
from kdbench.runner.problems import Problem
from kdbench.runner.rows import Row, RowKey
from kdbench.runner.search.space import tuned_first
from kdbench.runner.search.study import PRUNED_SHARE, Study
from kdbench.runner.steps import Step
from kdbench.runner.suite import Suite
from kdbench.tracking.records import COMPARISON_FILE, TrialRecord

# A row's name and backbone, and a fold's name.
Key = tuple[str, str, str]


def rows_to_tune(suite: Suite, rows: list[Row]) -> list[Row]:
    """Those that train a network and those that they build on, the latter first."""
    found: dict[tuple[str, str], Row] = {}

    def add(row: Row) -> None:
        for other in tuned_first(suite, row):
            add(other)
        found.setdefault(row.key, row)

    for row in rows:
        if row.backbone:
            add(row)
    return list(found.values())


class Tuner:
    def __init__(self, plan: Plan, changed: Callable[[Study], None] = lambda study: None) -> None:
        """It writes nothing itself. `changed` is called whenever a study may have moved on."""
        if any(fold.validation.digest == fold.test.digest for fold in plan.folds):
            raise UserError(
                "This protocol validates on its test data, so a search would tune on that. "
                "Choose another protocol.name."
            )
        self._plan, self._changed, self.graph = plan, changed, Graph(plan)
        rows = rows_to_tune(plan.suite, list(plan.rows))
        self._first = {r.key: tuned_first(plan.suite, r) for r in rows}
        self.slots = {
            (row.name, row.backbone_name, fold.name): (row, fold)
            for fold in plan.folds
            for row in rows
        }
        # Earlier studies go first, so that few paused trials hold checkpoints at a time.
        self._ranks = {key: rank for rank, key in enumerate(self.slots)}
        self.studies: dict[Key, Study] = {}
        self.winners: dict[str, dict[RowKey, Any]] = defaultdict(dict)
        self._waiting: dict[Step, set[Key]] = defaultdict(set)
        self._diverged: set[Step] = set()

    def start(self) -> None:
        for key in self.slots:
            self._open(key)

    def ended(self, step: Step, problem: Problem | None) -> None:
        if problem and problem["kind"] == "diverged":
            self._diverged.add(step)
        # Any other failure says nothing of a trial. It stays in the budget, for the next command.
        for key in sorted(self._waiting.pop(step, ())):
            self._advance(key)

    def trials(self) -> dict[Key, list[TrialRecord]]:
        return {key: study.trials for key, study in self.studies.items()}

    def trials_left(self, key: Key) -> int:
        study = self.studies.get(key)
        return study.budget - study.ended if study else self._plan.suite.search.trials

    def trainings_left(self, key: Key) -> float:
        """About how many whole trainings its remaining trials come to."""
        return self.trials_left(key) * (PRUNED_SHARE if self._plan.suite.search.pruned else 1)

    def epochs_left(self) -> Counter[str]:
        """By backbone, of the trials and then of the winners' other seeds."""
        suite, left = self._plan.suite, Counter[str]()
        seeds = len(set(suite.file.seeds) - {suite.search.seed})
        for key in self.slots:
            left[key[1]] += round((self.trainings_left(key) + seeds) * suite.recipe.epochs)
        return left

    def without_winner(self) -> dict[str, str]:
        """Each such study's label, with the cause."""
        causes = {}
        for name, backbone, fold in self.slots:
            chosen, study = self.winners[fold], self.studies.get((name, backbone, fold))
            if (name, backbone) in chosen:
                continue
            if study is None:
                first = next(r.name for r in self._first[name, backbone] if r.key not in chosen)
                cause = f"blocked by the search of {first}, which it builds on"
            elif study.finished:
                cause = "every trial diverged or was pruned. Lower training.learning_rate"
            else:
                cause = f"blocked after {study.ended} of {study.budget} trials by a failed job"
            causes[f"search of {name} on {backbone}, fold {fold}"] = cause
        return causes

    def discard_losers(self, study: Study) -> None:
        """Their weights and checkpoints. The defaults stay, as a run without tuning needs them."""
        needed = {study.trials[0].job} | self._compared
        for other in self.studies.values():
            own = [other.winner] if other.finished else other.trials
            needed |= {trial.job for trial in own if trial}
        for job in {trial.job for trial in study.trials} - needed:
            files = self._plan.workspace.job(job)
            for file in (files.weights, files.checkpoint):
                file.unlink(missing_ok=True)

    @cached_property
    def _compared(self) -> set[str]:
        """The jobs that stand in any table."""
        files = self._plan.workspace.comparisons.glob(f"*/{COMPARISON_FILE}")
        return {c["job"] for file in files for row in read_json(file)["rows"] for c in row["cells"]}

    def _open(self, key: Key) -> None:
        name, backbone, fold = key
        chosen = self.winners[fold]
        if key not in self.studies and all(r.key in chosen for r in self._first[name, backbone]):
            self.studies[key] = Study(self._plan, *self.slots[key], dict(chosen))
            self._advance(key)

    def _advance(self, key: Key) -> None:
        name, backbone, fold = key
        study = self.studies[key]
        for number, epoch in study.advance():
            job = study.job(study.trials[number].params)
            label = f"{study.record.label}, trial {number}"
            step = self.graph.train(job, epoch, self._ranks[key], label)
            if step is None or step in self._diverged:
                if step:
                    study.diverge(number)
                return self._advance(key)
            self._waiting[step].add(key)
        self._changed(study)
        if study.winner:
            self.winners[fold][name, backbone] = study.winner.params
            for other in self.slots:
                if other[2] == fold:
                    self._open(other)
        return None
