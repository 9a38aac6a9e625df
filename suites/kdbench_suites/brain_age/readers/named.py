"""The folder that the code of Yang et al. reads: preprocessed volumes named ID_AGE_SEX."""

import re

from kdbench_suites.brain_age.readers.entry import Entry, subject_in
from kdbench_suites.brain_age.readers.lookup import Folder

FILE_NAME = re.compile(
    r"(.+)_(\d+(?:\.\d+)?)_([mf012]|male|female)\.(npy|nii\.gz|nii)", re.IGNORECASE
)


def read_named(folder: Folder) -> list[Entry]:
    return [
        Entry(file, subject_in(match[1]) or match[1], age=float(match[2]), preprocessed=True)
        for file in folder.files
        if (match := FILE_NAME.fullmatch(file.name))
    ]
