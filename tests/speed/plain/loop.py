"""The usual loop: Adam, mixed precision on a GPU, and the best epoch by validation."""

import copy
import os

import torch
from torch.nn import functional

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
# On a CPU the network already uses every core, and loading processes would only add memory.
LOADING = (
    {"num_workers": len(os.sched_getaffinity(0)), "pin_memory": True, "persistent_workers": True}
    if ON_GPU
    else {}
)
# A batch has inputs, targets, indices and, if they are others, the teacher's inputs.
TEACHERS_INPUT = 3
torch.backends.cudnn.benchmark = True


def forward(network, inputs):
    with torch.autocast(DEVICE, torch.bfloat16, enabled=ON_GPU):
        return network(inputs.to(DEVICE, non_blocking=True))


def divergence(logits, labels):
    return functional.kl_div(logits.log_softmax(1), labels, reduction="none").sum(1)


def distillation(student, teacher, temperature):
    return temperature**2 * divergence(student / temperature, (teacher / temperature).softmax(1))


@torch.no_grad()
def outputs_of(network, loader):
    network.eval()
    pairs = [(forward(network, batch[0])[0], batch[1]) for batch in loader]
    return torch.cat([pair[0] for pair in pairs]), torch.cat([pair[1] for pair in pairs]).to(DEVICE)


def train(network, teacher, loaders, epochs, rate, loss, error):
    """Gives the network at its best epoch, and its test error."""
    optimiser = torch.optim.Adam(network.parameters(), rate, weight_decay=5e-5)
    best = float("inf"), None
    for epoch in range(1, epochs + 1):
        network.train()
        for batch in loaders["train"]:
            batch = [values.to(DEVICE, non_blocking=True) for values in batch]
            optimiser.zero_grad()
            # The teacher goes first, so that its activations and the student's never add up.
            with torch.no_grad():
                lesson = (
                    forward(teacher, batch[TEACHERS_INPUT if len(batch) > TEACHERS_INPUT else 0])
                    if teacher
                    else None
                )
            loss(forward(network, batch[0]), lesson, batch, epoch).mean().backward()
            optimiser.step()
        if (found := error(*outputs_of(network, loaders["validation"]))) < best[0] or not best[1]:
            best = found, copy.deepcopy(network.state_dict())
    network.load_state_dict(best[1])
    return network, error(*outputs_of(network, loaders["test"]))
