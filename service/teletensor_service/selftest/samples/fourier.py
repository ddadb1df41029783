"""Fourier transforms."""

from typing import Any

import numpy as np

from teletensor.spec.dtypes import FLOATS, Array

from .draw import Draw
from .entry import Arguments, Samples

_NUMPY_MODES = {
    "constant": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}


def _in_parts(spectrum: Array) -> Array:
    return np.stack([spectrum.real, spectrum.imag], -1)


def _draw_real_fft(draw: Draw) -> Arguments:
    outer, length, inner = draw.sizes(20, 500, 40, products=40_000)
    shape, dim = draw.pick(((length,), 0), ((outer, length), -1), ((outer, length, inner), 1))
    return {"input": draw.tensor(shape), "dim": dim}


def _stft(
    input: Array,
    n_fft: int,
    hop_length: int,
    win_length: int,
    center: bool,
    pad_mode: str,
    normalized: bool,
    onesided: bool,
    return_complex: bool,
    window: Any = 1,
) -> Array:
    sides = [(0, 0)] * (input.ndim - 1) + [(n_fft // 2 * center,) * 2]
    mode: Any = _NUMPY_MODES[pad_mode]
    signal, weights, margin = np.pad(input, sides, mode), np.zeros(n_fft), (n_fft - win_length) // 2
    weights[margin : margin + win_length] = window
    frames = np.lib.stride_tricks.sliding_window_view(signal, n_fft, -1)[..., ::hop_length, :]
    spectra = np.fft.fft(frames * weights, norm="ortho" if normalized else None)
    return _in_parts(spectra[..., : n_fft // 2 + 1 if onesided else n_fft].mT)


def _draw_stft(draw: Draw) -> Arguments:
    rows, n_fft, frames, hop = draw.sizes(3, 400, 30, 20, products=100_000)
    n_fft += 1
    width, length = draw.pick(n_fft, draw.integer(1, n_fft)), n_fft + frames * hop
    return {
        "input": draw.tensor(draw.pick((length,), (rows, length))),
        "n_fft": n_fft,
        "hop_length": hop,
        "win_length": width,
        "window": draw.maybe(draw.tensor((width,))),
        "center": draw.chance(0.5),
        "pad_mode": draw.pick(*_NUMPY_MODES),
        "normalized": draw.chance(0.5),
        "onesided": draw.chance(0.7),
        "return_complex": False,
    }


def _stft_in_pytorch(torch: Any, input: Any, win_length: int, **options: Any) -> Any:
    """PyTorch warns of a missing window, and of a result that is not complex."""
    options = {"window": input.new_ones(win_length), **options, "return_complex": True}
    return torch.view_as_real(torch.stft(input, win_length=win_length, **options))


SAMPLES = {
    "_real_fft": Samples(
        lambda input, dim: _in_parts(np.fft.rfft(input, axis=dim)),
        [_draw_real_fft],
        dtypes=FLOATS,
        count=3,
        float32_count=30,
        pytorch=lambda torch, input, dim: torch.view_as_real(torch.fft.rfft(input, dim=dim)),
        pytorch_dtypes=FLOATS[2:],
    ),
    "stft": Samples(
        _stft,
        [_draw_stft],
        dtypes=FLOATS,
        count=2,
        float32_count=10,
        pytorch=_stft_in_pytorch,
        pytorch_dtypes=FLOATS[2:],
    ),
}
