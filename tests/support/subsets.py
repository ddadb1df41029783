"""How much of the long tests runs: usually a fixed part, and with ALL_SAMPLES=1 all of it."""

import os
import zlib

ALL_SAMPLES = os.environ.get("ALL_SAMPLES") == "1"
_MAIN_OPS = {"add", "clamp", "conv1d", "copy", "embedding", "matmul"}


def usually(few: int, *, otherwise: int) -> int:
    return otherwise if ALL_SAMPLES else few


def is_chosen(op: str, *seeds: object, one_in: int) -> bool:
    """Whether this run takes an op's case. Tests with different seeds leave different ones out.

    It depends on no other op, so adding one moves none in or out.
    """
    drawn = zlib.crc32(" ".join(map(str, (op, *seeds))).encode())
    return ALL_SAMPLES or op in _MAIN_OPS or drawn % one_in == 0
