"""gzip and deflate, in slices: a small body can stand for a huge one."""

import zlib
from collections.abc import Iterable, Iterator

from teletensor.spec.codec import Buffer
from teletensor.spec.errors import ArgumentError, shown

_GZIP_BITS, _ZLIB_BITS = 16 + zlib.MAX_WBITS, zlib.MAX_WBITS
ENCODINGS = {b"gzip": _GZIP_BITS, b"x-gzip": _GZIP_BITS, b"deflate": _ZLIB_BITS}
_INPUT_BYTES = 2**16
_OUTPUT_BYTES = 2**20
# Starting a stream costs as much as inflating this many bytes.
_BYTES_PER_STREAM, _FREE_STREAMS = 4096, 1024
# Tensors gain little from more effort.
_LEVEL = 1


def is_compressed(content_encoding: bytes, *, allowed: bool = True) -> bool:
    if content_encoding.lower() in (b"", b"identity"):
        return False
    if not allowed or content_encoding.lower() not in ENCODINGS:
        raise ArgumentError(
            f"content encoding {shown(content_encoding.decode('latin-1'))} is not supported; "
            f"send the body uncompressed{', or as gzip or deflate' * allowed}",
            "unsupported_media_type",
        )
    return True


def decompress(body: Buffer, content_encoding: bytes) -> Iterator[bytes]:
    name, whole = content_encoding.lower(), memoryview(body)
    inflater, streams, written = zlib.decompressobj(ENCODINGS[name]), 1, 0
    try:
        for start in range(0, len(whole), _INPUT_BYTES):
            rest: Buffer = whole[start : start + _INPUT_BYTES]
            while rest:
                # Parallel compressors write one stream after another.
                if inflater.eof:
                    if (streams := streams + 1) > _FREE_STREAMS + written // _BYTES_PER_STREAM:
                        raise zlib.error("it is cut into too many streams")
                    inflater = zlib.decompressobj(ENCODINGS[name])
                yield (plain := inflater.decompress(rest, _OUTPUT_BYTES))
                written += len(plain)
                rest = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        yield inflater.flush()
        if not inflater.eof:
            raise zlib.error("it is cut short")
    except zlib.error as error:
        message = f"the body is not {name.decode()}: {error}"
        raise ArgumentError(message, "malformed_request") from None


def compress(chunks: Iterable[Buffer], encoding: bytes) -> list[bytes]:
    deflater = zlib.compressobj(_LEVEL, wbits=ENCODINGS[encoding])
    parts = [
        deflater.compress(memoryview(chunk)[start : start + _OUTPUT_BYTES])
        for chunk in chunks
        for start in range(0, len(chunk), _OUTPUT_BYTES)
    ]
    return [*filter(None, parts), deflater.flush()]
