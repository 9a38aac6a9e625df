"""One scan's prepared arrays in the workspace, named by the content of its file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdbench.errors import UnusableFile
from kdbench.files import atomic
from kdbench.hashing import digest
from kdbench.runner.cached import read_note, write_note, write_problem
from kdbench_suites.brain_age.grid import FULL_VOXEL_MM
from kdbench_suites.brain_age.scans import known_axes, read_scan

# Raise it when preprocessing gives other arrays or verdicts.
PREPROCESSING_VERSION = 1
# Sound scans score above 0.93 and, even with very large ventricles, 0.28. A wrong orientation or
# contrast gives a correlation below 0.2.
LOWEST_DICE = 0.9
LOWEST_CORRELATION = 0.23


@dataclass(frozen=True)
class CachedScan:
    source: Path
    # The digest of each of its files.
    content: Mapping[Path, str]
    preprocessed: bool
    folder: Path

    def array(self, voxel_mm: int) -> Path:
        # The same bytes under an OASIS name are read another way round.
        content = [*self.content.values(), *filter(None, [known_axes(self.source)])]
        key = digest([content, self.preprocessed, PREPROCESSING_VERSION])
        return self.folder / f"{key}-{voxel_mm}mm.npy"

    def report(self, voxel_mm: int) -> dict[str, Any] | None:
        """The array's `digest` and scores, and any `problem` with it. None until it is made."""
        return read_note(self.array(voxel_mm))

    def prepare(self, voxel_mm: int) -> None:
        array = self.array(voxel_mm)
        try:
            volume, report = self._make(voxel_mm)
            if np.abs(volume).max() > np.finfo(np.float16).max:
                raise UnusableFile("its values are past 65504; z-score preprocessed volumes")
            with atomic(array) as partial:
                np.save(partial, np.ascontiguousarray(volume, dtype=np.float16))
            write_note(array, report)
        except UnusableFile as reason:
            write_problem(array, reason, self.content)

    def _make(self, voxel_mm: int) -> tuple[NDArray[np.float32], dict[str, Any]]:
        from kdbench_suites.brain_age.preprocessing.resampling import to_grid

        if self.preprocessed:
            scan = read_scan(self.source)
            return to_grid(scan.voxels, scan.spacing, voxel_mm), {}
        if voxel_mm == FULL_VOXEL_MM:
            return self._register()
        # The full-size array is kept, so that another resolution needs no new registration.
        if self.report(FULL_VOXEL_MM) is None:
            self.prepare(FULL_VOXEL_MM)
        report = self.report(FULL_VOXEL_MM) or {}
        if "digest" not in report:
            raise UnusableFile(report["problem"])
        full = np.load(self.array(FULL_VOXEL_MM))
        return to_grid(full, np.full(3, FULL_VOXEL_MM), voxel_mm), report

    def _register(self) -> tuple[NDArray[np.float32], dict[str, Any]]:
        from kdbench_suites.brain_age.preprocessing.raw import preprocess

        registered = preprocess(read_scan(self.source))
        report: dict[str, Any] = {"dice": registered.dice, "correlation": registered.correlation}
        if not (registered.dice >= LOWEST_DICE and registered.correlation >= LOWEST_CORRELATION):
            report["problem"] = (
                f"registers badly: Dice {registered.dice:.2f} and correlation "
                f"{registered.correlation:.2f} with the template, where {LOWEST_DICE} and "
                f"{LOWEST_CORRELATION} are needed; check that it is a T1 of a whole brain, "
                "and its orientation"
            )
        return registered.volume, report
