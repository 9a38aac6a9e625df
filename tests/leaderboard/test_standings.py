"""Made-up predictions, published to a real MLflow store and read back as standings."""

import io
import itertools
import time
import zlib

import numpy as np
import pandas as pd
import pytest
from kdbench_leaderboard.terminal import render
from rich.console import Console
from scipy import stats
from sklearn.metrics import mean_absolute_error

import kdbench
from kdbench import api
from kdbench.errors import UserError
from kdbench.files import write_json
from kdbench.runner.workspace import Workspace
from kdbench.spreadsheet import to_csv
from kdbench.tracking.records import CellRecord, Comparison, Conditions, RowRecord

# 60 scans of 40 subjects.
SUBJECTS = np.r_[0:40, 0:20]
SAMPLES = pd.DataFrame(
    {
        "sample": [f"scan-{number}" for number in range(60)],
        "group": [f"s{subject}" for subject in SUBJECTS],
        "target": np.random.default_rng(0).uniform(20, 80, 60),
        "site": np.where(SUBJECTS < 25, "north", "south"),
        "fold": (SUBJECTS % 3).astype(str),
    }
)


def predictions_of(method, backbone, spread, seeds):
    return pd.concat(
        SAMPLES.assign(
            prediction=SAMPLES["target"]
            + np.random.default_rng([zlib.crc32(f"{method}{backbone}".encode()), seed]).normal(
                0, spread, 60
            ),
            method=method,
            backbone=backbone,
            seed=seed,
        )
        for seed in seeds
    )


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    space = Workspace.at(tmp_path_factory.mktemp("workspace"))
    with space.held():
        return space.root


@pytest.fixture
def suite(request):
    return request.node.name


@pytest.fixture
def publish(workspace, suite):
    def publish(
        spreads, seeds=(0, 1, 2), recipe="a", backbones=("net",), split="test", lacking=None
    ):
        rows, frames = [], []
        for (method, spread), backbone in itertools.product(spreads.items(), backbones):
            cells = [
                CellRecord(
                    fold=fold,
                    seed=seed,
                    job="gone",
                    trained=done,
                    test="x" if done and split == "test" else None,
                )
                for fold, seed in itertools.product("012", seeds)
                for done in [(method, fold, seed) != lacking]
            ]
            rows.append(
                RowRecord(
                    method=method, backbone=backbone, variant=str(spread), params={}, cells=cells
                )
            )
            frames.append(predictions_of(method, backbone, spread, seeds).assign(part=split))
        comparison = Comparison(
            suite=suite,
            task="brain-age",
            baseline="regression",
            simulated=True,
            protocol="made up",
            caveat="",
            budget="no tuning",
            conditions=Conditions(data="d", split="s", recipe=recipe),
            split=split,
            folds=list("012"),
            seeds=list(seeds),
            command="",
            rows=rows,
        )
        folder = Workspace.at(workspace).comparisons / comparison.id
        write_json(folder / "comparison.json", comparison.model_dump())
        for name in ("predictions", "curves", "trials"):
            pd.concat(frames).to_parquet(folder / f"{name}.parquet")
        write_json(folder / "requested.json", time.time_ns())

    return publish


@pytest.fixture
def board(workspace, suite):
    return lambda **options: kdbench.leaderboard(suite, workspace=workspace, **options).set_index(
        "method"
    )


def test_every_figure_equals_scipys(publish, board):
    publish({"regression": 6, "good": 3, "same": 6}, backbones=("net", "other"))
    table = board().query("backbone == 'other'")
    good, base = (
        predictions_of(m, "other", s, (0, 1, 2)) for m, s in (("good", 3), ("regression", 6))
    )
    runs = [(run["target"], run["prediction"]) for _, run in good.groupby(["fold", "seed"])]
    for name, compute in {
        "mae": mean_absolute_error,
        "pcc": lambda age, predicted: stats.pearsonr(age, predicted).statistic,
        "cs": lambda age, predicted: 100 * np.mean(abs(age - predicted) <= 5),
        "slope": lambda age, predicted: stats.linregress(age, predicted - age).slope,
    }.items():
        folds = np.reshape([compute(*run) for run in runs], (3, 3)).mean(axis=1)
        assert table.loc["good", [name, f"{name}_sd"]].tolist() == pytest.approx(
            [folds.mean(), folds.std(ddof=1)]
        )
    errors = [
        (f["prediction"] - f["target"]).abs().groupby(f["group"].values).mean()
        for f in (good, base)
    ]
    p_value = stats.wilcoxon(*errors).pvalue
    assert table.loc["good", ["p_value", "p_holm"]].tolist() == pytest.approx(
        [p_value, 2 * p_value]
    )
    assert table["verdict"].to_dict() == {
        "good": "better",
        "regression": "baseline",
        "same": "unclear",
    }
    assert board(baseline="good").loc["regression", "verdict"].tolist() == ["worse", "worse"]


def test_one_seed_gives_no_verdict_and_says_why(publish, board):
    publish({"regression": 9, "good": 1}, seeds=[0])
    row = board().loc["good"]
    assert (row["verdict"], row["p_holm"] < 1e-5, row["note"][:8]) == ("unclear", True, "one seed")


def test_a_later_run_adds_its_rows_and_replaces_other_parameters(publish, board):
    publish({"regression": 6, "mine": 9})
    publish({"mine": 1})
    assert board()["mae"].to_dict() == pytest.approx({"mine": 0.8, "regression": 4.8}, rel=0.2)
    publish({"regression": 6, "mine": 9})
    assert board().loc["mine", "mae"] > 6


def test_another_recipe_never_shares_the_table(publish, board):
    publish({"regression": 6, "old": 5})
    publish({"new": 1}, recipe="b")
    assert board().index.tolist() == ["new"]
    assert board()["p_value"].isna().all()


def test_seeds_of_other_parameters_do_not_complete_a_row(publish, board):
    publish({"mine": 9}, seeds=[0])
    publish({"mine": 1}, seeds=[1])
    publish({"regression": 6}, seeds=[0, 1])
    assert board().loc["mine", "note"] == "incomplete: 3 of 6 folds × seeds"


def test_an_incomplete_row_is_not_ranked(publish, board):
    publish({"regression": 6, "lucky": 1}, lacking=("lucky", "1", 2))
    table = board()
    assert table.loc["lucky", ["rank", "mae", "p_value"]].isna().all()
    assert table.loc["regression", "rank"] == 1


def test_validation_runs_stay_off_the_test_table(publish, board):
    publish({"idea": 3}, split="validation")
    assert board(split="validation").index.tolist() == ["idea"]
    with pytest.raises(UserError, match="--split validation"):
        board()


def test_each_site_by_itself(publish, board):
    publish({"regression": 6}, seeds=[0])
    south = predictions_of("regression", "net", 6, [0]).query("site == 'south'")
    expected = (south["prediction"] - south["target"]).abs().groupby(south["fold"]).mean().mean()
    assert board(by="site").set_index("site").loc["south", ["mae", "n"]].tolist() == pytest.approx(
        [expected, 15]
    )


def test_names_stay_text(publish, workspace, suite):
    publish({"regression": 6, "=1+1": 3, "[bold]x[/b]": 4})
    [standings] = api.tables(suite, workspace)
    assert "'=1+1" in pd.read_csv(io.StringIO(to_csv(standings.table)))["method"].tolist()
    console = Console(file=io.StringIO(), width=80)
    console.print(render(standings))
    assert "[bold]x[/b]" in console.file.getvalue()
    assert "SIMULATED" in console.file.getvalue()
