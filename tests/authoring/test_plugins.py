import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest

import kdbench
from kdbench.api.results import store_of
from kdbench.fingerprints import fingerprint
from kdbench.plugins import load_plugins
from kdbench.runner.arrays import CrossValidation
from kdbench.runner.preparation import Preparation
from kdbench.runner.steps import Train
from support import command, in_process, plan_for, run_here, runs_of, steps_of

QUICK = {"training.epochs": 1}


def to_train(plan):
    return [step.job.row.name for step in steps_of(plan) if isinstance(step, Train)]


def test_a_new_method_is_short_and_passes_its_checks(tmp_path):
    file = kdbench.new("my-method", folder=tmp_path)
    assert (file.name, len(file.read_text().splitlines()) < 40) == ("my_method.py", True)
    assert "--split validation" in file.read_text()
    assert kdbench.check(file)["problem"].tolist() == [""] * 7
    for name, cause in (("my-method", "exists"), ("ldl", "built-in"), ("../x", "Use letters")):
        with pytest.raises(kdbench.UserError, match=cause):
            kdbench.new(name, folder=tmp_path)


def test_an_edit_retrains_only_that_method(brains, tmp_path):
    file, helper = kdbench.new("mine", folder=tmp_path), tmp_path / "my_helper.py"
    helper.write_text("SCALE = 1\n")
    # A version that was copied from a built-in must not hide an edit.
    text = file.read_text().replace('name = "mine"', 'name = "mine"\n    version = 1')
    file.write_text(f"import my_helper\n{text}".replace("* fading *", "* my_helper.SCALE *"))

    def plan():
        return plan_for("brain-age-demo", brains, tmp_path / "w", QUICK, folds=0, plugins=file)

    assert len(to_train(plan())) == 9
    assert to_train(run_here(plan())) == to_train(plan()) == []
    helper.write_text("SCALE = 2\n")
    assert to_train(plan()) == ["mine"]
    helper.write_text("SCALE = 1\n")
    file.write_text(file.read_text().replace("= 4.0", "= 5.0"))
    assert to_train(plan()) == ["mine"]


BACKBONE = """
import kdbench, torch

@kdbench.register
class Own(kdbench.Backbone):
    name, width = "own", 1

    def forward(self, volumes):
        return {scale} * volumes.flatten(1).std(dim=1, keepdim=True)
"""


def test_rows_on_an_edited_backbone_are_not_ranked_with_earlier_ones(brains, tmp_path):
    file, ours, theirs = tmp_path / "own.py", tmp_path / "ours", tmp_path / "theirs"

    def run(scale, methods, workspace):
        file.write_text(BACKBONE.format(scale=scale))
        options = {"settings": QUICK, "folds": 0, "plugins": file, "workspace": workspace}
        board = in_process(
            kdbench.run, "brain-age-demo", brains, methods=methods, backbones="own", **options
        )
        return set(board["method"])

    assert run(1, "mean-age,regression", ours) == {"mean-age", "regression"}
    kdbench.export(tmp_path / "first.csv", workspace=ours)
    assert run(2, "ldl", ours) == {"mean-age", "ldl"}
    kdbench.leaderboard(output=tmp_path / "board.md", workspace=ours)
    assert "had other code: regression on own" in (tmp_path / "board.md").read_text()
    assert run(1, "mll", ours) == {"mean-age", "regression", "mll"}

    kdbench.import_predictions(tmp_path / "first.csv", "brain-age", workspace=theirs)
    assert run(2, "ldl", theirs) == {"mean-age", "ldl"}
    assert run(1, "mll", theirs) == {"mean-age", "regression", "mll"}


CELL = """
import functools, torch, kdbench
SCALE = torch.tensor({scale})
clip = functools.partial(torch.clamp, max={limit})

def scaled(loss):
    return clip(SCALE * loss)

@kdbench.register
class Idea(kdbench.DerivedMethod):
    name = "idea"
    power: float = {power}
    _hidden = {hidden}

    def loss(self, step):
        return {{"label": scaled(super().loss(step)["label"]) + {added}}}
"""
VALUES = {"scale": 1.0, "power": 1, "added": 0, "limit": 9, "hidden": 0}


def run_cell(**changes):
    """As a notebook does: in __main__, from text that is in no file."""
    scope = {"__name__": "__main__"}
    exec(compile(CELL.format(**VALUES | changes), "<cell>", "exec"), scope)
    return scope["Idea"]


def test_a_notebooks_class_is_known_by_all_that_it_uses():
    changes = [{}, *({name: value + 1} for name, value in VALUES.items())]
    assert len({fingerprint(run_cell(**change)) for change in changes}) == 6
    assert fingerprint(run_cell()) == fingerprint(run_cell())


def test_a_notebooks_class_and_a_deleted_plugin_reach_another_process(brains, tmp_path, capsys):
    run_cell()
    file = kdbench.new("mine", folder=tmp_path)

    class Deleting(ProcessPoolExecutor):
        def submit(self, *arguments):
            file.unlink(missing_ok=True)
            return super().submit(*arguments)

    options = {"settings": QUICK, "folds": 0, "workspace": tmp_path / "w"}
    with Deleting(1, get_context("spawn")) as executor:
        board = kdbench.run(
            "brain-age-demo",
            brains,
            methods="idea,mine",
            plugins=file,
            executor=executor,
            **options,
        )
    assert sorted(board.dropna(subset="mae")["method"]) == ["idea", "mine"]
    in_process(kdbench.run, "brain-age-demo", brains, methods="idea", **options)
    assert "1 finished before, 0 to train" in capsys.readouterr().err


def test_copied_folders_keep_their_own_helpers(tmp_path):
    for weight in (1, 2):
        (folder := tmp_path / str(weight)).mkdir()
        (folder / "twin.py").write_text(f"WEIGHT = {weight}")
        file = kdbench.new(f"idea{weight}", folder=folder)
        file.write_text("import twin\n" + file.read_text().replace("0.5", "twin.WEIGHT"))
    assert [method().weight for method in load_plugins(sorted(tmp_path.glob("*/idea*")))] == [1, 2]


def test_any_term_is_logged_and_no_path_is_shared(brains, tmp_path):
    file = kdbench.new("mine", folder=tmp_path)
    text = file.read_text().replace('"distill"', '"kl(a, b) %"')
    file.write_text(text.replace("    weight:", '    start: str = ""\n    weight:'))
    settings = QUICK | {"params.mine.start": "/home/ada/w.pt", "methods": "mine"}
    uri = f"sqlite:///{tmp_path}/team.db"
    options = {"workspace": tmp_path / "w", "tracking_uri": uri}
    in_process(
        kdbench.run, "brain-age-demo", brains, settings=settings, folds=0, plugins=file, **options
    )
    runs = repr(runs_of(store_of(**options), "job"))
    assert "train_loss_kl_a_ b_ _" in runs
    options["tracking_uri"] = ""
    kdbench.leaderboard(output=tmp_path / "page.html", **options)
    for shared in (runs, (tmp_path / "page.html").read_text(), kdbench.export(**options).to_csv()):
        assert ("PATH/w.pt" in shared, "/home/ada" in shared) == (True, False)


def test_an_entry_point_loads_a_method(tmp_path, monkeypatch):
    kdbench.new("packaged", folder=tmp_path)
    info = tmp_path / "packaged-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: packaged\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[kdbench.methods]\npackaged = packaged\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    assert re.search(r"packaged +Distillation that fades", command("list").stdout)


def test_the_docs_third_task(tmp_path):
    page = (Path(__file__).parents[2] / "docs/extending.md").read_text()
    for name, language in (("tumours.py", "python"), ("tumours.toml", "toml")):
        (tmp_path / name).write_text(re.search(f"```{language}\n(.*?)```", page, re.S)[1])
    plugin, options = tmp_path / "tumours.py", {"workspace": tmp_path / "w"}
    assert not kdbench.check(plugin)["problem"].any()
    board = in_process(kdbench.run, tmp_path / "tumours.toml", plugins=plugin, **options)
    assert sorted(board["method"]) == ["cross-entropy", "ps-kd", "tf-kd"]
    assert (board["auc"] > 0.97).all()
    assert (board["n"] == 569).all()
    assert board["difference_low"].count() == 2
    # In a new process, where the plugin is the first to import torch.
    words = ["--plugin", "tumours.py", "--workspace", "w", "--output", "page.html"]
    assert command("leaderboard", *words, cwd=tmp_path).returncode == 0
    assert "ROC curves" in (tmp_path / "page.html").read_text()


TRIPLETS = """
import dataclasses, numpy as np, kdbench

@kdbench.register
class Triplets(kdbench.ArrayTask):
    name, traits, metrics = "triplets", {{"numeric targets"}}, (kdbench.MAE,)
    baseline = base = "regression"

    def load(self, sources):
        return kdbench.Arrays(np.eye(60), np.arange(60), groups=np.arange(60) // 3)

    def split(self, prepared):
        dataset = super().split(prepared)
        folds = [dataclasses.replace(fold, test=fold.{part}) for fold in dataset.folds]
        return dataclasses.replace(dataset, folds=folds)
"""


def test_a_task_of_arrays_keeps_its_groups_whole_and_check_finds_a_leak(tmp_path):
    (file := tmp_path / "triplets.py").write_text(TRIPLETS.format(part="test"))
    [task] = load_plugins([file])
    task = task(protocol=CrossValidation())
    for fold in task.split(task.prepare([], Preparation(tmp_path))).folds:
        for part in fold.parts.values():
            assert set(part.samples["group"].value_counts()) == {3}
    assert not kdbench.check(file)["problem"].any()
    file.write_text(TRIPLETS.format(part="validation"))
    assert "a group lies in two parts" in kdbench.check(file)["problem"].iloc[-1]


FAULTY = """import random, torch, kdbench
CALLS = []

@kdbench.register
class Faulty(kdbench.DerivedMethod):
    name = "faulty"

    def teacher(self):
        return self.base

    def loss(self, step):
        {}
"""
LABEL = "return {'label': step.label_loss()"


@pytest.mark.parametrize(
    ("body", "check", "message"),
    [
        ("return {'a': step.student.logit}", "shapes", "line 12: AttributeError"),
        ("return {'a': step.student.logits}", "shapes", r"line 11: .*'a' the shape \(8, 22\)"),
        ("return step.label_loss()", "shapes", "line 11: .*named tensors"),
        (LABEL + " + (0 * step.label_loss()).sqrt()}", "finite gradients", "not finite"),
        (LABEL + " * 0}", "finite gradients", "No gradient reaches"),
        (LABEL + ", 'kd': step.label_loss().detach()}", "finite gradients", "'kd' has no gradient"),
        ("return {'a': step.student.maps[0]}", "shapes", "set uses_maps = True"),
        (LABEL + "}\n    def observes(self): ...", "names", r"Did you mean observe\(\)"),
        (LABEL + "}\n    space = {'bass': [1]}", "names", "Did you mean 'base'"),
        (LABEL + " * -1}", "learns", "line 11: Its error on easy data"),
        (LABEL + " * (1 + random.random())}", "repeats", "Two runs with one seed differ"),
        (
            "vars(self)['n'] = vars(self).get('n', 0) + 1; " + LABEL + " * (1 + 1 / self.n)}",
            "resumes",
            "A resumed run differs",
        ),
        ("step.teacher.logits.div_(2); " + LABEL + "}", "teacher stays frozen", "in place"),
    ],
)
def test_check_finds_the_fault(tmp_path, body, check, message):
    (tmp_path / "faulty.py").write_text(FAULTY.format(body))
    *passed, last = kdbench.check(tmp_path / "faulty.py").itertuples()
    assert not any(found.problem for found in passed)
    assert last.check == check
    assert re.search(rf"faulty\.py, .*{message}", last.problem)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import kdbench\nclass (:", r"bad\.py, line 2: SyntaxError"),
        ("import kdbench\n\nimport nowhere", r"bad\.py, line 3: ModuleNotFoundError"),
        (
            FAULTY.replace("    name", "    use_maps = True\n    name"),
            "use_maps = True`. Is it misspelt",
        ),
        ("import kdbench", "registers nothing"),
        (FAULTY.replace("faulty", "ldl"), r"line 4: There is a built-in method 'ldl'"),
    ],
)
def test_a_file_that_does_not_load_is_one_message(tmp_path, text, message):
    (tmp_path / "bad.py").write_text(text)
    with pytest.raises(kdbench.UserError, match=message):
        kdbench.check(tmp_path / "bad.py")
