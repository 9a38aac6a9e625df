"""The training loop."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from kdbench.backbones.base import Backbone
from kdbench.methods.base import CodingMethod, Method, Output, Setup, Step
from kdbench.metrics import Metric
from kdbench.training.batches import Batches, Stream, each_input
from kdbench.training.network import Network
from kdbench.training.recipe import Recipe
from kdbench.training.selection import Selection
from kdbench.training.storage import is_whole, save_tensors
from kdbench.training.teachers import Teacher

# Raise it when a change to the loop, the head or the streams changes the weights.
LOOP_VERSION = 1


class Diverged(Exception):
    pass


class BadValues(Exception):
    """A method has returned something that the loop cannot use."""

    def __init__(self, hook: str, message: str) -> None:
        super().__init__(message)
        self.hook = hook


@dataclass(frozen=True)
class Training:
    """All that decides a network's weights, apart from its data and its teacher."""

    method: Method
    # The method itself, or the one that it is derived from.
    coder: CodingMethod
    backbone: type[Backbone]
    recipe: Recipe
    stream: Stream
    metric: Metric

    @property
    def selection(self) -> Selection:
        by_loss = self.recipe.select == "loss"
        return Selection(self.metric.name, self.metric.higher_is_better, by_loss)

    def network(self, input_shape: tuple[int, ...], targets: Tensor, on: torch.device) -> Network:
        """The untrained network, with its coding fitted to the training targets."""
        torch.manual_seed(self.stream.seed_for("weights"))
        network = Network(self.backbone(input_shape), self.coder.coding(targets.cpu()))
        return network.place(on, self.recipe.mixed_precision)


@dataclass
class Progress:
    """The curves so far, with one entry for each epoch, and the best epoch's weights."""

    history: list[dict[str, float]] = field(default_factory=list)
    seconds: float = 0
    best_epoch: int = 0
    weights: dict[str, Tensor] = field(default_factory=dict)


class Trainer:
    def __init__(
        self, training: Training, train: Batches, validation: Batches, teacher: Teacher | None
    ) -> None:
        self.training, self.recipe = training, training.recipe
        self.train, self.validation, self.teacher = train, validation, teacher
        device = train.targets.device
        self.network = training.network(train.input_shape, train.targets, device)
        self.network.centre, self.network.spread = train.scaling() or (None, None)
        # The setup takes a pass through the network, which a method without state can spare.
        stateless = type(training.method).state is Method.state
        self.state = nn.Module() if stateless else training.method.state(self._setup()).to(device)
        # The hooks that collect feature maps would make it compile anew at every step.
        if self.recipe.compile and device.type == "cuda" and not training.method.uses_maps:
            self.network.backbone.compile()
        self.optimiser = torch.optim.Adam(
            nn.ModuleList([self.network, self.state]).parameters(),
            weight_decay=self.recipe.weight_decay,
            fused=True,
        )
        self.scaler = torch.GradScaler(enabled=self.network.half_type == torch.float16)
        self.progress = Progress()

    def run(
        self,
        checkpoint: Path,
        report: Callable[[Progress], None] = lambda progress: None,
        until: int | None = None,
    ) -> Progress:
        """Train to the last epoch or pause at `until`, from the checkpoint if that is whole."""
        if is_whole(checkpoint):
            self._load(checkpoint)
        saved_at = time.monotonic()
        while len(self.progress.history) < (until or self.recipe.epochs):
            if time.monotonic() - saved_at >= self.recipe.checkpoint_seconds:
                self._save(checkpoint)
                saved_at = time.monotonic()
            self._epoch(len(self.progress.history) + 1)
            report(self.progress)
        if len(self.progress.history) < self.recipe.epochs:
            self._save(checkpoint)
        return self.progress

    @torch.no_grad()
    def _setup(self) -> Setup:
        indices, method = self.train.in_order(2)[0], self.training.method
        inputs = self.train.inputs(indices)
        student = self.network.eval()(inputs, method.uses_maps)
        noise = self.training.stream.noise(self.train, 1)
        teacher = self.teacher.lessons(method, 1, noise)(indices, inputs) if self.teacher else None
        return Setup(self.network.coding, len(self.train), self.network, student, teacher)

    def _epoch(self, epoch: int) -> None:
        started = time.monotonic()
        curves = self.train_epoch(epoch) | self.validate()
        if not all(map(math.isfinite, (curves["train_loss"], curves["validation_loss"]))):
            raise Diverged(
                f"The loss is no longer finite in epoch {epoch}. Lower training.learning_rate."
            )
        progress = self.progress
        progress.history.append(curves)
        progress.best_epoch = self.training.selection.best_epoch(progress.history)
        if progress.best_epoch == epoch:
            progress.weights = {
                name: tensor.clone(memory_format=torch.contiguous_format)
                for name, tensor in self.network.state_dict().items()
            }
        progress.seconds += time.monotonic() - started

    def train_epoch(self, epoch: int) -> dict[str, float]:
        stream, part = self.training.stream, self.train
        # Reseeding here makes dropout resume exactly, with no generator state to save.
        torch.manual_seed(stream.seed_for("layers", epoch))
        noise = stream.noise(part, epoch)
        batches = stream.batches(part, epoch, self.recipe.batch_size)
        method = self.training.method
        lesson = self.teacher.lessons(method, epoch, noise) if self.teacher else None
        other_noise = cache(partial(stream.noise, part, -epoch))

        def vary(indices: Tensor) -> Tensor:
            return part.augmented(indices, other_noise()[indices])

        self.network.train()
        logged: dict[str, list[Tensor]] = defaultdict(list)
        for number, indices in enumerate(batches):
            rate = self.recipe.rate_at(epoch - 1 + number / len(batches))
            inputs = part.augmented(indices, noise[indices])
            step = Step(
                student=self.network(inputs, method.uses_maps),
                targets=part.targets[indices],
                coding=self.network.coding,
                indices=indices,
                epoch=epoch,
                epochs=self.recipe.epochs,
                state=self.state,
                replayed=lesson(indices, inputs) if lesson else None,
                number=(epoch - 1) * len(batches) + number,
                network=self.network,
                inputs=inputs,
                other_inputs=partial(vary, indices),
            )
            for name, values in self._step(step, rate).items():
                logged[name].append(values)
            # Or this batch would stay in memory beside the next.
            del step, inputs
        # Values are read once an epoch, since each reading makes a GPU wait.
        joined = {name: torch.cat(values) for name, values in logged.items()}
        score = self._score(part.targets[torch.cat(batches)], joined.pop("prediction"))
        curves = {f"train_{name}": values.mean().item() for name, values in joined.items()}
        return curves | {f"train_{self.training.metric.name}": score, "learning_rate": rate}

    def _step(self, step: Step, rate: float) -> dict[str, Tensor]:
        """Update the weights, and give the values to log for each sample."""
        method = self.training.method
        terms = _for_each_sample(method.loss(step), step, "loss")
        loss = torch.stack(list(terms.values())).sum(dim=0)
        self.optimiser.param_groups[0]["lr"] = rate
        self.scaler.scale(loss.mean()).backward()
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        student = step.student
        maps = [one.detach() for one in student.maps] if method.uses_maps else student.maps
        seen = Output(student.logits.detach(), student.features.detach(), maps=maps)
        with torch.no_grad():
            return {
                "loss": loss.detach(),
                **{f"loss_{name}": term.detach() for name, term in terms.items()},
                **_for_each_sample(method.observe(replace(step, student=seen)), step, "observe"),
                "prediction": step.coding.predict(seen.logits),
            }

    def validate(self) -> dict[str, float]:
        coding, targets = self.network.coding, self.validation.targets
        logits = self.network.outputs(each_input(self.validation, self.recipe.batch_size)).logits
        return {
            "validation_loss": coding.label_loss(logits, targets).mean().item(),
            f"validation_{self.training.metric.name}": self._score(targets, coding.predict(logits)),
        }

    def _score(self, targets: Tensor, predictions: Tensor) -> float:
        return self.training.metric.compute(
            targets.double().cpu().numpy(), predictions.double().cpu().numpy()
        )

    def _stateful(self) -> dict[str, Any]:
        return {"network": self.network, "state": self.state, "optimiser": self.optimiser}

    def _save(self, checkpoint: Path) -> None:
        content = {name: holder.state_dict() for name, holder in self._stateful().items()}
        content |= {"scaler": self.scaler.state_dict(), "progress": vars(self.progress)}
        save_tensors(checkpoint, content)

    def _load(self, checkpoint: Path) -> None:
        content = torch.load(checkpoint, map_location="cpu", weights_only=True)
        for name, holder in self._stateful().items():
            holder.load_state_dict(content[name])
        # Empty if it was written on a device that needs no scaling.
        if content["scaler"]:
            self.scaler.load_state_dict(content["scaler"])
        self.progress = Progress(**content["progress"])


def _for_each_sample(values: dict[str, Tensor], step: Step, hook: str) -> dict[str, Tensor]:
    """What a method has returned, each (batch,). A single number stands for every sample."""
    if not isinstance(values, dict) or not all(map(torch.is_tensor, values.values())):
        raise BadValues(hook, f'{hook}() has to return named tensors, as in {{"name": values}}.')
    for name, value in values.items():
        if value.shape not in ((), step.targets.shape):
            raise BadValues(
                hook,
                f"{hook}() gives '{name}' the shape {tuple(value.shape)}, and has to give one "
                f"value for each sample, here {tuple(step.targets.shape)}.",
            )
    return {name: value.expand_as(step.targets) for name, value in values.items()}
