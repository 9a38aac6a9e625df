"""The detector and the three methods of Gunasekaran et al., on one patient.

It is given the labelled and split windows, which kdbench has to work out.
"""

import json
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional
from torch.utils.data import DataLoader, WeightedRandomSampler

from kdbench.backbones.cnn_lstm import ConvolutionalLSTM
from kdbench.metrics import area_under_roc
from speed.plain.loop import DEVICE, LOADING, distillation, train
from speed.plain.networks import Network


def read_windows(parts):
    """Only the windows that are used, each once, standardised by the training part."""
    wanted, windows = defaultdict(set), {}
    for file, second, _ in (window for part in parts.values() for window in part):
        wanted[file].add(second)
    for file, seconds in wanted.items():
        if file.endswith(".npy"):  # On a machine without MNE.
            frames = np.load(file).swapaxes(0, 1)
            found = (frames[:, 2 * at : 2 * at + 59].astype(np.float32) for at in seconds)
        else:
            from speed.plain.eeg import spectra

            found = spectra(file, seconds)
        for second, window in zip(seconds, found, strict=True):
            windows[file, second] = torch.from_numpy(window).contiguous()
    train = [windows[file, second] for file, second, _ in parts["train"]]
    centre = sum(window.mean(1, keepdim=True) for window in train) / len(train)
    variance = sum((window - centre).square().mean(1, keepdim=True) for window in train)
    for window in windows.values():
        window.sub_(centre).div_((variance / len(train)).sqrt())
    return {
        name: [(windows[file, second], int(target)) for file, second, target in part]
        for name, part in parts.items()
    }


def loaders_for(parts, prefix, batch_size, paired):
    train = parts[f"{prefix}train"]
    if paired:
        train = [(*own, 0, pair[0]) for own, pair in zip(train, parts["pairs"], strict=True)]
    targets = torch.tensor([item[1] for item in train])
    counts = targets.bincount()
    balanced = WeightedRandomSampler((1 / counts)[targets], 2 * int(counts.min()))
    return {"train": DataLoader(train, batch_size, sampler=balanced, **LOADING)} | {
        name: DataLoader(parts[prefix + name], batch_size, **LOADING)
        for name in ("validation", "test")
    }


def loss(method, outputs, lesson, batch, epoch):
    logits = outputs[0]
    label = functional.cross_entropy(logits, batch[1], reduction="none")
    if not lesson:
        return label
    theirs = lesson[0]
    if method == "kdtt-kl":
        return 0.7 * label + 0.5 * distillation(logits, theirs, 4.3)
    return 0.7 * label + 0.5 * (logits - theirs).square().mean(1)


def error(logits, targets):
    return -area_under_roc(targets.cpu().numpy(), logits.softmax(1)[:, 1].cpu().numpy())


def main(file):
    case, teacher = json.loads(Path(file).read_text()), None
    parts = read_windows(case["parts"])
    for method in ("detector", "cross-entropy", "kdtt-kl", "kdtt-mse"):
        prefix = "detector " if method == "detector" else ""
        loaders = loaders_for(parts, prefix, case["batch_size"], method.startswith("kdtt"))
        network = Network(ConvolutionalLSTM((18, 59, 114)), 320, 2, 1).to(DEVICE)
        own = teacher if method.startswith("kdtt") else None
        network, found = train(
            network, own, loaders, case["epochs"], 5e-4, partial(loss, method), error
        )
        teacher = teacher or network
        print(method, -found)


if __name__ == "__main__":
    main(*sys.argv[1:])
