"""A server on CUDA, for the parts of tools/gpu_check.py that call one."""

import contextlib
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence


@contextlib.contextmanager
def served(teletensor: Sequence[str]) -> Iterator[str]:
    """Its URL. `teletensor` is the command, such as python -m teletensor."""
    command = [*teletensor, "serve", "--device=cuda", "--host=127.0.0.1", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            greeting = ""
            for line in server.stdout:
                print(line, end="")
                greeting += line
                if line.startswith("Ready after"):
                    break
            else:
                sys.exit("error: the server ended before it was ready")
            yield re.search(r"listening on (\S+)", greeting)[1]
        finally:
            server.terminate()
