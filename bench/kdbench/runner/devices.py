"""Which device each worker trains on."""

import re
from collections.abc import Sequence

import torch
from loky import cpu_count

from kdbench.errors import UserError


def device_slots(chosen: Sequence[str], workers: int | None, threads: int) -> list[str]:
    """By default one worker for each GPU, or else as many as the CPU's cores can feed."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    devices = [re.sub(r"^(?=\d+$)", "cuda:", name.lower()) for name in chosen] or gpus or ["cpu"]
    if devices == ["cuda"] and gpus:
        devices = gpus
    for device in devices:
        if device not in ("cpu", *gpus):
            raise UserError(
                f"There is no device '{device}' here. Choose from: {', '.join(['cpu', *gpus])}."
            )
    default = max(1, cpu_count() // threads) if devices == ["cpu"] else len(devices)
    return [devices[slot % len(devices)] for slot in range(workers or default)]
