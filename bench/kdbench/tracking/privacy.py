"""What takes the place of people's names and local paths outside the workspace."""

import hmac
from collections.abc import Mapping
from typing import Any

import pandas as pd
from pydantic import BaseModel, ConfigDict

PSEUDONYM_DIGITS = 12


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

    def value(self, column: str, text: str) -> str:
        if column not in self.identifying:
            return text
        code = hmac.digest(self.secret.encode(), text.encode(), "sha256")
        return f"p-{code.hex()[:PSEUDONYM_DIGITS]}"

    def label(self, label: str, fold: str) -> str:
        return label.replace(f", fold {fold}", f", fold {self.value('fold', fold)}")

    def params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return {
            key: self.value(key, str(value)) if key in self.identifying else value
            for key, value in params.items()
        }

    def frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Sorted anew, because the order of the rows would tell that of the names."""
        columns = [column for column in self.identifying if column in frame]
        renamed = {
            column: frame[column].map(
                {text: self.value(column, text) for text in frame[column].unique()}
            )
            for column in columns
        }
        return frame.assign(**renamed).sort_values(columns, kind="stable", ignore_index=True)
