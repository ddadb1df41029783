"""The front end: from samples to a log-mel spectrogram."""

import math

import numpy as np
from numpy.typing import NDArray

import teletensor as tt

from ._audio import WINDOW
from ._file import RATE, Samples

# In samples: frames of 25 ms, every 10 ms.
_FRAME = 400
_HOP = 160
# In powers of ten.
_DYNAMIC_RANGE = 8.0
# A power of ten, as a natural logarithm.
_DECADE = math.log(10)


class LogMel:
    def __init__(self, client: tt.Client, bands: int) -> None:
        self._client = client
        self._hann = client.hann_window(_FRAME)
        self._filters = client.tensor(_mel_filters(bands), tt.float32)

    def __call__(self, samples: Samples) -> tt.Tensor:
        """[bands, 3000], for up to one window of samples."""
        return self._spectrogram(self._client.tensor(samples[None]).pad((0, WINDOW - len(samples))))

    @tt.compile
    def _spectrogram(self, signal: tt.Tensor) -> tt.Tensor:
        centred = signal.pad((_FRAME // 2, _FRAME // 2 - _HOP), mode="reflect")
        parts = centred[0].stft(_FRAME, _HOP, window=self._hann, center=False, return_complex=False)
        real, imaginary = (parts * parts).unbind(-1)
        level = (self._filters @ (real + imaginary)).clamp(min=1e-10).log()
        return level.maximum(level.amax() - _DYNAMIC_RANGE * _DECADE) / (4 * _DECADE) + 1


def _mel_filters(bands: int) -> NDArray[np.float64]:
    """[bands, frequencies]: triangles of unit area, evenly spaced on Slaney's mel scale."""
    # The scale is linear up to 15 mels at 1 kHz. From there, 27 mels are a factor of 6.4.
    mels = np.linspace(0, 15 + 27 * math.log(RATE / 2 / 1000, 6.4), bands + 2)
    corners = 1000 * np.where(mels < 15, mels / 15, 6.4 ** ((mels - 15) / 27))
    hertz = np.fft.rfftfreq(_FRAME, 1 / RATE)
    triangles = np.lib.stride_tricks.sliding_window_view(corners, 3)
    return np.stack([np.interp(hertz, at, [0, 2 / (at[2] - at[0]), 0]) for at in triangles])
