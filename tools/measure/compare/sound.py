"""What is heard of a waveform, for models whose samples depend on an engine's rounding."""

import numpy as np

from models.cache import Array

_FRAME = 1024
_BANDS = 16


def band_levels(waveform: Array) -> Array:
    """[frames, bands], for frames that overlap by half."""
    windows = np.lib.stride_tricks.sliding_window_view(waveform.ravel(), _FRAME)[:: _FRAME // 2]
    power = np.abs(np.fft.rfft(windows * np.hanning(_FRAME))[:, : _FRAME // 2]) ** 2
    levels: Array = np.sqrt(power.reshape(len(windows), _BANDS, -1).sum(-1))
    return levels
