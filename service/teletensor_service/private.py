"""The server of `tt.local()`. Its arguments are those of `serve`.

Its owner holds the other end of standard input, which closes however the owner ends.
"""

import os
import shutil
import sys
import tempfile
import threading

import click

from .commands.serve import serve
from .engine.stores.sessions import DEFAULT_OWNER


def main() -> None:
    temporary = tempfile.mkdtemp(prefix="teletensor-")
    threading.Thread(target=_end_with_owner, args=(temporary,), daemon=True).start()
    try:
        serve.main(
            [*sys.argv[1:], "--admin", DEFAULT_OWNER],
            standalone_mode=False,
            default_map={"data_dir": temporary},
            obj=_is_abandoned,
        )
    except click.ClickException as error:
        click.echo(error.format_message())
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def _is_abandoned(session_id: str) -> bool:
    """Leases never end here, but the owner's forked children may end without a word."""
    try:
        os.kill(int(session_id.partition("-")[0]), 0)
    except (OSError, OverflowError, ValueError) as error:
        return isinstance(error, ProcessLookupError)
    return False


def _end_with_owner(temporary: str) -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    shutil.rmtree(temporary, ignore_errors=True)
    # A kernel cannot be interrupted, and a normal exit would wait for it.
    os._exit(0)


if __name__ == "__main__":
    main()
