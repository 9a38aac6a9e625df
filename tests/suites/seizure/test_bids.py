import json

import pytest

import kdbench
from eeg import hollow_edf


def dataset(root, name, kinds, start=0):
    """One subject, with a run of an hour for each type of event."""
    for run, kind in enumerate(kinds):
        stem = root / f"sub-01/eeg/sub-01_run-{run}"
        hollow_edf(stem.with_name(f"{stem.name}_eeg.edf"), start + 4000 * run)
        stem.with_name(f"{stem.name}_events.tsv").write_text(
            f"onset\tduration\ttrial_type\n3000\t40\t{kind}\n"
        )
    (root / "dataset_description.json").write_text(json.dumps({"Name": name}))
    return root


@pytest.mark.parametrize(
    ("kinds", "seizures", "doubts"),
    [
        (["sz", "sz_foc_a_nm", "Seizure", "focal seizure", "FocalSeizure", "ictal EEG"], 6, 0),
        (["non-motor seizure", "tonic-clonic_sz"], 2, 0),
        (["bckg", "interictal", "Pre-ictal", "post ictal", "no seizure", "seizure-free"], 0, 0),
        (["non_seizure", "szczecin"], 0, 0),
        (["possible seizure", "sz?", "non-epileptic seizure"], 0, 3),
    ],
)
def test_a_seizure_is_known_wherever_its_type_says_so(kinds, seizures, doubts, tmp_path):
    [case] = kdbench.inspect("seizure", dataset(tmp_path, "A", kinds)).itertuples()
    assert (case.seizures, case.files_left_out.count("may or may not")) == (seizures, doubts)


def test_namesakes_of_two_studies_are_two_patients(tmp_path):
    names = {"a": "North, 2020", "b": "South", "c": "South"}
    roots = [
        dataset(tmp_path / folder, name, ["sz"], start=10**6 * number)
        for number, (folder, name) in enumerate(names.items())
    ]
    for data in (roots, tmp_path):
        found = kdbench.inspect("seizure", data).set_index("case")["files"]
        assert found.to_dict() == {"North-2020-01": 1, "South-01": 2}
    assert kdbench.inspect("seizure", roots[1:])["case"].tolist() == ["01"]
