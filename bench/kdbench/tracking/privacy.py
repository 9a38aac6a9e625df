"""What takes the place of people's names and local paths outside the workspace."""

from __future__ import annotations

import hmac
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath, PureWindowsPath
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict

from kdbench.hashing import digest

if TYPE_CHECKING:
    import pandas as pd

PSEUDONYM_DIGITS = 12
ABSOLUTE_PATH = re.compile(r"(~\w*|[a-zA-Z]:|file:)?[/\\]")
PSEUDONYM = re.compile(rf"p-[0-9a-f]{{{PSEUDONYM_DIGITS}}}")


def cohort_secret(tested: Iterable[pd.DataFrame]) -> str:
    """Of names and targets, which unlike prepared arrays are the same on every machine."""
    pairs = {
        (sample, round(target, 3))
        for samples in tested
        for sample, target in samples[["sample", "target"]].itertuples(index=False)
    }
    return digest(["secret", sorted(pairs)])


def without_paths(value: Any) -> Any:
    """A parameter may name a file, such as pretrained weights. Only the file's name stays."""
    if isinstance(value, Mapping):
        return {key: without_paths(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_paths(item) for item in value]
    if isinstance(value, str | PurePath) and ABSOLUTE_PATH.match(str(value)):
        return f"PATH/{PureWindowsPath(value).name}"
    return value


class Privacy(BaseModel):
    """It never leaves the workspace itself. Without a secret, it changes nothing."""

    model_config = ConfigDict(frozen=True)

    # It derives from the whole cohort, so colleagues who have that get the same pseudonyms,
    # and others cannot try out likely names.
    secret: str = ""
    # Columns and keys, as in `Task.identifying`.
    identifying: tuple[str, ...] = ()
    # The command, without paths or names.
    command: str = ""

    @property
    def cohort(self) -> str:
        """Names the people who are tested, and tells nothing of them."""
        return digest(["cohort", self.secret])

    def value(self, column: str, text: str) -> str:
        if column not in self.identifying or PSEUDONYM.fullmatch(text):
            return text
        code = hmac.digest(self.secret.encode(), text.encode(), "sha256")
        return f"p-{code.hex()[:PSEUDONYM_DIGITS]}"

    def label(self, label: str, fold: str) -> str:
        return label.replace(f", fold {fold}", f", fold {self.value('fold', fold)}")

    def params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return {
            key: self.value(key, str(value)) if key in self.identifying else value
            for key, value in (without_paths(params) if self.secret else params).items()
        }

    def frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Sorted anew, because the order of the rows would tell that of the names."""
        columns = [column for column in self.identifying if column in frame]
        renamed = {
            column: frame[column]
            .map({text: self.value(column, text) for text in frame[column].unique()})
            .astype(str)
            for column in columns
        }
        if "params" in frame and self.secret:
            renamed["params"] = [
                json.dumps(without_paths(json.loads(own))) for own in frame["params"]
            ]
        return frame.assign(**renamed).sort_values(columns, kind="stable", ignore_index=True)
