"""`teletensor transcribe`: speech to text with Whisper."""

import functools
import os

import click

from .._client import Client
from .._connect import connect
from .._local import NEEDS_SERVER, has_server, local
from .._push.upload import SENDING
from .common import ProgressBars, one_line_errors, server_options


@click.command()
@click.argument("audio", type=click.Path(readable=False))
@click.option(
    "--model",
    metavar="NAME",
    default="openai/whisper-tiny",
    show_default=True,
    help="A Whisper model: its name on Hugging Face, or its folder.",
)
@click.option("--language", metavar="CODE", show_default="detected", help="Such as en or de.")
@server_options("a private one")
def transcribe(
    audio: str, model: str, language: str | None, url: str | None, ca_file: str | None
) -> None:
    """Print the speech in an AUDIO file, such as WAV, FLAC, MP3, Ogg, M4A or WebM."""
    with one_line_errors():
        from ..models.whisper import Whisper
        from ..models.whisper._whisper import check_request

        check_request(audio, model, language)
        with connect(url, verify=ca_file or True) if url else _private_client() as client:
            with ProgressBars() as bars:
                whisper = Whisper(client, model, progress=functools.partial(bars.show, SENDING))
            announced = language and language.lower()
            for part in whisper.stream(audio, language=language):
                if part.language != announced:
                    announced = part.language
                    click.echo(f"Language: {announced}", err=True)
                if part.text:
                    click.echo(part.text)


def _private_client() -> Client:
    """Start a private server. It stores weights where `serve` does, for the next run to find."""
    if not has_server():
        raise click.ClickException(f"without --url or TELETENSOR_URL, `transcribe` {NEEDS_SERVER}")
    click.echo("Starting a private server; its first start compiles kernels.", err=True)
    home = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return local(data_dir=os.environ.get("TELETENSOR_DATA_DIR") or os.path.join(home, "teletensor"))
