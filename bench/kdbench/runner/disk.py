"""What takes the room in a workspace, and freeing what can be spared."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from kdbench.files import PARTIAL_PREFIX, SCRATCH_PREFIX, read_json
from kdbench.hashing import DIGITS
from kdbench.runner.workspace import Workspace
from kdbench.tracking.records import COMPARISON_FILE, Comparison

# A task's folder may also hold a user's own files, or those of a plugin that cannot remake them.
CACHED = re.compile(rf"([a-z-]+-)?[0-9a-f]{{{DIGITS}}}(-\w+)?\.(npy|json|png)|digests\.json")


def size_of(path: str | Path) -> int:
    """Links are not followed, and files may come and go meanwhile."""
    try:
        if not os.path.isdir(path) or os.path.islink(path):  # noqa: PTH112, PTH114
            return os.lstat(path).st_size
        with os.scandir(path) as entries:
            return sum(size_of(e.path) if e.is_dir() else _bytes(e) for e in entries)
    except FileNotFoundError:
        return 0


def _bytes(entry: os.DirEntry[str]) -> int:
    try:
        return entry.stat(follow_symlinks=False).st_size
    except FileNotFoundError:
        return 0


def usage(workspace: Workspace) -> dict[str, int]:
    """The bytes in each of its folders and files, the largest first."""
    sizes = {path.name: size_of(path) for path in workspace.root.iterdir()}
    return dict(sorted(sizes.items(), key=lambda item: -item[1]))


def _leftovers(workspace: Workspace) -> Iterator[Path]:
    for folder in ("prepared", "jobs", "studies", "comparisons", "simulated", "downloads"):
        yield from (workspace.root / folder).rglob(f"{PARTIAL_PREFIX}*")
    for parent in (workspace.root, workspace.mlflow):
        yield from parent.glob(f"{SCRATCH_PREFIX}*")
    # By their own names, since the workspace may be a folder that holds a user's files too.
    yield from workspace.root.glob("replays/" + "[0-9a-f]" * DIGITS)


def _runs(workspace: Workspace) -> Iterator[Comparison]:
    """The latest first."""
    return (
        Comparison.model_validate(read_json(f / COMPARISON_FILE)) for f in workspace.requested()
    )


def _prepared(workspace: Workspace) -> Iterator[Path]:
    from kdbench.registry import known

    tasks = {*known("task"), *(run.task for run in _runs(workspace))}
    folders = (path for path in workspace.root.glob("prepared/*") if path.name in tasks)
    return (path for own in folders for path in own.rglob("*") if CACHED.fullmatch(path.name))


def _old_weights(workspace: Workspace) -> Iterator[Path]:
    """Of jobs whose row has since been run with other data, parameters, code or recipe."""
    latest: dict[tuple[str, ...], object] = {}
    current, old = set[str](), set[str]()
    for run in _runs(workspace):
        for row in () if run.imported else run.rows:
            version = run.conditions, row.variant
            key = run.suite, run.split, row.method, row.backbone
            jobs = current if latest.setdefault(key, version) == version else old
            jobs.update(cell.job for cell in row.cells)
    waiting = list(current)
    while waiting:
        record = workspace.job(waiting.pop()).so_far()
        if record and record.teacher and record.teacher not in current:
            current.add(record.teacher)
            waiting.append(record.teacher)
    return (workspace.job(job).weights for job in old - current)


ALWAYS = "leftovers"
# Each with what it costs to be without it. No kind holds a score or a prediction.
KINDS: dict[str, tuple[Callable[[Workspace], Iterable[Path]], str]] = {
    ALWAYS: (_leftovers, "a new student needs one more pass of its teacher"),
    "prepared": (_prepared, "the data is prepared again from its files"),
    "checkpoints": (
        lambda workspace: workspace.root.glob("jobs/*/checkpoint.pt"),
        "unfinished jobs start again",
    ),
    "old-weights": (_old_weights, "earlier versions of a row have to train again to teach"),
}


def clean(workspace: Workspace, kinds: Iterable[str]) -> dict[str, int]:
    """Delete these kinds, and give the bytes that each kind had. The caller holds the workspace."""
    # A workspace from someone else may hold links that lead out of it.
    found = {
        kind: [p for p in find(workspace) if p.parent.resolve().is_relative_to(workspace.root)]
        for kind, (find, _) in KINDS.items()
    }
    sizes = {kind: sum(map(size_of, paths)) for kind, paths in found.items()}
    for path in (path for kind in kinds for path in found[kind]):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    return sizes
