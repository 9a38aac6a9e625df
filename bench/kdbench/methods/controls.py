"""A student costs two trainings. These spend the same on the method that it builds on."""

from kdbench.methods.base import Control
from kdbench.registry import register


@register
class TwiceTheEpochs(Control):
    """A control of equal cost: its base, trained for twice as long."""

    name = "twice-the-epochs"
    version = 1
    epochs = 2


@register
class Ensemble(Control):
    """A control of equal cost: the mean prediction of its base under two seeds."""

    name = "ensemble"
    version = 1
    joins_base = True
