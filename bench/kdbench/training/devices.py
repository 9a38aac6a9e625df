"""Getting a device ready to train."""

import torch


def ready_device(name: str, threads: int) -> torch.device:
    """An empty name stands for the first GPU if there is one."""
    device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    torch.set_num_threads(threads)
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
        torch.backends.cudnn.benchmark = True
    return device
