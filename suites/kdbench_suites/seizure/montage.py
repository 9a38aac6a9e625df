"""The 18 bipolar channels, from whichever channels a recording has."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

CHAINS = ("FP1 F7 T7 P7 O1", "FP1 F3 C3 P3 O1", "FP2 F4 C4 P4 O2", "FP2 F8 T8 P8 O2", "FZ CZ PZ")
PAIRS = [pair for chain in CHAINS for pair in zip(chain.split(), chain.split()[1:], strict=False)]
# The names before 1991, and a zero typed for the letter.
SYNONYMS = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8", "01": "O1", "02": "O2"}
# For each electrode, the ones that it is measured against: their names, channels and signs.
Links = dict[str, list[tuple[str, int, int]]]


class MissingChannels(Exception):
    pass


def montage(channels: Sequence[str]) -> NDArray[np.float64]:
    """(18, channels): the matrix that turns a recording's channels into the standard pairs.

    Each channel is the difference of two electrodes, so a pair is a sum along a path of channels.
    That covers a pair that is there, one that is reversed, and any common reference.
    """
    links: Links = defaultdict(list)
    for index, channel in enumerate(channels):
        first, second = _electrodes(channel)
        links[first].append((second, index, 1))
        links[second].append((first, index, -1))
    paths = [_shortest_path(links, *pair) for pair in PAIRS]
    if missing := ["-".join(pair) for pair, path in zip(PAIRS, paths, strict=True) if not path]:
        raise MissingChannels(f"missing channels: {', '.join(missing)}")
    matrix = np.zeros((len(PAIRS), len(channels)))
    for row, path in zip(matrix, paths, strict=True):
        row[list(path)] = list(path.values())
    return matrix


def _electrodes(channel: str) -> tuple[str, str]:
    # MNE numbers the channels that share a name, as in T8-P8-0.
    name = re.sub(r"^EEG[ _]*|-\d$", "", channel.upper().strip())
    first, _, second = (part.strip(" .") for part in name.partition("-"))
    return SYNONYMS.get(first, first), SYNONYMS.get(second, second) or "REF"


def _shortest_path(links: Links, start: str, goal: str) -> dict[int, int]:
    """The sign of each channel on it. Empty if there is none."""
    paths: dict[str, dict[int, int]] = {start: {}}
    frontier = [start]
    for electrode in frontier:
        for other, channel, sign in links[electrode]:
            if other not in paths:
                paths[other] = paths[electrode] | {channel: sign}
                frontier.append(other)
    return paths.get(goal, {})
