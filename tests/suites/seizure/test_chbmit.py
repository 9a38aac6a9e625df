"""The real timelines of all 24 cases, in the real layout, with no signal."""

import re
import shutil
from dataclasses import replace
from datetime import datetime
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from eeg import hollow_edf
from kdbench.metrics import area_under_roc
from kdbench.runner.suite import load_suite
from kdbench_suites.seizure.batches import Spectrograms
from kdbench_suites.seizure.cases import read_cases
from kdbench_suites.seizure.methods import Clock
from kdbench_suites.seizure.pairing import paired_windows
from kdbench_suites.seizure.preparation import assess
from kdbench_suites.seizure.recordings import Header
from kdbench_suites.seizure.settings import Data, Protocol
from kdbench_suites.seizure.windows import labelled_windows

PAPER = load_suite("seizure-paper").task


@pytest.fixture(scope="module")
def metadata(real_data):
    return real_data / "chbmit/metadata"


@pytest.fixture(scope="module")
def files(metadata):
    return pd.read_csv(metadata / "files.csv")


@pytest.fixture(scope="module")
def cases(metadata, files, tmp_path_factory):
    root = tmp_path_factory.mktemp("chbmit")
    for case, rows in files.groupby("case"):
        shutil.copytree(metadata / case, root / case, copy_function=shutil.copyfile).chmod(0o755)
        layouts, channels = {}, []
        summary = (root / case / f"{case}-summary.txt").read_text()
        for number, label, name in re.findall(
            r"Channel (\d+):[ \t]*(\S*)|File Name: (\S+)", summary
        ):
            channels = channels if name else [*channels[: int(number) - 1], label or "-"]
            layouts[name] = channels
        for row in rows.itertuples():
            start = datetime.fromisoformat(row.edf_header_start)
            hollow_edf(
                root / case / row.file, start, row.duration_s, layouts.get(row.file, channels)
            )
    return {case.name: case for case in read_cases([root], Data())}


def test_the_counts_are_the_published_ones(cases, metadata):
    table = pd.DataFrame(
        assess(case, Data(), Protocol()).row() for case in cases.values()
    ).set_index("case")
    truth = pd.read_csv(metadata / "eligibility.csv", index_col="case")
    assert (table["files"].sum(), table["seizures"].sum(), round(table["hours"].sum())) == (
        686,
        198,
        983,
    )
    assert (
        table["usable_seizures"].tolist()
        == truth["lead_35min_with_15min_preictal_recorded"].tolist()
    )
    assert table["interictal_hours"].tolist() == pytest.approx(
        truth["interictal_hours_4h_buffer"].tolist(), abs=0.05
    )
    assert (table["files_left_out"] == "").all()
    assert (
        table.loc[["chb12", "chb24"], "status"].str.startswith("too little interictal time").all()
    )
    usable = table["status"] == "ok"
    assert (usable.sum(), usable[PAPER.data.cases].sum()) == (14, 8)
    assert cases["chb21"].person == "chb01"


def test_every_seizure_lies_where_it_should(cases, metadata):
    for name, truth in pd.read_csv(metadata / "seizures.csv").groupby("case"):
        onsets = [seizure.onset for seizure in cases[name].timeline(Data()).seizures]
        assert onsets == sorted(truth["onset_s_from_case_start"])


def times_only(windows):
    part = Spectrograms.__new__(Spectrograms)
    part.windows = SimpleNamespace(times=windows["time"].tolist())
    part.targets = torch.tensor((windows["kind"] == "preictal").to_numpy(), dtype=torch.float32)
    return part


def clock_auc(split):
    train, validation, test = (
        times_only(split.of(part, "interictal", "preictal"))
        for part in ("train", "validation", "test")
    )
    predictions = Clock().predict(Clock().fit(train, validation), test)
    return area_under_roc(test.targets.numpy(), predictions.numpy())


def test_the_clock_beats_the_papers_split_and_not_a_prospective_one(cases):
    for protocol, eligible in {
        "per-class": 11,
        "leave-one-seizure-out": 11,
        "prospective": 8,
    }.items():
        splits = [
            assess(cases[name], Data(), Protocol(name=protocol)).splits for name in PAPER.data.cases
        ]
        scores = [np.mean(list(map(clock_auc, own))) for own in splits if own]
        assert len(scores) == eligible
        assert set(scores) == {0.5} if protocol == "prospective" else np.mean(scores) > 0.9


def test_at_five_minutes_no_preictal_window_is_paired_with_a_seizure(cases):
    for name in PAPER.data.cases:
        assessed = assess(cases[name], Data(), PAPER.protocol)
        pairs = paired_windows(assessed.timeline, assessed.splits[0], 300, onset=False)
        onsets = np.array([seizure.onset for seizure in assessed.timeline.seizures])
        preictal = pairs[pairs["kind"] == "preictal"]
        assert (preictal["time"] + 30 <= onsets[preictal["seizure"]]).all()
        assert pairs["present"].mean() > 0.95


@pytest.mark.parametrize("name", ["chb01", "chb03", "chb06", "chb23"])
def test_losing_any_file_with_a_seizure_makes_no_interictal_time(cases, name):
    def interictal(case):
        timeline = case.timeline(Data())
        windows = labelled_windows(timeline).query("kind == 'interictal'")
        return {timeline.recordings[at].name for at in windows["recording"].unique()}, len(windows)

    recordings, count = interictal(cases[name])
    for entry in filter(lambda entry: entry.seizures, cases[name].entries):
        headers = cases[name].headers | {entry.path: Header(problem="file not found")}
        left, fewer = interictal(replace(cases[name], headers=headers))
        assert left <= recordings
        assert count / 2 < fewer <= count


def test_the_same_case_in_bids_has_the_same_timeline(cases, files, real_data, tmp_path):
    shutil.copytree(
        real_data / "chbmit/bids-sidecars/sub-chb03",
        tmp_path / "sub-chb03",
        copy_function=shutil.copyfile,
    )
    for folder in (tmp_path / "sub-chb03", tmp_path / "sub-chb03/eeg"):
        folder.chmod(0o755)
    for row in files.query("case == 'chb03'").itertuples():
        hollow_edf(tmp_path / f"sub-chb03/eeg/{row.nemar_name}_eeg.edf", 0, row.duration_s)
    [case] = read_cases([tmp_path], Data())
    found, expected = case.timeline(Data()), cases["chb03"].timeline(Data())
    assert found.seizures == expected.seizures
    assert labelled_windows(found).equals(labelled_windows(expected))
