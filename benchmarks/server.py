"""A real server process."""

import contextlib
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple


class Served(NamedTuple):
    url: str
    pid: int
    seconds_to_ready: float


@contextlib.contextmanager
def served(*flags: str) -> Iterator[Served]:
    command = [sys.executable, "-m", "teletensor", "serve", "--port", "0", *flags]
    start, printed = time.perf_counter(), ""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            while "Ready" not in printed:
                line = process.stdout.readline()
                assert line, f"the server ended: {printed}"
                printed += line
            url = re.search(r"listening on (\S+)", printed)[1]
            yield Served(url, process.pid, time.perf_counter() - start)
        finally:
            process.terminate()
