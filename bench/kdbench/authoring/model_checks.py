"""What `check` asks of a method, a backbone or a floor, on toy data."""

import copy
import difflib
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from kdbench.authoring.toys import ToyBackbone, ToyData
from kdbench.backbones.base import Backbone
from kdbench.errors import UserError, unknown
from kdbench.methods.base import CodingMethod, DerivedMethod, Method, Step
from kdbench.metrics import MAE
from kdbench.registry import lookup
from kdbench.runner.rows import OWN_TRAINING
from kdbench.training.batches import Stream
from kdbench.training.loop import Trainer, Training
from kdbench.training.network import Network
from kdbench.training.recipe import Recipe
from kdbench.training.teachers import Live

RECIPE = Recipe(epochs=20, batch_size=8, learning_rate=3e-3, warmup_epochs=0, decay="cosine")
SHORT = RECIPE.model_copy(update={"epochs": 3})
# Of the error of always predicting the mean.
LEARNT = 0.7
Loss = Callable[[Step], dict[str, Tensor]]


class Toys:
    def __init__(self, component: Any, folder: Path) -> None:
        self.component, self.folder, needs = component, folder, set(component.needs)
        self.classes = bool(needs & {"two classes", "timelines", "eeg", "spectrograms"})
        self.train, self.validation = (
            ToyData(count, self.shape(), self.classes, seed) for seed, count in enumerate((48, 16))
        )

    def shape(self) -> tuple[int, ...]:
        return (2, 12, 12) if self.classes else (1, 8, 8, 8)

    def expect_learning(self, error: float) -> None:
        floor = (self.validation.targets - self.train.targets.mean()).abs().mean().item()
        if not error < LEARNT * floor:
            raise UserError(
                f"Its error on easy data is {error:.3g}, and that of the mean target {floor:.3g}. "
                "Look at the signs and the sizes of its terms."
            )


class MethodChecks(Toys):
    def checks(self) -> dict[str, Callable[[], object]]:
        return {
            "names": self.names,
            "shapes": lambda: self.trainer(SHORT).train_epoch(1),
            "finite gradients": self.gradients,
            "learns": self.learns,
            "repeats": self.repeats,
            "resumes": self.resumes,
            "teacher stays frozen": self.frozen,
        }

    @cached_property
    def training(self) -> Training:
        return self._training(self._method(self.component), ToyBackbone)

    @cached_property
    def teacher(self) -> Network | None:
        """Whichever it asks for, a toy one with the same coding stands in."""
        if not self.training.method.teacher():
            return None
        plain = replace(self.training, method=self.training.coder, stream=Stream("0", 0, False))
        trainer = Trainer(plain, self.train, self.validation, None)
        trainer.run(self.folder / "teacher.pt")
        return trainer.network

    def trainer(self, recipe: Recipe) -> Trainer:
        # A copy, as in a new worker, so that state hidden in the method shows when it resumes.
        training = replace(self.training, recipe=recipe, method=copy.deepcopy(self.training.method))
        return Trainer(
            training, self.train, self.validation, Live(self.teacher) if self.teacher else None
        )

    def names(self) -> None:
        hooks = [
            name for name in vars(Method) if callable(getattr(Method, name)) and name[0] != "_"
        ]
        for name in (name for name in vars(self.component) if name not in hooks and name[0] != "_"):
            for hook in difflib.get_close_matches(name, hooks, cutoff=0.8):
                if hook not in vars(self.component):
                    raise UserError(f"It has {name}(), which nothing calls. Did you mean {hook}()?")
        fields = [*self.component.model_fields, *OWN_TRAINING]
        for name in set(self.component.space) - set(fields):
            raise unknown("parameter in its space", name, fields)

    def gradients(self) -> None:
        def attached(step: Step, loss: Loss) -> dict[str, Tensor]:
            terms = loss(step)
            named.update(terms)
            used.update(name for name, term in terms.items() if term.requires_grad)
            return terms

        named, used = set[str](), set[str]()
        trainer, seen = self._watched(attached), list[Tensor]()
        for parameter in trainer.network.parameters():
            if parameter.requires_grad:
                parameter.register_hook(lambda gradient: seen.append(gradient.abs().max()))
        losses = [trainer.train_epoch(epoch)["train_loss"] for epoch in (1, SHORT.epochs)]
        if not (
            seen and torch.stack(seen).isfinite().all() and torch.tensor(losses).isfinite().all()
        ):
            raise UserError(
                "Its loss or gradients are not finite. Look for a log, a root or a division at 0."
            )
        if not torch.stack(seen).any():
            raise UserError("No gradient reaches the network. Is the student's output detached?")
        for name in sorted(named - used):
            raise UserError(
                f"Its term '{name}' has no gradient. Return values to log from observe()."
            )

    def learns(self) -> None:
        history = self.trainer(RECIPE).run(self.folder / "learns.pt").history
        self.expect_learning(history[-1]["validation_mae"])

    def repeats(self) -> None:
        if self._curves("first") != self._curves("second"):
            raise UserError("Two runs with one seed differ. Draw random numbers from torch alone.")

    def resumes(self) -> None:
        self.trainer(SHORT).run(self.folder / "paused.pt", until=2)
        if self._curves("paused") != self._curves("whole"):
            raise UserError(
                "A resumed run differs. Keep all state in the module that state() returns."
            )

    def frozen(self) -> None:
        if self.teacher is None:
            return
        before = copy.deepcopy(self.teacher.state_dict())

        def untouched(step: Step, loss: Loss) -> dict[str, Tensor]:
            given = [step.teacher.logits, step.teacher.features, *step.teacher.maps]
            kept, terms = [tensor.clone() for tensor in given], loss(step)
            if not all(map(torch.equal, given, kept)):
                raise UserError("It changes the teacher's outputs in place. Work on a copy.")
            return terms

        self._watched(untouched).train_epoch(1)
        if not all(
            torch.equal(before[name], now) for name, now in self.teacher.state_dict().items()
        ):
            raise UserError("The teacher's weights have changed.")

    def _watched(self, watcher: Callable[[Step, Loss], dict[str, Tensor]]) -> Trainer:
        trainer = self.trainer(SHORT)
        method = trainer.training.method
        loss = method.loss
        vars(method)["loss"] = lambda step: watcher(step, loss)
        return trainer

    def _curves(self, name: str) -> list[dict[str, float]]:
        return self.trainer(SHORT).run(self.folder / f"{name}.pt").history

    def _method(self, kind: type[Method]) -> Method:
        derived = issubclass(kind, DerivedMethod) and not kind.model_fields["base"].default
        base = "cross-entropy" if self.classes else "ldl"
        return kind.parse({"base": base} if derived else {}, f"params.{kind.name}")

    def _training(self, method: Method, backbone: type[Backbone]) -> Training:
        coder = method
        while isinstance(coder, DerivedMethod):
            coder = self._method(lookup("method", coder.base))
        if not isinstance(coder, CodingMethod):
            raise UserError("It has no coding. Make it a CodingMethod or a DerivedMethod.")
        return Training(method, coder, backbone, RECIPE, Stream("0", 0, True), MAE)


class BackboneChecks(MethodChecks):
    """A backbone may be large, so it only takes a few steps."""

    def __init__(self, component: Any, folder: Path) -> None:
        super().__init__(component, folder)
        self.train = self.validation = ToyData(4, self.shape(), self.classes, seed=0)

    def shape(self) -> tuple[int, ...]:
        needs, side = self.component.needs, max(16, self.component.smallest_side)
        if "spectrograms" in needs:
            return 18, 59, 114
        return (1, side, side, side) if "volumes" in needs else self.component.example_shape

    def checks(self) -> dict[str, Callable[[], object]]:
        checks = super().checks()
        del checks["names"], checks["teacher stays frozen"]
        return checks | {"ignores the rest of its batch": self.independent}

    @cached_property
    def training(self) -> Training:
        plain = lookup("method", "cross-entropy" if self.classes else "regression")
        return self._training(plain(), self.component)

    def learns(self) -> None:
        gentle = RECIPE.model_copy(update={"learning_rate": 1e-3, "epochs": 10})
        history = self.trainer(gentle).run(self.folder / "learns.pt").history
        if not history[-1]["train_loss"] < history[0]["train_loss"]:
            raise UserError("Its loss on four samples does not fall.")

    def independent(self) -> None:
        network, inputs = self.trainer(SHORT).network, self.train.inputs(torch.arange(4))
        together, alone = network.outputs([inputs]), network.outputs(inputs.split(1))
        if not torch.allclose(together.features, alone.features, rtol=1e-3, atol=1e-4):
            raise UserError(
                "A sample's output depends on the others in its batch, which leaks in testing."
            )


class FloorChecks(Toys):
    def checks(self) -> dict[str, Callable[[], object]]:
        return {"shapes": self.predictions, "repeats": self.repeats}

    def predictions(self) -> Tensor:
        floor = self.component()
        found: Tensor = floor.predict(floor.fit(self.train, self.validation), self.validation)
        if found.shape != self.validation.targets.shape or not found.isfinite().all():
            raise UserError("It has to predict one finite number for each sample.")
        return found

    def repeats(self) -> None:
        if not torch.equal(self.predictions(), self.predictions()):
            raise UserError("Two fits differ, and a floor is fitted only once for all seeds.")
