"""Splitting a chained Ogg file, such as `cat` makes, into its links (RFC 3533).

FFmpeg follows a chain only while the codec, the rate and the channels stay the same.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import BinaryIO

MAGIC = b"OggS"

# A page's header ends with the number of its segments. Their lengths follow, a byte for each.
_HEADER_BYTES = 27
_FLAGS_AT = 5
_BEGINS_STREAM = 0x02


class Link:
    """One link as a file of its own, which cannot seek."""

    def __init__(self, pages: Iterator[bytes]) -> None:
        self._pages, self._unread = pages, b""

    def read(self, size: int) -> bytes:
        page = self._unread or next(self._pages, b"")
        self._unread = page[size:]
        return page[:size]


def links(file: BinaryIO) -> Iterator[Link]:
    """Each is valid until the next is taken."""
    for _, numbered in groupby(_pages(file), lambda each: each[0]):
        yield Link(page for _, page in numbered)


def _pages(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Each page, with the number of its link."""
    link, was_first = 0, True
    while len(header := file.read(_HEADER_BYTES)) == _HEADER_BYTES and header.startswith(MAGIC):
        # A link opens with the first page of each of its streams, such as video and audio.
        is_first = bool(header[_FLAGS_AT] & _BEGINS_STREAM)
        link += is_first and not was_first
        was_first = is_first
        lengths = file.read(header[-1])
        yield link, header + lengths + file.read(sum(lengths))
    # After damage, FFmpeg finds the next page by itself.
    rest = header
    while rest:
        yield link, rest
        rest = file.read(1 << 16)
