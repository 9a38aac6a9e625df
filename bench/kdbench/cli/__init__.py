"""The command line. Commands import their work late, so that `--help` is quick."""

import gc
import signal
import sys

from kdbench.environment import SAFE_IMPORTS, defaulting
from kdbench.errors import JobsFailed, UserError


def main() -> None:
    from kdbench.cli.commands import app

    # The libraries make so many objects as they load that collecting takes a fifth of the time.
    gc.set_threshold(200_000)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    # A cluster ends a command with SIGTERM, which then stops it as cleanly as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with defaulting(SAFE_IMPORTS):
            app(prog_name="kdbench")
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except JobsFailed as error:
        print(error, file=sys.stderr)
        sys.exit(1)
