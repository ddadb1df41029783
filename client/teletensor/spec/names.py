"""The names of tensors, sessions, weight sets and owners."""

import re

from .errors import ArgumentError, shown

SESSION_HEADER = b"x-session-id"
# On an upload: the number of the latest batch that its sender has run.
AFTER_SEQ_HEADER = b"x-after-seq"
# No slash and no leading dot: a name is safe as part of a path.
NAME_PATTERN = "[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}"
_is_name = re.compile(NAME_PATTERN).fullmatch


def parse_name(what: str, value: object) -> str:
    if type(value) is not str or not _is_name(value):
        raise ArgumentError(
            f"{what} must be 1 to 128 letters, digits, '_', '.' or '-', and not start with "
            f"'.' or '-'; got {shown(value)}"
        )
    return value
