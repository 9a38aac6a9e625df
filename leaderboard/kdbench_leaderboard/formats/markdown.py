"""Reports as GitHub's Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence

from kdbench_leaderboard.sheets import Report, Sheet

# Also what would turn into a link or an emoji by itself, and what would start a list.
MARKUP = re.compile(r"[\\`*_\[\]<>|&~#$@]|:(?=\S)|(?<=www)\.|^[-+=]|(?<=^\d)[.)](?= )")


def markdown(reports: Sequence[Report]) -> str:
    return "\n\n".join(block for report in reports for block in _blocks(report) if block) + "\n"


def _escaped(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _blocks(report: Report) -> Iterator[str]:
    yield f"## {_escaped(report.title)}"
    yield "\n".join(f"- {_escaped(fact)}" for fact in report.facts)
    yield report.caveat and f"**{_escaped(report.caveat)}**"
    for sheet in report.sheets:
        yield f"### {_escaped(sheet.title)}"
        yield "\n".join(map(_row, _rows(sheet)))
        yield _escaped(" ".join(sheet.notes))
    yield _escaped(report.conclusion)


def _rows(sheet: Sheet) -> Iterator[list[str]]:
    """Sections become a column, since a table here has no rows that span."""

    def with_section(cells: list[str], section: str) -> list[str]:
        column = [section] if any(sheet.sections) else []
        return cells[: sheet.labels] + column + cells[sheet.labels :]

    yield with_section([_escaped(heading) for heading in sheet.headings], sheet.sections_are)
    aligned = ["---" if at < sheet.labels else "--:" for at in range(len(sheet.headings))]
    yield with_section(aligned, "---")
    for section, lines in sheet.sections.items():
        for line in lines:
            cells = [
                f"**{_escaped(cell.text)}**" if cell.style == "best" else _escaped(cell.text)
                for cell in line.cells
            ]
            yield with_section(cells, _escaped(section))


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
