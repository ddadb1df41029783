"""The bytes of audio files, as recorders and encoders write them."""

import io

import av
import numpy as np
import soundfile

from support.speech import RATE, resampled


class _Pipe(io.BytesIO):
    """An encoder cannot go back in it to put the length in the header."""

    def seekable(self):
        return False


def encoded(samples, container, codec, rate=RATE, channels=1, *, piped=False, **options):
    """FFmpeg's encoding of mono samples at 16 kHz, converted to `rate` and `channels`."""
    frame = av.AudioFrame.from_ndarray(np.float32(samples)[None], "flt", "mono")
    frame.rate, frame.pts = RATE, 0
    file = _Pipe() if piped else io.BytesIO()
    with av.open(file, "w", container) as output:
        stream = output.add_stream(codec, rate, options, layout=["mono", "stereo"][channels - 1])
        output.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


def piped_vbr_mp3(samples):
    # FFmpeg counts quality in steps of 118.
    options = {"flags": "+qscale", "global_quality": str(2 * 118)}
    return encoded(samples, "mp3", "libmp3lame", 44100, piped=True, **options)


def vorbis(samples, rate, channels):
    """By libvorbis, which PyAV may lack."""
    file = io.BytesIO()
    columns = np.stack([resampled(samples, RATE, rate)] * channels, axis=1)
    soundfile.write(file, columns, rate, "VORBIS", format="OGG")
    return file.getvalue()


def wav(samples, subtype="PCM_16"):
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, subtype, format="WAV")
    return file.getvalue()


def unfinished_wav(samples):
    """As a recorder leaves it if it dies before it has written the two lengths."""
    data = bytearray(wav(samples))
    length_at = data.index(b"data") + 4
    data[4:8] = data[length_at : length_at + 4] = bytes(4)
    return bytes(data)
