"""Reports that fit the terminal's width."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console, JustifyMethod, RenderableType
from rich.table import Table
from rich.text import Text

from kdbench_leaderboard.sheets import Report, Sheet

STYLES = {"better": "green", "worse": "red", "unclear": "yellow", "baseline": "dim", "best": "bold"}


def terminal(reports: Sequence[Report], console: Console) -> str:
    with console.capture() as capture:
        for report in reports:
            for piece in _pieces(report, console.width):
                console.print(piece)
    return capture.get().rstrip("\n") + "\n"


def _pieces(report: Report, width: int) -> Iterator[RenderableType]:
    yield Text(report.title, "bold")
    yield from map(Text, report.facts)
    if report.caveat:
        yield Text(report.caveat, "yellow")
    for sheet in report.sheets:
        yield Text(f"\n{sheet.title}", "bold")
        for number, part in enumerate(sheet.fitted(width)):
            yield from [Text()] * (number > 0)
            yield _table(part)
            yield from (Text(note, "dim") for note in part.notes)
    yield Text(f"\n{report.conclusion}\n" if report.conclusion else "", "bold", no_wrap=False)


def _table(sheet: Sheet) -> Table:
    table = Table(box=box.SIMPLE_HEAD, padding=0, show_edge=False)
    name = sheet.labels - 1
    for at, heading in enumerate(sheet.headings):
        justify: JustifyMethod = "left" if at == name else "right"
        table.add_column(Text(heading), justify=justify, no_wrap=at != name, overflow="fold")
    for section, lines in sheet.sections.items():
        if section:
            table.add_row(*[""] * name, Text(section, "bold cyan"))
        for line in lines:
            table.add_row(
                *(
                    Text(" " * (at > name) + cell.text, STYLES.get(cell.style, ""))
                    for at, cell in enumerate(line.cells)
                )
            )
    return table
