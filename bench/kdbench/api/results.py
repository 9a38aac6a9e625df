"""The commands that read, compare and exchange results."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from kdbench.api.arguments import Location, Paths, use_plugins
from kdbench.errors import UserError, explaining_full_disk, unknown
from kdbench.files import write_text
from kdbench.registry import lookup
from kdbench.runner.display import say
from kdbench.runner.publish import Publisher
from kdbench.runner.suite import load_suite, suite_name
from kdbench.runner.workspace import Workspace
from kdbench.spreadsheet import to_csv
from kdbench.tracking.records import Split
from kdbench.tracking.server import Server, Unreachable
from kdbench.tracking.store import Store
from kdbench_leaderboard.export import exported
from kdbench_leaderboard.results import BRING_BACK, Results, Source, gather, sources_in

if TYPE_CHECKING:
    from kdbench_leaderboard.publication import Publication

NO_SERVER = ""


def leaderboard(
    suite: Location | None = None,
    *,
    split: Split = "test",
    baseline: str | None = None,
    by: str | None = None,
    published: bool = False,
    output: Location | None = None,
    format: str | None = None,
    figures: Location | None = None,
    plugins: Paths = (),
    workspace: Location | None = None,
    tracking_uri: str | None = None,
) -> pd.DataFrame:
    """The standings of one suite, or of all. `by="site"` scores each site by itself.

    With `output`, they are written there too, in the `format` that its suffix names. With
    `figures`, those are saved in that folder. `published` adds the papers' rows, unranked.
    """
    use_plugins(plugins)
    found = standings_of(suite, workspace, tracking_uri, split, baseline, by, published)
    if output is not None:
        found.write(Path(output), format)
    if figures is not None:
        found.save_figures(Path(figures))
    return found.frame()


def compare(
    a: str,
    b: str,
    *,
    suite: Location | None = None,
    split: Split = "test",
    plugins: Paths = (),
    workspace: Location | None = None,
    tracking_uri: str | None = None,
) -> pd.DataFrame:
    """Method `a` against method `b`. The sentence that sums it up is in `attrs["conclusion"]`."""
    use_plugins(plugins)
    return duels_of(a, b, suite, workspace, tracking_uri, split).frame()


def export(
    file: Location | None = None,
    *,
    suite: Location | None = None,
    identified: bool = False,
    plugins: Paths = (),
    workspace: Location | None = None,
    tracking_uri: str | None = None,
) -> pd.DataFrame:
    """The test predictions behind the standings. With a file, they are written there as CSV.

    Samples and subjects have pseudonyms, unless `identified`.
    """
    use_plugins(plugins)
    if file is not None and Path(file).suffix.lower() != ".csv":
        raise UserError(f"An export is CSV, so give a file name that ends in .csv, not {file}.")
    found = _results(_sources(workspace, tracking_uri), suite, "test")
    table = exported(found if identified else [results.disguised() for results in found])
    if file is not None:
        write_text(Path(file), to_csv(table))
    return table


def import_predictions(
    file: Location,
    task: str,
    *,
    suite: str | None = None,
    plugins: Paths = (),
    workspace: Location | None = None,
    tracking_uri: str | None = None,
) -> None:
    """Let test predictions from elsewhere join the standings. `suite` renames their suite."""
    from kdbench_leaderboard.imports.adding import comparisons_of
    from kdbench_leaderboard.imports.reading import read_predictions

    use_plugins(plugins)
    kind, space = lookup("task", task), Workspace.at(workspace)
    predictions = read_predictions(Path(file), kind, suite)
    with space.held():
        # The workspace's own store has the real names, which an import may use.
        sources = _sources(workspace, NO_SERVER)
        for comparison, table, remarks in comparisons_of(predictions, kind, sources):
            if space.has(comparison):
                say(f"{comparison.suite}: these predictions were imported before.")
                continue
            space.store(comparison, {"predictions": table})
            space.request(comparison)
            for origin, count in Counter(row.origin for row in comparison.rows).items():
                say(f"{comparison.suite}: {count} row(s) {origin}, as comparison {comparison.id}.")
            for remark in remarks:
                say(remark, "yellow")
    store_of(workspace, tracking_uri)


# The rest is shared with the command line.


def standings_of(
    suite: Location | None,
    workspace: Location | None,
    tracking_uri: str | None,
    split: Split = "test",
    baseline: str | None = None,
    by: str | None = None,
    published: bool = False,
) -> Publication:
    from kdbench_leaderboard.publication import Publication
    from kdbench_leaderboard.published import papers
    from kdbench_leaderboard.standings import standings

    nowhere = not (Workspace.at(workspace).marker.exists() or Server.at(tracking_uri))
    sources = [] if published and nowhere else _sources(workspace, tracking_uri)
    name = None if suite is None else suite_name(suite)
    if published and not any(name in (None, source.comparison.suite) for source in sources):
        return Publication(papers=papers(load_suite(suite).task.name, name) if suite else papers())
    found = _having(_results(sources, suite, split), baseline)
    if by and (having := [results for results in found if by in results.predictions]):
        found = having
    tasks = dict.fromkeys(results.comparison.task for results in found if published)
    return Publication(
        tables=[table for results in found for table in standings(results, baseline, by)],
        papers=[paper for task in tasks for paper in papers(task, name)],
    )


def duels_of(
    a: str,
    b: str,
    suite: Location | None,
    workspace: Location | None,
    tracking_uri: str | None,
    split: Split,
) -> Publication:
    from kdbench_leaderboard.duel import Duel
    from kdbench_leaderboard.publication import Publication
    from kdbench_leaderboard.standings import standings

    found = _having(_having(_results(_sources(workspace, tracking_uri), suite, split), a), b)
    return Publication(duels=[Duel(standings(results, b)[0], a) for results in found])


def store_of(workspace: Location | None, tracking_uri: str | None = NO_SERVER) -> Store:
    """The server's store or the workspace's own, brought up to date with the workspace's files."""
    space = Workspace.at(workspace)
    if server := Server.at(tracking_uri):
        try:
            return Publisher(space, server).everything()
        except Unreachable as error:
            if not space.marker.exists():
                raise
            say(f"{error} Going by the workspace's own results.", "yellow")
    with explaining_full_disk(space.root):
        return Publisher(space.existing()).everything()


def checked_split(split: Split) -> Split:
    if split not in ("test", "validation"):
        raise unknown("split", split, ("test", "validation"))
    return split


def _sources(workspace: Location | None, tracking_uri: str | None) -> list[Source]:
    store = store_of(workspace, tracking_uri)
    with store.reaching():
        return sources_in(store)


def _results(sources: list[Source], suite: Location | None, split: Split) -> list[Results]:
    return gather(sources, None if suite is None else suite_name(suite), checked_split(split))


def _having(found: list[Results], method: str | None) -> list[Results]:
    """The results that have a row of this method."""
    if method is None:
        return found
    if own := [results for results in found if any(key[0] == method for key in results.rows)]:
        return own
    hint = BRING_BACK if any(results.unlike for results in found) else ""
    raise unknown("row", method, {key[0] for one in found for key in one.rows}, hint)
