"""Errors that users see as a message, with no traceback."""

import difflib
import errno
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause and the mend."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A question that names the nearest of `known`, if any is near."""
    spellings = {choice.lower(): choice for choice in known if choice != name}
    nearest = difflib.get_close_matches(name.lower(), spellings, n=1)
    return f" Did you mean '{spellings[nearest[0]]}'?" if nearest else ""


def unknown(kind: str, name: str, known: Iterable[str], hint: str = "") -> UserError:
    """An error for a name that is not among `known`, with the nearest one as a suggestion."""
    choices = sorted(known)
    message = f"Unknown {kind} '{name}'.{suggestion(name, choices)}"
    return UserError(f"{message} Choose from: {', '.join(choices) or 'none'}. {hint}".strip())


class UnusableFile(Exception):
    """One data file has to be left out, and the rest go on. The message is the reason."""


@contextmanager
def reading() -> Iterator[None]:
    """A damaged file can raise nearly anything, from any layer of the library that reads it."""
    try:
        yield
    except (UnusableFile, MemoryError):
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0] or "its header is damaged"
        raise UnusableFile(f"unreadable: {cause}") from error


def is_full_disk(error: BaseException | None) -> bool:
    """Libraries wrap the system's error in their own, and SQLite only words it."""
    if error is None:
        return False
    full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
    return full or "disk is full" in str(error) or is_full_disk(error.__context__)


@contextmanager
def explaining_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # SQLite may also report it as a mere I/O error.
        no_room = folder.is_dir() and not shutil.disk_usage(folder).free
        if not (is_full_disk(error) or (no_room and not isinstance(error, UserError))):
            raise
        raise UserError(
            f"The disk that holds {folder} is full. Finished jobs are safe: "
            "free some space or move the workspace, and give the same command again."
        ) from None


class JobsFailed(Exception):
    """Some jobs failed. The others are finished and published."""

    def __init__(self, causes: dict[str, str]) -> None:
        lines = "".join(f"\n  {label}: {cause}" for label, cause in causes.items())
        super().__init__(f"{len(causes)} job(s) did not finish:{lines}")
        self.causes = causes
