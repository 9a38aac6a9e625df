"""The frames that networks see: one second of spectrum, every half second."""

RATE_HZ = 256
FRAMES_PER_SECOND = 2
WINDOW_SECONDS = 30
WINDOW_FRAMES = WINDOW_SECONDS * FRAMES_PER_SECOND - 1
MAINS_BAND_HZ = 3


def frequencies(mains_hz: int) -> list[int]:
    """The 114 bins that are kept: all but DC and those around the mains and its harmonic."""
    near_mains = {
        harmonic + step
        for harmonic in (mains_hz, 2 * mains_hz)
        for step in range(-MAINS_BAND_HZ, MAINS_BAND_HZ + 1)
    }
    return [hertz for hertz in range(1, RATE_HZ // 2 + 1) if hertz not in near_mains]
