"""The cohorts' real tables, with small generated scans in their real layouts."""

import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import kdbench
from kdbench.errors import UserError
from kdbench.runner.suite import load_suite
from kdbench_suites.brain_age.cohort import read_cohort
from kdbench_suites.brain_age.scans import read_scan
from kdbench_suites.brain_age.splits import split_cohort

SCAN = nib.Nifti1Image(np.ones((8, 8, 8), np.int16), np.eye(4))
PAIR = nib.AnalyzeImage(np.ones((8, 8, 8, 1), np.int16), None)


def lay_out(folder, names, image=SCAN):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        nib.save(image, folder / name)
    return folder


def found(data, **settings):
    settings = {f"data.{key}": value for key, value in settings.items()}
    return kdbench.inspect("brain-age", data, settings=settings)


def usable(data, **settings):
    return found(data, **settings).query("status == 'ok'")


@pytest.fixture(scope="module")
def oasis(real_data, tmp_path_factory):
    folder, tables = tmp_path_factory.mktemp("oasis"), real_data / "cohort-tables"
    first, second = (shutil.copy(file, folder) for file in sorted(tables.glob("oasis_*")))
    first, second = (pd.read_excel(file, engine="calamine") for file in (first, second))
    forms = ["RAW/{}_mpr-1_anon.hdr", "PROCESSED/MPRAGE/T88_111/{}_mpr_n4_anon_111_t88_gfc.hdr"]
    lay_out(folder / "one", [f"disc1/{n}/{f.format(n)}" for n in first["ID"] for f in forms], PAIR)
    runs = [f"{name}/RAW/mpr-{run}.nifti.hdr" for name in second["MRI ID"] for run in (1, 2)]
    lay_out(folder / "two/OAS2_RAW_PART1", runs, nib.Nifti1Pair.from_image(PAIR))
    return folder, first, second


def test_oasis_1(oasis):
    table, healthy = usable(oasis[0] / "one"), oasis[1][~(oasis[1]["CDR"] > 0)].sort_values("ID")
    assert (len(table), table["subject"].nunique()) == (336, 316)
    assert table["age"].tolist() == healthy["Age"].tolist()
    assert table["path"].str.endswith("t88_gfc.hdr").all()
    assert len(usable(oasis[0] / "one", groups="CDR 0.5")) == 336 + 70


def test_oasis_2(oasis):
    table, healthy = usable(oasis[0] / "two"), oasis[2].query("Group == 'Nondemented'")
    assert len(table) == 190
    assert (
        table[["subject", "age"]].to_numpy().tolist()
        == healthy[["Subject ID", "Age"]].to_numpy().tolist()
    )
    assert len(usable(oasis[0] / "two", groups="all")) == 373


def test_pooled_cohorts_and_an_external_test(oasis):
    task = load_suite("brain-age", {"protocol.name": "external", "protocol.test": "oasis-2"}).task
    cohort = read_cohort([oasis[0]], task.data).query("status == 'ok'")
    [split] = split_cohort(cohort, task.protocol)
    parts = [cohort[mask] for mask in (split.train, split.validation, split.test)]
    assert [set(part["dataset"]) for part in parts] == [{"OASIS-1"}, {"OASIS-1"}, {"OASIS-2"}]
    assert (len(parts[0]) + len(parts[1]), len(parts[2])) == (336, 190)
    assert not set(parts[0]["subject"]) & set(parts[1]["subject"])


def test_a_scan_saved_as_oasis_does_is_the_same_scan(real_data, tmp_path):
    source = next(iter(sorted((real_data / "ixi-hh").glob("*.nii.gz"))))
    image, expected = nib.load(source), read_scan(source)
    for codes, name in (("ASL", "mpr-1_anon"), ("LAS", "mpr_n4_anon_111_t88_gfc")):
        turn = nib.orientations.ornt_transform(
            nib.io_orientation(image.affine), nib.orientations.axcodes2ornt(codes)
        )
        turned, header = image.as_reoriented(turn), nib.AnalyzeHeader(endianness=">")
        header.set_data_dtype(">f4")
        pair = nib.AnalyzeImage(np.asarray(turned.dataobj)[..., None], None, header)
        pair.header.set_zooms((*turned.header.get_zooms()[:3], 1))
        nib.save(pair, tmp_path / f"OAS1_0001_MR1_{name}.hdr")
        scan = read_scan(tmp_path / f"OAS1_0001_MR1_{name}.hdr")
        assert np.array_equal(scan.voxels, expected.voxels)
        assert scan.spacing == pytest.approx(expected.spacing, abs=1e-3)


@pytest.fixture
def openneuro(real_data, tmp_path):
    def openneuro(name):
        folder = shutil.copytree(
            real_data / "cohort-tables" / name, tmp_path / name, copy_function=shutil.copyfile
        )
        folder.chmod(0o755)
        lay_out(folder, (folder / "T1w_paths.txt").read_text().split())
        return folder, pd.read_csv(folder / "participants.tsv", sep="\t").set_index(
            "participant_id"
        )

    return openneuro


def test_ds000030_keeps_only_its_controls(openneuro):
    folder, people = openneuro("ds000030")
    table = found(folder).set_index("subject")
    assert (table["status"] == "ok").equals(people.loc[table.index, "diagnosis"].eq("CONTROL"))
    assert table["age"].tolist() == people.loc[table.index, "age"].tolist()


def test_ds000221_has_ranges_of_age(openneuro):
    folder, _ = openneuro("ds000221")
    assert found(folder)["status"].str.contains("data.age_ranges").sum() == 319 - 2
    table = usable(folder, age_ranges="midpoint").set_index("subject")
    assert (len(table), table.loc["sub-010001", "age"]) == (316, 57.5)


def test_ds003592_has_sites_and_an_age_group(openneuro):
    folder, people = openneuro("ds003592")
    table = usable(folder).set_index("subject")
    assert table["site"].value_counts().to_dict() == {"ds003592-1": 238, "ds003592-2": 62}
    assert set(people.drop(table.index)["age"]) == {"89+"}
    assert table["age"].tolist() == people.loc[table.index, "age"].astype(int).tolist()


def bids(folder, participants, sessions=("01", "02"), visits=None, name=None):
    lay_out(folder, [f"sub-a/ses-{s}/anat/sub-a_ses-{s}_T1w.nii" for s in sessions])
    (folder / "participants.tsv").write_text(participants.replace(" ", "\t"))
    if visits:
        (folder / "sub-a/sub-a_sessions.tsv").write_text(visits.replace(" ", "\t"))
    if name:
        (folder / "dataset_description.json").write_text(f'{{"Name": "{name}"}}')
    return folder


ONE_AGE = "participant_id age\nsub-a 30"


@pytest.mark.parametrize(
    ("layout", "settings", "ages"),
    [
        ((ONE_AGE,), {}, [30]),
        ((ONE_AGE,), {"age_session": "all"}, [30, 30]),
        ((ONE_AGE, ("post", "pre")), {}, []),
        ((ONE_AGE, ("post", "pre")), {"age_session": "ses-pre"}, [30]),
        (("participant_id age\nsub-a 89+",), {}, []),
        (("participant_id age_ses-1 age_ses-2\nsub-a 30 33",), {}, [30, 33]),
        (("participant_id session_id age\nsub-a ses-02 33\nsub-a ses-01 30",), {}, [30, 33]),
        ((ONE_AGE, ("01", "02"), "session_id age\nses-01 31\nses-02 34"), {}, [31, 34]),
        (
            (ONE_AGE, "ab", "session_id acq_time\nses-a 2004-01-01T09:00\nses-b 2000-01-01"),
            {},
            [34, 30],
        ),
        (("participant_id age_x age_y\nsub-a 30 40", ["1"]), {"age_column": "age_y"}, [40]),
    ],
)
def test_a_later_session_never_gets_the_first_age_in_silence(tmp_path, layout, settings, ages):
    assert usable(bids(tmp_path, *layout), **settings)["age"].tolist() == pytest.approx(ages)


@pytest.mark.parametrize(
    ("participants", "message"),
    [
        ("participant_id age_x age_y\nsub-a 30 40", "age_x, age_y with --set data.age_column"),
        ("participant_id age_of_onset\nsub-a 30", "age_of_onset with --set data.age_column"),
        (
            "participant_id age group\nsub-a 30 B",
            "healthy: B. Name those to use with --set data.groups",
        ),
    ],
)
def test_an_open_choice_names_its_setting(tmp_path, participants, message):
    with pytest.raises(UserError, match=message):
        found(bids(tmp_path, participants))


def test_a_family_in_one_wave_holds_its_members_in_the_others(tmp_path):
    first = bids(tmp_path / "a", "participant_id age family_id\nsub-a 30 7\nsub-0 33 7", ["1"])
    lay_out(first, ["sub-0/anat/sub-0_T1w.nii"])
    assert set(found([first, bids(tmp_path / "b", ONE_AGE, ["1"])])["subject"]) == {"sub-0"}


def test_ages_in_months(tmp_path):
    (bids(tmp_path, "participant_id age\nsub-a 90", ["1"]) / "participants.json").write_text(
        '{"age": {"Units": "months"}}'
    )
    assert usable(tmp_path)["age"].tolist() == [7.5]


def test_runs_families_and_namesakes(tmp_path):
    family = bids(tmp_path / "a", "participant_id age family_id\nsub-a 30 7\nsub-b 33 7", ["1"])
    lay_out(family, [f"sub-b/anat/sub-b_run-{run}_T1w.nii" for run in (1, 2)])
    lay_out(family, ["derivatives/x/sub-b/anat/sub-b_T1w.nii"])
    table = found(family)
    assert (table["subject"].tolist(), table["status"].tolist()[:2]) == (
        ["sub-a"] * 3,
        ["ok"] * 2,
    )
    assert "data.acquisition" in table["status"][2]
    waves = [bids(tmp_path / n, ONE_AGE, ["1"], name=n[0]) for n in ("x1", "x2", "y")]
    assert usable(waves)["subject"].tolist() == ["x/sub-a", "x/sub-a", "y/sub-a"]


@pytest.mark.parametrize(
    "header", ["Image Data ID,Subject,Group,Age", "Image ID,Subject ID,Research Group,Age"]
)
def test_adni(tmp_path, header):
    scans = [
        ("002_S_0295", "MPR__GradWarp__N3__Scaled", 1, 11, "CN,85"),
        ("002_S_0295", "MPRAGE", 1, 12, "CN,85"),
        ("002_S_0295", "MPRAGE", 2, 13, "CN,86"),
        ("002_S_0295", "Axial_T2-FLAIR", 3, 14, "CN,86"),
        ("011_S_0003", "MPRAGE", 4, 15, "AD,81"),
    ]
    name = "ADNI/{0}/{1}/2006-04-18_08_20_30.0/I{3}/ADNI_{0}_MR_{1}_Br_20070319_S{2}_I{3}.nii"
    lay_out(tmp_path, [name.format(*scan) for scan in scans])
    rows = [f"{'I' * ('Data' in header)}{image},{who},{rest}" for who, _, _, image, rest in scans]
    (tmp_path / "search.csv").write_text("\n".join([header, *rows]))
    table = usable(tmp_path / "ADNI")
    assert sorted(table["path"].str[-7:]) == ["I11.nii", "I13.nii"]
    assert (sorted(table["age"]), set(table["site"])) == ([85, 86], {"ADNI-002"})


def test_fcp_sites_repeat_names_and_swap_columns(tmp_path):
    for site, line in (("Beijing", "sub00440\t1\t24\tf"), ("NewYork_a", "sub00440  1  m  7.9")):
        forms = [f"sub00440/anat/mprage_{form}.nii.gz" for form in ("anonymized", "skullstripped")]
        (lay_out(tmp_path / site, forms) / f"{site}_demographics.txt").write_text(f"\n{line}\n")
    table = usable(tmp_path)
    assert (table["age"].tolist(), table["subject"].nunique()) == ([24, 7.9], 2)
    assert table["path"].str.contains("anonymized").all()


def test_the_authors_folder_is_preprocessed_and_pools_with_no_raw_scan(tmp_path):
    (tmp_path / "named").mkdir()
    for name in ("OAS1_0001_MR1_74_F", "OAS1_0001_MR2_74.5_F", "x_y_20_1"):
        np.save(tmp_path / f"named/{name}.npy", np.ones((8, 8, 8)))
    people = usable(tmp_path / "named")[["subject", "age"]].to_numpy().tolist()
    assert people == [["OAS1_0001", 74], ["OAS1_0001", 74.5], ["x_y", 20]]
    with pytest.raises(UserError, match="Raw and preprocessed scans cannot be pooled"):
        found([tmp_path / "named", bids(tmp_path / "raw", ONE_AGE)])


def test_a_table_from_windows_with_patients(tmp_path):
    lay_out(tmp_path, ["scans/a.nii", "scans/b.nii", "c.nii"])
    rows = [
        r"D:\lab\scans\a.nii;30,5;001;HC",
        r"scans\b.nii;40;002;MS",
        r"D:\other\c.nii;50;003;HC",
    ]
    (tmp_path / "t.csv").write_text("\n".join(["Path;Age;Subject;Diagnosis", *rows]))
    table = found(tmp_path).set_index("subject").sort_index()
    assert table.loc["001", ["age", "status"]].tolist() == [30.5, "ok"]
    assert table["status"].tolist()[1:] == [
        "not a healthy control: MS; see data.groups",
        "file not found: see row 4 of t.csv",
    ]
