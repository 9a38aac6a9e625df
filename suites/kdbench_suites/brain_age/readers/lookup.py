"""Finding a cohort's table of ages, whatever its file is called."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from kdbench.cells import parse_number
from kdbench.errors import UserError
from kdbench.tables import TABLE_SUFFIXES, Column, NoSuchTable, TableRow, read_table

# Some subjects have two rows. Ages that differ by more than this cannot both be right.
AGE_TOLERANCE_YEARS = 1


@dataclass(frozen=True)
class Folder:
    path: Path
    # All that it holds.
    files: Sequence[Path]
    # The tables that the user has named with --data.
    given: Sequence[Path] = ()
    # Those of them that a reader has used.
    used: set[Path] = field(default_factory=set)

    def tables(self) -> list[list[Path]]:
        """The candidates: those that were named, then those within, then those beside it."""
        within = [file for file in self.files if len(file.relative_to(self.path).parts) <= 2]
        beside = sorted(self.path.parent.glob("[!.]*"))
        return [
            [
                f
                for f in files
                if f.suffix.lower() in TABLE_SUFFIXES and f.is_file() and f.name[0] != "~"
            ]
            for files in (self.given, within, beside)
        ]

    def rows(self, columns: Mapping[str, Column], what: str) -> list[TableRow]:
        """Of the nearest tables that have these columns."""
        for candidates in self.tables():
            rows = []
            for table in candidates:
                with suppress(NoSuchTable):
                    rows += read_table(table, columns)
                    self.used.add(table)
            if rows:
                return rows
        raise UserError(f"{self.path} has {what}. Put that there, or give it as another --data.")


def agreed(
    rows: Sequence[TableRow], key: str, spelling: Callable[[str], str] = str.casefold
) -> Callable[[str], tuple[dict[str, str], str]]:
    """Looks up a name's cells, and the reason that they cannot be used, if there is one."""
    by_name = defaultdict(list)
    for row in rows:
        by_name[spelling(row.cells[key])].append(row.cells)

    def look_up(name: str) -> tuple[dict[str, str], str]:
        found = by_name.get(spelling(name))
        if not found:
            return {}, f"no age: the table has no row for {name}"
        ages = sorted({age for cells in found if (age := parse_number(cells["age"])) is not None})
        if not ages:
            return found[0], f"no age: the table has '{found[0]['age']}' for {name}"
        if ages[-1] - ages[0] > AGE_TOLERANCE_YEARS:
            return found[0], f"conflicting ages in the table: {ages[0]:.1f} and {ages[-1]:.1f}"
        if len({cells.get("group") for cells in found}) > 1:
            return found[0], f"conflicting groups in the table for {name}"
        return found[0] | {"age": repr(fmean(ages))}, ""

    return look_up
