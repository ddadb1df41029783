"""From an audio or video file to mono samples at the model's rate. FFmpeg decodes, through PyAV."""

import os
from collections.abc import Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
from numpy.typing import NDArray

import teletensor as tt

from . import _ogg

Samples = NDArray[np.float32]

RATE = 16_000

# Long enough to tell how the channels relate.
_BLOCK = 5 * RATE
_AV_MAJOR = int(av.__version__.partition(".")[0])
# Tags are often not UTF-8. PyAV 19 allows that by itself, and has dropped this argument.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if _AV_MAJOR < 19 else {}


def read(path: str | os.PathLike[str]) -> Iterator[Samples]:
    """The file's audio, a block at a time."""
    is_empty = True
    for channels in _resampled(_frames(path)):
        if not np.isfinite(channels).all():
            raise tt.ArgumentError(f"{path} has samples that are NaN or infinite")
        is_empty = False
        yield _mix(channels)
    if is_empty:
        raise tt.ArgumentError(f"{path} holds no samples of audio")


def check_file(path: str) -> None:
    """Raise now if the file does not begin as audio. A pipe can be read only once, so it passes."""
    if not Path(path).is_fifo():
        next(read(path))


def _frames(path: str | os.PathLike[str]) -> Iterator[av.AudioFrame]:
    seconds = 0.0
    # FFmpeg would take the ending of a name as a hint, and a descriptor has no name.
    with open(path, "rb") as named, open(named.fileno(), "rb", closefd=False) as file:
        if not (start := file.peek(len(_ogg.MAGIC))):
            raise tt.ArgumentError(f"cannot read {path} as audio: it is empty")
        parts = _ogg.links(file) if start.startswith(_ogg.MAGIC) else [file]
        try:
            for frame in chain.from_iterable(map(_decode, parts)):
                seconds += frame.samples / frame.rate
                yield frame
        except av.FFmpegError as error:
            if not seconds:
                raise tt.ArgumentError(f"cannot read {path} as audio: {error.strerror}") from None
            raise tt.ArgumentError(
                f"cannot read {path} past {seconds:.0f} s: it is damaged there, "
                "or joins files of different formats"
            ) from None


def _decode(file: BinaryIO | _ogg.Link) -> Iterator[av.AudioFrame]:
    """The frames of the first audio track, if there is one."""
    # A playlist must not make FFmpeg open other files or URLs.
    options = {"protocol_whitelist": "none"}
    with av.open(file, "r", container_options=options, **_ANY_TAGS) as container:
        for stream in container.streams.audio[:1]:
            bad_in_a_row = 0
            for packet in container.demux(stream):
                try:
                    yield from packet.decode()
                    bad_in_a_row = 0
                except av.InvalidDataError:
                    # The tags between two joined MP3 files arrive as one bad packet.
                    bad_in_a_row += 1
                    if bad_in_a_row > 1:
                        raise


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
    return np.asarray(total / len(channels), np.float32)
