"""Low-pass filter a WAV file on a teletensor server, then limit its peaks.

    python examples/filter_wav.py talk.wav muffled.wav --cutoff 1000 --gain 4

It needs the client and soundfile. TELETENSOR_URL or --url names the server.
"""

import argparse
import sys

import numpy as np
import soundfile
from numpy.typing import NDArray

import teletensor as tt

TAPS = 1025


def low_pass(cutoff_hz: float, rate_hz: int) -> NDArray[np.float64]:
    """A windowed sinc that passes a constant unchanged."""
    taps = np.sinc(2 * cutoff_hz / rate_hz * (np.arange(TAPS) - TAPS // 2)) * np.blackman(TAPS)
    return taps / taps.sum()


def filter_file(client: tt.Client, source: str, target: str, cutoff_hz: float, gain: float) -> None:
    with open(source, "rb") as file, soundfile.SoundFile(file) as sound:
        frames = sound.read(dtype="float32", always_2d=True)
        rate, container, subtype = sound.samplerate, sound.format, sound.subtype
    if not len(frames):
        raise ValueError(f"{source} holds no sound")
    if not 0 < cutoff_hz < rate / 2:
        raise ValueError(f"--cutoff must lie between 0 and {rate / 2:g} Hz, half the sample rate")

    # Each channel is one sample of the batch. The transposed view travels as it is, uncopied.
    signal = frames.T[:, None, :]
    # conv1d correlates, so a filter's taps go in reversed.
    kernel = (gain * low_pass(cutoff_hz, rate))[None, None, ::-1].astype(np.float32)
    filtered = client.ops.conv1d(signal, kernel, padding="same")
    limited = client.ops.clamp(filtered, -1.0, 1.0)

    with open(target, "wb") as file:
        soundfile.write(file, limited[:, 0].T, rate, subtype, format=container)
    print(
        f"Wrote {target}: {len(frames) / rate:.1f} s, {(limited != filtered).sum()} samples limited"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--cutoff", type=float, default=1000, help="in Hz (default 1000)")
    parser.add_argument("--gain", type=float, default=1, help="a factor (default 1)")
    parser.add_argument("--url")
    arguments = parser.parse_args()
    try:
        with tt.connect(arguments.url) as client:
            filter_file(
                client, arguments.source, arguments.target, arguments.cutoff, arguments.gain
            )
    except soundfile.LibsndfileError as error:
        sys.exit(f"error: cannot filter {arguments.source}: {error.error_string}")
    except (tt.Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
