"""Progress on stderr: live bars on a terminal, and plain lines in a log."""

from collections.abc import Hashable
from typing import Self

from rich.console import Console
from rich.markup import escape
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

console = Console(stderr=True, highlight=False, emoji=False)


def say(text: str, style: str | None = None) -> None:
    console.print(text, style=style, markup=False, soft_wrap=True)


def duration(seconds: float) -> str:
    units = (("days", 86400), ("h", 3600), ("min", 60))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("s", 1))
    return f"{seconds / size:.{1 if seconds < 10 * size else 0}f} {name}"


class Bars:
    """One bar for the whole, and one for each piece of work in hand."""

    def __init__(self, title: str, total: int) -> None:
        self._progress = Progress(
            TextColumn("{task.description}"),
            BarColumn(bar_width=None),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.fields[detail]}", markup=False),
            console=console,
            transient=True,
            disable=not console.is_terminal,
            refresh_per_second=2,
            speed_estimate_period=24 * 3600,
        )
        self._title, self._total, self._done = title, total, 0
        self._whole = self._progress.add_task(title, total=total, detail="")
        self._pieces: dict[Hashable, TaskID] = {}

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *error: object) -> None:
        if console.is_terminal:
            self._progress.stop()

    def show(self, key: Hashable, label: str, done: int, total: int, detail: str = "") -> None:
        if key not in self._pieces:
            self._pieces[key] = self._progress.add_task(f"  {escape(label)}", detail=detail)
        self._progress.update(self._pieces[key], completed=done, total=total, detail=detail)

    def drop(self, key: Hashable) -> None:
        if key in self._pieces:
            self._progress.remove_task(self._pieces.pop(key))

    def advance(self, message: str | None = None, style: str | None = None) -> None:
        """Count one piece as done. Without a message, a log gets a line at every tenth."""
        self._done += 1
        self._progress.advance(self._whole)
        count = f"[{self._done}/{self._total}]"
        if message:
            say(f"{count} {message}", style)
        elif not console.is_terminal and self._done * 10 % self._total < 10:
            say(f"{count} {self._title}")
