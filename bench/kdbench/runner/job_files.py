"""One job's folder in the workspace."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from kdbench.errors import UserError
from kdbench.files import Damaged, read_json
from kdbench.hashing import file_digest
from kdbench.tracking.records import JobRecord

if TYPE_CHECKING:
    import pandas as pd


class JobFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def record(self) -> Path:
        """Written last: a job is finished when this exists."""
        return self.folder / "job.json"

    @property
    def paused(self) -> Path:
        """The record so far, of a trial that waits or was pruned."""
        return self.folder / "paused.json"

    @property
    def weights(self) -> Path:
        return self.folder / "weights.safetensors"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint.pt"

    @property
    def validation(self) -> Path:
        return self.folder / "validation.parquet"

    @property
    def error(self) -> Path:
        return self.folder / "error.txt"

    def test(self, part_digest: str) -> Path:
        return self.folder / f"test-{part_digest}.parquet"

    @property
    def has_model(self) -> bool:
        """A search and `clean` delete some weights, and keep their records."""
        return self.record.exists() and self.weights.exists()

    def has_sound_model(self) -> bool:
        """It reads all the weights, so ask only where they are about to be used."""
        from safetensors import SafetensorError, safe_open

        if not (self.has_model and (record := self.so_far())):
            return False
        try:
            safe_open(self.weights, "numpy")
        except SafetensorError:
            return False
        return record.weights_digest in (None, file_digest(self.weights))

    def so_far(self) -> JobRecord | None:
        """The record of the finished job, or else of its last pause."""
        for file in (self.record, self.paused):
            with suppress(FileNotFoundError), self._reading(file):
                return JobRecord.model_validate(read_json(file))
        return None

    def predictions(self, file: Path) -> "pd.DataFrame":
        import pandas as pd

        with self._reading(file):
            return pd.read_parquet(file)

    def give_up(self, damaged: Path) -> UserError:
        """Delete it and what rests on it, so that the next run makes them again."""
        tests = list(self.folder.glob("test-*.parquet"))
        for file in [damaged] if damaged in tests else [damaged, self.record, *tests]:
            file.unlink(missing_ok=True)
        return UserError(f"{damaged} was damaged. Give the `run` command again to make it anew.")

    @contextmanager
    def _reading(self, file: Path) -> Iterator[None]:
        try:
            yield
        except (Damaged, ValueError, OSError) as error:
            # pyarrow's errors in a file's content have no number, unlike the system's.
            if getattr(error, "errno", None):
                raise
            raise self.give_up(file) from None
