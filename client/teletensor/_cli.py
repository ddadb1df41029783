"""The `teletensor` command. The service adds its subcommands through entry points."""

from importlib.metadata import entry_points

import click

from ._commands.info import info
from ._commands.push import push
from ._commands.run import run
from ._commands.stored import ls, rm
from ._commands.transcribe import transcribe
from ._commands.usage import kill, top
from ._local import NEEDS_SERVER
from .spec import VERSION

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


@click.group(cls=_Commands, commands=[info, kill, ls, push, rm, run, top, transcribe])
@click.version_option(VERSION, prog_name="teletensor")
def main() -> None:
    """teletensor, a tensor service."""
