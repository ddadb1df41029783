"""The exception tree, and the one table from error code to HTTP status and class."""

import difflib
import itertools
import reprlib
from collections.abc import Iterable, Mapping


class Error(Exception):
    """Base of every teletensor error. `code` is stable; the message is not."""

    code: str = "error"
    status: int | None = None
    # Further fields of the reply, such as the `step` for which a batch was refused.
    _fields: Mapping[str, object] = {}

    def __init__(self, message: str, code: str | None = None, status: int | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code
        self.status = ERRORS[self.code][0] if status is None and self.code in ERRORS else status

    def __str__(self) -> str:
        # KeyError would put the message in quotes.
        return str(self.args[0])

    def prefix(self, context: str) -> None:
        """Say where the error arose, in front of its message."""
        self.args = (f"{context}: {self}",)


class ArgumentError(Error, ValueError):
    """The request cannot be read, or an argument is missing, unknown or invalid."""

    code = "invalid_argument"


class LayoutError(Error, ValueError):
    """Shape, strides and offset do not fit the buffer, or cannot be written through."""

    code = "invalid_layout"


class ShapeError(Error, ValueError):
    """The operands' shapes do not suit the op."""

    code = "shape_mismatch"


class DTypeError(Error, ValueError):
    """The operands' dtypes do not suit the op."""

    code = "dtype_mismatch"


class DeviceError(Error, ValueError):
    """The server lacks the device, or the operands are on different ones."""

    code = "device_unavailable"


class IndexOutOfRangeError(Error, IndexError):
    """An index lies outside the dimension it selects from."""

    code = "index_out_of_range"


class TooLargeError(Error, ValueError):
    """The request goes past one of the server's limits."""

    code = "too_large"


class AuthError(Error, PermissionError):
    """The key is missing, wrong or not enough."""

    code = "unauthorized"


class NotFoundError(Error, KeyError):
    """No such op, tensor, weight, model or route."""

    code = "not_found"


class RequestTimeoutError(Error, TimeoutError):
    """The request took too long to arrive."""

    code = "request_timeout"


class ConflictError(Error):
    """The request relies on state that has changed."""

    code = "bad_seq"


class SessionGoneError(Error):
    """The session has ended, and its tensors with it."""

    code = "session_gone"


class OverloadedError(Error):
    """The server cannot take the request now."""

    code = "overloaded"


class ServerError(Error):
    """The server failed for a reason of its own."""

    code = "internal"


class OutOfMemoryError(Error, MemoryError):
    """The server has no memory for the result."""

    code = "out_of_memory"


class TransportError(Error, ConnectionError):
    """No usable reply came. `status` is None."""

    code = "no_reply"


ERRORS: dict[str, tuple[int, type[Error]]] = {
    "malformed_request": (400, ArgumentError),
    "unauthorized": (401, AuthError),
    "forbidden": (403, AuthError),
    "not_found": (404, NotFoundError),
    "unknown_op": (404, NotFoundError),
    "unknown_tensor": (404, NotFoundError),
    "unknown_graph": (404, NotFoundError),
    "unknown_weight": (404, NotFoundError),
    "unknown_model": (404, NotFoundError),
    "method_not_allowed": (405, ArgumentError),
    "request_timeout": (408, RequestTimeoutError),
    "bad_seq": (409, ConflictError),
    "weights_changed": (409, ConflictError),
    "cancelled": (409, ConflictError),
    "session_gone": (410, SessionGoneError),
    "too_large": (413, TooLargeError),
    "unsupported_media_type": (415, ArgumentError),
    "invalid_argument": (422, ArgumentError),
    "invalid_model": (422, ArgumentError),
    "unsupported_model": (422, ArgumentError),
    "invalid_layout": (422, LayoutError),
    "shape_mismatch": (422, ShapeError),
    "dtype_mismatch": (422, DTypeError),
    "device_mismatch": (422, DeviceError),
    "device_unavailable": (422, DeviceError),
    "index_out_of_range": (422, IndexOutOfRangeError),
    "overloaded": (429, OverloadedError),
    "internal": (500, ServerError),
    "not_ready": (503, OverloadedError),
    "out_of_memory": (507, OutOfMemoryError),
}


def from_reply(
    status: int | None, code: str | None, message: str, fields: Mapping[str, object] | None = None
) -> Error:
    """The error for a reply. A newer server's code, or a proxy's lack of one, goes by status."""
    if code in ERRORS:
        kind = ERRORS[code][1]
    else:
        alike = ((usual, row[1]) for usual, row in ERRORS.items() if row[0] == status)
        usual_code, kind = next(alike, (None, ServerError if (status or 0) >= 500 else Error))
        code = code or usual_code
    error = kind(message, code, status)
    if fields:
        error._fields = fields
    return error


_MOST_LISTED = 16
# A weight set can have very many names, and difflib takes milliseconds for two long ones.
_MOST_COMPARED, _MOST_DIFFED_CHARACTERS = 2048, 512
_SHORT = reprlib.Repr()
_SHORT.maxlevel = 2


def shown(value: object) -> str:
    """A user's value, short enough for a message."""
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an integer of {value.bit_length()} bits"
    return _SHORT.repr(value)


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """The message for a name that is not among `known`."""
    choices = [each[:256] for each in itertools.islice(known, _MOST_COMPARED) if each != name]
    nearest = isinstance(name, str) and _nearest(name[:64].lower(), choices)
    listed = ", ".join(choices[:_MOST_LISTED]) + ", ..." * (len(choices) > _MOST_LISTED)
    hint = f"expected one of {listed}" if choices else "there are none"
    hint = f"did you mean {nearest[0]!r}?" if nearest else hint
    # A mistake may be anywhere in a name, so only a very long one is cut.
    given = repr(name) if isinstance(name, str) and len(name) <= 256 else shown(name)
    return f"unknown {what} {given}; {hint}"


def _nearest(name: str, choices: list[str]) -> list[str]:
    """Only those go to difflib that differ the least in their pairs of letters."""
    pairs = set(itertools.pairwise(name))
    choices = sorted(choices, key=lambda each: len(pairs ^ set(itertools.pairwise(each))))
    lengths = itertools.accumulate(map(len, choices))
    count = sum(total <= _MOST_DIFFED_CHARACTERS for total in lengths)
    return difflib.get_close_matches(name, choices[:count], 1)
