"""The risk of a seizure along new recordings of a patient."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from kdbench.errors import UserError, unknown
from kdbench.runner.applying import Asked, Trained
from kdbench.runner.preparation import Preparation
from kdbench.runner.task import OK
from kdbench.tables import TABLE_SUFFIXES
from kdbench.user_files import files_under
from kdbench_suites.seizure.batches import Spectrograms, WindowList
from kdbench_suites.seizure.frames import (
    FRAMES_PER_SECOND,
    WINDOW_FRAMES,
    WINDOW_SECONDS,
    frequencies,
)
from kdbench_suites.seizure.methods import Clock
from kdbench_suites.seizure.preparation import prepare_spectra
from kdbench_suites.seizure.readers.table import read_own_table
from kdbench_suites.seizure.recordings import READERS, read_header
from kdbench_suites.seizure.spectra import CachedSpectra

TRAINED_ON = "every model was trained on some of this recording, so its risk flatters"


def apply_to_recordings(
    inputs: Sequence[Path],
    models: Sequence[Trained],
    asked: Asked,
    mains_hz: int,
    preparation: Preparation,
) -> pd.DataFrame:
    """A row for each 30 s window, or a single one with the reason that a file cannot be used."""
    if isinstance(models[0].model.row.entrant, Clock):
        raise UserError("`clock` reads no EEG, so it has nothing to say of a recording.")
    cases: dict[str, list[Trained]] = {}
    for model in models:
        cases.setdefault(model.seen["case"].iloc[0].casefold(), []).append(model)
    stated = {path: case for source in inputs for path, case in _recordings(source).items()}
    inputs = list(stated)
    owners = {
        path: cases[_case_of(path, asked.case or stated[path], list(cases))] for path in inputs
    }
    problems = {path: read_header(path).problem for path in inputs}
    spectra = prepare_spectra(
        [path for path in inputs if not problems[path]], mains_hz, preparation
    )
    frames = []
    for path in inputs:
        problem = problems[path] or spectra[path].problem
        own = pd.DataFrame({"status": [problem]}) if problem else _risk(spectra[path], owners[path])
        frames.append(own.assign(path=str(path)))
    columns = ["path", "seconds", "prediction", "spread", "models", "status"]
    table = pd.concat(frames, ignore_index=True).reindex(columns=columns)
    return table.astype({"seconds": "Int64", "models": "Int64"})


def _recordings(source: Path) -> dict[Path, str]:
    """A file, or those of a folder or table, each with its case where the table gives that."""
    if source.suffix.lower() in TABLE_SUFFIXES:
        return {entry.path: entry.case for entry in read_own_table(source)}
    files = (
        [f for f in files_under(source) if f.suffix.lower() in READERS]
        if source.is_dir()
        else [source]
    )
    if not files:
        raise UserError(f"{source} holds no recordings.")
    return dict.fromkeys(files, "")


def _case_of(path: Path, stated: str, cases: list[str]) -> str:
    if stated:
        if stated.casefold() not in cases:
            raise unknown("trained case", stated, cases)
        return stated.casefold()
    words = f"{path.parent.name} {path.name}".casefold()
    named = [case for case in cases if re.search(rf"(?<![a-z\d]){re.escape(case)}(?!\d)", words)]
    if len(named) != 1:
        raise UserError(
            f"Each patient has their own models. Say whose {path.name} is, with --case and one of: "
            f"{', '.join(cases)}."
        )
    return named[0]


def _risk(spectra: CachedSpectra, models: list[Trained]) -> pd.DataFrame:
    frames = len(np.load(spectra.array, mmap_mode="r"))
    firsts = range(0, frames - WINDOW_FRAMES + 1, WINDOW_SECONDS * FRAMES_PER_SECOND)
    if not firsts:
        return pd.DataFrame({"status": [f"it is shorter than a window of {WINDOW_SECONDS} s"]})
    seconds, count = [first // FRAMES_PER_SECOND for first in firsts], len(firsts)
    windows = WindowList(
        [spectra.array] * count, firsts, seconds, [0] * count, frequencies(spectra.mains_hz)
    )
    part = Spectrograms(windows, models[0].device)
    fresh = [model for model in models if spectra.key not in set(model.seen["source"])]
    risks = pd.DataFrame(np.transpose([model.predict(part) for model in fresh or models]))
    return pd.DataFrame(
        {"seconds": seconds, "prediction": risks.mean(axis=1), "spread": risks.std(axis=1)}
    ).assign(models=risks.shape[1], status=OK if fresh else TRAINED_ON)
