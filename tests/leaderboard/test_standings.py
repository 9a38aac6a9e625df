"""Made-up predictions, published to a real MLflow store and read back as standings."""

import itertools

import pandas as pd
import pytest
from scipy import stats

from kdbench.errors import UserError
from kdbench.runner.workspace import Workspace
from kdbench.tracking.records import CellRecord, Comparison, Conditions, RowRecord
from made_up import ages, predictions_of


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
            cohort=suite,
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
        Workspace.at(workspace).store(comparison, {"predictions": pd.concat(frames)})
        Workspace.at(workspace).request(comparison)

    return publish


def test_rows_are_tested_on_their_own_backbone_against_any_baseline(publish, board):
    publish({"regression": 6, "good": 3, "same": 6}, backbones=("net", "other"))
    table = board().query("backbone == 'other'")
    good, base = (
        (f["prediction"] - f["target"]).abs().groupby(f["group"].values).mean()
        for f in (ages({"good": 3}, ["other"]), ages({"regression": 6}, ["other"]))
    )
    assert table.loc["good", "p_holm"] == pytest.approx(2 * stats.wilcoxon(good, base).pvalue)
    assert table["verdict"].to_dict() == {
        "good": "better",
        "regression": "baseline",
        "same": "unclear",
    }
    assert board(baseline="good").loc["regression", "verdict"].tolist() == ["worse", "worse"]


def test_each_look_at_the_test_data_is_counted(publish, board):
    publish({"regression": 6, "mine": 9})
    publish({"mine": 8}, split="validation")
    publish({"mine": 7}, recipe="b")
    publish({"mine": 6}, seeds=[0, 1])
    assert board()["versions"].to_dict() == {"regression": 1, "mine": 3}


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
