"""`teletensor serve`."""

import contextlib
import dataclasses
import gc
import json
import signal
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from teletensor.spec import VERSION
from teletensor.spec.errors import Error
from teletensor.spec.ops import OPS
from teletensor.spec.precision import HIGHEST, PRECISIONS

from ..api.access.keys import Keys
from ..api.access.policy import Access
from ..api.server.listening import allow_files, is_local, listen
from ..api.server.tls import load_tls
from ..api.service import Service
from ..backends.host import use_one_heap
from ..engine import Engine, Limits
from ..engine.devices import Devices
from ..engine.limits import flag_of
from ..engine.memory.quotas import Quotas
from ..engine.references import Stores
from ..engine.stores.data_folder import DataFolder, default_data_dir
from ..engine.stores.models import ModelStore
from ..engine.stores.session_registry import Sessions
from ..engine.stores.weights import WeightStore
from .settings import cache_dir_setting, parse_origin, parse_seconds, parse_size, setting

_FILE = click.Path(dir_okay=False, path_type=Path)


def _parse_send_seconds(text: str | float) -> float:
    """Release 0.1.0 accepted a size's suffixes for this time, so they must keep working."""
    with contextlib.suppress(ValueError):
        if str(text)[-1:].isalpha():
            return parse_size(text)
    return parse_seconds(text)


_OWN_PARSERS = {"max_send_seconds": _parse_send_seconds}


def _limit_settings(command: Callable[..., None]) -> Callable[..., None]:
    for limit in reversed(dataclasses.fields(Limits)):
        most, unit = limit.metadata.get("most"), limit.name.rpartition("_")[2]
        parse = parse_seconds if unit == "seconds" else parse_size
        command = setting(
            flag_of(limit.name),
            type=click.IntRange(1, most) if most else _OWN_PARSERS.get(limit.name, parse),
            metavar={"bytes": "SIZE", "seconds": "SECONDS"}.get(unit, "N"),
            default=limit.default,
            show_default=limit.metadata.get("usual", True),
            help=limit.metadata["meaning"],
        )(command)
    return command


@click.command()
@setting("--host", default="127.0.0.1", help="The address to listen on.")
@setting("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes any free port.")
@setting(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda", "webgpu"], case_sensitive=False),
    default="auto",
    help="Where ops run unless a request names a device.",
)
@setting(
    "--threads",
    type=click.IntRange(1, 1024),
    show_default="the CPUs that the process may use",
    help="Threads for each op.",
)
@setting(
    "--precision",
    type=click.Choice(PRECISIONS, case_sensitive=False),
    default=HIGHEST,
    help="How far float32 products may round, unless a request or a model says.",
)
@setting(
    "--flush-subnormals",
    is_flag=True,
    help="Take subnormal numbers as zero inside the CPU's products, at every precision.",
)
@cache_dir_setting
@setting(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default=default_data_dir,
    show_default="~/.local/share/teletensor",
    help="Where weight sets and models are kept.",
)
@setting("--api-key", multiple=True, metavar="[OWNER:]SECRET", help="A key; may be repeated.")
@setting("--api-key-file", type=_FILE, help="A file with one key on each line; edits take effect.")
@setting(
    "--admin",
    multiple=True,
    metavar="OWNER",
    help="An owner who may see and stop everyone's work, and share files; may be repeated.",
)
@setting("--allow-anonymous", is_flag=True, help="Listen beyond loopback with no keys.")
@setting(
    "--allow-origin",
    multiple=True,
    type=parse_origin,
    metavar="URL",
    help="A web origin whose pages may call the server, or *; may be repeated.",
)
@setting(
    "--allow-host",
    multiple=True,
    metavar="NAME",
    help="A host name that the server answers to, or *; may be repeated.",
)
@setting("--tls-cert", type=_FILE, help="Serve HTTPS with this PEM certificate chain.")
@setting("--tls-key", type=_FILE, help="Its private key, if that is a file of its own.")
@setting(
    "--log-requests",
    type=click.Choice(["off", "text", "json"], case_sensitive=False),
    default="off",
    help="Print one line for each request.",
)
@setting(
    "--lease-seconds",
    type=parse_seconds,
    metavar="SECONDS",
    default=120,
    help="How long a session outlives its last request.",
)
@setting("--require-session", is_flag=True, help="Refuse tensors that belong to no session.")
@setting(
    "--stuck-seconds",
    type=parse_seconds,
    metavar="SECONDS",
    default=900,
    help="How long running work may show no progress before health fails.",
)
@setting(
    "--shutdown-seconds",
    type=parse_seconds,
    metavar="SECONDS",
    show_default="no limit",
    help="How long stopping waits for the work in flight before it cancels that.",
)
@_limit_settings
@setting(
    "--max-device-bytes",
    type=parse_size,
    metavar="SIZE",
    show_default="90% of its memory; for webgpu, half of the host's",
    help="The most that tensors may take on each GPU.",
)
def serve(**flags: Any) -> None:
    """Serve tensor ops over HTTP."""
    started = time.monotonic()
    # Until the server takes them over. A container's first process would ignore SIGTERM.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    signal.signal(signal.SIGHUP, lambda *_: None)
    try:
        keys = Keys(flags["api_key"], flags["api_key_file"])
        tls = load_tls(flags["tls_cert"], flags["tls_key"])
        listener = listen(flags["host"], flags["port"], bool(keys) or flags["allow_anonymous"])
        access = Access(
            keys,
            flags["allow_origin"],
            flags["allow_host"],
            is_local=is_local(listener),
            admins=flags["admin"],
            allows_anonymous=flags["allow_anonymous"],
        )
        # Imports make many objects and little garbage. Warming up turns it on again.
        gc.disable()
        service = _service(flags, keys)
    except Error as error:
        raise click.ClickException(str(error)) from None
    allow_files(service.engine.limits.max_connections)
    _greet(listener, service.engine.devices, keys, "https" if tls else "http")
    # Imported here, so that --help need not wait for FastAPI.
    from ..api.server.main import run

    def on_ready() -> None:
        service.quotas.resident.start()
        click.echo(f"Ready after {time.monotonic() - started:.1f} s.")

    with contextlib.suppress(KeyboardInterrupt):
        run(
            service,
            access,
            listener,
            tls,
            flags["log_requests"],
            flags["shutdown_seconds"],
            on_ready,
        )


def _service(flags: dict[str, Any], keys: Keys) -> Service:
    cache_dir, data_dir = flags["cache_dir"].expanduser(), flags["data_dir"].expanduser().absolute()
    use_one_heap()
    devices = Devices(
        flags["device"],
        cache_dir,
        flags["threads"],
        flags["max_device_bytes"],
        flushes_subnormals=flags["flush_subnormals"],
    )
    limits = Limits(**{each.name: flags[each.name] for each in dataclasses.fields(Limits)})
    quotas = Quotas(devices, limits, keys.owners)
    sessions = Sessions(
        quotas,
        flags["lease_seconds"],
        require_id=flags["require_session"],
        # Set for a private server.
        is_abandoned=click.get_current_context().obj,
    )
    folder = DataFolder(data_dir, limits)
    if cause := folder.why_unwritable():
        warning = "Warning: pushes will fail, as the data folder (--data-dir) cannot be written"
        click.echo(f"{warning}: {cause}.", err=True)
    stores = Stores(WeightStore(folder), ModelStore(folder, quotas))
    engine = Engine(devices, limits, flags["precision"])
    return Service(engine, quotas, sessions, stores, flags["stuck_seconds"], has_keys=bool(keys))


def _greet(listener: socket.socket, devices: Devices, keys: Keys, scheme: str) -> None:
    host, port = listener.getsockname()[:2]
    reachable = "localhost" if host in ("0.0.0.0", "::") else host
    url, local_url = (f"{scheme}://{f'[{h}]' if ':' in h else h}:{port}" for h in (host, reachable))
    click.echo(f"teletensor {VERSION} is listening on {url} (API docs at /docs)")
    click.echo(f"Device: {devices.default.summary()}. Why: {devices.reason}.")
    for warning in devices.warnings:
        click.echo(f"Warning: {warning}.", err=True)
    if devices.why_no_cpu:
        click.echo(f"Warning: there is no cpu device: {devices.why_no_cpu}.", err=True)
    if not keys and not is_local(listener):
        click.echo(
            "Warning: there are no keys; anyone who can reach this port can use it.", err=True
        )
    example = json.dumps(OPS["conv1d"].example)
    key = " -H 'Authorization: Bearer SECRET'" if keys else ""
    click.echo(f"Try: curl '{local_url}/ops/conv1d?format=list'{key} -d '{example}'")
    click.echo("Preparing kernels; the first start compiles them.")
