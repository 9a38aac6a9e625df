"""Proposing trials. A proposal depends on its number and on earlier trials, never on timing."""

import itertools
import math
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import optuna

from kdbench.hashing import derive_seed
from kdbench.methods.space import Dimension, Range, Space, Value
from kdbench.runner.rows import OWN_TRAINING
from kdbench.runner.sections import MOST_TRIALS, Search
from kdbench.tracking.dashboard import direction, distribution, frozen
from kdbench.tracking.records import StudyRecord, TrialRecord

Point = dict[str, Value]
# Past this, halving a range's steps gives no new values at three digits.
FINEST_LEVEL = 10
DRAWS_FOR_A_NEW_POINT = 10


@dataclass(frozen=True)
class Sampler(ABC):
    study: StudyRecord
    search: Search
    # The best of some trials, if any is complete.
    best: Callable[[Sequence[TrialRecord]], TrialRecord | None]

    def informed_by(self, number: int) -> int:
        """How many of the first trials must have ended before this one is proposed."""
        return 0

    @abstractmethod
    def propose(self, number: int) -> Point | None:
        """The point after the first `number` trials. None when the whole space has been tried."""

    def _seed(self, *purpose: int) -> int:
        return derive_seed(self.search.seed, self.study.params["fold"], *purpose) % 2**32

    def _untried(self, points: Iterator[Point]) -> Point | None:
        tried = {tuple(sorted(trial.params.items())) for trial in self.study.trials}
        return next((point for point in points if tuple(sorted(point.items())) not in tried), None)

    def _grid(self, space: Space) -> Iterator[Point]:
        """Shuffled, so that any budget covers the space evenly. When it runs out it gets finer."""
        chance = random.Random(self._seed())
        for level in range(1, FINEST_LEVEL + 1):
            axes = {name: _values(dimension, level) for name, dimension in space.items()}
            size = math.prod(map(len, axes.values()))
            for index in chance.sample(range(size), min(size, MOST_TRIALS)):
                point = {}
                for name, values in axes.items():
                    index, position = divmod(index, len(values))
                    point[name] = values[position]
                yield point


def _values(dimension: Dimension, level: int = 1) -> list[Value]:
    if not isinstance(dimension, Range):
        return list(dimension)
    spaced = [dimension.at(step / 2**level) for step in range(2**level + 1)]
    return list(dict.fromkeys(dimension.grid or spaced))


class Grid(Sampler):
    def propose(self, number: int) -> Point | None:
        return self._untried(self._grid(self.study.space))


class Random(Sampler):
    def propose(self, number: int) -> Point | None:
        # In a small space, draws repeat, and the grid has what is left.
        draws = (self._draw(number, draw) for draw in range(DRAWS_FOR_A_NEW_POINT))
        return self._untried(itertools.chain(draws, self._grid(self.study.space)))

    def _sampler(self, seed: int) -> optuna.samplers.BaseSampler:
        return optuna.samplers.RandomSampler(seed)

    def _draw(self, number: int, draw: int) -> Point:
        """From a new study each time, as a seeded one would repeat itself after a resume."""
        record, space = self.study, self.study.space
        sampler = self._sampler(self._seed(number, draw))
        study = optuna.create_study(direction=direction(record), sampler=sampler)
        study.add_trials(frozen(record, t) for t in record.trials[: self.informed_by(number)])
        drawn = study.ask({name: distribution(found) for name, found in space.items()}).params
        return {
            name: found.rounded(drawn[name]) if isinstance(found, Range) else drawn[name]
            for name, found in space.items()
        }


class ParzenEstimator(Random):
    """The first wave is random, and each later one learns from those before it."""

    def informed_by(self, number: int) -> int:
        return number - number % self.search.wave

    def _sampler(self, seed: int) -> optuna.samplers.BaseSampler:
        return optuna.samplers.TPESampler(seed=seed, n_startup_trials=max(2, self.search.wave))


class TwoStage(Sampler):
    """That of Yang et al.: the first parameter, then all the others together.

    What is left of the budget goes to the learning rate.
    """

    def informed_by(self, number: int) -> int:
        first, second = map(len, self._stages)
        return 0 if number < first else first if number < first + second else first + second

    def propose(self, number: int) -> Point | None:
        trials, points = self.study.trials, list(itertools.chain(*self._stages))
        start = (self.best(trials[: self.informed_by(number)]) or trials[0]).params
        if number < len(points):
            return start | points[number]
        rest = {name: found for name, found in self.study.space.items() if name in OWN_TRAINING}
        return self._untried(start | point for point in self._grid(rest))

    @cached_property
    def _stages(self) -> tuple[list[Point], list[Point]]:
        space, defaults = self.study.space, self.study.trials[0].params
        own = [name for name in space if name not in OWN_TRAINING]
        first: list[Point] = [
            {name: value}
            for name in own[:1]
            for value in _values(space[name])
            if value != defaults[name]
        ]
        second = itertools.product(*(_values(space[name]) for name in own[1:])) if own[1:] else ()
        points = itertools.islice(second, MOST_TRIALS)
        return [{}, *first], [dict(zip(own[1:], values, strict=True)) for values in points]


SAMPLERS: dict[str, type[Sampler]] = {
    "tpe": ParzenEstimator,
    "random": Random,
    "grid": Grid,
    "two-stage": TwoStage,
}
