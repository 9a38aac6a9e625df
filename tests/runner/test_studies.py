"""The logic of a search, on made-up learning curves that end in any order."""

import itertools
import math
import random
from dataclasses import replace

import pytest
from hypothesis import given, settings, strategies as st

from kdbench.errors import UserError
from kdbench.files import write_json
from kdbench.runner.board import Board
from kdbench.runner.executors.pool import Pool
from kdbench.runner.problems import Problem
from kdbench.runner.rows import rows_of
from kdbench.runner.schedule import Schedule
from kdbench.runner.search.space import space_of
from kdbench.runner.search.tuner import Tuner
from kdbench.runner.steps import Teach
from kdbench.runner.suite import load_suite
from kdbench.runner.workspace import Workspace
from support import plan_for

BEST = {"learning_rate": 1e-3, "temperature": 5, "distill_weight": 0.4, "hint_weight": 0.2}
DIVERGING_RATE = 0.012


def error_of(params):
    return sum(math.log(params[name] / BEST[name]) ** 2 for name in BEST if name in params)


class Scripted(Pool):
    """Writes the files that a training would, and ends its work in a shuffled order."""

    description = "a script"

    def __init__(self, size, seed, broken=lambda step: False):
        self.size, self.chance, self.broken = size, random.Random(seed), broken
        self.work, self.steps = {}, []

    def __exit__(self, *error):
        pass

    @property
    def busy(self):
        return len(self.work)

    def start(self, name, work):
        self.work[name] = work.step

    def finished(self, timeout=None):
        name = self.chance.choice(sorted(self.work))
        return [(name, self._do(self.work.pop(name)))]

    def _do(self, step):
        self.steps.append(step)
        if isinstance(step, Teach):
            return None
        if self.broken(step):
            return Problem(kind="error", cause="broken")
        if step.job.recipe.learning_rate > DIVERGING_RATE:
            return Problem(kind="diverged", cause="diverged")
        history = [
            {"validation_mae": error_of(step.job.row.params) + 1 / epoch, "validation_loss": 1}
            for epoch in range(1, step.last_epoch + 1)
        ]
        whole = step.last_epoch == step.job.recipe.epochs
        write_json(
            step.files.record if whole else step.files.paused,
            step.record.model_dump() | {"history": history},
        )
        step.files.checkpoint.unlink(missing_ok=True)
        (step.files.weights if whole else step.files.checkpoint).touch()
        return None


@pytest.fixture(scope="module")
def tune(brains, tmp_path_factory):
    prepared = plan_for("brain-age-demo", brains, tmp_path_factory.mktemp("prepared"), folds=0)

    def tune(trials, methods="regression", pool=None, workspace=None, **more):
        values = {"search.trials": trials, "methods": methods, **more}
        suite, pool = load_suite("brain-age-demo", values), pool or Scripted(3, 0)
        space = Workspace.at(workspace or tmp_path_factory.mktemp("study"))
        plan = replace(prepared, suite=suite, rows=rows_of(suite), workspace=space)
        tuner = Tuner(plan, lambda study: study.save())
        tuner.start()
        Schedule(tuner.graph, pool, Board(space, "", 1)).run(tuner.ended)
        return tuner

    return tune


def outcome(tuner):
    return {
        key[0]: [(trial.params, trial.state, trial.marks) for trial in trials]
        for key, trials in tuner.trials().items()
    }


def study_of(tuner, method):
    return tuner.studies[method, "sfcn-slim", "0"]


@settings(max_examples=8)
@given(
    sampler=st.sampled_from(["tpe", "random", "grid", "two-stage"]),
    workers=st.integers(2, 6),
    earlier=st.integers(1, 9),
)
def test_neither_timing_nor_a_raised_budget_changes_a_search(
    tune, tmp_path_factory, sampler, workers, earlier
):
    options = {"methods": "tf-kd", "search.sampler": sampler, "search.prune": True}
    workspace = tmp_path_factory.mktemp("continued")
    tune(earlier, pool=Scripted(workers, earlier), workspace=workspace, **options)
    continued = tune(10, pool=Scripted(workers, workers), workspace=workspace, **options)
    assert outcome(continued) == outcome(tune(10, pool=Scripted(1, 0), **options))


def test_every_method_gets_the_budget_and_starts_from_the_defaults(tune):
    tuner = tune(6, "mean-age,regression,mll,ps-kd,gated-kd")
    assert {key[0]: len(trials) for key, trials in tuner.trials().items()} == dict.fromkeys(
        ["regression", "mll", "ldl", "ps-kd", "gated-kd"], 6
    )
    for trials in tuner.trials().values():
        assert len({trial.params["learning_rate"] for trial in trials}) == 6
        assert trials[0].state == "complete"
    assert study_of(tuner, "gated-kd").trials[0].params == {
        "temperature": 10,
        "distill_weight": 0.8,
        "hint_weight": 0.8,
        "learning_rate": 3e-3,
    }


def test_students_learn_from_the_tuned_teacher(tune):
    pool = Scripted(2, 0)
    tuner = tune(8, "gated-kd", pool)
    teacher = study_of(tuner, "ldl")
    assert teacher.winner is not teacher.trials[0]
    teachers = {step.job.teacher.id for step in pool.steps if step.job.teacher}
    assert teachers == {teacher.winner.job}


def test_pruning_follows_a_worked_example(tune):
    space = {"search.space.tf-kd.temperature": [25, 6, 20, 7, 4, 5], "search.prune": True}
    study = study_of(tune(7, "tf-kd", **space, **{"search.sampler": "two-stage"}), "tf-kd")
    # From best to worst they are 5, 6, 4, 7, 10, 20, 25, and the rungs are at 3 and 6 of 12 epochs.
    # 7 is second of five, where one goes on. 4 is second of six, and then second of three.
    trained = {trial.params["temperature"]: trial.marks[-1].epochs for trial in study.trials}
    assert trained == {10: 12, 25: 3, 6: 12, 20: 3, 7: 3, 4: 6, 5: 12}
    assert study.winner.params["temperature"] == 5


def test_a_trial_that_diverges_loses_and_the_search_goes_on(tune):
    study = study_of(tune(3, **{"search.space.regression.learning_rate": [1, 1e-3]}), "regression")
    states = {trial.params["learning_rate"]: trial.state for trial in study.trials}
    assert states == {3e-3: "complete", 1: "diverged", 1e-3: "complete"}


def test_tpe_ends_nearer_the_optimum_than_random_search(tune):
    late = {}
    for sampler in ("tpe", "random"):
        trials = study_of(tune(32, **{"search.sampler": sampler}), "regression").trials
        late[sampler] = sum(error_of(trial.params) for trial in trials[12:])
    assert late["tpe"] < late["random"] / 2


def test_the_two_stage_search_is_the_papers(tune):
    study = study_of(tune(22, "gated-kd", **{"search.sampler": "two-stage"}), "gated-kd")
    points = [tuple(trial.params.values()) for trial in study.trials]
    weights = (0.2, 0.4, 0.6, 0.8)
    assert points[:4] == [(tau, 0.8, 0.8, 3e-3) for tau in (10, 1, 5, 25)]
    assert points[4:20] == [(5, *pair, 3e-3) for pair in itertools.product(weights, weights)]
    assert sorted(points[20:]) == [(5, 0.4, 0.2, 6e-4), (5, 0.4, 0.2, 0.015)]
    assert "pruned" not in {trial.state for trial in study.trials}


@pytest.mark.parametrize("sampler", ["tpe", "random", "grid"])
def test_a_small_space_is_tried_once_over(tune, sampler):
    space = {"search.space.regression": {"learning_rate": [1e-3, 3e-3], "weight_decay": [0, 5e-5]}}
    study = study_of(tune(9, **space, **{"search.sampler": sampler}), "regression")
    assert len({tuple(trial.params.values()) for trial in study.trials}) == len(study.trials) == 4
    assert study.winner.params["learning_rate"] == 1e-3


def test_a_crash_spends_none_of_the_budget(tune, tmp_path):
    crashing = Scripted(2, 0, broken=lambda step: step.label.endswith("trial 2"))
    stuck = tune(6, "tf-kd", crashing, tmp_path)
    assert [cause.split()[:3] for cause in stuck.without_winner().values()] == [
        ["blocked", "after", "2"],
        ["blocked", "by", "the"],
    ]
    assert outcome(tune(6, "tf-kd", workspace=tmp_path)) == outcome(tune(6, "tf-kd"))


def test_only_the_winner_and_the_defaults_keep_their_weights(tune, tmp_path):
    tuner = tune(12, workspace=tmp_path)
    study = study_of(tuner, "regression")
    tuner.discard_losers(study)
    kept = {file.parent.name for file in tmp_path.glob("jobs/*/weights.safetensors")}
    assert kept == {study.trials[0].job, study.winner.job}
    assert not list(tmp_path.glob("jobs/*/checkpoint.pt"))


def test_what_a_suite_fixes_is_not_searched():
    suite = load_suite("brain-age-ablation")
    spaces = {row.name: set(space_of(suite, row)) for row in rows_of(suite) if row.backbone}
    assert spaces["gated-kd"] - spaces["gated-kd-no-hint"] == {"hint_weight"}


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"sigmas": [1]}, "Did you mean 'sigma'"),
        ({"sigma": [-1]}, "params.ldl.sigma = -1"),
        ({"sigma": {"low": 3, "high": 2}}, "low must be below high"),
        ({"sigma": {"low": 1, "hi": 2}}, "search.space.ldl.sigma.high"),
        ({"sigma": []}, "has no values"),
    ],
)
def test_a_bad_space_is_refused(tune, space, message):
    with pytest.raises(UserError, match=message):
        tune(2, "ldl", **{"search.space.ldl": space})
