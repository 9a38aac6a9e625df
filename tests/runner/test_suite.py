import shlex

import pytest

from kdbench.api.running import request_for
from kdbench.cli.options import settings_from
from kdbench.errors import UserError
from kdbench.runner.rows import rows_of
from kdbench.runner.suite import built_in_suites, load_suite


def rows(suite, settings=None):
    return {(row.name, row.backbone_name): row for row in rows_of(load_suite(suite, settings))}


@pytest.mark.parametrize("name", built_in_suites())
def test_a_built_in_suite_has_its_baseline(name):
    assert load_suite(name).baseline in {method for method, _ in rows(name)}


@pytest.mark.parametrize("name", ["brain-age", "brain-age-ablation", "brain-age-regression"])
def test_the_papers_recipe(name):
    suite = load_suite(name)
    recipe, task = suite.recipe, suite.task
    assert (recipe.epochs, recipe.batch_size, recipe.weight_decay) == (300, 32, 5e-5)
    assert (task.data.voxel_mm, task.protocol.folds, len(suite.file.seeds)) == (2, 5, 3)
    assert task.augmentation.model_dump() == {
        "rotation_degrees": 10,
        "shift_mm": 10,
        "mirror": False,
        "interpolation": "linear",
    }


def test_the_temperature_depends_on_the_backbone_unless_it_is_set():
    found = rows("brain-age")
    assert len(found) == 6 * 5 + 2
    temperatures = {b: row.entrant.temperature for (m, b), row in found.items() if m == "gated-kd"}
    assert temperatures == {
        "resnet18": 10,
        "resnet50": 10,
        "densenet121": 25,
        "sfcn": 10,
        "deepbrainnet": 25,
    }
    changed = rows("brain-age", {"params.gated-kd.temperature": 5})
    assert changed["gated-kd", "densenet121"].entrant.temperature == 5


def test_teachers_are_the_suites_own_rows():
    found = rows("brain-age", {"params.ldl.sigma": 4})
    student = found["gated-kd", "sfcn"]
    assert student.teacher == found["ldl", "sfcn"]
    assert student.coder.sigma == found["ps-kd", "sfcn"].coder.sigma == 4
    variant = rows("brain-age-regression")["gated-kd-regression", "sfcn"]
    assert (variant.coder.name, variant.teacher.name) == ("regression", "regression")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"training.epocs": 3}, "Did you mean 'training.epochs'"),
        ({"trainig.epochs": 3}, "Did you mean 'training'"),
        ({"training.epochs": 0}, "training.epochs = 0"),
        ({"training.learning_rate": float("nan")}, "finite"),
        ({"methods": "gated_kd"}, "Did you mean 'gated-kd'"),
        ({"methods": ""}, "at least 1"),
        ({"backbones": "resnet-18"}, "Did you mean 'resnet18'"),
        ({"backbones": []}, "needs a backbone"),
        ({"params.gatedkd.gate": False}, "Did you mean 'gated-kd'"),
        ({"params.ldl.temperature": 3}, "params.ldl.temperature"),
        ({"params.tf-kd.base": "tf-kd"}, "cannot build on itself"),
        ({"params.tf-kd.base": "ridge"}, "trains no network"),
        ({"baseline": "regresion"}, "Did you mean 'regression'"),
        ({"task.name": "x"}, "has no keys"),
        ({"format": 2}, "Upgrade kdbench"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        rows("brain-age", settings)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_editors_save_it(encoding, tmp_path):
    text = 'task = "brain-age"\r\ndescription = "Zürich"\r\nmethods = ["ridge"]\r\n'
    (tmp_path / "mine.toml").write_bytes(text.encode(encoding))
    suite = load_suite(tmp_path / "mine.toml")
    assert (suite.name, suite.file.description) == ("mine", "Zürich")


def test_the_repeat_command_gives_back_the_settings(tmp_path):
    settings = {"description": "it's $(mine)", "params.a": {"method": "ldl"}, "training.epochs": 2}
    words = shlex.split(request_for("brain-age", tmp_path, settings | {"seeds": [0, 1]}).command())
    assert (
        settings_from([words[at + 1] for at, word in enumerate(words) if word == "--set"])
        == settings
    )
    assert words[-2:] == ["--seeds", "0,1"]
