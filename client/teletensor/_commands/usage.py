"""`teletensor top` and `kill`."""

import itertools
import shutil
import sys
import time
from collections.abc import Mapping

import click

from .._client import Client
from .._http.connection import Request
from .._lazy.tasks import Task
from ..spec.codec import Message
from ..spec.errors import ArgumentError, shown
from ..spec.names import parse_name
from .common import connected, server_options
from .tables import duration_text, size_text, table

_REFRESH_SECONDS = 1
_MOST_OPS = 8


@click.command()
@click.option("--once", is_flag=True, help="Print once and end, as it does into a pipe or a file.")
@server_options()
def top(once: bool, url: str | None, ca_file: str | None) -> None:
    """Show who uses the server: you, or everyone if you are an admin.

    On a terminal it is redrawn each second, until Ctrl-C.
    """
    try:
        with connected(url, ca_file) as client:
            if once or not sys.stdout.isatty():
                click.echo(_report(client.usage(), None))
            else:
                _redraw_until_interrupted(client)
    except (KeyError, TypeError):
        raise click.ClickException("/usage lacks fields; is that a teletensor server?") from None


@click.command()
@click.argument("sessions", metavar="OWNER/ID...", nargs=-1, required=True)
@server_options()
def kill(sessions: tuple[str, ...], url: str | None, ca_file: str | None) -> None:
    """Cancel and close sessions, named as `teletensor top` shows them. Their tensors are lost."""
    with connected(url, ca_file) as client:
        for name, route in {name: _route_of(name) for name in sessions}.items():
            client._state.block_on(_delete(route))
            click.echo(f"{name}: stopped")


def _route_of(session: str) -> str:
    owner, slash, id = session.partition("/")
    if not slash:
        raise ArgumentError(f"a session is OWNER/ID, as in `teletensor top`; got {shown(session)}")
    return f"/sessions/{parse_name('the owner', owner)}/{parse_name('the id', id)}"


def _delete(route: str) -> Task[None]:
    yield Request("DELETE", route)


def _redraw_until_interrupted(client: Client) -> None:
    earlier: dict[str, float] = {}
    earlier_at = 0.0
    try:
        while True:
            usage, now = client.usage(), time.monotonic()
            seconds = {each["name"]: each["device_seconds"] for each in usage["owners"]}
            shares = {n: (s - earlier.get(n, s)) / (now - earlier_at) for n, s in seconds.items()}
            earlier, earlier_at = seconds, now
            columns, rows = shutil.get_terminal_size()
            lines = itertools.islice(_report(usage, shares).splitlines(), rows - 1)
            click.clear()
            click.echo("\n".join(line[:columns] for line in lines))
            time.sleep(_REFRESH_SECONDS)
    except KeyboardInterrupt:
        pass


def _report(usage: Message, shares: Mapping[str, float] | None) -> str:
    """`shares` has each owner's device seconds per second, which takes two replies to know."""
    scope = "every owner" if usage["admin"] else "your own work"
    tables = (
        table(rows, text_columns)
        for rows, text_columns in (
            (_device_rows(usage), 2),
            (_owner_rows(usage, shares), 1),
            (_session_rows(usage), 2),
            (_model_rows(usage), 1),
            (_op_rows(usage), 1),
        )
        if len(rows) > 1
    )
    return "\n\n".join([f"teletensor {usage['version']}, as {usage['owner']}: {scope}", *tables])


def _device_rows(usage: Message) -> list[list[str]]:
    return [["Device", "State", "Waiting", "Memory", "Cached", "Limit"]] + [
        [
            each["device"],
            "running" if each["running"] else "idle",
            f"{each['waiting']:,}",
            size_text(each["used_bytes"]),
            size_text(each["cached_bytes"]),
            size_text(each["max_bytes"]),
        ]
        for each in usage["devices"]
    ]


def _owner_rows(usage: Message, shares: Mapping[str, float] | None) -> list[list[str]]:
    heads = ["Owner", "Sessions", "Requests", "Memory", "Device time"]
    return [heads + ["Share"] * (shares is not None)] + [
        [
            each["name"],
            f"{len(each['sessions']):,}",
            f"{each['queued']:,}",
            size_text(each["bytes"]),
            duration_text(each["device_seconds"]),
            *([] if shares is None else [f"{shares[each['name']]:.0%}"]),
        ]
        for each in usage["owners"]
    ]


def _session_rows(usage: Message) -> list[list[str]]:
    """The busy ones come first, since a terminal may not have room for all."""
    sessions = [(owner["name"], each) for owner in usage["owners"] for each in owner["sessions"]]
    sessions.sort(key=lambda pair: (not pair[1]["queued"], -pair[1]["device_seconds"]))
    return [["Session", "State", "Tensors", "Memory", "Device time", "Age"]] + [
        [
            f"{owner}/{each['id']}",
            f"running {each['op']}" if each["running"] else "waiting" if each["queued"] else "idle",
            f"{each['tensors']:,}",
            size_text(each["bytes"]),
            duration_text(each["device_seconds"]),
            duration_text(each["age_seconds"]),
        ]
        for owner, each in sessions
    ]


def _model_rows(usage: Message) -> list[list[str]]:
    return [["Caller/model", "Calls", "Failed", "Calls/s", "Median", "p95"]] + [
        [
            f"{each['owner']}/{each['name']}",
            f"{each['calls']:,}",
            f"{each['failures']:,}",
            f"{each['calls_per_second']:,.2f}",
            duration_text(each["median_seconds"]),
            duration_text(each["p95_seconds"]),
        ]
        for each in usage["models"]
    ]


def _op_rows(usage: Message) -> list[list[str]]:
    return [["Op", "Calls", "Device time", "Per call"]] + [
        [
            each["name"],
            f"{each['calls']:,}",
            duration_text(each["device_seconds"]),
            duration_text(each["device_seconds"] / max(each["calls"], 1)),
        ]
        for each in usage["ops"][:_MOST_OPS]
    ]
