"""The rule that picks the best epoch of a training, and the best trial of a search."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

Cost = tuple[float, float]
WORST: Cost = (math.inf, math.inf)


@dataclass(frozen=True)
class Selection:
    """It reads nothing but validation figures."""

    metric: str
    higher_is_better: bool
    by_loss: bool = False

    def score(self, epoch: Mapping[str, float]) -> float:
        return epoch[f"validation_{self.metric}"]

    def cost(self, epoch: Mapping[str, float]) -> Cost:
        return self.cost_of(self.score(epoch), epoch["validation_loss"])

    def cost_of(self, score: float | None, loss: float) -> Cost:
        """Lower is better. The loss breaks ties, which are common once an AUC reaches 1."""
        if score is None or math.isnan(score):
            return WORST
        error = -score if self.higher_is_better else score
        return (loss, error) if self.by_loss else (error, loss)

    def best_epoch(self, history: list[dict[str, float]]) -> int:
        """Counted from 1. Where validation data cannot be scored, it is the last."""
        costs = [self.cost(epoch) for epoch in history]
        return len(costs) if min(costs) == WORST else costs.index(min(costs)) + 1
