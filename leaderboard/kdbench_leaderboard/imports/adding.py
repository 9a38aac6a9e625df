"""Turning imported predictions into comparisons that join a workspace's standings."""

import json
from collections.abc import Iterator, Sequence

import pandas as pd

from kdbench.cells import parse_number
from kdbench.errors import UserError
from kdbench.runner.task import Task
from kdbench.tracking.privacy import PSEUDONYM, Privacy, cohort_secret
from kdbench.tracking.records import CellRecord, Comparison, Conditions, RowRecord
from kdbench_leaderboard.export import OF_A_JOB, OF_A_TABLE
from kdbench_leaderboard.imports.matching import Mismatch, described
from kdbench_leaderboard.results import Gathering, Source, scoring

SPLIT_PERSON = (
    "Some {}s are tested in several folds, so the networks may have been trained on them."
)


def comparisons_of(
    predictions: pd.DataFrame, task: type[Task], sources: Sequence[Source]
) -> list[tuple[Comparison, pd.DataFrame, list[str]]]:
    """One for each suite, with remarks for the user. If any does not match, all are refused."""
    found = []
    for suite, frame in predictions.groupby("suite", observed=True):
        history = scoring((s for s in sources if s.comparison.suite == suite), "test")
        gathering = Gathering(history, "test") if history else None
        comparison = _describe(suite, frame, task, gathering.terms if gathering else None)
        table = frame.drop(columns=["suite", *OF_A_TABLE, *OF_A_JOB], errors="ignore")
        table = table.astype(dict.fromkeys(table.select_dtypes("category"), str))
        table = table.dropna(axis=1, how="all").assign(part="test")
        if task.unit not in table or (table[task.unit] == "").any():
            table[task.unit] = table["group"]
        try:
            if gathering:
                gathering.joined[0].join(comparison, table.drop(columns="part"))
        except Mismatch as cause:
            raise UserError(
                f"The import does not match the results of {suite}: {cause}. Nothing was imported. "
                "To keep it as a table of its own, give it another name with --suite."
            ) from None
        others = ", ".join(sorted({source.comparison.suite for source in sources}))
        alone = [f"It is a new table. Those here are: {others}."] if others else []
        found.append(
            (comparison, table, list(_remarks(comparison, gathering)) if gathering else alone)
        )
    return found


def _remarks(comparison: Comparison, gathering: Gathering) -> Iterator[str]:
    earlier = {
        (row.method, row.backbone, cell.fold, cell.seed): cell.job
        for source, _ in gathering.joined[1]
        for row in source.comparison.rows
        for cell in row.cells
    }
    for row in comparison.rows:
        own = gathering.rows.get((row.method, row.backbone))
        if gathering.on_other_backbone(row):
            yield (
                f"{row.method} is not shown: its {row.backbone} had other code than the one here. "
                "To see both, rename the imported backbone."
            )
        elif own and own.variant != row.variant:
            yield (
                f"{row.method} on {row.backbone} was also trained here, and the table shows that. "
                "To see both, rename the imported one."
            )
        elif any(
            earlier.get((row.method, row.backbone, cell.fold, cell.seed), cell.job) != cell.job
            for cell in row.cells
        ):
            yield (
                f"{row.method} on {row.backbone} takes the place of an earlier import. "
                "To see both, give them different names."
            )
    if lacking := sorted(set(gathering.terms.seeds) - set(comparison.seeds)):
        yield f"Its rows stay incomplete without the seeds {', '.join(map(str, lacking))}."


def _describe(
    suite: str, frame: pd.DataFrame, task: type[Task], terms: Comparison | None
) -> Comparison:
    stated = {name: _only(frame, name, f"the suite {suite}") for name in OF_A_TABLE}
    hashes = {name: stated[f"{name}_hash"] for name in Conditions.model_fields}
    hashed, samples = all(hashes.values()), described(frame)
    folds = sorted(samples["fold"].unique())
    privacy = Privacy(secret=cohort_secret([samples]), identifying=task.identifying)
    if terms and terms.privacy.secret and not PSEUDONYM.fullmatch(samples["sample"].iloc[0]):
        privacy = privacy.model_copy(update={"secret": terms.privacy.secret})
    split_person = task.unit == "fold" and samples.groupby("group")["fold"].nunique().max() > 1
    return Comparison(
        imported=True,
        cohort=stated["cohort"] or (terms.cohort if terms else privacy.cohort),
        suite=suite,
        task=task.name,
        baseline=stated["baseline"] or task.baseline,
        simulated=stated["simulated"].casefold() in ("true", "1"),
        protocol=stated["protocol"] or "protocol not stated",
        caveat=stated["caveat"] or (SPLIT_PERSON.format(task.group) if split_person else ""),
        # Without hashes it belongs to the table that it joins, and not to a later one.
        conditions=terms.conditions if terms and not any(hashes.values()) else Conditions(**hashes),
        budget=stated["budget"] or "tuning not stated",
        split="test",
        folds=folds,
        seeds=sorted(frame["seed"].unique().tolist()),
        command="",
        rows=[
            _row(method, backbone, own, hashed)
            for (method, backbone), own in frame.groupby(
                ["method", "backbone"], observed=True, sort=False
            )
        ],
        privacy=privacy,
    )


def _row(method: str, backbone: str, frame: pd.DataFrame, hashed: bool) -> RowRecord:
    whose = f"{method} on {backbone}"
    # An export gives no version for a row that had itself come in unverified.
    cells, variant = [], _only(frame, "version", whose) if hashed else ""
    for (fold, seed), job in frame.groupby(["fold", "seed"], observed=True):
        cells.append(
            CellRecord(
                fold=fold,
                seed=seed,
                job=_only(job, "job", whose) or _digest(job[["target", "prediction"]]),
                trained=True,
                test=_digest(job),
                seconds=parse_number(_only(job, "seconds", whose)),
            )
        )
    return RowRecord(
        method=method,
        backbone=backbone,
        variant=variant,
        backbone_version=_only(frame, "backbone_version", whose),
        tried=round(parse_number(_only(frame, "tried", whose)) or 1),
        params=json.loads(_only(frame, "params", whose) or "{}"),
        view=_only(frame, "view", whose),
        origin="imported" if variant else "imported, unverified",
        cells=cells,
    )


def _digest(frame: pd.DataFrame) -> str:
    """The order of the rows is no part of it."""
    return f"{pd.util.hash_pandas_object(frame, index=False).sum():x}"


def _only(frame: pd.DataFrame, column: str, whose: str) -> str:
    """The one value that the column has where it is not empty."""
    values = sorted(set(frame[column].unique()) - {""}) if column in frame else []
    if len(values) > 1:
        raise UserError(
            f"The import gives {whose} more than one {column}, and unlike results are never "
            f"pooled: {values[0]} and {values[1]}. Import them one by one, each with a --suite."
        )
    return values[0] if values else ""
