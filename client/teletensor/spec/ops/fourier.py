"""Fourier transforms of real signals. A complex number is a last dimension of two elements."""

import math
from typing import Annotated, NamedTuple

from ..composite import composite
from ..declare.kinds import Count, Dim, Flag, Operand, choice
from ..declare.meta import Result
from ..declare.registry import op
from ..dtypes import FLOATS, NAMES, is_float, promote
from ..errors import ArgumentError, DTypeError, ShapeError
from ..gradients import widened
from ..layout import dimension
from ..value import Value

# What is left of a length after these factors is one radix, prime or not.
_MOST_TRIED_FACTOR = 4096
# Each term of a stage is a complex product, and finds its root of unity in a table.
_STEPS_PER_TERM = 16


class Transform(NamedTuple):
    dim: int
    length: int


def radices_of(length: int) -> list[int]:
    """The factors for an FFT's stages: fours, at most one two, and then odd ones, least first."""
    radices = []
    for factor in (4, 2, *range(3, min(math.isqrt(length), _MOST_TRIED_FACTOR) + 1, 2)):
        while length % factor == 0:
            radices.append(factor)
            length //= factor
    return radices if radices and length == 1 else [*radices, length]


@op(example={"input": [1.0, 2.0, 3.0, 4.0]}, dtypes=FLOATS, internal=True)
def real_fft(input: Operand, dim: Dim = -1) -> Result:
    """The discrete Fourier transform along `dim`, as `view_as_real(torch.fft.rfft(input))`.

    A length of n becomes `n // 2 + 1` frequencies, and a new last dimension holds their real and
    imaginary parts. The time for each element follows the sum of n's prime factors.
    """
    at = dimension(input.shape, dim)
    if not input.ndim or not (length := input.shape[at]):
        raise ShapeError(f"dimension {dim} of {list(input.shape)} has no elements to transform")
    shape = (*input.shape[:at], length // 2 + 1, *input.shape[at + 1 :], 2)
    work = input.layout.numel() * sum(radices_of(length)) * _STEPS_PER_TERM
    return Result(input.dtype, shape, Transform(at, length), least_work=work)


@real_fft.gradient("input")
def _real_fft_gradient(grad: Value, params: Transform) -> Value:
    """The real parts weigh cosines and the imaginary parts sines, as a transform of each does."""
    dim, length = params
    parts = widened(grad).transpose(dim, -2).mT
    bins = parts.shape[-1]
    spectra = parts.pad((0, length - bins))._real_fft()
    even, odd = spectra[..., 0, :, 0], spectra[..., 1, :, 1]
    return grad.cat([even + odd, _mirrored(even - odd, -1, length)], -1).transpose(dim, -1)


def _mirrored(half: Value, dim: int, length: int) -> Value:
    """What lies past the middle of a sequence whose element `length - k` is its element k."""
    inner = half.narrow(dim, 1, length - half.shape[dim])
    return inner[(..., slice(None, None, -1), *[slice(None)] * (-1 - dim))]


@composite(
    example={"input": [1.0, 2.0, 3.0, 4.0], "n_fft": 4, "center": False, "return_complex": False},
    dtypes=FLOATS,
)
def stft(
    input: Value,
    n_fft: Count,
    hop_length: Count | None = None,
    win_length: Count | None = None,
    window: Value | None = None,
    center: Flag = True,
    pad_mode: Annotated[str, choice("constant", "reflect", "replicate", "circular")] = "reflect",
    normalized: Flag = False,
    onesided: Flag | None = None,
    return_complex: Flag | None = None,
    align_to_window: Flag | None = None,
) -> Value:
    """The short-time Fourier transform of `[L]` or `[N, L]`, as `[..., frequencies, frames, 2]`.

    There is no complex dtype, so `return_complex` must be given as false: the last dimension holds
    the real and the imaginary part. Frames have `n_fft` samples, and start `hop_length` apart,
    `n_fft // 4` by default. Each is multiplied by `window`, which has `win_length` elements, is
    ones by default, and lies in the frame's middle.

    With `center`, the input is padded by `n_fft // 2` at both ends. With `align_to_window`, it is
    padded so that the first window, not the first frame, starts with it. `normalized` divides by
    `sqrt(n_fft)`. There are `n_fft // 2 + 1` frequencies, or `n_fft` if `onesided` is false.
    """
    if return_complex is not False:
        raise ArgumentError(
            "there is no complex dtype, so pass return_complex=False; the result's last dimension "
            "then holds the real and the imaginary part"
        )
    if input.ndim not in (1, 2):
        raise ShapeError(f"input must be [L] or [N, L]; got {list(input.shape)}")
    if center and align_to_window is not None:
        raise ArgumentError("give align_to_window only with center=False")
    hop, width = hop_length or n_fft // 4, win_length or n_fft
    if not hop or width > n_fft:
        raise ArgumentError(
            f"hop_length must be at least 1, and win_length at most n_fft ({n_fft}); "
            f"got {hop} and {width}"
        )
    signal, margin = widened(input), (n_fft - width) // 2
    if center:
        signal = signal.pad((n_fft // 2, n_fft // 2), pad_mode)
    elif align_to_window:
        signal = signal.pad((margin, margin), pad_mode)
    if signal.shape[-1] < n_fft:
        raise ShapeError(f"n_fft is {n_fft}, but the input has only {signal.shape[-1]} samples")
    frames = _windowed(signal.unfold(-1, n_fft, hop), window, margin, width)
    spectra = frames.mT._real_fft(-2)
    if onesided is False:
        past = _mirrored(spectra, -3, n_fft)
        spectra = input.cat([spectra, input.stack([past[..., 0], -past[..., 1]], -1)], -3)
    dtype = input.dtype if window is None else promote(input.dtype, window.dtype)
    return (spectra * n_fft**-0.5 if normalized else spectra).to_dtype(dtype)


def _windowed(frames: Value, window: Value | None, margin: int, width: int) -> Value:
    rest = frames.shape[-1] - margin - width
    if window is None:
        return frames.narrow(-1, margin, width).pad((margin, rest)) if rest else frames
    if window.shape != (width,):
        raise ShapeError(f"window must be [{width}], as win_length is; got {list(window.shape)}")
    if not is_float(window.dtype):
        raise DTypeError(f"window must be a float; got {NAMES[window.dtype]}")
    return frames * (window.pad((margin, rest)) if rest else window)
