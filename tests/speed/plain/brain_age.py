"""The six methods of Yang et al. on one fold, with MONAI's cache and random affine."""

import json
import math
import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
from monai.data import CacheDataset, DataLoader
from monai.transforms import Compose, Lambdad, RandAffined

from speed.plain.loop import DEVICE, LOADING, distillation, divergence, train
from speed.plain.networks import FEATURES, Network, backbone

BINS = torch.arange(12.0, 97, 4, device=DEVICE)
METHODS = ("regression", "mll", "ldl", "tf-kd", "ps-kd", "gated-kd")


def collate(items):
    images = torch.stack(
        [torch.as_tensor(item["image"]).as_subclass(torch.Tensor) for item in items]
    )
    return images, *(torch.tensor([item[key] for item in items]) for key in ("age", "index"))


def loaders_for(case):
    load = Lambdad("image", lambda file: torch.from_numpy(np.load(file))[None].float())
    move = RandAffined(
        "image",
        spatial_size=case["shape"],
        prob=1,
        rotate_range=[math.radians(10)] * 3,
        translate_range=[5] * 3,
        padding_mode="border",
        cache_grid=True,
    )
    loaders = {}
    for part, scans in case["parts"].items():
        items = [{"image": file, "age": age, "index": at} for at, (file, age) in enumerate(scans)]
        training = part == "train"
        cached = CacheDataset(items, Compose([load, move] if training else load), progress=False)
        loaders[part] = DataLoader(
            cached, batch_size=case["batch_size"], shuffle=training, collate_fn=collate, **LOADING
        )
    return loaders


def predicted(logits):
    return 50 + 17 * logits[:, 0] if logits.shape[1] == 1 else logits.softmax(1) @ BINS


def loss(method, last, epochs, outputs, lesson, batch, epoch):
    (logits, features), (_, ages, indices) = outputs, batch
    if method == "regression":
        return (predicted(logits) - ages).abs()
    if method == "mll":
        return divergence(logits, (1 - (BINS - ages[:, None]).abs() / 4).clamp(min=0))
    label = (-((BINS - ages[:, None]) ** 2) / 8).softmax(1)
    if method == "ps-kd":
        label = label.lerp(last[indices], 0.8 * epoch / epochs) if epoch > 1 else label
        last[indices] = logits.detach().softmax(1)
    if method in ("ldl", "ps-kd"):
        return divergence(logits, label)
    theirs, hints = lesson
    taught = 0.8 * distillation(logits, theirs, 10)
    if method == "gated-kd":
        gate = 1 - ((predicted(theirs) - ages).abs() / 5).clamp(max=1)
        taught = gate * (taught + 0.8 * (hints - features).square().sum(1))
    return divergence(logits, label) + taught


def main(file, mode="eager"):
    case, trained = json.loads(Path(file).read_text()), {}
    loaders, epochs = loaders_for(case), case["epochs"]
    for method in METHODS:
        width = 1 if method == "regression" else len(BINS)
        network = Network(backbone(case["backbone"]), FEATURES, width, 3).to(DEVICE)
        if mode == "compiled":
            network.body = torch.compile(network.body)
        last = torch.zeros(len(case["parts"]["train"]), width, device=DEVICE)
        network, error = train(
            network,
            trained["ldl"] if method in ("tf-kd", "gated-kd") else None,
            loaders,
            epochs,
            1e-4,
            partial(loss, method, last, epochs),
            lambda logits, ages: (predicted(logits) - ages).abs().mean().item(),
        )
        if method == "ldl":
            trained[method] = network
        print(method, error)


if __name__ == "__main__":
    main(*sys.argv[1:])
