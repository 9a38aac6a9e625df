"""One patient's recordings and seizures on one clock, in seconds from the first recording."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

MINUTE, HOUR = 60, 3600
# A forecast promises a seizure after the horizon, and within the occurrence period after that.
HORIZON, OCCURRENCE_PERIOD = 5 * MINUTE, 30 * MINUTE
LEAST_PREICTAL = 15 * MINUTE
INTERICTAL_DISTANCE = 4 * HOUR

Span = tuple[float, float]


@dataclass(frozen=True)
class Recording:
    path: Path
    name: str
    start: int
    seconds: float

    @property
    def end(self) -> float:
        return self.start + self.seconds


@dataclass(frozen=True, order=True)
class Seizure:
    onset: float
    end: float
    # False where all that is known is that seizures may lie somewhere in this span.
    certain: bool = True

    @property
    def preictal(self) -> Span:
        return self.onset - HORIZON - OCCURRENCE_PERIOD, self.onset - HORIZON


@dataclass(frozen=True)
class Timeline:
    # Both are in time order. The recordings are those whose signal can be used, and never overlap.
    recordings: tuple[Recording, ...]
    seizures: tuple[Seizure, ...]
    seizure_gap: float

    def recorded(self, span: Span) -> list[tuple[int, Span]]:
        """The pieces of a span that were recorded, each with its recording's position."""
        return [
            (index, (max(span[0], recording.start), min(span[1], recording.end)))
            for index, recording in enumerate(self.recordings)
            if recording.start < span[1] and span[0] < recording.end
        ]

    def recorded_seconds(self, spans: Iterable[Span]) -> float:
        return sum(end - start for span in spans for _, (start, end) in self.recorded(span))

    @cached_property
    def usable(self) -> list[int]:
        """The positions of the seizures that are to be forecast."""
        found, last_end = [], -float("inf")
        for index, seizure in enumerate(self.seizures):
            leads = seizure.certain and seizure.onset - last_end >= self.seizure_gap
            if leads and self.recorded_seconds([seizure.preictal]) >= LEAST_PREICTAL:
                found.append(index)
            last_end = max(last_end, seizure.end)
        return found

    @cached_property
    def interictal(self) -> list[Span]:
        """The spans that lie four hours or more from every seizure, recorded or not."""
        spans, start = [], -float("inf")
        for seizure in self.seizures:
            if start < seizure.onset - INTERICTAL_DISTANCE:
                spans.append((start, seizure.onset - INTERICTAL_DISTANCE))
            start = max(start, seizure.end + INTERICTAL_DISTANCE)
        return [*spans, (start, float("inf"))]
