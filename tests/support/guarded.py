"""Memory between pages that fault, so that a kernel's stray read or write ends the test run."""

import ctypes
import mmap

import numpy as np

_LIBC = ctypes.CDLL(None)
_NO_ACCESS = 0


def guarded_bytes(size, at_end=True):
    """Every bit is set, which is NaN in each float type."""
    page = mmap.PAGESIZE
    inner = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    memory[page:-page] = 0xFF
    for start in (0, page + inner):
        address = ctypes.c_void_p(memory.ctypes.data + start)
        assert _LIBC.mprotect(address, ctypes.c_size_t(page), _NO_ACCESS) == 0
    first = page + inner - size if at_end else page
    return memory[first : first + size]
