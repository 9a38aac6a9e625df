"""What both tasks read of a dataset in BIDS."""

import json
from pathlib import Path
from typing import Any

from kdbench.errors import UserError
from kdbench.user_files import read_text

# BIDS keeps copies of the same scans and recordings in these.
COPIES = {"derivatives", "sourcedata"}


def sidecar(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(read_text(file))) if file.is_file() else {}
    except (ValueError, TypeError) as error:
        raise UserError(f"{file} is not a JSON object: {error}.") from None


def root_of(file: Path, subject: str) -> Path:
    """The folder of the dataset that holds this file of `sub-01`, say."""
    return next((parent for parent in file.parents if parent.name == subject), file).parent


def study_name(root: Path) -> str:
    """Two folders of one name are waves of one study, and share their subjects."""
    return str(sidecar(root / "dataset_description.json").get("Name", ""))
