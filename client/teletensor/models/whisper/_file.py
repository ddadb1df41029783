"""From an audio or video file to mono samples at the model's rate. FFmpeg decodes, through PyAV."""

import contextlib
import os
from collections.abc import Iterator
from itertools import chain, groupby
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

import teletensor as tt

Samples = NDArray[np.float32]

RATE = 16_000

# Long enough to tell how the channels relate.
_BLOCK = 5 * RATE


def read(path: str | os.PathLike[str]) -> Iterator[Samples]:
    """The file's audio, a block at a time."""
    count = 0
    try:
        for channels in _resampled(_frames(path)):
            if not np.isfinite(channels).all():
                raise tt.ArgumentError(f"{path} has samples that are NaN or infinite")
            count += channels.shape[1]
            yield _mix(channels)
    except av.FFmpegError as error:
        if count:
            raise tt.ArgumentError(
                f"cannot read {path} past {count / RATE:.0f} s: it is damaged there, or joins "
                f"recordings whose codecs, rates or channels differ ({error.strerror})"
            ) from None
        cause = "it is empty" if _is_empty(path) else error.strerror
        raise tt.ArgumentError(f"cannot read {path} as audio: {cause}") from None
    if not count:
        raise tt.ArgumentError(f"{path} holds no samples")


def check_file(path: str) -> None:
    """Raise now if the file does not begin as audio. A pipe can be read only once, so it passes."""
    if not Path(path).is_fifo():
        next(read(path))


def _is_empty(path: str | os.PathLike[str]) -> bool:
    return os.path.isfile(path) and not os.path.getsize(path)


def _frames(path: str | os.PathLike[str]) -> Iterator[av.AudioFrame]:
    with (
        open(path, "rb") as named,
        # FFmpeg would take the ending of a name as a hint, and a descriptor has no name.
        open(named.fileno(), "rb", closefd=False) as file,
        av.open(
            file,
            "r",
            # A playlist must not make FFmpeg open other files or URLs.
            container_options={"protocol_whitelist": "none"},
            # Tags are often not UTF-8.
            metadata_errors="ignore",
        ) as container,
    ):
        if not container.streams.audio:
            raise tt.ArgumentError(f"{path} has no audio track")
        for packet in container.demux(container.streams.audio[0]):
            # The tags between two joined MP3 files arrive as packets too.
            with contextlib.suppress(av.InvalidDataError):
                yield from packet.decode()


def _resampled(frames: Iterator[av.AudioFrame]) -> Iterator[Samples]:
    """Blocks of [channels, samples] at `RATE`."""
    # A resampler takes one kind of frame, and the kind may change where two files were joined.
    for _, alike in groupby(frames, lambda each: (each.rate, each.layout.name, each.format.name)):
        resampler = av.AudioResampler("flt", rate=RATE, frame_size=_BLOCK)
        for frame in chain(alike, [None]):
            for block in resampler.resample(frame):
                yield np.asarray(block.to_ndarray(), np.float32).reshape(block.samples, -1).T


def _mix(channels: Samples) -> Samples:
    """The mean of the channels, after inverting any that would cancel those before it."""
    total = channels[0].astype(np.float64)
    for channel in channels[1:]:
        added, subtracted = total + channel, total - channel
        # Unrelated channels give both the same power, and are added.
        total = subtracted if subtracted.var() > 2 * added.var() else added
    return (total / len(channels)).astype(np.float32)
