"""Rules that hold on any timeline, checked by brute force on random ones."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from kdbench_suites.seizure.cases import NoTimeline
from kdbench_suites.seizure.pairing import paired_windows
from kdbench_suites.seizure.protocols import split_timeline
from kdbench_suites.seizure.settings import Protocol
from kdbench_suites.seizure.timeline import Recording, Seizure, Timeline
from kdbench_suites.seizure.windows import labelled_windows

PROTOCOLS = ["prospective", "per-class", "leave-one-seizure-out"]


def timeline_of(spans, seizures, gap_minutes=35):
    recordings = [
        Recording(Path(), str(at), int(start), int(length))
        for at, (start, length) in enumerate(spans)
    ]
    return Timeline(
        tuple(recordings),
        tuple(Seizure(*map(float, times)) for times in seizures),
        60 * gap_minutes,
    )


def random_timeline(seed):
    chance = np.random.default_rng(seed)
    lengths = chance.choice([900, 3600, 3599, 7200], 30)
    starts = np.cumsum(
        np.r_[
            0, lengths[:-1] + chance.choice([0, 3, 7, 400, 20_000], 29, p=[0.2, 0.3, 0.3, 0.1, 0.1])
        ]
    )
    seizures = []
    for onset in np.sort(chance.integers(0, starts[-1], 3)):
        # Some come in clusters, on either side of the gap that makes one usable.
        for _ in range(chance.integers(1, 4)):
            if not seizures or onset > seizures[-1][1]:
                seizures.append((onset, onset + chance.choice([6, 40, 200])))
                onset = seizures[-1][1] + chance.choice([20, 200, 2099, 2100, 2200])
    return timeline_of(zip(starts, lengths, strict=True), seizures)


def gaps(first, second):
    return np.abs(np.subtract.outer(np.asarray(first), np.asarray(second))) - 30


@pytest.mark.parametrize("seed", range(10))
def test_labels_follow_their_definitions(seed):
    timeline = random_timeline(seed)
    windows = labelled_windows(timeline)
    times, kinds = windows["time"].to_numpy()[:, None], windows["kind"].to_numpy()
    onsets, ends = np.array([(seizure.onset, seizure.end) for seizure in timeline.seizures]).T
    overlap = np.minimum(times + 30, ends) - np.maximum(times, onsets)
    assert np.array_equal(
        (overlap >= np.minimum(ends - onsets, 30) / 2).any(axis=1), kinds == "ictal"
    )
    assert (overlap[kinds == "interictal"] <= -4 * 3600).all()
    assert (overlap[kinds == "preictal"] <= 0).all()
    lead = (onsets[windows["seizure"]] - windows["time"])[kinds == "preictal"]
    assert lead.between(5 * 60 + 30, 35 * 60).all()
    for window in windows.itertuples():
        recording = timeline.recordings[window.recording]
        assert recording.start <= window.time <= recording.end - 30


def test_windows_by_hand():
    # The seizure is 10 minutes into the second file, so its preictal time spans a gap of 3 s.
    windows = labelled_windows(timeline_of([(0, 3600), (3603, 3600)], [(4203, 4213)]))
    preictal, ictal = (
        windows.loc[windows["kind"] == kind, "time"].tolist() for kind in ("preictal", "ictal")
    )
    assert preictal == [*range(2103, 3571, 30), *range(3603, 3874, 30)]
    assert ictal == list(range(4178, 4209))


def test_the_gap_that_makes_a_seizure_usable():
    seizures = [(3000, 3040), (3040 + 2100, 5200), (5200 + 2099, 7400), (30_000, 30_050)]
    assert timeline_of([(0, 40_000)], seizures).usable == [0, 1, 3]
    assert timeline_of([(0, 40_000)], seizures, gap_minutes=240).usable == [0, 3]
    assert timeline_of([(1801, 40_000)], seizures).usable == [1, 3]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_parts_stay_apart_and_no_teacher_sees_held_out_time(protocol):
    splits = []
    for timeline in map(random_timeline, range(14)):
        try:
            splits += [
                (timeline, split)
                for split in split_timeline(timeline, Protocol(name=protocol))[-2:]
            ]
        except NoTimeline:
            continue
    assert len(splits) >= 6
    for timeline, split in splits:
        times = dict(list(split.windows.groupby("part")["time"]))
        assert all(
            gaps(first, second).min() >= 300 for first, second in combinations(times.values(), 2)
        )
        if protocol == "prospective":
            assert max(times["train"].max(), times["validation"].max()) < times["test"].min()
        own = split.of("train", "interictal", "preictal")
        for offset, onset in [(300, False), (300, True), (2400, False), (0, False)]:
            pairs = paired_windows(timeline, split, offset, onset)
            shown = pairs.loc[pairs["present"], "time"]
            assert gaps(shown, [*times["validation"], *times["test"]]).min() >= 0
            assert shown.max() + 30 <= split.cut
            by_offset = pairs["present"] & ~(onset & (own["kind"] == "preictal"))
            assert ((pairs["time"] - own["time"])[by_offset] == offset).all()
            at_onset = pairs[pairs["present"] & ~by_offset]
            ictal = split.of("train", "ictal")
            assert set(at_onset["time"]) <= set(ictal["time"])


def daily(days):
    """Each day has 16 interictal hours, then a seizure."""
    seizures = [(86_400 * day + 72_000, 86_400 * day + 72_030) for day in range(days)]
    return timeline_of([(0, 86_400 * days)], seizures)


def seizures_in(split, part, kind="preictal"):
    return sorted(set(split.of(part, kind)["seizure"]))


@pytest.mark.parametrize(("days", "tested"), [(3, 1), (4, 1), (5, 2), (10, 4)])
def test_the_released_codes_split(days, tested):
    [split] = split_timeline(daily(days), Protocol(name="per-class"))
    assert seizures_in(split, "test") == list(range(days - tested, days))
    assert (
        seizures_in(split, "validation")
        == seizures_in(split, "validation", "ictal")
        == [days - tested - 1]
    )
    shares = split.windows.query("kind == 'interictal'")["part"].value_counts(normalize=True)
    assert shares.to_dict() == pytest.approx(
        {"train": 0.52, "validation": 0.13, "test": 0.35}, abs=0.005
    )


def test_the_cut_puts_closest_to_35_percent_in_the_test():
    [split] = split_timeline(daily(6), Protocol())
    assert seizures_in(split, "test") == [4, 5]
    assert len(split.of("test", "interictal")) / (6 * 16 * 120) == pytest.approx(1 / 3, abs=0.002)


def test_with_one_seizure_to_learn_from_the_detector_keeps_it():
    [split] = split_timeline(daily(2), Protocol())
    assert (
        seizures_in(split, "train")
        == seizures_in(split, "validation")
        == seizures_in(split, "train", "ictal")
        == [0]
    )
    assert [len(split.of(part, "preictal")) for part in ("train", "validation")] == [38, 11]
    assert split.of("validation", "ictal").empty


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_no_offset_reaches_the_unlabelled_time_that_is_held_out(protocol):
    timeline = daily(4)
    split = split_timeline(timeline, Protocol(name=protocol))[-1]
    held = {*seizures_in(split, "validation"), *seizures_in(split, "test")}
    onsets = np.array([timeline.seizures[at].onset for at in held])
    for offset in range(0, 3 * 86_400, 20_000):
        pairs = paired_windows(timeline, split, offset, onset=False)
        shown = pairs.loc[pairs["present"], "time"].to_numpy()[:, None]
        assert (shown + 30 <= split.cut).all()
        # The five minutes before an onset belong to no class.
        assert not ((shown > onsets - 300) & (shown < onsets)).any()


def test_leaving_one_seizure_out_tests_each_window_once():
    splits = split_timeline(daily(4), Protocol(name="leave-one-seizure-out"))
    assert [seizures_in(split, "test") for split in splits] == [[0], [1], [2], [3]]
    tested = sorted(
        time for split in splits for time in split.windows.query("part == 'test'")["time"]
    )
    assert tested == labelled_windows(daily(4))["time"].tolist()
