"""The built wheel, away from the checkout, with every write and connection traced."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import KDBENCH, program

ROOT = Path(__file__).parents[2]
CALLS = "openat,connect,bind,sendto"
# The system's own, and the locks between workers.
NO_FILES = ("/dev/", "/proc/")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder, ROOT]
    subprocess.run(pip, check=True)
    return folder


def test_the_wheel_holds_every_file_of_the_source(installed):
    def files(package):
        found = (path for path in package.rglob("*") if "__pycache__" not in path.parts)
        return {path.relative_to(package) for path in found if path.is_file()}

    packages = list(ROOT.glob("[!.]*/kdbench*/py.typed"))
    assert len(packages) == 3
    for package in (marker.parent for marker in packages):
        assert files(installed / package.name) == files(package)


def test_it_writes_only_to_the_workspace_and_uses_no_network(installed, brains, tmp_path):
    home, work, trace = tmp_path / "home", tmp_path / "work", tmp_path / "trace"
    for folder in (home, work):
        folder.mkdir()
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "TMPDIR": str(home),
        "PYTHONPATH": str(installed),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    data = shutil.copytree(brains.parent, tmp_path / "data") / brains.name
    run = f"run brain-age-demo --data {data} --methods ldl --folds 0 --set training.epochs=1"
    strace = [program("strace"), "-f", "--seccomp-bpf", "-qq", "-A", "-o", trace]
    for line in (
        f"{run} --trials 2",
        "leaderboard --output results.html",
        f"predict --method ldl {data}",
        "new mine",
        "check mine.py",
    ):
        traced = [*strace, "-e", f"trace={CALLS}", *KDBENCH, *line.split()]
        subprocess.run(traced, cwd=work, env=environment, check=True, capture_output=True)
        assert not list(home.iterdir()), line
        calls = trace.read_text()
        written = re.findall(r'"([^"]*)", O_(?:WRONLY|RDWR)', calls)
        written = [str(work / path) for path in written]
        # `check` has no workspace, and works in a temporary folder.
        allowed = (*NO_FILES, str(work), *([str(home)] if line.startswith("check") else []))
        outside = {path for path in written if not path.startswith(allowed)}
        # To find the temporary folder, Python writes four bytes to it.
        assert all(re.fullmatch(rf"{re.escape(str(home))}/\w{{8}}", path) for path in outside), line
    assert str(installed / "kdbench/runner") in calls
    assert str(work / "kdbench-workspace/jobs") in "".join(written)
    assert not re.search(r"(connect|sendto)\(.*AF_INET", calls)
    assert all('"::1"' in call for call in re.findall(r"bind\(.*AF_INET.*", calls))
