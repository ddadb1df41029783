"""Keeping Python's cycle collector out of work that makes many objects, and no cycles."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collection_paused() -> Iterator[None]:
    """Collections would walk the new objects again and again, and all under the GIL."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
