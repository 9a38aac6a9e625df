"""Bad tables, suite files, plugins and imports: one line that names the cause, and no harm."""

import pytest

import kdbench
import made_up

SUITE = 'task = "brain-age"\nmethods = ["ldl"]\nbackbones = ["sfcn-slim"]\n'
HEADER = "suite,method,backbone,fold,seed,sample,group,target,prediction\n"
ROW = "s,m,b,0,0,a,a,40,41\n"
BINARY = bytes(range(256)) * 9


def refused(call, message):
    with pytest.raises(kdbench.UserError, match=message) as caught:
        call()
    assert "\n" not in str(caught.value)


def written(path, content):
    """A number stands for a hole of that many bytes."""
    with path.open("wb") as file:
        if isinstance(content, int):
            file.truncate(content)
        else:
            file.write(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    ("suite", "name", "content", "message"),
    [
        ("brain-age", "t.csv", "", "no header row"),
        ("brain-age", "t.csv", "path,age\n", "no rows"),
        ("brain-age", "t.csv", "path,aeg\na.nii,40", "columns 'path' and 'age'"),
        ("brain-age", "t.csv", BINARY, "not a text file|no header row|cannot be read"),
        ("brain-age", "t.csv", 10**10, "past the limit of 200 MB"),
        ("brain-age", "t.xlsx", b"PK\x03\x04" + BINARY, "cannot be read"),
        ("brain-age", "t.nii", BINARY, "is not a table"),
        ("brain-age", "t.csv", "path,onset,end\na.edf,1,2", "columns 'path' and 'age'"),
        ("seizure", "t.csv", "path,age\na.nii,40", "columns 'path' and 'onset'"),
        ("seizure", "t.csv", "path,onset\na.edf,1", "'end' or 'duration'"),
        ("seizure", "chb01-summary.txt", 10**10, "past the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_table(suite, name, content, message, tmp_path):
    file = written(tmp_path / name, content)
    refused(lambda: kdbench.inspect(suite, tmp_path if "summary" in name else file), message)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "'task' is missing"),
        (SUITE[:-9], "not valid TOML"),
        (BINARY, "not a text file|not valid TOML"),
        (10**10, "past the limit"),
        ("a = " + "[" * 5000, "not valid TOML"),
        (SUITE + "sedes = [0]", "Did you mean 'seeds'"),
        (SUITE + "[training]\nepoch = 3", "Did you mean 'training.epochs'"),
        (SUITE + "[params.ldl]\nsigam = 3", "Did you mean 'params.ldl.sigma'"),
        (SUITE.replace("ldl", "gated_kd"), "Did you mean 'gated-kd'"),
        (SUITE.replace("sfcn-slim", "ResNet-18"), "Did you mean 'resnet18'"),
        (SUITE.replace("brain-age", "brainage"), "Did you mean 'brain-age'"),
        (SUITE + '[protocol]\nname = "crossvalidation"', "'cross-validation'"),
        (SUITE + "[training]\nlearning_rate = nan", "finite"),
        (SUITE + "[training]\nbatch_size = 1", "batch_size = 1"),
        (SUITE + "training = 3", "training = 3"),
        (SUITE + "format = 2", "Upgrade kdbench"),
        (SUITE.replace("sfcn-slim", "cnn-lstm"), "does not suit"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_suite_file(content, message, brains, tmp_path):
    file = written(tmp_path / "suite.toml", content)
    refused(lambda: kdbench.run(file, brains, workspace=tmp_path / "w"), message)
    assert not (tmp_path / "w").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "registers nothing"),
        ("def loss(:", "line 1: SyntaxError"),
        (BINARY, "null bytes"),
        (10**10, "past the limit"),
        ("import no_such_module", "line 1: ModuleNotFoundError"),
        ("import sys\nsys.exit(0)", "line 2: SystemExit"),
        ("import kdbench\nkdbench.DerivedMetod", "Did you mean 'DerivedMethod'"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_plugin(content, message, brains, tmp_path):
    file = written(tmp_path / "mine.py", content)
    refused(lambda: kdbench.inspect("brain-age", brains, plugins=file), message)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("imports") / "w"
    made_up.bring(made_up.ages({"regression": 5}), workspace, "kept")
    return workspace


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header row"),
        (HEADER, "no rows"),
        (HEADER + ROW[:-6], "no finite number"),
        (HEADER + ROW.replace("41", "NaN"), "no finite number as its prediction"),
        (HEADER + ROW * 2, "a second time"),
        (HEADER + ROW.replace("0,0", "0,1e30"), "seed"),
        (HEADER + ROW.replace("41", "1e300"), "prediction"),
        (HEADER.replace("prediction", "predicton") + ROW, "no header row"),
        (HEADER + ROW.replace("s,", "kept,"), "kept"),
        (BINARY, "not a text file|no header row"),
        (10**10, "past the limit of 2 GB"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_an_import(content, message, workspace, tmp_path):
    file = written(tmp_path / "in.csv", content)
    refused(lambda: kdbench.import_predictions(file, "brain-age", workspace=workspace), message)
    assert len(list(workspace.glob("comparisons/*"))) == 1
