"""What the commands share: the server's options, one-line errors and progress bars."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator

import click

from .._client import Client
from .._connect import connect
from .._models.signature import printable
from ..spec.errors import Error

Command = Callable[..., None]


def server_options(default_url: str = "http://127.0.0.1:8000") -> Callable[[Command], Command]:
    """Adds --url and --ca-file."""
    url = click.option(
        "--url",
        envvar="TELETENSOR_URL",
        show_envvar=True,
        show_default=default_url,
        help="The server. Its key is read from TELETENSOR_API_KEY.",
    )
    # No `envvar`: `connect` reads TELETENSOR_CA_FILE itself, so that its errors can name it.
    ca_file = click.option(
        "--ca-file",
        type=click.Path(exists=True, dir_okay=False),
        help="A private CA's certificates, in PEM, to trust for the server alone.  "
        "[env var: TELETENSOR_CA_FILE]",
    )
    return lambda command: url(ca_file(command))


@contextlib.contextmanager
def one_line_errors() -> Iterator[None]:
    # The hub's client would log its retries and advice around our line.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    try:
        yield
    except BrokenPipeError:
        # Click ends quietly when the reader of the output, such as `head`, has had enough.
        raise
    except (Error, OSError, ModuleNotFoundError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        raise click.ClickException(printable(" ".join(message.splitlines()))) from None


@contextlib.contextmanager
def connected(url: str | None, ca_file: str | None) -> Iterator[Client]:
    with one_line_errors(), connect(url, verify=ca_file or True) as client:
        yield client


class ProgressBars(contextlib.ExitStack):
    """One bar on standard error for each stage of a push."""

    _stage = ""

    def show(self, stage: str, done_bytes: int, total_bytes: int) -> None:
        if stage != self._stage:
            self.close()
            label = f"{stage:8} {total_bytes / 2**20:,.1f} MiB"
            bar = click.progressbar(length=total_bytes, label=label, file=sys.stderr)
            self._stage, self._bar = stage, self.enter_context(bar)
        self._bar.update(done_bytes - self._bar.pos)
        if done_bytes == total_bytes:
            self._stage = ""
            self.close()
