"""The manual's examples, as they are written, on simulated data and with the recipes cut short."""

import re
import shlex
import shutil
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nibabel as nib
import pytest
from typer.main import get_command
from typer.testing import CliRunner

import kdbench
from kdbench.cli.commands import app
from kdbench.runner import suite
from kdbench.runner.executors.placement import Placement
from kdbench.runner.executors.pool import Borrowed
from kdbench.runner.rows import rows_of
from kdbench.runner.search.space import space_of
from kdbench_suites.brain_age import task as brain_age
from kdbench_suites.brain_age.simulator import simulate_cohort
from kdbench_suites.seizure.simulator import simulate_patients

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "leaderboard/README.md", *sorted(ROOT.glob("docs/*.md"))]
# These need the network, a cluster or a browser. Their options are checked here, and other tests
# run them against servers of their own.
ONLY_PARSED = {"download", "ui", "--slurm"}
NOT_OURS = {"make", "pip", "source", "optuna-dashboard"}
SHORT = {
    "brain-age": {
        "data": {"preprocessed": True, "voxel_mm": 8, "crop_mm": 16},
        "protocol": {"folds": 2},
    },
    "seizure": {"protocol": {"interictal_hours": 0.75}},
}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """A folder with the files that the examples name, and a workspace with some results."""
    folder, whole = tmp_path_factory.mktemp("manual"), suite.suite_from

    def shortened(name, values):
        short = SHORT.get(values["task"], {}) | {"training": {"epochs": 1}}
        values |= {key: values.get(key, {}) | own for key, own in short.items()}
        values["search"] = values.get("search", {})
        values["search"] |= {"trials": 2} if values["search"].get("trials") else {}
        if values["task"] == "seizure":
            values["methods"] = "cross-entropy"
        return whole(name, values | {"seeds": [0]})

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as executor:
        patch.setattr(suite, "suite_from", shortened)
        patch.setattr(brain_age, "DEMO_SUBJECTS", 10)
        patch.setattr(Placement, "pool", lambda *given: Borrowed(executor, ["cpu"]))
        patch.delenv("KDBENCH_WORKSPACE", raising=False)
        scans = simulate_cohort(folder / "ixi", 10).read_text().replace("\nsim-", "\nixi/sim-")
        for name in ("scans.csv", "patients.csv"):
            (folder / name).write_text(scans)
        for name in ("new", "other"):
            nib.load(next(folder.glob("ixi/*.nii"))).to_filename(folder / f"{name}.nii.gz")
        table = simulate_patients(folder / "chbmit", patients=1, days=3)
        table.write_text(table.read_text().replace(",sim1,", ",chb01,"))
        shutil.copy(folder / "chbmit/sim1/day-1-quiet.edf", folder / "night.edf")
        for name, data in (("brain-age-small", "scans.csv"), ("seizure-small", "chbmit")):
            kdbench.run(name, folder / data, workspace=folder / "kdbench-workspace")
        yield folder


def run_line(line, variables):
    line = line.replace('"$(kdbench download chbmit)"', "chbmit")
    words = shlex.split(re.sub(r"\$(\w+)", lambda name: variables[name[1]], line), comments=True)
    if "=" in words[0]:
        variables.update([words[0].split("=")])
    elif words[0] not in NOT_OURS:
        assert words[0] == "kdbench"
        if ONLY_PARSED & set(words):
            get_command(app).commands[words[1]].make_context(words[1], words[2:])
        else:
            assert CliRunner().invoke(app, words[1:], catch_exceptions=False).exit_code == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_its_examples_run_and_its_links_lead_somewhere(page, prepared, tmp_path, monkeypatch):
    text, variables = page.read_text(), {}
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings]
    blocks = re.findall(r"(?:`([\w.]+)`:\n\n)?```(\w+)\n(.*?)```", text, re.DOTALL)
    if blocks:
        shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
        monkeypatch.chdir(tmp_path)
    for name, language, code in blocks:
        if name:
            Path(name).write_text(code)
        elif language == "sh":
            for line in code.splitlines():
                run_line(line, variables)
        elif language == "python":
            exec(code, {"__name__": "__main__"})
        elif language == "toml":
            least = {"task": "brain-age", "methods": "gated-kd", "backbones": "sfcn-slim"}
            loaded = suite.suite_from("example", least | tomllib.loads(code))
            assert all(space_of(loaded, row) for row in rows_of(loaded) if row.backbone)
        elif code.startswith("suite,"):
            Path("theirs.csv").write_text(code)
            kdbench.import_predictions("theirs.csv", "brain-age", suite="theirs")
        else:
            Path("own.csv").write_text(code)
            assert len(kdbench.inspect("seizure" if "onset" in code else "brain-age", "own.csv"))
