"""What the latest command has done and has left to do, for anyone who asks."""

from typing import Literal

from pydantic import BaseModel

from kdbench.files import read_json
from kdbench.runner.workspace import Workspace
from kdbench.tracking.records import Versioned

State = Literal["done", "running", "waiting", "paused", "failed", "blocked"]


class Entry(BaseModel):
    label: str
    state: State
    # How far it has come, or why it failed.
    detail: str = ""


class Status(Versioned):
    command: str = ""
    # Empty once the command has come to its end.
    stage: str = ""
    jobs: list[Entry] = []
    seconds_left: float | None = None
    # The process at work. It is found when the status is read, since a killed one cannot tell.
    holder: str | None = None


def read_status(workspace: Workspace) -> Status:
    stored = read_json(workspace.status) if workspace.status.exists() else {}
    status = Status.model_validate(stored | {"holder": workspace.holder()})
    if status.holder:
        return status
    for job in status.jobs:
        job.state = "waiting" if job.state == "running" else job.state
    return status.model_copy(update={"seconds_left": None})
