"""Testing a plugin's methods, backbones and tasks in seconds."""

import copy
import difflib
import inspect
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from kdbench.authoring.toys import ToyBackbone, ToyData
from kdbench.backbones.base import Backbone
from kdbench.errors import UserError, unknown
from kdbench.methods.base import CodingMethod, DerivedMethod, Floor, Method, Step
from kdbench.metrics import MAE
from kdbench.plugins import explained, load_plugins
from kdbench.registry import known, lookup
from kdbench.runner.preparation import Preparation
from kdbench.runner.rows import OWN_TRAINING
from kdbench.runner.suite import suite_from
from kdbench.runner.task import Task
from kdbench.training.batches import Stream
from kdbench.training.loop import BadValues, Trainer, Training
from kdbench.training.network import Network
from kdbench.training.recipe import Recipe
from kdbench.training.teachers import Live

RECIPE = Recipe(epochs=20, batch_size=8, learning_rate=3e-3, warmup_epochs=0, decay="cosine")
SHORT = RECIPE.model_copy(update={"epochs": 3})
# Of the error of always predicting the mean.
LEARNT = 0.7
Loss = Callable[[Step], dict[str, Tensor]]


@dataclass(frozen=True)
class Finding:
    component: str
    check: str
    # Empty if it passed.
    problem: str


class Failed(UserError):
    pass


def check_file(file: Path) -> Iterator[Finding]:
    """A component's checks stop at the first that fails, as the later ones build on it."""
    torch.set_num_threads(1)
    for component in load_plugins([file]):
        with tempfile.TemporaryDirectory() as folder:
            suite = _checks_for(component)(component, Path(folder))
            for name, check in suite.checks().items():
                problem = _problem(component, check)
                yield Finding(component.name, name, problem)
                if problem:
                    break


def _checks_for(component: Any) -> "type[MethodChecks | FloorChecks | TaskChecks]":
    if issubclass(component, Task):
        return TaskChecks
    if issubclass(component, Backbone):
        return BackboneChecks
    return FloorChecks if issubclass(component, Floor) else MethodChecks


def _problem(component: type, check: Callable[[], object]) -> str:
    try:
        check()
    except Exception as error:
        message = explained(error)
        if ", line " in message:
            return message
        # No line of the user's raised it, so point at the one that made the values.
        hooks = [error.hook] if isinstance(error, BadValues) else []
        names = (*hooks, "loss", "forward", "predict", "load", "split")
        own = next((vars(component)[name] for name in names if name in vars(component)), None)
        message = str(error) if hooks else message
        if own is None:
            return message
        code = inspect.unwrap(own).__code__
        return f"{code.co_filename}, line {code.co_firstlineno}: {message}"
    return ""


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
            raise Failed(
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
                    raise Failed(f"It has {name}(), which nothing calls. Did you mean {hook}()?")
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
            raise Failed(
                "Its loss or gradients are not finite. Look for a log, a root or a division at 0."
            )
        if not torch.stack(seen).any():
            raise Failed("No gradient reaches the network. Is the student's output detached?")
        for name in sorted(named - used):
            raise Failed(f"Its term '{name}' has no gradient. Return values to log from observe().")

    def learns(self) -> None:
        history = self.trainer(RECIPE).run(self.folder / "learns.pt").history
        self.expect_learning(history[-1]["validation_mae"])

    def repeats(self) -> None:
        if self._curves("first") != self._curves("second"):
            raise Failed("Two runs with one seed differ. Draw random numbers from torch alone.")

    def resumes(self) -> None:
        self.trainer(SHORT).run(self.folder / "paused.pt", until=2)
        if self._curves("paused") != self._curves("whole"):
            raise Failed(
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
                raise Failed("It changes the teacher's outputs in place. Work on a copy.")
            return terms

        self._watched(untouched).train_epoch(1)
        if not all(
            torch.equal(before[name], now) for name, now in self.teacher.state_dict().items()
        ):
            raise Failed("The teacher's weights have changed.")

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
            raise Failed("It has no coding. Make it a CodingMethod or a DerivedMethod.")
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
            raise Failed("Its loss on four samples does not fall.")

    def independent(self) -> None:
        network, inputs = self.trainer(SHORT).network, self.train.inputs(torch.arange(4))
        together, alone = network.outputs([inputs]), network.outputs(inputs.split(1))
        if not torch.allclose(together.features, alone.features, rtol=1e-3, atol=1e-4):
            raise Failed(
                "A sample's output depends on the others in its batch, which leaks in testing."
            )


class FloorChecks(Toys):
    def checks(self) -> dict[str, Callable[[], object]]:
        return {"shapes": self.predictions, "repeats": self.repeats}

    def predictions(self) -> Tensor:
        floor = self.component()
        found: Tensor = floor.predict(floor.fit(self.train, self.validation), self.validation)
        if found.shape != self.validation.targets.shape or not found.isfinite().all():
            raise Failed("It has to predict one finite number for each sample.")
        return found

    def repeats(self) -> None:
        if not torch.equal(self.predictions(), self.predictions()):
            raise Failed("Two fits differ, and a floor is fitted only once for all seeds.")


class TaskChecks:
    def __init__(self, component: Any, folder: Path) -> None:
        self.component, self.folder = component, folder

    def checks(self) -> dict[str, Callable[[], object]]:
        has_data = not self.component.reads_files or self.component.demo
        return {"declares itself": self.declared} | (
            {"folds do not leak": self.folds} if has_data else {}
        )

    def declared(self) -> None:
        wanted = ("traits", "baseline", "base", "metrics", "group", "sections")
        if missing := [name for name in wanted if not hasattr(self.component, name)]:
            raise Failed(f"It has to set {' and '.join(missing)}.")
        for name in {self.component.baseline, self.component.base} - set(known("method")):
            lookup("method", name)

    def folds(self) -> None:
        task = suite_from(
            "check", {"task": self.component.name, "methods": self.component.base}
        ).task
        sources = [task.simulate(self.folder)] if task.demo else []
        for fold in task.split(task.prepare(sources, Preparation(self.folder))).folds:
            # Where each fold is one patient's, its parts share that group.
            column = "group" if task.unit == "fold" else "sample"
            names = [set(part.samples[column]) for part in fold.parts.values()]
            if not all(names) or sum(map(len, names)) != len(set().union(*names)):
                raise Failed(
                    f"In fold {fold.name}, a part is empty or a {column} lies in two parts."
                )
