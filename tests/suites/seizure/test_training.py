"""Simulated EDF files through the real reader, the cache and the engine's steps."""

import shutil
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import kdbench
from eeg import EPOCH
from kdbench.api.running import request_for
from kdbench.errors import UserError
from kdbench.registry import lookup
from kdbench.runner.comparison import write_comparison
from kdbench.runner.rows import rows_of
from kdbench.runner.suite import load_suite
from kdbench.training.batches import Stream
from kdbench.training.teachers import Replay
from kdbench_suites.seizure.alarms import choose_threshold
from kdbench_suites.seizure.methods import Clock, logistic_regression
from kdbench_suites.seizure.simulator import simulate_patients, write_edf
from kdbench_suites.seizure.spectra import CachedSpectra
from support import plan_for, run_here

CPU = torch.device("cpu")
SETTINGS = {
    "training.epochs": 2,
    "methods": "band-power,detector,cross-entropy,kdtt-kl,kdtt-mse-onset,tf-kd,ps-kd",
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """One patient. The first seizure's recording is in two files, 7 s apart."""
    table = simulate_patients(tmp_path_factory.mktemp("eeg"), patients=1, days=3)
    whole = table.parent / "sim1/day-1-seizure.edf"
    records = np.fromfile(whole, "<i2", offset=256 * 19).reshape(-1, 18, 256)
    microvolts, noon = records.swapaxes(0, 1).reshape(18, -1) / 10, EPOCH + timedelta(hours=12)
    write_edf(whole.with_name("before.edf"), noon, microvolts[:, : 600 * 256])
    write_edf(whole, noon + timedelta(seconds=607), microvolts[:, 607 * 256 :])
    text = table.read_text().replace(
        "day-1-seizure.edf,sim1,1260,1300", "day-1-seizure.edf,sim1,653,693"
    )
    table.write_text(text + "sim1/before.edf,sim1,,\n")
    return table


@pytest.fixture(scope="module")
def plan(table, tmp_path_factory):
    return run_here(plan_for("seizure-demo", table, tmp_path_factory.mktemp("workspace"), SETTINGS))


def jobs(plan):
    return {cell.row.name: cell.job for cell in plan.cells}


def network_of(plan, job, device=CPU):
    return job.model(load_file(plan.workspace.job(job.id).weights)).network(device)


def test_the_teachers_logits_come_from_five_minutes_later_across_files(plan, table, tmp_path):
    student = jobs(plan)["kdtt-kl"]
    teacher = network_of(plan, student.teacher).eval()
    lesson = Replay(plan.workspace.replay(student.replay_id), False, CPU)(epoch=1)
    rows = {sample: row for row, sample in enumerate(student.train.samples["sample"])}

    def teacher_on(file, second):
        cached = CachedSpectra(table.parent / "sim1" / file, {file: file}, 60, tmp_path)
        cached.prepare()
        window = torch.tensor(np.load(cached.array)[2 * second : 2 * second + 59]).float()
        return teacher(window.transpose(0, 1)[None]).logits[0].detach()

    for own, later in {
        "before.edf@30": ("before.edf", 330),
        "before.edf@450": ("day-1-seizure.edf", 143),
    }.items():
        assert lesson.present[rows[f"sim1/{own}"]] == 1
        assert torch.allclose(lesson.logits[rows[f"sim1/{own}"]], teacher_on(*later), atol=1e-5)
        assert not torch.allclose(
            lesson.logits[rows[f"sim1/{own}"]], teacher_on(later[0], later[1] + 1), atol=1e-5
        )
    # Five minutes after this one, the recorder was between two files.
    assert lesson.present[rows["sim1/before.edf@300"]] == 0

    onset = Replay(plan.workspace.replay(jobs(plan)["kdtt-mse-onset"].replay_id), False, CPU)(
        epoch=1
    )
    assert torch.allclose(
        onset.logits[rows["sim1/before.edf@30"]], teacher_on("day-1-seizure.edf", 653), atol=1e-5
    )


def overwrite(path, first, last=None):
    """Replace those seconds with loud noise."""
    records = np.memmap(path, "<i2", "r+", offset=256 * 19).reshape(-1, 18, 256)
    records[first:last] = np.random.default_rng(0).integers(-9000, 9000, records[first:last].shape)
    records.flush()


def weights_after(plan, table, folder, change, methods):
    """Before and after, for one epoch, so that validation has no epoch to choose."""
    shutil.copytree(table.parent, folder / "data")
    shutil.copytree(plan.workspace.root / "prepared", folder / "workspace/prepared")
    found = []
    for _ in range(2):
        settings = {"training.epochs": 1, "methods": methods}
        again = run_here(
            plan_for(
                "seizure-demo",
                folder / "data" / table.name,
                folder / "workspace",
                settings,
                split="validation",
            )
        )
        found.append(
            {
                name: (job.id, again.workspace.job(job.id).weights.read_bytes())
                for name, job in jobs(again).items()
                if job.row.backbone
            }
        )
        change(folder / "data/sim1")
    assert all(found[0][name][0] != found[1][name][0] for name in found[0])
    return {name: found[0][name][1] == found[1][name][1] for name in found[0]}


def test_no_validation_or_test_sample_reaches_a_teacher_or_a_student(plan, table, tmp_path):
    def change(folder):
        fold = plan.folds[0]
        held = [
            part.samples["sample"]
            for view in (fold, fold.view("detection"))
            for part in (view.validation, view.test)
        ]
        for sample in set(pd.concat(held)):
            file, second = sample.removeprefix("sim1/").split("@")
            overwrite(folder / file, int(second), int(second) + 30)

    same = weights_after(plan, table, tmp_path, change, "detector,kdtt-kl,kdtt-mse-onset")
    assert same == {"detector": True, "kdtt-kl": True, "kdtt-mse-onset": True}


def test_no_student_sees_a_seizure(plan, table, tmp_path):
    def change(folder):
        for row in pd.read_csv(table).dropna().itertuples():
            overwrite(folder.parent / row.path, int(row.onset))

    same = weights_after(plan, table, tmp_path, change, "detector,cross-entropy")
    assert same == {"detector": False, "cross-entropy": True}


def test_a_prediction_is_the_same_whatever_else_is_in_its_batch(plan, device):
    network = network_of(plan, jobs(plan)["cross-entropy"], device)
    inputs = plan.folds[0].test.open(device).inputs(torch.arange(0, 60, 10, device=device))
    tolerance = 1e-5 if device == CPU else 5e-2
    for training in (False, True):
        network.train(training)
        alone = torch.cat([network(one[None]).logits for one in inputs])
        assert torch.allclose(network(inputs.flip(0)).logits.flip(0), alone, atol=tolerance)


def test_training_alone_is_balanced_and_sets_the_scaling(plan):
    train = plan.folds[0].train.open(CPU)
    counts = train.targets.long().bincount()
    drawn = torch.cat(Stream("a", 0, False).batches(train, 1, 8))
    assert counts[0] != counts[1]
    assert train.targets[drawn].long().bincount().tolist() == [counts.min()] * 2
    network, inputs = (
        network_of(plan, jobs(plan)["kdtt-kl"]),
        train.inputs(torch.arange(len(train))),
    )
    assert torch.allclose(network.centre[:, 0], inputs.mean(dim=(0, 2)), atol=1e-4)
    assert torch.allclose(network.spread[:, 0], inputs.std(dim=(0, 2), correction=0), atol=1e-3)


def test_the_backbone_has_the_papers_sizes():
    lstm = lookup("backbone", "cnn-lstm")((18, 59, 114)).lstm
    assert (lstm.input_size, lstm.hidden_size, lstm.num_layers) == (768, 320, 2)


def test_the_alarms_threshold_comes_from_validation_data_alone(plan):
    with plan.workspace.held():
        write_comparison(plan, {})
    stored = pd.read_parquet(plan.workspace.requested()[0] / "predictions.parquet")
    for _, own in stored.groupby("method"):
        expected = choose_threshold(own[own["part"] == "validation"])
        assert set(own["threshold"]) == {expected}


def test_the_leaderboard_scores_the_teacher_without_ranking_it(plan):
    with plan.workspace.held():
        write_comparison(plan, {})
    board = kdbench.leaderboard(workspace=plan.workspace.root).set_index("method")
    exported = kdbench.export(workspace=plan.workspace.root)
    for method, rows in exported.groupby("method"):
        assert board.loc[method, "auc"] == pytest.approx(
            roc_auc_score(rows["target"], rows["prediction"])
        )
    assert len(board) == 8
    assert board["simulated"].all()
    assert board.loc["detector", ["rank", "p_value", "warned"]].isna().all()
    assert board.loc["clock", "auc"] == 0.5
    assert (board.loc[["detector", "cross-entropy", "band-power"], "auc"] > 0.9).all()
    assert board.loc["band-power", ["seizures", "warned", "false_alarms_per_hour"]].tolist() == [
        1,
        1,
        0,
    ]


def test_the_clock_does_not_find_a_validation_window_among_those_it_knows(plan):
    train, validation = (part.open(CPU) for part in (plan.folds[0].train, plan.folds[0].validation))
    alone = Clock().predict(Clock().fit(train, train), validation)
    assert torch.equal(Clock().predict(Clock().fit(train, validation), validation), alone)


def test_the_logistic_regression_is_scikit_learns():
    chance = np.random.default_rng(0)
    inputs = chance.normal(size=(80, 5))
    targets = (inputs[:, 0] + chance.normal(size=80) > 1).astype(float)
    fitted = logistic_regression(torch.tensor(inputs), torch.tensor(targets), 0.1)
    expected = LogisticRegression(C=1 / (0.1 * 80), class_weight="balanced", tol=1e-9).fit(
        inputs, targets
    )
    assert fitted.tolist() == pytest.approx([*expected.coef_[0], *expected.intercept_], abs=1e-3)


@pytest.mark.parametrize(
    ("suite", "settings", "message"),
    [
        ("seizure", {"methods": "gated-kd"}, "needs numeric targets"),
        ("seizure", {"backbones": "sfcn"}, "needs volumes"),
        ("brain-age", {"methods": "kdtt-kl"}, "needs timelines"),
    ],
)
def test_what_does_not_suit_the_task_is_refused(suite, settings, message):
    with pytest.raises(UserError, match=message):
        rows_of(load_suite(suite, settings))


def test_predict_gives_the_stored_risk_along_a_recording(plan, table, tmp_path):
    with plan.workspace.held():
        write_comparison(plan, {})
    options = {"method": "kdtt-kl", "workspace": plan.workspace.root}
    stored = kdbench.export(identified=True, workspace=options["workspace"])
    stored = stored.query("method == 'kdtt-kl' and target == 0")
    tested = table.parent / stored["sample"].iloc[-1].partition("@")[0]
    (tmp_path / "empty.edf").touch()
    files = [tested, tested.with_name("before.edf"), tmp_path / "empty.edf"]
    risk = kdbench.predict(files, case="sim1", **options)
    own = risk[risk["status"] == "ok"].set_index("seconds")["prediction"]
    stored = stored[stored["sample"].str.contains(tested.name)]
    seconds = stored["sample"].str.rpartition("@")[2].astype(int)
    assert own[seconds].tolist() == pytest.approx(stored["prediction"].tolist(), abs=1e-5)
    assert risk["status"].str[:10].unique().tolist() == ["ok", "every mode", "unreadable"]
    with pytest.raises(UserError, match=r"Say whose empty\.edf is"):
        kdbench.predict(files[2], **options)


def test_forecasts_from_elsewhere_join_a_table_that_has_a_teacher(plan, tmp_path):
    with plan.workspace.held():
        write_comparison(plan, {})
    workspace = shutil.copytree(
        plan.workspace.root, tmp_path / "w", ignore=shutil.ignore_patterns("prepared")
    )
    exported = kdbench.export(tmp_path / "all.csv", workspace=workspace)
    assert "sim1" not in (tmp_path / "all.csv").read_text()
    foreign = exported.query("method == 'band-power'").iloc[:, :9].assign(method="foreign")
    foreign.to_csv(tmp_path / "foreign.csv", index=False)
    for name in ("foreign.csv", "all.csv"):
        kdbench.import_predictions(tmp_path / name, "seizure", workspace=workspace)
    aucs = kdbench.leaderboard(workspace=workspace).set_index("method")["auc"]
    assert (len(aucs), aucs["foreign"]) == (9, aucs["band-power"])


def test_a_shared_command_names_no_case():
    settings = {"data": {"cases": ["smith"], "mains_hz": 50}, "data.cases": "smith"}
    request = request_for("seizure", "/home/smith", settings, folds="smith")
    shared = request.command(lookup("task", "seizure").identifying)
    assert ("smith" in shared, "mains_hz" in shared) == (False, True)
