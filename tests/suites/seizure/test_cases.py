import os
from datetime import datetime

import pytest

import kdbench
from eeg import hollow_edf
from kdbench.errors import UserError
from kdbench_suites.seizure.readers.table import read_own_table
from kdbench_suites.seizure.simulator import CHANNELS

HOURS = "abcdefghij"
TABLE = "file,patient,onset,end\ne.edf,p1,3000,3060\n"


@pytest.fixture
def folder(tmp_path):
    """Ten hours in a row. With the seizure in the fifth, 0.83 + 1.15 hours are interictal."""
    for hour, name in enumerate(HOURS):
        hollow_edf(tmp_path / f"{name}.edf", 3600 * hour)
    return tmp_path


def inspect(folder, table=TABLE):
    if table:
        (folder / "seizures.csv").write_text(table)
    [row] = kdbench.inspect("seizure", folder).to_dict("records")
    return row


def with_starts(spelling):
    rows = [
        f"{name}.edf;{'3000;60' if name == 'e' else ';'};{datetime(2020, 3, 25, hour):{spelling}}"
        for hour, name in enumerate(HOURS)
    ]
    return "\n".join(["Path;Onset (s);Duration;Start", *rows])


def assert_intact(row):
    assert (row["files"], row["seizures"], row["usable_seizures"]) == (10, 1, 1)
    assert row["interictal_hours"] == pytest.approx((3000 + 4140) / 3600)


def test_recordings_without_a_row_have_no_seizure(folder):
    assert_intact(inspect(folder))


def test_another_patients_recording_is_not_adopted(tmp_path, capsys):
    for hour, name in enumerate(["p1_a", "p1_b", "p10_a"]):
        hollow_edf(tmp_path / f"{name}.edf", 3600 * hour)
    assert inspect(tmp_path, "file,patient,onset,end\np1_a.edf,p1,10,20\n")["files"] == 2
    assert "p10_a.edf: seizures.csv has no row for it" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (
            lambda path: os.truncate(path, 256 * 19 + 9216 * 100),
            "truncated: it holds 100 of its 3600",
        ),
        (
            lambda path: hollow_edf(path, 4 * 3600, channels=CHANNELS[:-1]),
            "missing channels: CZ-PZ",
        ),
    ],
)
def test_a_damaged_recording_is_named_and_its_seizure_still_counts(folder, damage, cause):
    damage(folder / "e.edf")
    row = inspect(folder)
    assert f"e.edf: {cause}" in row["files_left_out"]
    assert row["interictal_hours"] == pytest.approx((3000 + 4140) / 3600)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(os.remove, "file not found"), (lambda path: path.write_text("x"), "unreadable")],
)
def test_a_lost_recording_needs_its_start_from_the_table(folder, damage, cause):
    damage(folder / "e.edf")
    assert f"the seizures of e.edf cannot be placed ({cause}" in inspect(folder)["status"]
    assert inspect(folder, with_starts("%Y-%m-%d %H:%M"))["interictal_hours"] == pytest.approx(
        (3000 + 4140) / 3600
    )


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ("4000,4060", "lies outside its 3600 s"),
        ("3000,60", "no later than it begins"),
        ("14:50:00,14:51:00", "in seconds"),
    ],
)
def test_a_doubtful_seizure_spoils_all_the_time_that_it_could_lie_in(folder, times, cause):
    row = inspect(folder, TABLE.replace("3000,3060", times))
    assert cause in row["files_left_out"]
    assert row["usable_seizures"] == 0
    assert row["interictal_hours"] <= 1


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (lambda hour: 0, "clocks were all reset"),
        (lambda hour: datetime(1985, 1, 1, hour), "clocks were all reset"),
        (lambda hour: 3000 * hour, "the clocks of a.edf and b.edf overlap by 600 s"),
    ],
)
@pytest.mark.parametrize("spelling", ["%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p"])
def test_bad_clocks_are_named_unless_the_table_gives_starts(folder, start, cause, spelling):
    for hour, name in enumerate(HOURS):
        hollow_edf(folder / f"{name}.edf", start(hour))
    assert cause in inspect(folder)["status"]
    assert_intact(inspect(folder, with_starts(spelling)))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (with_starts("03/04/%Y %H:%M"), "the day or the month first"),
        (with_starts("%H:%M"), "not all dates with times"),
        ("path,onset\ne.edf,10\n", "needs a column 'end' or 'duration'"),
        (TABLE + "e.edf,p2,10,20\n", "more than one case or start"),
    ],
)
def test_an_ambiguous_table_is_refused(folder, table, message):
    with pytest.raises(UserError, match=message):
        inspect(folder, table)


def test_szcore_whose_runs_are_not_in_time_order(tmp_path):
    for hour in range(10):
        run = tmp_path / f"sub-01/ses-01/eeg/sub-01_ses-01_task-szMonitoring_run-{hour * 3 % 10:02}"
        hollow_edf(run.with_name(f"{run.name}_eeg.edf"), 0)
        event = "3000.0\t60.0\tsz_foc_ia" if hour == 4 else "0.0\t3600.0\tbckg"
        events = run.with_name(f"{run.name}_events.tsv")
        events.write_text(
            f"onset\tduration\teventType\tdateTime\n{event}\t2016-01-01 {hour:02}:00:00\n"
        )
    assert_intact(inspect(tmp_path, table=None))
    events.unlink()
    assert "cannot be placed" in inspect(tmp_path, table=None)["status"]


def test_chbmit_without_its_whole_summary_is_left_out(tmp_path):
    hollow_edf(tmp_path / "chb01/chb01_01.edf", 0)
    assert "chb01-summary.txt, with its seizures, is missing" in inspect(tmp_path, None)["status"]
    (tmp_path / "chb01/chb01-summary.txt").write_text("Data Sampling Rate: 256 Hz\n")
    (tmp_path / "chb01/chb01_01.edf.seizures").touch()
    assert "lacks the seizures of chb01_01.edf" in inspect(tmp_path, None)["status"]


@pytest.mark.parametrize(
    ("times", "seizure"),
    [
        ("1 260;40", (1260, 1300)),
        ("1,2600;40", (1.26, 41.26)),
        ("12.500;120.250", (12.5, 132.75)),
        ("1,260;40", None),
        ("1.260;40,5", None),
    ],
)
def test_thousands_are_never_taken_for_decimals(tmp_path, times, seizure):
    (tmp_path / "t.csv").write_text(f"path;onset;duration\na.edf;{times}\n")
    if seizure:
        assert read_own_table(tmp_path / "t.csv")[0].seizures[0] == pytest.approx(seizure)
    else:
        with pytest.raises(UserError, match=r"row 2 .* Write the seconds as 1260, or"):
            read_own_table(tmp_path / "t.csv")
