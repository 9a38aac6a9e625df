import io
import os
import subprocess

import pandas as pd

import kdbench
from kdbench.api.results import store_of
from support import KDBENCH, command, runs_of, wait_until

PASSWORD = "s3cret-w0rd"


def test_a_server_that_stops_misses_nothing(mlflow_server, brains, tmp_path):
    (port, running), workspace, log = mlflow_server, tmp_path / "work", tmp_path / "run.log"
    uri = f"http://ada:{PASSWORD}@127.0.0.1:{port}"
    words = ["run", "brain-age-demo", "--data", brains, "--workspace", workspace, "--trials", 2]
    words += ["--methods", "regression,ldl", "--set", "protocol.folds=2", "--workers", 1]
    with running(), log.open("w") as file:
        process = subprocess.Popen(
            [*KDBENCH, *map(str, words)],
            env=os.environ | {"MLFLOW_TRACKING_URI": uri},
            stdout=file,
            stderr=file,
        )
        store = store_of(tmp_path / "none", uri)
        wait_until(lambda: runs_of(store, "trial"))
    assert process.wait() == 0
    assert "cannot be used" in log.read_text()
    assert "brain-age-demo: test scores" in log.read_text()

    with running():
        assert not runs_of(store, "comparison")
        caught_up = command("leaderboard", "--workspace", workspace, "--tracking-uri", uri)
        assert caught_up.returncode == 0, caught_up.stderr
        runs = {kind: runs_of(store, kind) for kind in ("job", "study", "trial", "comparison")}
        # A colleague has the server, and no workspace.
        theirs = command("leaderboard", "--format", "csv", "--tracking-uri", uri, cwd=tmp_path)
    assert {kind: len(found) for kind, found in runs.items()} == {
        "job": 4,
        "study": 4,
        "trial": 8,
        "comparison": 1,
    }
    assert {run.info.status for found in runs.values() for run in found} == {"FINISHED"}
    board = pd.read_csv(io.StringIO(theirs.stdout))
    own = kdbench.leaderboard(workspace=workspace)
    pd.testing.assert_frame_equal(board[["mae", "p_value"]], own[["mae", "p_value"]])

    written = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert not any(PASSWORD.encode() in content for content in written)
    assert caught_up.stdout.startswith("brain-age-demo: test scores")
    assert PASSWORD not in caught_up.stdout + caught_up.stderr + repr(runs)

    shared = repr(runs) + "".join(
        pd.read_parquet(file).to_csv() if file.suffix == ".parquet" else file.read_text()
        for file in (tmp_path / "artifacts").rglob("*.*")
    )
    subjects = pd.read_csv(brains)["subject"]
    assert not [text for text in (*subjects, str(brains.parent), str(workspace)) if text in shared]
