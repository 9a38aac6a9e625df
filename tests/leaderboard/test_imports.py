import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import mean_absolute_error, roc_auc_score

import kdbench
from kdbench.api.results import store_of
from kdbench.errors import UserError
from kdbench_leaderboard.published import papers
from made_up import AWKWARD, ages, bring, forecasts
from support import in_process, runs_of


def test_figures_equal_scipys_with_ties_repeated_scans_and_a_twin(workspace, suite, board):
    frame = ages({"regression": 6, "good": 4}, seeds=[0, 1]).round(0)
    twin = frame[frame["method"] == "regression"].assign(method="twin")
    bring(pd.concat([frame, twin]), workspace, suite)
    table, good = board(), frame[frame["method"] == "good"]
    jobs = [(job["target"], job["prediction"]) for _, job in good.groupby(["fold", "seed"])]
    for name, compute in {
        "mae": mean_absolute_error,
        "pcc": lambda age, predicted: stats.pearsonr(age, predicted).statistic,
        "cs": lambda age, predicted: 100 * np.mean(abs(age - predicted) <= 5),
        "slope": lambda age, predicted: stats.linregress(age, predicted - age).slope,
    }.items():
        folds = np.reshape([compute(*job) for job in jobs], (3, 2)).mean(axis=1)
        assert table.loc["good", [name, f"{name}_sd"]].tolist() == pytest.approx(
            [folds.mean(), folds.std(ddof=1)]
        )
    errors = (frame["prediction"] - frame["target"]).abs()
    by_person = errors.groupby([frame["method"], frame["group"]]).mean()
    differences = by_person["good"] - by_person["regression"]
    assert differences.abs().duplicated().any()
    p_value = stats.wilcoxon(differences[differences != 0]).pvalue
    assert table.loc["good", ["p_value", "p_holm"]].tolist() == pytest.approx(
        [p_value, 2 * p_value]
    )
    assert table.loc["twin", ["p_value", "difference", "verdict"]].tolist() == [1, 0, "unclear"]
    assert set(table["origin"]) == {"imported, unverified"}


def test_the_published_seizure_table_is_not_significant(workspace, suite, board):
    published = papers("seizure")[0].table().query("case != ''")
    aucs = {
        method: dict(zip(own["case"], own["auc"], strict=True))
        for method, own in published.groupby("method")
    }
    students = {name: aucs[name] for name in ("cross-entropy", "kdtt-mse", "kdtt-kl")}
    bring(forecasts(students), workspace, suite, "seizure")
    assert board()["p_value"].dropna().round(2).to_dict() == {"kdtt-mse": 0.22, "kdtt-kl": 0.41}
    assert board()["auc"].round(2).tolist() == [0.72, 0.69, 0.60]


def test_the_auc_with_ties_is_scikit_learns(workspace, suite, board):
    frame = forecasts({"cross-entropy": {"a": 0.5, "b": 0.8}}).round(1)
    bring(frame, workspace, suite, "seizure")
    own = [roc_auc_score(job["target"], job["prediction"]) for _, job in frame.groupby("fold")]
    assert board().loc["cross-entropy", "auc"] == pytest.approx(np.mean(own))


def test_importing_twice_changes_nothing(workspace, suite, board, capsys):
    first = ages({"regression": 6, "mine": 5})
    bring(first, workspace, suite)
    bring(ages({"mine": 1}), workspace, suite)
    assert capsys.readouterr().err.count("takes the place of an earlier import") == 1
    before, runs = board(), len(runs_of(store_of(workspace), "comparison"))
    bring(first, workspace, suite)
    pd.testing.assert_frame_equal(board(), before)
    assert len(runs_of(store_of(workspace), "comparison")) == runs
    assert before["versions"].to_dict() == {"mine": 2, "regression": 1}


def test_the_same_numbers_on_other_samples_are_a_new_import(workspace, suite, board):
    right = ages({"regression": 2}, seeds=[0]).sort_values("fold")
    muddled = right.groupby("fold")["prediction"].transform(lambda own: own.to_numpy()[::-1])
    bring(right.assign(prediction=muddled), workspace, suite)
    bring(right, workspace, suite)
    assert board().loc["regression", "mae"] < 2


def test_a_subject_in_several_folds_is_pointed_out(workspace, suite, board):
    bring(ages({"regression": 6}).assign(group="everyone"), workspace, suite)
    assert "subjects are tested in several folds" in board().loc["regression", "caveat"]


def test_two_versions_never_make_one_row(workspace, suite, board):
    bring(ages({"regression": 6, "mine": 9}), workspace, suite)
    bring(ages({"mine": 1}).query("fold == '0'").assign(caveat="It peeked."), workspace, suite)
    assert board().loc["mine", ["note", "caveat"]].tolist() == [
        "incomplete: 3 of 9 folds × seeds",
        "It peeked.",
    ]


def test_files_of_single_seeds_and_folds_add_up(workspace, suite, board):
    whole = ages({"regression": 6, "mine": 5}, seeds=[0, 1])
    bring(whole, workspace, f"{suite}-whole")
    *pieces, last = (piece for _, piece in whole.groupby(["fold", "seed"]))
    bring(pd.concat(pieces[:2]), workspace, suite)
    bring(pd.concat(pieces[2:]), workspace, suite)
    assert board()["rank"].isna().all()
    bring(last, workspace, suite)
    expected = kdbench.leaderboard(f"{suite}-whole", workspace=workspace)
    assert board()["p_value"].tolist() == pytest.approx(expected["p_value"].tolist(), nan_ok=True)


def changed(frame, column, value, sample="scan-3"):
    return frame.assign(**{column: frame[column].mask(frame["sample"] == sample, value)})


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda f: changed(f, "target", 19), "scan-3 has the target 19"),
        (lambda f: changed(f, "fold", "1"), "scan-3 is in fold 1, and here in fold 0"),
        (lambda f: changed(f, "sample", "other"), "1 of its samples, such as other, are not among"),
        (
            lambda f: f[f["sample"] != "scan-3"],
            "lacks 1 of the samples tested here, such as scan-3",
        ),
        (lambda f: f.iloc[1:], "with seed 0 predicts 20 of the 21 samples of fold 0"),
        (lambda f: pd.concat([f, f.iloc[:1]]), "Row 182 .* predicts scan-0 a second time"),
        (lambda f: changed(f, "prediction", np.inf), "Row 5 .* no finite number as its prediction"),
        (lambda f: changed(f, "group", ""), "Row 5 .* has no group"),
        (lambda f: f.assign(target=f["target"] + f["seed"]), "Row 62 .* and an earlier row"),
        (lambda f: f.assign(method="\x1b[2J"), "control character"),
        (lambda f: f.drop(columns="fold"), "no header row with the columns"),
        (lambda f: f.assign(format=2), "A newer kdbench"),
        (lambda f: f.assign(task="seizure"), "predictions of seizure"),
        (lambda f: f.assign(recipe_hash="r" + f["seed"].astype(str)), "more than one recipe_hash"),
    ],
)
def test_what_does_not_match_is_refused_with_the_cause(workspace, spoil, cause):
    bring(ages({"regression": 6}), workspace, "refusing")
    before = set(workspace.glob("comparisons/*"))
    with pytest.raises(UserError, match=cause):
        bring(spoil(ages({"mine": 3})), workspace, "refusing")
    assert set(workspace.glob("comparisons/*")) == before


def test_a_file_as_a_spreadsheet_saves_it(workspace, suite, tmp_path):
    frame = ages({"regression": 6, "none": 4}, seeds=[0]).round(6).assign(suite=suite)
    bring(frame, workspace, suite)
    text = frame.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "saved.csv").write_text(f"Our results\n\n{text};;;\n", "utf-16", newline="\r\n")
    frame.to_excel(tmp_path / "saved.xlsx", index=False)
    before = set(workspace.glob("comparisons/*"))
    for name in ("saved.csv", "saved.xlsx"):
        kdbench.import_predictions(tmp_path / name, "brain-age", workspace=workspace)
    assert set(workspace.glob("comparisons/*")) == before


def test_an_export_has_pseudonyms_and_comes_back_the_same(workspace, suite, board, tmp_path):
    bring(ages({"regression": 6} | dict.fromkeys(AWKWARD, 4)), workspace, suite)
    kdbench.export(tmp_path / "out.csv", suite=suite, workspace=workspace)
    text = (tmp_path / "out.csv").read_text()
    assert ("scan-" in text, "person-" in text, ",'=1+1," in text) == (False, False, True)
    kdbench.import_predictions(tmp_path / "out.csv", "brain-age", workspace=tmp_path / "other")
    theirs = kdbench.leaderboard(workspace=tmp_path / "other").set_index("method")
    pd.testing.assert_frame_equal(theirs, board())
    assert "scan-0" in set(
        kdbench.export(suite=suite, identified=True, workspace=workspace)["sample"]
    )


@pytest.mark.parametrize("import_first", [True, False])
def test_my_method_against_a_colleagues_baselines(colleague, brains, tmp_path, import_first):
    export, expected, empty = colleague
    mine, data = (
        shutil.copytree(empty, tmp_path / "mine"),
        shutil.copytree(brains.parent, tmp_path / "data"),
    )
    actions = [
        lambda: kdbench.import_predictions(export, "brain-age", workspace=mine),
        lambda: train(data / brains.name, mine, "ridge"),
    ]
    for action in actions if import_first else reversed(actions):
        action()
    table = kdbench.leaderboard(workspace=mine).set_index("method")
    assert table["origin"].to_dict() == {"ridge": "trained", "regression": "imported"}
    pd.testing.assert_frame_equal(table[["mae", "p_value"]], expected[["mae", "p_value"]])

    bring(pd.read_csv(export).iloc[:, :9].assign(method="foreign"), mine, "brain-age-demo")
    kdbench.export(tmp_path / "all.csv", workspace=mine)
    kdbench.import_predictions(
        tmp_path / "all.csv", "brain-age", workspace=empty.with_name("third")
    )
    origins = kdbench.leaderboard(workspace=empty.with_name("third")).set_index("method")["origin"]
    assert origins[["ridge", "foreign"]].tolist() == ["imported", "imported, unverified"]

    train(brains, mine, "ridge", epochs=2)
    assert kdbench.leaderboard(workspace=mine)["method"].tolist() == ["ridge"]
    with pytest.raises(UserError, match="trained with another recipe"):
        kdbench.import_predictions(export, "brain-age", workspace=mine)


def train(data, workspace, methods, epochs=1):
    settings = {"training.epochs": epochs, "methods": methods}
    return in_process(kdbench.run, "brain-age-demo", data, settings=settings, workspace=workspace)


@pytest.fixture(scope="module")
def colleague(brains, tmp_path_factory):
    """Their export, the table that one workspace with both methods gives, and prepared scans."""
    folder = tmp_path_factory.mktemp("colleague")
    train(brains, folder / "work", "regression")
    kdbench.export(folder / "baselines.csv", workspace=folder / "work")
    both = train(brains, folder / "work", "ridge").set_index("method")
    shutil.copytree(folder / "work/prepared", folder / "empty/prepared")
    return folder / "baselines.csv", both, folder / "empty"
