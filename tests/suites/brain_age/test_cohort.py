import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import kdbench
from kdbench.errors import UserError
from kdbench_suites.brain_age.cohort import read_cohort
from kdbench_suites.brain_age.settings import Data


def save_scan(path, shape=(8, 8, 8), oriented=True):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(np.ones(shape, np.int16), np.eye(4) if oriented else None), path)


def inspect_rows(folder, text, **settings):
    (folder / "cohort.csv").write_text(text)
    table = kdbench.inspect("brain-age", folder, settings=settings)
    return table.set_index(table["path"].str.removeprefix(f"{folder}/"))


def test_ixi_as_it_is_distributed(real_data):
    table = kdbench.inspect("brain-age-small", real_data / "ixi-hh")
    usable = table[table["status"] == "ok"]
    assert (len(table), len(usable)) == (149, 145)
    assert table.loc[table["status"] != "ok", "status"].str.startswith("no age").all()
    truth = (
        pd.read_excel(real_data / "ixi-hh/IXI.xls", engine="calamine")
        .groupby("IXI_ID")["AGE"]
        .mean()
    )
    assert usable["age"].tolist() == pytest.approx(
        truth[usable["subject"].str[3:].astype(int)].tolist()
    )


def test_ixi_at_all_three_sites_with_its_repeated_rows(real_data, tmp_path):
    names = (real_data / "cohort-tables/IXI-T1_filenames_566.txt").read_text().split()
    for name in {*names, "IXI219-Guys-0894-T1.nii.gz", "IXI328-HH-2295-T1.nii.gz"}:
        save_scan(tmp_path / name)
    table = kdbench.inspect("brain-age", [tmp_path, real_data / "ixi-hh/IXI.xls"])
    assert set(table["site"]) == {"Guys", "HH", "IOP"}
    status = table.groupby("subject")["status"].first()
    assert status["IXI328"] == "ok"
    assert status["IXI219"] == "conflicting ages in the table: 53.1 and 58.1"


@pytest.mark.parametrize("name", ["RID", "Study ID", "MRN", "patient_code"])
def test_a_column_that_may_name_people_is_not_passed_over(name, tmp_path):
    for scan in "abc":
        save_scan(tmp_path / f"{scan}.nii")
    rows = "a.nii,046Y,1,{}\nb.nii,47 years,2,{}\nc.nii,50,3,{}"
    with pytest.raises(UserError, match=f"'{name}' .* Rename it to `subject`"):
        inspect_rows(tmp_path, f"path,age,id,{name}\n" + rows.format(7, 7, 8))
    for header, cells in ((f"subject,{name}", (7, 7, 8)), (f"id,{name}", (7, 8, 9))):
        table = inspect_rows(tmp_path, f"path,age,{header}\n" + rows.format(*cells))
        assert table["age"].tolist() == [46, 47, 50]


@pytest.mark.parametrize(
    ("name", "groups", "used"),
    [("group", ("Control.", "AD"), 1), ("DX_GROUP", ("HC", "ASD"), 1), ("group", "AB", 2)],
)
def test_a_column_that_names_the_healthy_is_a_diagnosis(name, groups, used, tmp_path, capsys):
    for scan in "ab":
        save_scan(tmp_path / f"{scan}.nii")
    text = f"path,age,sex,{name}\n" + "a.nii,40,f,{}\nb.nii,50,m,{}".format(*groups)
    assert (inspect_rows(tmp_path, text)["status"] == "ok").sum() == used
    assert "not used: sex" in capsys.readouterr().err


def test_simulated_scans_are_never_taken_for_raw_ones(brains):
    assert read_cohort([brains], Data())["preprocessed"].all()


def test_each_bad_row_is_named_and_the_rest_stay(tmp_path):
    for name in "abcdefgh":
        save_scan(tmp_path / f"{name}.nii")
    save_scan(tmp_path / "series.nii", (8, 8, 8, 3))
    save_scan(tmp_path / "lost.nii", oriented=False)
    (tmp_path / "broken.nii").write_text("not a scan")
    rows = {
        "a.nii,30,s1": "ok",
        "b.nii,,s2": "no age: row 3 of cohort.csv has none",
        "c.nii,89+,s3": "no age: row 4 of cohort.csv has '89+'",
        "d.nii,999,s4": "age 999 is outside",
        "e.nii,40,": "no subject: row 6",
        "f.nii,40,s6": "with the ages 40 and 41",
        "./f.nii,41,s6": "with the ages 40 and 41",
        "gone.nii,40,s7": "file not found",
        "series.nii,40,s8": "not one 3D volume",
        "lost.nii,40,s9": "no orientation",
        "broken.nii,40,s10": "unreadable",
    }
    status = inspect_rows(tmp_path, "\n".join(["path,age,subject", *rows]))["status"]
    for row, expected in rows.items():
        assert expected in status[[row.split(",")[0].removeprefix("./")]].iloc[0]


def test_one_person_is_one_subject_however_written(tmp_path):
    for name in "abcde":
        save_scan(tmp_path / f"{name}.nii")
    text = "path,age,Subject ID\na.nii,30,Anna\nb.nii,32, anna \nc.nii,50,001\n"
    text += "d.nii,60,1\nd.nii,60,x\ne.nii,62,x"
    table = inspect_rows(tmp_path, text)
    assert table["subject"].tolist() == ["Anna", "Anna", "001", "1", "1", "1"]
    assert table["status"].tolist() == ["ok"] * 4 + ["a copy of d", "ok"]


def test_without_a_subject_column_the_path_names_the_subject(tmp_path):
    names = ["sub-01/ses-1/t1.nii", "sub-01/ses-2/t1.nii", "x/one.nii"]
    for name in names:
        save_scan(tmp_path / name)
    text = "path,age\n" + "".join(name.replace("/", "\\") + ",30\n" for name in names)
    assert inspect_rows(tmp_path, text)["subject"].tolist() == ["sub-01", "sub-01", "x/one"]


def test_preprocessed_volumes_must_share_a_shape(tmp_path):
    for name, side in {"a": 9, "b": 9, "c": 10}.items():
        np.save(tmp_path / name, np.ones((side, 9, 9)))
    table = inspect_rows(
        tmp_path, "path,age\na.npy,30\nb.npy,30\nc.npy,30", **{"data.preprocessed": True}
    )
    assert table["status"].str[:20].tolist() == ["ok", "ok", "its shape is 10×9×9,"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "Found no scans"),
        ({"IXI002-Guys-0828-T1.nii.gz": ""}, "no IXI.xls"),
        ({"a.csv": "path,age\nx,1", "b.tsv": "path\tage\nx\t1"}, "several tables: a.csv, b.tsv"),
        ({"a.csv": "path,age\n"}, "no rows"),
    ],
)
def test_a_folder_that_cannot_be_read(files, message, tmp_path):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        kdbench.inspect("brain-age", tmp_path)
