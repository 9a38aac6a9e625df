"""Studies as Optuna sees them, and the database that optuna-dashboard opens."""

import math
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Literal

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState

from kdbench.files import atomic
from kdbench.methods.space import Dimension, Range
from kdbench.tracking.records import StudyRecord, TrialRecord

optuna.logging.set_verbosity(optuna.logging.WARNING)


def distribution(dimension: Dimension) -> BaseDistribution:
    if not isinstance(dimension, Range):
        return CategoricalDistribution(dimension)
    if dimension.integer:
        return IntDistribution(math.ceil(dimension.low), math.floor(dimension.high), dimension.log)
    return FloatDistribution(dimension.low, dimension.high, dimension.log)


def direction(study: StudyRecord) -> Literal["maximize", "minimize"]:
    return "maximize" if study.higher_is_better else "minimize"


def frozen(study: StudyRecord, trial: TrialRecord) -> FrozenTrial:
    """A trial without a score counts as pruned at its start, so that TPE shuns its region."""
    # The defaults may lie outside a space that the suite gives.
    inside = {name: found for name, found in study.space.items() if _has(found, trial.params[name])}
    scores = {mark.epochs: mark.score for mark in trial.marks if mark.score is not None}
    complete = trial.state == "complete" and trial.score is not None
    found = optuna.trial.create_trial(
        state=TrialState.COMPLETE if complete else TrialState.PRUNED,
        value=trial.score if complete else None,
        params={name: trial.params[name] for name in inside},
        distributions={name: distribution(dimension) for name, dimension in inside.items()},
        intermediate_values=scores,
        user_attrs={"job": trial.job, "state": trial.state, "params": trial.params},
    )
    found.datetime_start = datetime.fromtimestamp(trial.ended - trial.seconds)
    found.datetime_complete = datetime.fromtimestamp(trial.ended)
    return found


def _has(dimension: Dimension, value: object) -> bool:
    if isinstance(dimension, Range):
        return isinstance(value, int | float) and dimension.low <= value <= dimension.high
    return value in dimension


class Dashboard:
    """Only ended trials are added, each in one transaction, so a kill leaves none running."""

    def __init__(self, database: Path) -> None:
        self._database = database

    def publish(self, study: StudyRecord) -> None:
        stored = optuna.create_study(
            storage=self._storage,
            study_name=f"{study.suite}: {study.label} ({study.id[:8]})",
            direction=direction(study),
            load_if_exists=True,
        )
        for trial in study.trials[len(stored.get_trials(deepcopy=False)) :]:
            if trial.state == "running":
                break
            stored.add_trial(frozen(study, trial))

    @cached_property
    def _storage(self) -> optuna.storages.RDBStorage:
        if not self._database.exists():
            with atomic(self._database) as partial:
                optuna.storages.RDBStorage(f"sqlite:///{partial.as_posix()}").engine.dispose()
        return optuna.storages.RDBStorage(f"sqlite:///{self._database.as_posix()}")
