"""ADNI as its archive delivers it: scans named by their image number, and the CSV of the search."""

import re

from kdbench.cells import parse_number
from kdbench.tables import Column
from kdbench_suites.brain_age.readers.entry import Entry
from kdbench_suites.brain_age.readers.lookup import Folder, agreed

FILE_NAME = re.compile(r"ADNI_((\d{3})_S_\d{4,5})_(.*)_S(\d+)_(I\d+)\.nii(\.gz)?")
COLUMNS = {
    "image": Column(["imagedataid", "imageid"], required=True),
    "age": Column(["age"], required=True),
    "group": Column(["group", "researchgroup"], required=True),
}
# In a file's name: the modality, and then the description.
NOT_T1 = re.compile(
    r"^(?!MR_)|flair|(?<![a-z\d])(t2|pd|dti|mask|localizer)(?![a-z\d])|fmri|calibration",
    re.IGNORECASE,
)


def read_adni(folder: Folder) -> list[Entry]:
    scans = {file: match for file in folder.files if (match := FILE_NAME.fullmatch(file.name))}
    if not scans:
        return []
    rows = folder.rows(COLUMNS, "ADNI scans, but not the CSV of their collection or search")
    listed = agreed(rows, "image", lambda name: name.upper().removeprefix("I"))
    entries, taken = [], dict[str, str]()
    # Of one acquisition's versions, the most processed has the longest description.
    for scan, match in sorted(scans.items(), key=lambda item: -len(item[1][3])):
        subject, site, description, series, image, _ = match.groups()
        cells, problem = listed(image)
        if NOT_T1.search(description):
            problem = "not a T1 scan, by its description"
        if not problem and taken.setdefault(series, image) != image:
            problem = f"another version of the same acquisition as {taken[series]}"
        age = parse_number(cells.get("age", ""))
        entries.append(
            Entry(scan, subject, f"ADNI-{site}", "", age, problem, "ADNI", cells.get("group", ""))
        )
    return entries
