"""Reports as booktabs tables, to input into a paper."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kdbench_leaderboard.sheets import Cell, Report, Sheet

# What a text block of 12 cm holds at this size, and a page.
WIDTH, LINES = 76, 32
ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After the end of a row, these would be read as its options.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\texttt{\char18}",
        "±": r"$\pm$",
        "×": r"$\times$",
        "−": "$-$",
        "†": r"$^\dagger$",
        "‡": r"$^\ddagger$",
        "\n": " ",
    }
)


def latex(reports: Sequence[Report]) -> str:
    lines = [r"% These tables need \usepackage{booktabs}."]
    for report in reports:
        for sheet in report.sheets:
            ordered = [line for own in sheet.sections.values() for line in own]
            for start in range(0, len(ordered), LINES):
                page = replace(sheet, lines=ordered[start : start + LINES])
                lines += (line for part in page.fitted(WIDTH) for line in _table(report, part))
    return "\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    # Two hyphens would join into a dash.
    return text.translate(ESCAPES).replace("--", "-{}-").replace("--", "-{}-")


def _cell(cell: Cell) -> str:
    text = cell.text if cell.value is None else re.sub(r"(?<!e)-", "−", cell.text)
    return rf"\textbf{{{_escaped(text)}}}" if cell.style == "best" else _escaped(text)


def _table(report: Report, sheet: Sheet) -> Iterator[str]:
    """Each has the whole caption, because it may be copied out by itself."""
    count = len(sheet.headings)
    sentences = [sheet.title, report.title, *report.facts, report.caveat, *sheet.notes]
    caption = " ".join(f"{text.rstrip('.')}." for text in (*sentences, report.conclusion) if text)
    yield from ("", r"\begin{table}[htbp]", r"\centering\footnotesize\setlength{\tabcolsep}{4pt}")
    yield rf"\caption{{{_escaped(caption)}}}"
    yield rf"\begin{{tabular}}{{{'l' * sheet.labels}{'r' * (count - sheet.labels)}}}"
    yield r"\toprule"
    yield " & ".join(map(_escaped, sheet.headings)) + r" \\"
    for section, lines in sheet.sections.items():
        yield r"\midrule"
        if section:
            yield rf"\multicolumn{{{count}}}{{l}}{{\itshape {_escaped(section)}}} \\"
        yield from (" & ".join(map(_cell, line.cells)) + r" \\" for line in lines)
    yield from (r"\bottomrule", r"\end{tabular}", r"\end{table}")
