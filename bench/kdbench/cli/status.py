"""`kdbench status`, apart from the other output so that it imports little and answers at once."""

from collections import Counter
from pathlib import Path
from typing import get_args

from rich.filesize import decimal

from kdbench.runner.disk import usage
from kdbench.runner.display import duration
from kdbench.runner.status import State, Status, read_status
from kdbench.runner.workspace import Workspace

WAITING_SHOWN = 5
FOLDERS_SHOWN = 3


def show_status(workspace: Path | None) -> None:
    space = Workspace.at(workspace).existing()
    _show_jobs(read_status(space))
    sizes = usage(space)
    largest = ", ".join(f"{name} {decimal(sizes[name])}" for name in list(sizes)[:FOLDERS_SHOWN])
    print(f"Disk: {decimal(sum(sizes.values()))} ({largest}). See `kdbench clean --dry-run`.")


def _show_jobs(status: Status) -> None:
    if not status.command:
        print(f"In use by {status.holder}." if status.holder else "Nothing has been run here yet.")
        return
    print(status.command)
    if status.holder:
        left = status.seconds_left
        ending = "" if left is None else f", with about {duration(left)} left"
        print(f"Now {status.stage or 'busy'} in {status.holder}{ending}.")
    elif status.stage:
        print(f"It stopped while {status.stage}. Give the command again to resume.")
    else:
        print("It has ended.")
    counts = Counter(job.state for job in status.jobs)
    shown = [s for s in get_args(State) if counts[s] or s not in ("paused", "blocked")]
    print("Jobs: " + ", ".join(f"{counts[state]} {state}" for state in shown) + ".")
    for state in ("running", "failed", "blocked", "waiting"):
        jobs = [job for job in status.jobs if job.state == state]
        for job in jobs[:WAITING_SHOWN] if state == "waiting" else jobs:
            print(f"  {state:8} {job.label}: {job.detail}".removesuffix(": "))
    if counts["waiting"] > WAITING_SHOWN:
        print(f"  and {counts['waiting'] - WAITING_SHOWN} more")
