"""A figure is a list of panels: one grid in a file, and separate drawings that reflow on a page."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from kdbench.files import atomic
from kdbench.tracking.records import NO_BACKBONE
from kdbench_leaderboard.results import Key

# On the page, the ink gives way to the colour of the text. The others read on light and on dark.
INK, GREY = "#1d232b", "#8a94a1"
COLOURS = ("#2f7ed8", "#e08a1e", "#1fa06b", "#d6544b", "#9a6bd6", "#19a7b8", "#cf5fa6", "#8f9a2b")
BLUE, ORANGE, GREEN, RED = COLOURS[:4]
STYLE: Any = {
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "font.size": 8.5,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "lines.linewidth": 1.3,
    # A method's name is text, whatever dollars it holds.
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "kdbench",
    # Journals refuse Type 3 fonts.
    "pdf.fonttype": 42,
}
PANELS_PER_FILE = 36


@dataclass(frozen=True)
class Panel:
    title: str
    draw: Callable[[Axes], None]


@dataclass(frozen=True)
class Figure:
    # For its files.
    name: str
    title: str
    caption: str
    panels: Sequence[Panel]
    wide: bool = False
    # Of a panel, in inches.
    height: float = 2.5

    @property
    def width(self) -> float:
        return 5.2 if self.wide else 3.2


def row_title(key: Key) -> str:
    return key[0] if key[1] == NO_BACKBONE else f"{key[0]} on {key[1]}"


def legend(axes: Axes, handles: Sequence[Any], labels: Sequence[str], **options: Any) -> None:
    # Matplotlib drops a label that starts with an underscore.
    axes.legend(handles, [re.sub("^_", " _", label) for label in labels], **options)


@contextmanager
def _styled() -> Iterator[None]:
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def svg(figure: Figure, panel: Panel) -> str:
    with _styled():
        canvas, text = Canvas((figure.width, figure.height), layout="constrained"), io.StringIO()
        panel.draw(canvas.subplots())
        blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        canvas.savefig(text, format="svg", transparent=True, dpi=144, metadata=blank)
    drawing = text.getvalue()
    return drawing[drawing.index("<svg") :].replace(f": {INK}", ": currentColor")


def save(figure: Figure, heading: str, stem: Path) -> list[Path]:
    """As PDF and PNG. A figure with very many panels takes several files."""
    files = []
    for number, start in enumerate(range(0, len(figure.panels), PANELS_PER_FILE), start=1):
        name = f"{stem.name}-{figure.name}" + (f"-{number}" if start else "")
        with _styled():
            canvas = _grid(figure, figure.panels[start : start + PANELS_PER_FILE], heading)
            for suffix in ("pdf", "png"):
                files.append(stem.with_name(f"{name}.{suffix}"))
                with atomic(files[-1]) as partial:
                    canvas.savefig(partial, dpi=200)
    return files


def _grid(figure: Figure, panels: Sequence[Panel], heading: str) -> Canvas:
    columns = min(len(panels), (2 if figure.wide else 3) * (2 if len(panels) > 18 else 1))
    rows, width = math.ceil(len(panels) / columns), columns * figure.width
    canvas = Canvas((width, rows * (figure.height + 0.2) + 0.5), layout="constrained")
    lines = textwrap.wrap(figure.title, int(width * 13)) + textwrap.wrap(heading, int(width * 13))
    canvas.suptitle("\n".join(lines), fontsize=9)
    for position, panel in enumerate(panels, start=1):
        panel.draw(canvas.add_subplot(rows, columns, position, title=panel.title))
    return canvas
