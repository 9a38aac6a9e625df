"""Keeping the healthy subjects, since a model of normal ageing is trained on those."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from kdbench.errors import UserError
from kdbench.tables import Column
from kdbench_suites.brain_age.readers.entry import Entry

GROUP = Column(["diagnosis", "dx", "diagnosticgroup", "researchgroup", "group"])
HEALTHY = re.compile(
    r"(healthy|normal)?(controls?|volunteers?)?|hc|cn|nc|nl|ctr?l|con|cu|tdc?|nondemented"
    r"|cognitively(normal|unimpaired)|cdr0|cdrnotrated"
)
EVERYONE = "all"


def select_groups(entries: Sequence[Entry], chosen: Sequence[str]) -> list[Entry]:
    """`entries` are of one source. The `chosen` groups are kept beside the healthy ones."""
    wanted = {_key(name) for name in chosen}
    found = {entry.group for entry in entries if entry.group}
    kept = {name for name in found if _key(name) in wanted or is_healthy(name)}
    if EVERYONE in wanted or not found:
        return list(entries)
    if not kept:
        raise UserError(
            f"None of the groups of {entries[0].dataset or 'the table'} is known to be healthy: "
            f"{', '.join(sorted(found)[:12])}. Name those to use with --set data.groups=A,B, "
            f"or take everyone with data.groups={EVERYONE}."
        )
    return [
        entry
        if entry.problem or entry.group is None or entry.group in kept
        else replace(
            entry,
            problem=f"not a healthy control: {entry.group or 'no group given'}; see data.groups",
        )
        for entry in entries
    ]


def is_healthy(name: str) -> bool:
    return bool(_key(name) and HEALTHY.fullmatch(_key(name)))


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name).casefold()).rstrip(".")
