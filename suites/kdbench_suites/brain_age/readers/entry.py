"""What a reader says of one scan."""

import re
from dataclasses import dataclass
from pathlib import Path

from kdbench.tables import Column

SITE = Column(["site", "siteid", "centre", "center"])
# How BIDS, IXI, OASIS and ADNI name a person in a path.
SUBJECT_IN_PATH = re.compile(r"(?<![a-zA-Z])sub-[a-zA-Z\d]+|IXI\d{3}|OAS\d_?\d{4}|\d{3}_S_\d{4}")


@dataclass(frozen=True)
class Entry:
    path: Path
    # Empty where the source does not say.
    subject: str = ""
    site: str = ""
    fold: str = ""
    age: float | None = None
    # Why the scan has to be left out, if the reader knows of a reason.
    problem: str = ""
    dataset: str = ""
    # Its diagnosis, in the source's words. None where the source has no such column.
    group: str | None = None
    # Subjects of one name are different people if they have different scopes.
    scope: str = ""
    # Relatives resemble each other, so they stay in one fold and count as one.
    family: str = ""
    preprocessed: bool = False


def subject_in(path: str) -> str:
    return next(reversed(SUBJECT_IN_PATH.findall(path)), "")
