"""Two methods head to head: on each backbone, in each site or patient, and overall."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from kdbench.errors import UserError
from kdbench.tracking.records import NO_BACKBONE
from kdbench_leaderboard.results import Key
from kdbench_leaderboard.standings import TEST_COLUMNS, Standings
from kdbench_leaderboard.statistics import Difference, compare, holm, judge

OVERALL = "overall"


@dataclass(frozen=True)
class Duel:
    """`method` against the standings' baseline."""

    standings: Standings
    method: str

    def __post_init__(self) -> None:
        if self.method == self.standings.baseline:
            raise UserError("Name two different methods.")
        if not self._pairs(self.method):
            raise UserError(
                f"{self.method} and {self.standings.baseline} have no backbone on which both are "
                f"ranked in {self.standings.results.comparison.suite}. See `kdbench leaderboard`."
            )

    @cached_property
    def table(self) -> pd.DataFrame:
        """The overall line comes last."""
        standings = self.standings
        lines = [*self._backbones(), *self._breakdown(), self._overall()]
        return pd.DataFrame(lines).assign(
            suite=standings.results.comparison.suite,
            a=self.method,
            b=standings.baseline,
            metric=standings.task.metrics[0].name,
            split=standings.results.split,
            simulated=standings.results.comparison.simulated,
        )

    @property
    def conclusion(self) -> str:
        line, metric = self.table.iloc[-1], self.standings.task.metrics[0]
        comparison, places = self.standings.results.comparison, metric.decimals
        size, direction = abs(line["difference"]), "lower" if line["difference"] < 0 else "higher"
        facts = f"its {metric.name.upper()} is {direction} by {size:.{places}f}"
        facts = facts if size else f"their {metric.name.upper()} is the same"
        if pd.notna(line["difference_low"]):
            low, high = (f"{line[f'difference_{end}']:+.{places}f}" for end in ("low", "high"))
            facts += f" (95% interval of the difference {low} to {high})"
        data = "simulated " * comparison.simulated + self.standings.results.split
        lead = f"On the {data} data of {comparison.suite}, "
        if line["verdict"] != "unclear":
            return f"{lead}{line['a']} is {line['verdict']} than {line['b']}: {facts}."
        why = line["note"] or "chance could explain that"
        return f"{lead}it is unclear whether {line['a']} beats {line['b']}: {facts}, and {why}."

    def _pairs(self, method: str) -> list[tuple[Key, Key]]:
        rivals = {key: self.standings.rival(key[1]) for key in self.standings.ranked}
        return [(key, rival) for key, rival in rivals.items() if key[0] == method and rival]

    def _backbones(self) -> Iterator[dict[str, object]]:
        """With the leaderboard's own correction, so that the two never disagree."""
        corrected = self.standings.table.set_index(["method", "backbone"])["p_holm"]
        for key, rival in self._pairs(self.method):
            pair = [(key, rival)]
            yield self._line("backbone", key[1], pair, self._difference(pair), corrected[key])

    def _breakdown(self) -> Iterator[dict[str, object]]:
        pairs = self._pairs(self.method)
        for column, values in self.standings.breakdowns.items():
            found = {value: self._difference(pairs, column, value) for value in values}
            corrected = holm(pd.Series({value: own.p_value for value, own in found.items()}))
            for value, difference in found.items():
                yield self._line(column, value, pairs, difference, corrected[value])

    def _overall(self) -> dict[str, object]:
        """Corrected over all the methods that could have been picked for this comparison."""
        pairs, standings = self._pairs(self.method), self.standings
        floor = pairs[0][0][1] == NO_BACKBONE
        peers = {name for name, on in standings.ranked if (on == NO_BACKBONE) == floor}
        found = {
            name: self._difference(own)
            for name in peers - {standings.baseline}
            if (own := self._pairs(name))
        }
        corrected = holm(pd.Series({name: own.p_value for name, own in found.items()}))
        return self._line(OVERALL, "", pairs, found[self.method], corrected[self.method])

    def _difference(
        self, pairs: list[tuple[Key, Key]], column: str = "", value: str = ""
    ) -> Difference:
        """A group's difference is averaged over backbones, and each backbone adds its own runs."""
        task = self.standings.task

        def scores(key: Key) -> pd.Series:
            if not column:
                return self.standings.group_scores[key]
            frame = self.standings.ranked[key]
            return task.score_groups(frame[frame[column] == value])

        sides = [
            pd.concat(
                scores(pair[side]).rename(lambda fold, on=number: f"{on} {fold}", level="fold")
                for number, pair in enumerate(pairs)
            )
            for side in (0, 1)
        ]
        return compare(*sides)

    def _line(
        self, by: str, name: str, pairs: list[tuple[Key, Key]], found: Difference, p_holm: float
    ) -> dict[str, object]:
        task, metric = self.standings.task, self.standings.task.metrics[0]

        def score(key: Key) -> float:
            if by in task.breakdowns:
                return float(self.standings.runs(key, by, [metric]).loc[name, metric.name].mean())
            return float(self.standings.runs(key, task.unit, [metric])[metric.name].mean())

        a, b = (sum(score(pair[side]) for pair in pairs) / len(pairs) for side in (0, 1))
        verdict, note = judge(found, p_holm, metric.higher_is_better, task.group)
        return (
            {"by": by, "name": name, "score_a": a, "score_b": b}
            | {column: getattr(found, field) for column, field in TEST_COLUMNS.items()}
            | {"p_holm": p_holm, "verdict": verdict, "note": note, "n": found.groups}
        )
