"""Our parsers on mutated files: a result or a message, and never another error.

`pytest --hypothesis-profile thorough` tries a hundred times as many.
"""

import math
from contextlib import suppress
from datetime import datetime

import nibabel as nib
import numpy as np
import pytest
from hypothesis import example, given, strategies as st

from eeg import hollow_edf
from kdbench.cells import parse_number, parse_times
from kdbench.cli.options import settings_from
from kdbench.errors import UnusableFile, UserError
from kdbench.registry import lookup
from kdbench.runner.rows import rows_of
from kdbench.runner.suite import load_suite
from kdbench_leaderboard.imports.reading import read_predictions
from kdbench_suites.brain_age.scans import read_header, read_scan
from kdbench_suites.seizure import recordings

TOKENS = [
    *"\0\n\r\t\"',;|.-=[]{}/\\é０²",
    *("", "nan", "inf", "-1", "0", "1e999", "9" * 30, "n/a", "..", "true", "\ufeff", "x" * 300),
]
edits = st.lists(
    st.tuples(st.integers(0, 10**4), st.integers(0, 12), st.sampled_from(TOKENS)),
    min_size=1,
    max_size=3,
)
TEXTS = {
    ("brain-age", "t.csv"): "path,age,subject,site,fold\na.nii,40,x,A,0\nb.nii,51.5,y,B,1\n",
    ("brain-age", "IXI.csv"): "IXI_ID,AGE\n2,35.8\n12,38.7\n",
    ("brain-age", "participants.tsv"): "participant_id\tage\tgroup\nsub-1\t20-25\tcontrol\n",
    ("brain-age", "participants.json"): '{"age": {"Units": "months"}}',
    ("brain-age", "sub-1/sub-1_sessions.tsv"): "session_id\tacq_time\tage\nses-1\t2020-01-02\t30\n",
    ("brain-age", "Ulm/Ulm_demographics.txt"): "sub001\t22\tm\nsub002\t31.5\tf\n",
    ("seizure", "t.csv"): "case,path,onset,end,start\np,chb01_01.edf,5,20,2024-03-25 21:00:00\n",
    ("seizure", "chb01-summary.txt"): (
        "File Name: chb01_01.edf\nNumber of Seizures in File: 1\n"
        "Seizure Start Time: 5 seconds\nSeizure End Time: 20 seconds\n"
    ),
    ("seizure", "sub-1/eeg/sub-1_events.tsv"): (
        "onset\tduration\teventType\tdateTime\n5\t15\tsz\t2020-01-01 00:00:00\n"
    ),
    ("seizure", "sub-1/sub-1_scans.tsv"): (
        "filename\tacq_time\neeg/sub-1_eeg.edf\t2020-01-01T00:00:00Z\n"
    ),
}
# What has to lie beside each, for its reader to be chosen.
BESIDE = {
    "IXI.csv": ["IXI002-Guys-0828-T1.nii"],
    "participants": ["sub-1/ses-1/anat/sub-1_ses-1_T1w.nii"],
    "sessions": ["sub-1/ses-1/anat/sub-1_ses-1_T1w.nii", "participants.tsv"],
    "participants.json": ["participants.tsv"],
    "Ulm": ["Ulm/sub001/anat/mprage_anonymized.nii.gz"],
    "t.csv": ["a.nii", "chb01_01.edf"],
    "summary": ["chb01_01.edf"],
    "events": ["sub-1/eeg/sub-1_eeg.edf"],
    "scans": ["sub-1/eeg/sub-1_eeg.edf"],
}


def mutated(content, changes):
    for position, length, token in changes:
        position %= len(content) + 1
        content = content[:position] + token.encode() + content[position + length :]
    return content


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzing")


@pytest.fixture(scope="module", params=TEXTS, ids=" ".join)
def layout(request, tmp_path_factory):
    (suite, name), folder = request.param, tmp_path_factory.mktemp("layout") / "data"
    for other in (other for part, own in BESIDE.items() if part in name for other in own):
        (folder / other).parent.mkdir(parents=True, exist_ok=True)
        if other.endswith(".edf"):
            hollow_edf(folder / other, 0, 60)
        elif other.endswith(".tsv"):
            (folder / other).write_text("participant_id\tage\nsub-1\t300\n")
        else:
            nib.save(nib.Nifti1Image(np.ones((8, 8, 8)), np.eye(4)), folder / other)
    task, text = load_suite(suite).task, TEXTS[request.param]
    (folder / name).write_text(text)
    assert len(task.inspect([folder]).table)
    return task, folder, name, text


@example(changes=[(28, 0, "x" * 300)])
@example(changes=[(10, 0, "x" * 300)])
@given(changes=edits)
def test_a_datasets_tables(layout, changes):
    task, folder, name, text = layout
    (folder / name).write_bytes(mutated(text.encode(), changes))
    with suppress(UserError):
        assert task.inspect([folder]).table["status"].str.len().all()


@given(changes=edits)
def test_an_import(folder, changes):
    text = (
        "suite,method,backbone,fold,seed,sample,group,target,prediction,params,format\n"
        's,m,b,0,0,a,a,40,41,"{""x"": 1}",1\ns,m,b,1,0,b,b,50,47.5,,1\n'
    )
    (folder / "in.csv").write_bytes(mutated(text.encode(), changes))
    with suppress(UserError):
        found = read_predictions(folder / "in.csv", lookup("task", "brain-age"), None)
        assert np.isfinite(found[["target", "prediction"]]).all(axis=None)


@given(changes=edits, assignment=edits)
def test_a_suite_file_and_an_assignment(folder, changes, assignment):
    text = (
        'task = "brain-age"\nmethods = ["ldl", "x"]\nbackbones = "sfcn"\nseeds = [0]\n'
        'training.epochs = 2\n[params.x]\nmethod = "tf-kd"\nbase = "mll"\nlearning_rate = 1\n'
    )
    for content, setting in ((changes, ()), ((), assignment)):
        (folder / "s.toml").write_bytes(mutated(text.encode(), content))
        with suppress(UserError):
            given = settings_from([mutated(b"params.x.base=ldl", setting).decode(errors="ignore")])
            assert rows_of(load_suite(folder / "s.toml", given))


@given(st.lists(st.sampled_from([*TOKENS, "2024", "03", "25", " ", ":", "1,5"])).map("".join))
def test_numbers_and_times(text):
    assert math.isfinite(parse_number(text) or 0)
    with suppress(UserError):
        assert len(parse_times([text, ""], "a column")) == 2


overwrites = st.lists(st.tuples(st.integers(0, 4863), st.sampled_from(TOKENS)), max_size=3)


def overwritten(path, size, changes):
    with path.open("r+b") as file:
        for position, token in changes:
            file.seek(position % size)
            file.write(token.encode())


@given(changes=overwrites, fixed_part=st.booleans())
def test_an_edf_header(folder, changes, fixed_part):
    hollow_edf(folder / "a.edf", datetime(2020, 1, 1), 4)
    overwritten(folder / "a.edf", 256 if fixed_part else 4864, changes)
    header = recordings.read_header(folder / "a.edf")
    assert header.problem or 0 <= header.seconds < math.inf


@given(changes=overwrites)
def test_a_nifti_header(folder, changes):
    nib.save(nib.Nifti1Image(np.eye(64).reshape(16, 16, 16), np.eye(4)), folder / "a.nii")
    overwritten(folder / "a.nii", 352, changes)
    with suppress(UnusableFile):
        read_header(folder / "a.nii")
        scan = read_scan(folder / "a.nii")
        assert np.isfinite(scan.voxels).all()
        assert np.isfinite(scan.axes).all()
