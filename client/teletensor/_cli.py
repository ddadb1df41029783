"""The `teletensor` command. The service adds its subcommands through entry points."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from importlib.metadata import entry_points

import click

from ._client import Client
from ._connect import connect
from ._local import NEEDS_SERVER, has_server, local
from ._report import report
from ._weights import SENDING, push_file
from .spec import VERSION
from .spec.errors import Error

_SERVICE_COMMANDS = ("selftest", "serve")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*super().list_commands(ctx), *_SERVICE_COMMANDS])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SERVICE_COMMANDS:
            return super().get_command(ctx, cmd_name)
        for entry in entry_points(group="teletensor.commands", name=cmd_name):
            command: click.Command = entry.load()
            return command
        return _unavailable(cmd_name)


def _unavailable(name: str) -> click.Command:
    def explain() -> None:
        raise click.ClickException(f"`{name}` {NEEDS_SERVER}")

    return click.Command(
        name,
        callback=explain,
        help="Needs the server, which is not installed.",
        context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
    )


@click.group(cls=_Commands)
@click.version_option(VERSION, prog_name="teletensor")
def main() -> None:
    """teletensor, a tensor service."""


def _url_option(default: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    help_text = "The server. Its key is read from TELETENSOR_API_KEY."
    return click.option(
        "--url", envvar="TELETENSOR_URL", show_envvar=True, show_default=default, help=help_text
    )


# No `envvar`: `connect` reads TELETENSOR_CA_FILE itself, so that its errors can name it.
_ca_file_option = click.option(
    "--ca-file",
    type=click.Path(exists=True, dir_okay=False),
    help="A private CA's certificates, in PEM, to trust for the server alone.  "
    "[env var: TELETENSOR_CA_FILE]",
)


@main.command()
@_url_option("http://127.0.0.1:8000")
@_ca_file_option
def info(url: str | None, ca_file: str | None) -> None:
    """Show the server's devices, memory, use and limits."""
    try:
        with connect(url, verify=ca_file or True) as client:
            click.echo(report(client.info()))
    except Error as error:
        raise click.ClickException(str(error)) from None
    except (KeyError, TypeError):
        raise click.ClickException("/info lacks fields; is that a teletensor server?") from None


class _ProgressBars(contextlib.ExitStack):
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


@main.command()
@click.argument("name", metavar="SET")
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@_url_option("http://127.0.0.1:8000")
@_ca_file_option
def push(name: str, file: str, url: str | None, ca_file: str | None) -> None:
    """Store a safetensors FILE as the weight SET."""
    try:
        with connect(url, verify=ca_file or True) as client, _ProgressBars() as bars:
            state = client._state
            description, was_sent = state.block_on(push_file(state, name, file, bars.show))
    except (Error, OSError) as error:
        raise click.ClickException(str(error)) from None
    outcome = "stored" if was_sent else "already on the server"
    count = len(description["tensors"])
    click.echo(f"{name}: {outcome}; tensors: {count}; version: {description['version']}")


@main.command()
@click.argument("audio", type=click.Path(readable=False))
@click.option(
    "--model",
    metavar="NAME",
    default="openai/whisper-tiny",
    show_default=True,
    help="A Whisper model: its name on Hugging Face, or its folder.",
)
@click.option("--language", metavar="CODE", show_default="detected", help="Such as en or de.")
@_url_option("a private one")
@_ca_file_option
def transcribe(
    audio: str, model: str, language: str | None, url: str | None, ca_file: str | None
) -> None:
    """Print the speech in an AUDIO file, such as WAV, FLAC, MP3, Ogg, M4A or WebM."""
    # The hub's client would log its retries and advice around our one-line errors.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    try:
        from .models.whisper import Whisper
        from .models.whisper._whisper import check_request

        check_request(audio, model, language)
        with connect(url, verify=ca_file or True) if url else _private_client() as client:
            with _ProgressBars() as bars:
                whisper = Whisper(client, model, progress=functools.partial(bars.show, SENDING))
            announced = language and language.lower()
            for part in whisper.stream(audio, language=language):
                if part.language != announced:
                    announced = part.language
                    click.echo(f"Language: {announced}", err=True)
                if part.text:
                    click.echo(part.text)
    except BrokenPipeError:
        # Click ends quietly when the reader of the output, such as `head`, has had enough.
        raise
    except (Error, OSError, ModuleNotFoundError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        raise click.ClickException(" ".join(message.splitlines())) from None


def _private_client() -> Client:
    """Start a private server. It stores weights where `serve` does, for the next run to find."""
    if not has_server():
        raise click.ClickException(f"without --url or TELETENSOR_URL, `transcribe` {NEEDS_SERVER}")
    click.echo("Starting a private server; its first start compiles kernels.", err=True)
    home = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return local(data_dir=os.environ.get("TELETENSOR_DATA_DIR") or os.path.join(home, "teletensor"))
