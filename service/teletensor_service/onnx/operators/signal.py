"""Fourier transforms, from `real_fft`. A last dimension holds a real number, or a complex one."""

import numpy as np

from teletensor.spec.errors import ArgumentError, ShapeError
from teletensor.spec.gradients import widened
from teletensor.spec.layout import dimension
from teletensor.spec.value import Value

from .registry import Int, operator
from .sliding import padded
from .values import constant


def _check_numbers(x: Value, must_be_real: bool) -> None:
    if x.ndim < 2 or x.shape[-1] not in ((1,) if must_be_real else (1, 2)):
        parts = "1, since the result is one-sided" if must_be_real else "1 or 2"
        raise ShapeError(f"the signal's last dimension must be {parts}; got {list(x.shape)}")


def _conjugate(x: Value) -> Value:
    return x * constant([1, -1], x.dtype)


def _two_sided(half: Value, dim: int, length: int) -> Value:
    """The whole spectrum of a real signal, whose second half mirrors its first."""
    inner = half.narrow(dim, 1, length - half.shape[dim])
    return half.cat([half, _conjugate(inner[(*[slice(None)] * dim, slice(None, None, -1))])], dim)


def _transform(x: Value, dim: int, onesided: int) -> Value:
    """The transform is linear, so the real and the imaginary part each get their own."""
    if onesided:
        return x[..., 0]._real_fft(dim)
    real, *imaginary = (_two_sided(each._real_fft(dim), dim, x.shape[dim]) for each in x.unbind(-1))
    # Times i, the parts change places, and the new real one changes its sign.
    return real - _conjugate(imaginary[0][..., ::-1]) if imaginary else real


def _with_length(x: Value, dim: int, length: int) -> Value:
    return padded(x, dim, (0, max(length - x.shape[dim], 0))).narrow(dim, 0, length)


@operator("DFT", since=20)
def dft(
    x: Value, dft_length: Int | None = None, axis: Int = -2, *, inverse: int = 0, onesided: int = 0
) -> Value:
    _check_numbers(x, bool(onesided and not inverse))
    if (dim := dimension(x.shape, axis)) == x.ndim - 1:
        raise ArgumentError("axis may not be the last dimension, which holds each number's parts")
    given = 2 * (x.shape[dim] - 1) if inverse and onesided else x.shape[dim]
    if (length := given if dft_length is None else dft_length) < 1:
        raise ArgumentError(f"the transform's length must be at least 1; got {length}")
    if not inverse:
        return _transform(_with_length(widened(x), dim, length), dim, onesided).to_dtype(x.dtype)
    spectrum = _with_length(widened(x), x.ndim - 1, 2)
    if onesided:
        spectrum = _two_sided(_with_length(spectrum, dim, length // 2 + 1), dim, length)
    signal = _conjugate(_transform(_conjugate(_with_length(spectrum, dim, length)), dim, 0))
    return ((signal[..., :1] if onesided else signal) / length).to_dtype(x.dtype)


@operator("DFT", before=20)
def dft_along_first_signal_axis(
    x: Value, dft_length: Int | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Value:
    return dft(x, dft_length, axis, inverse=inverse, onesided=onesided)


@operator("STFT")
def stft(
    signal: Value,
    frame_step: Int,
    window: Value | None = None,
    frame_length: Int | None = None,
    *,
    onesided: int = 1,
) -> Value:
    # PyTorch's exporter leaves out the last dimension of a real signal.
    x = signal.unsqueeze(2) if signal.ndim == 2 else signal
    if x.ndim != 3:
        raise ShapeError(f"the signal must be [batch, length, 1 or 2]; got {list(x.shape)}")
    _check_numbers(x, bool(onesided))
    if frame_length is None:
        frame_length = x.shape[1] if window is None else window.numel()
    frames = widened(x).unfold(1, frame_length, frame_step).mT
    if window is not None:
        if window.shape != (frame_length,):
            raise ShapeError(f"the window must be [{frame_length}]; got {list(window.shape)}")
        frames = frames * window[:, None]
    spectra = _transform(frames, 2, onesided)
    # Exports take a phase as `atan(imaginary / real)`, and count on rounding errors to avoid 0 / 0.
    # Our transform of a steady frame has exact zeros, so real parts get the least normal number.
    nudge = constant([np.finfo(spectra.dtype).tiny, 0], spectra.dtype)
    return (spectra + nudge).to_dtype(signal.dtype)
