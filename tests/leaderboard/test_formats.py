import html
import io
import json

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from PIL import Image
from rich.console import Console
from scipy import stats
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import kdbench
from kdbench.api.results import standings_of
from kdbench.cli.commands import app
from kdbench_leaderboard.figures.predictions import FALSE_POSITIVE_RATES, mean_roc
from kdbench_leaderboard.figures.training import importance_of
from made_up import AWKWARD, ages, bring, forecasts

FRAME = ages({"regression": 6, "good": 3} | dict.fromkeys(AWKWARD, 6), ("net", "other"))


@pytest.fixture(scope="module")
def found(workspace):
    bring(FRAME.assign(simulated=True), workspace, "grid")
    return standings_of("grid", workspace, "")


def printed(workspace, *words):
    words = [*words, "--workspace", str(workspace)]
    return CliRunner().invoke(app, words, catch_exceptions=False).stdout


def test_the_terminal_fits_80_columns_and_keeps_every_figure(found):
    text = found.text("table", Console(file=io.StringIO(), width=80))
    assert max(map(len, text.splitlines())) <= 80
    assert "…" not in text
    good = found.frame().iloc[0]
    figures = [f"{good.mae:.2f} ± {good.mae_sd:.2f}", f"to {good.difference_high:+.2f}"]
    titles = ["SIMULATED", "MAE on each backbone", "MAE for each site", "unverified"]
    assert all(part in text for part in [*AWKWARD[:3], *figures, *titles])


def test_names_stay_text_in_csv_json_and_markdown(found):
    assert "'=1+1" in pd.read_csv(io.StringIO(found.text("csv")))["method"].tolist()
    rows = json.loads(found.text("json"))
    assert {row["method"] for row in rows} > set(AWKWARD)
    assert [row["p_value"] for row in rows[:2]] == found.frame()["p_value"][:2].tolist()
    rendered = MarkdownIt("commonmark").enable("table").render(found.text("markdown"))
    assert all(f">{html.escape(name)}</td>" in rendered for name in AWKWARD)


def test_the_page_names_no_patient(workspace, suite):
    aucs = {method: {"smith": 0.6, "jones": 0.7} for method in ("cross-entropy", "mine")}
    bring(forecasts(aucs), workspace, suite, "seizure")
    found = standings_of(suite, workspace, "")
    assert "smith" in found.text("table")
    page = found.text("html")
    assert "AUC for each case" in page
    assert not [text for text in ("smith", "jones", str(workspace)) if text in page]


def test_figures_are_saved_as_pdf_and_png(found, workspace, tmp_path):
    kdbench.leaderboard("grid", figures=tmp_path, output=tmp_path / "t.tex", workspace=workspace)
    assert Image.open(tmp_path / "grid-differences.png").width > 1000
    assert (tmp_path / "grid-predictions.pdf").read_bytes().startswith(b"%PDF")
    assert "\\toprule" in (tmp_path / "t.tex").read_text()


def test_the_roc_curve_encloses_scikit_learns_area():
    chance = np.random.default_rng(0)
    targets = chance.integers(2, size=400)
    scores = (targets + chance.normal(size=400)).round(0)
    curve = mean_roc(pd.DataFrame({"target": targets, "prediction": scores, "fold": 0, "seed": 0}))
    area = np.trapezoid(curve, FALSE_POSITIVE_RATES)
    assert area == pytest.approx(roc_auc_score(targets, scores), abs=0.002)


def test_importance_finds_the_parameter_that_counts():
    values = np.random.default_rng(0).uniform(1, 9, (40, 2))
    params = [json.dumps({"counts": a, "idle": b, "flag": bool(b > 5)}) for a, b in values]
    trials = pd.DataFrame({"params": params, "first_score": values[:, 0], "fold": [0, 1] * 20})
    assert importance_of(trials)["counts"] > 0.9


def test_published_figures_are_shown_and_never_ranked(found, workspace, tmp_path):
    alone = printed(tmp_path, "leaderboard", "--published")
    assert all(text in alone for text in ("2.129 ± 0.026", "0.72 ± 0.02", "on their data"))
    assert max(map(len, alone.splitlines())) <= 80
    both = kdbench.leaderboard("grid", published=True, workspace=workspace)
    theirs = both[both["origin"].str.contains("Yang")]
    assert (len(theirs), theirs["mae"].min(), theirs["rank"].count()) == (90, 1.009, 0)
    assert both["rank"].dropna().tolist() == found.frame()["rank"].tolist()


def test_a_duel_agrees_with_the_leaderboard_and_with_scipy(found, workspace):
    duel = kdbench.compare("good", "regression", suite="grid", workspace=workspace)
    assert duel["name"].tolist() == ["net", "other", "north", "south", ""]
    own = found.frame().query("method == 'good'").sort_values("backbone")
    for ours, theirs in (("score_a", "mae"), ("p_holm", "p_holm"), ("difference_low",) * 2):
        assert duel[ours][:2].tolist() == pytest.approx(own[theirs].tolist())
    errors = FRAME.assign(error=(FRAME["prediction"] - FRAME["target"]).abs())
    for line, chosen in ((3, errors.query("site == 'south'")), (4, errors)):
        people = chosen.pivot_table("error", "group", "method")
        expected = stats.wilcoxon(people["good"], people["regression"]).pvalue
        assert duel["p_value"][line] == pytest.approx(expected)
    assert duel["p_holm"][4] == pytest.approx(5 * duel["p_value"][4])


@pytest.mark.parametrize(
    ("a", "b", "sentence"),
    [
        ("good", "regression", "good is better than regression: its MAE is lower by 2."),
        ("regression", "good", "regression is worse than good: its MAE is higher by 2."),
        ("=1+1", "regression", "it is unclear whether =1+1 beats regression"),
    ],
)
def test_a_duel_ends_in_one_sentence(found, workspace, a, b, sentence):
    last = " ".join(printed(workspace, "compare", a, b).rpartition("\n\n")[2].split())
    assert last.startswith(f"On the simulated test data of grid, {sentence}")
