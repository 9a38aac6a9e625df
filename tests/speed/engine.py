"""A comparison on kdbench's loop without its runner, for a machine with only torch and pydantic."""

import json
import sys
import tempfile
import time
from pathlib import Path

import torch

from kdbench.backbones import cnn_lstm, deepbrainnet, densenet, resnet, sfcn
from kdbench.methods import cross_entropy, gated_kd, kdtt, ldl, mll, ps_kd, regression, tf_kd
from kdbench.metrics import AUC, MAE
from kdbench.training.batches import Stream, each_input
from kdbench.training.devices import ready_device
from kdbench.training.loop import Trainer, Training
from kdbench.training.recipe import Recipe
from kdbench.training.teachers import Replay
from kdbench_suites.brain_age.settings import Augmentation, Data
from kdbench_suites.brain_age.volumes import Volumes
from kdbench_suites.seizure.batches import Spectrograms, WindowList
from kdbench_suites.seizure.frames import FRAMES_PER_SECOND, frequencies

BACKBONES = {
    kind.name: kind
    for kind in (
        sfcn.SFCN,
        sfcn.SlimSFCN,
        resnet.ResNet18,
        resnet.ResNet50,
        densenet.DenseNet121,
        deepbrainnet.DeepBrainNet,
        cnn_lstm.ConvolutionalLSTM,
    )
}


def brain_age(case, device):
    """The parts, the metric, and each method with its coder and role. The teacher is the first."""
    parts = {
        name: Volumes(*zip(*scans, strict=True), Data(), Augmentation(), device)
        for name, scans in case["parts"].items()
    }
    base = ldl.LabelDistributionLearning()
    alone = [base, regression.Regression(), mll.MultiLabelLearning()]
    jobs = [(method, method, "") for method in alone]
    jobs += [(ps_kd.ProgressiveSelfDistillation(), base, "")]
    students = tf_kd.TeacherFreeDistillation(), gated_kd.GatedDistillation()
    return (
        parts | {"pairs": parts["train"]},
        MAE,
        jobs + [(one, base, "student") for one in students],
    )


def seizure(case, device):
    parts = {}
    for name, windows in case["parts"].items():
        files, seconds, targets = zip(*windows, strict=True)
        firsts = [FRAMES_PER_SECOND * second for second in seconds]
        parts[name] = Spectrograms(
            WindowList(files, firsts, seconds, targets, frequencies(60)), device
        )
    base = cross_entropy.CrossEntropy()
    students = kdtt.KullbackLeiblerThroughTime(), kdtt.SquaredErrorThroughTime()
    jobs = [(base, base, "detector "), (base, base, "")]
    return parts, AUC, jobs + [(one, base, "student") for one in students]


def main(file, mode="eager"):
    case, device = json.loads(Path(file).read_text()), ready_device("", 1)
    parts, metric, jobs = (seizure if case["backbone"] == "cnn-lstm" else brain_age)(case, device)
    recipe = Recipe(epochs=case["epochs"], batch_size=case["batch_size"], compile=mode != "eager")
    rates = []
    with tempfile.TemporaryDirectory() as folder:
        replay = Replay.for_part(Path(folder), parts["pairs"])
        for number, (method, coder, role) in enumerate(jobs):
            student, prefix = role == "student", role.removeprefix("student")
            train, validation, test = (parts[prefix + n] for n in ("train", "validation", "test"))
            stream, ends = Stream("0", 0, student), []
            training = Training(method, coder, BACKBONES[case["backbone"]], recipe, stream, metric)
            trainer = Trainer(training, train, validation, replay if student else None)
            trainer.run(Path(folder, "none"), lambda _, ends=ends: ends.append(time.perf_counter()))
            trainer.network.load(trainer.progress.weights)
            trainer.network.outputs(each_input(test, recipe.batch_size)).logits.cpu()
            if not number:
                theirs = Stream("0", 0, student=True)
                replay.record(trainer.network, parts["pairs"], theirs, recipe, lambda epoch: None)
            rates.append(len(train.order(torch.Generator())) / (ends[-1] - ends[-2]))
    print(f"{sum(rates) / len(rates):.0f} samples a second in a last epoch, with its validation")


if __name__ == "__main__":
    main(*sys.argv[1:])
