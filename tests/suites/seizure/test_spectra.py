from datetime import datetime

import mne
import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import signal

from kdbench.hashing import file_digest
from kdbench_suites.seizure.montage import PAIRS, MissingChannels, montage
from kdbench_suites.seizure.plain_edf import PlainEDF
from kdbench_suites.seizure.recordings import Signal, read_header
from kdbench_suites.seizure.simulator import CHANNELS, write_edf
from kdbench_suites.seizure.spectra import CachedSpectra

START = datetime(2020, 1, 1)
ELECTRODES = sorted({electrode for pair in PAIRS for electrode in pair})
KEPT = {60: np.r_[1:57, 64:117, 124:129], 50: np.r_[1:47, 54:97, 104:129]}


def spectra_of(path, folder, mains_hz=60):
    cached = CachedSpectra(path, {path: file_digest(path)}, mains_hz, folder)
    cached.prepare()
    return np.load(cached.array).astype(float)


def assert_scipys(found, microvolts, mains_hz=60):
    transform = signal.stft(microvolts, 256, "hann", 256, 128, boundary=None, padded=False)[2]
    expected = np.abs(transform[:, KEPT[mains_hz]]).transpose(2, 0, 1)
    assert found.shape == expected.shape
    np.testing.assert_allclose(np.exp(found), expected, rtol=3e-3, atol=1.1e-3)


def noise(channels, samples):
    return np.random.default_rng(0).normal(0, 40, (channels, samples)).round(1)


@pytest.mark.parametrize("name", ["chb01_03_Seizure.edf", "chb01_03_NonSeizure.edf"])
def test_real_recordings(real_data, name, tmp_path):
    path = real_data / "chbmit/signal/edf" / name
    header = read_header(path)
    assert (header.seconds, header.simulated, header.problem) == (41, False, "")
    # chb01 begins with the 18 standard channels, in their order.
    microvolts = mne.io.read_raw_edf(path, verbose="error").get_data()[:18] * 1e6
    found = spectra_of(path, tmp_path)
    assert found.shape == (81, 18, 114)
    assert_scipys(found, microvolts)


@pytest.mark.parametrize("rate", [250, 256, 512])
def test_a_referential_recording_with_old_names_at_another_rate(rate, tmp_path):
    old = {"T7": "T3", "T8": "T4", "P7": "T5", "P8": "T6"}
    potentials = dict(zip(ELECTRODES, noise(19, 130 * rate), strict=True))
    channels = [f"EEG {old.get(name, name).title()}-Ref" for name in potentials]
    stored = np.array([*potentials.values(), np.zeros(130 * rate)])
    write_edf(tmp_path / "a.edf", START, stored, [*channels, "ECG"], rate)
    bipolar = np.array([potentials[first] - potentials[second] for first, second in PAIRS])
    whole = signal.resample_poly(bipolar, 256, rate, axis=1, padtype="edge")
    assert_scipys(spectra_of(tmp_path / "a.edf", tmp_path, 50), whole, 50)


def test_brainvision(tmp_path):
    microvolts = noise(18, 256 * 5)
    microvolts.T.astype("<f4").tofile(tmp_path / "a.eeg")
    lines = [
        "Brain Vision Data Exchange Header File Version 1.0",
        "[Common Infos]",
        "DataFile=a.eeg",
    ]
    lines += [
        "MarkerFile=a.vmrk",
        "DataFormat=BINARY",
        "DataOrientation=MULTIPLEXED",
        "NumberOfChannels=18",
    ]
    lines += [
        "SamplingInterval=3906.25",
        "[Binary Infos]",
        "BinaryFormat=IEEE_FLOAT_32",
        "[Channel Infos]",
    ]
    lines += [f"Ch{number}={name},,1,uV" for number, name in enumerate(CHANNELS, 1)]
    (tmp_path / "a.vhdr").write_text("\n".join(lines))
    (tmp_path / "a.vmrk").write_text(
        "Brain Vision Data Exchange Marker File, Version 1.0\n[Marker Infos]\n"
    )
    assert read_header(tmp_path / "a.vhdr").seconds == 5
    assert_scipys(spectra_of(tmp_path / "a.vhdr", tmp_path), microvolts)


def test_a_flat_stretch_is_finite(tmp_path):
    write_edf(tmp_path / "a.edf", START, np.zeros((18, 512)))
    assert np.isfinite(spectra_of(tmp_path / "a.edf", tmp_path)).all()


@given(
    st.sampled_from(["pairs", "reversed", "CS2", "CZ", "bare"]), st.randoms(use_true_random=False)
)
def test_any_montage_in_any_order_gives_the_same_pairs(kind, chance):
    potentials = {name: chance.random() for name in [*ELECTRODES, "CS2", "", "ECG"]}
    pairs = {
        "pairs": PAIRS,
        "reversed": [pair[::-1] for pair in PAIRS],
        "bare": [(name, "") for name in ELECTRODES],
    }.get(kind) or [(name, kind) for name in ELECTRODES if name != kind]
    channels = [
        (
            "-".join(filter(None, pair)).replace("O1", "01"),
            potentials[pair[0]] - potentials[pair[1]],
        )
        for pair in pairs
    ]
    channels += [("--0", 5), (".", 6), ("ECG", 7)]
    chance.shuffle(channels)
    names, values = zip(*channels, strict=True)
    assert montage(names) @ values == pytest.approx(
        [potentials[a] - potentials[b] for a, b in PAIRS]
    )


def test_a_missing_channel_is_named():
    with pytest.raises(MissingChannels, match=r"missing channels: CZ-PZ$"):
        montage(CHANNELS[:-1])


@given(
    st.lists(st.sampled_from([-3200, -187.5, 0, 50, 800]), min_size=2, max_size=2, unique=True),
    st.sampled_from([(-32768, 32767), (-2048, 2047), (0, 1000)]),
    st.sampled_from(["uV", "mV"]),
    st.integers(0, 700),
)
def test_an_edf_files_integers_are_scaled_as_mne_does(
    tmp_path_factory, physical, digital, unit, at
):
    path, count = tmp_path_factory.mktemp("edf") / "a.edf", 19
    write_edf(path, START, noise(count, 4 * 256), ["ECG", *CHANNELS])
    with path.open("r+b") as file:
        for field, value in enumerate([unit, *physical, *digital]):
            file.seek(256 + count * (96 + 8 * field) + 8 * 3)
            file.write(f"{value:<8}".encode())
    expected = 1e6 * mne.io.read_raw_edf(path, verbose="error").get_data()[1:, at : at + 300]
    assert (PlainEDF.of(path, montage(["ECG", *CHANNELS])) is None) == (unit == "mV")
    found = Signal(path).read(at, at + 300)
    assert (np.abs(found - expected).max(axis=1) < 1e-6 * np.abs(expected).max(axis=1)).all()
