"""The commands that look after a workspace."""

from collections.abc import Sequence
from contextlib import nullcontext

import pandas as pd

from kdbench.api.arguments import Location
from kdbench.errors import unknown
from kdbench.runner import disk
from kdbench.runner.status import Entry, read_status
from kdbench.runner.workspace import Workspace
from kdbench.settings import as_list


def status(*, workspace: Location | None = None) -> pd.DataFrame:
    """The latest command's jobs, each with its state, and its progress or why it failed.

    `attrs["bytes"]` has the size of each of the workspace's folders.
    """
    space = Workspace.at(workspace).existing()
    jobs = pd.DataFrame(map(vars, read_status(space).jobs), columns=list(Entry.model_fields))
    jobs.attrs["bytes"] = disk.usage(space)
    return jobs


def clean(
    *, also: str | Sequence[str] = (), dry_run: bool = False, workspace: Location | None = None
) -> pd.DataFrame:
    """Delete leftovers, and the kinds in `also`. A row for each kind. No result is ever lost."""
    space, kinds = Workspace.at(workspace).existing(), as_list([disk.ALWAYS, *as_list(also)])
    for kind in kinds:
        if kind not in disk.KINDS:
            raise unknown("kind of file", kind, disk.KINDS)
    chosen = [] if dry_run else kinds
    with nullcontext() if dry_run else space.held():
        sizes = disk.clean(space, chosen)
    return pd.DataFrame(
        {"kind": kind, "bytes": size, "deleted": kind in chosen, "without it": disk.KINDS[kind][1]}
        for kind, size in sizes.items()
    )
