"""What a request's headers and query say about its encoding and its reply's."""

import functools
from collections.abc import Sequence
from urllib.parse import parse_qsl

from teletensor.spec.codec import JSON, MSGPACK, Codec
from teletensor.spec.errors import ArgumentError, shown, unknown

_CODECS = {
    "application/json": JSON,
    "application/msgpack": MSGPACK,
    "application/x-msgpack": MSGPACK,
    "application/vnd.msgpack": MSGPACK,
}
# What curl -d, fetch and others send when nobody sets a content type.
_MEANS_JSON = ("", "application/x-www-form-urlencoded", "text/plain", "text/json")


@functools.lru_cache(maxsize=64)
def request_codec(content_type: bytes) -> Codec:
    media_type = _media_type(content_type)
    codec = JSON if media_type in _MEANS_JSON else _CODECS.get(media_type)
    if codec is None:
        raise ArgumentError(
            f"content type {shown(media_type)} is not supported; "
            "send application/json or application/msgpack",
            "unsupported_media_type",
        )
    return codec


@functools.lru_cache(maxsize=64)
def reply_codec(content_type: bytes, accept: bytes) -> Codec:
    return _preferred(accept.decode("latin-1"), _CODECS.get(_media_type(content_type), JSON))


def _media_type(content_type: bytes) -> str:
    return content_type.decode("latin-1").partition(";")[0].strip().lower()


def _preferred(accept: str, usual: Codec) -> Codec:
    """The codec of the highest quality. A named one beats a wildcard, and a tie goes to `usual`."""
    named: dict[Codec, float] = {}
    wildcard = 0.0
    for entry in accept.lower().split(","):
        media_type, *parameters = (part.strip() for part in entry.split(";"))
        try:
            quality = next((float(each[2:]) for each in parameters if each.startswith("q=")), 1.0)
        except ValueError:
            continue
        if media_type in _CODECS:
            named[_CODECS[media_type]] = quality
        elif media_type in ("*/*", "application/*"):
            wildcard = quality

    def rank(codec: Codec) -> tuple[float, bool]:
        return named.get(codec, wildcard), named.get(codec, 0) > 0

    return max((usual, JSON, MSGPACK), key=rank)


def parse_query(query: bytes, own_names: Sequence[str]) -> dict[str, str]:
    """Beside its own parameters, every route takes `format=list`."""
    known = ["format", *own_names]
    given = parse_qsl(query.decode("latin-1"), keep_blank_values=True)
    for name, value in given:
        if name not in known:
            raise ArgumentError(unknown("query parameter", name, known))
        if name == "format" and value != "list":
            raise ArgumentError(unknown("format", value, ["list"]))
    return dict(given)
