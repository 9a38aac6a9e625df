"""What a method is. It owns no loop and no optimiser; its fields are its parameters."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from torch import Tensor, nn

from kdbench.methods.codings import Coding
from kdbench.methods.space import Space
from kdbench.registry import Component, Kind
from kdbench.settings import Settings

if TYPE_CHECKING:
    from kdbench.training.batches import Batches
    from kdbench.training.network import Network

# Lets a test of a loss build a `Step` from just the parts that the loss reads.
NOT_GIVEN: Any = None


class NoMaps(Sequence[Tensor]):
    def __getitem__(self, index: Any) -> NoReturn:
        raise TypeError("For feature maps, set uses_maps = True in the method.")

    def __len__(self) -> int:
        return len(self[:])


NO_MAPS = NoMaps()


@dataclass(frozen=True)
class Output:
    """What a network makes of a batch: (batch, coding width) and (batch, features)."""

    logits: Tensor
    features: Tensor
    # For a method that `uses_maps`: the output of each of the backbone's stages, in their order.
    maps: Sequence[Tensor] = field(default=NO_MAPS, kw_only=True)


@dataclass(frozen=True)
class Lesson(Output):
    """A teacher's output. `present` is 0 for a sample that it says nothing of, and else 1."""

    present: Tensor

    def of(self, indices: Tensor) -> Lesson:
        return Lesson(self.logits[indices], self.features[indices], self.present[indices])


@dataclass(frozen=True)
class Setup:
    """What a method may build its state from, before the first step."""

    coding: Coding
    # How many the training part has.
    samples: int
    network: Network
    # Outputs for two samples, to take sizes from.
    student: Output
    teacher: Output | None


@dataclass(frozen=True)
class Step:
    """All that a loss may see of one batch. Tensors are float32, on the training device."""

    student: Output
    targets: Tensor
    coding: Coding
    # Each sample's position in the training part, for methods that keep state per sample.
    indices: Tensor
    # Counted from 1.
    epoch: int
    epochs: int
    state: nn.Module
    replayed: Lesson | None = None
    # How many steps came before this one.
    number: int = 0
    # The student, and the augmented batch that it has just seen.
    network: Network = field(default=NOT_GIVEN, kw_only=True)
    inputs: Tensor = field(default=NOT_GIVEN, kw_only=True)
    # Gives the same samples with other augmentation.
    other_inputs: Callable[[], Tensor] = field(default=NOT_GIVEN, kw_only=True)

    @property
    def teacher(self) -> Lesson:
        """The frozen teacher's output for the same augmented samples, or for their pairs."""
        if self.replayed is None:
            raise TypeError("This method has no teacher: name one in its teacher() method.")
        return self.replayed

    def label_loss(self) -> Tensor:
        return self.coding.label_loss(self.student.logits, self.targets)

    def distillation_loss(self, temperature: float) -> Tensor:
        loss = self.coding.distillation(self.student.logits, self.teacher.logits, temperature)
        return self.teacher.present * loss


class Entrant(Settings, Component, ABC):
    """Anything that can be a row of the leaderboard: a method or a floor."""

    kind: ClassVar[Kind] = "method"
    # Defaults that differ on some backbones.
    backbone_defaults: ClassVar[dict[str, dict[str, Any]]] = {}


class Method(Entrant):
    """A way to train a network."""

    # The parameters that a search tunes. The learning rate is always added.
    space: ClassVar[Space] = {}
    # The class of codings that its loss makes sense with.
    coding_kind: ClassVar[Any] = Coding
    # Feature maps are too large to replay, so the teacher then runs at every step.
    uses_maps: ClassVar[bool] = False

    def teacher(self) -> str | None:
        """The method to learn from, trained on the same fold and seed."""
        return None

    def teachers_backbone(self) -> str | None:
        """The teacher's backbone, if it is not the student's."""
        return None

    def pairing(self) -> dict[str, Any]:
        """Asks the task to show the teacher other inputs than the student's own."""
        return {}

    def adapt(self, lesson: Lesson) -> Lesson:
        """Change what the teacher says of the whole training part, or with maps of each batch."""
        return lesson

    def state(self, setup: Setup) -> nn.Module:
        """State of the method's own: buffers are checkpointed, and parameters trained too."""
        return nn.Module()

    def loss(self, step: Step) -> dict[str, Tensor]:
        """Named terms, each (batch,). The loop logs each one's mean, and minimises their sum."""
        return {"label": step.label_loss()}

    def observe(self, step: Step) -> dict[str, Tensor]:
        """Called after each step, without gradients, to update state and name values to log."""
        return {}


class CodingMethod(Method):
    """A method that brings its own coding of the target."""

    # A teacher may solve another problem than the task's own, on one of each fold's `views`.
    view: ClassVar[str] = ""

    @abstractmethod
    def coding(self, targets: Tensor) -> Coding:
        """The coding, fitted to the training targets."""


class DerivedMethod(Method):
    """A method that adds to another, whose coding it takes. That lets it serve any task."""

    # Left empty, it is the task's choice: `ldl` for brain age.
    base: str = ""


class Control(DerivedMethod):
    """Its base, with that one's loss, at the cost of a student and its teacher."""

    # Times the suite's.
    epochs: ClassVar[int] = 1
    # Its predictions are the mean of its own network's and its base's.
    joins_base: ClassVar[bool] = False

    def teacher(self) -> str | None:
        return self.base if self.joins_base else None


class Floor(Entrant):
    """A simple model without a backbone, which any useful network has to beat."""

    @abstractmethod
    def fit(self, train: Batches, validation: Batches) -> dict[str, Tensor]:
        """The fitted model, as tensors."""

    @abstractmethod
    def predict(self, model: dict[str, Tensor], part: Batches) -> Tensor:
        """One prediction for each sample."""
