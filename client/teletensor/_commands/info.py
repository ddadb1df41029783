"""`teletensor info`: `/info` as tables."""

import click

from ..spec.codec import Message
from .common import connected, server_options
from .tables import size_text, table

_DEVICE_SIZES = {
    "Memory": "memory_bytes",
    "Usable": "max_bytes",
    "In use": "used_bytes",
    "Yours": "owner_bytes",
    "Your limit": "max_owner_bytes",
}
_USE_LIMITS = {"sessions": "max_sessions", "tensors": "max_tensors", "queued": "max_queue"}


@click.command()
@server_options()
def info(url: str | None, ca_file: str | None) -> None:
    """Show the server's devices, memory, use and limits."""
    try:
        with connected(url, ca_file) as client:
            click.echo(_report(client.info()))
    except (KeyError, TypeError):
        raise click.ClickException("/info lacks fields; is that a teletensor server?") from None


def _report(info: Message) -> str:
    use, limits = info["use"], info["limits"]
    devices = [
        (
            each["device"] + " (default)" * (each["device"] == info["default_device"]),
            each["name"],
            *(size_text(each[field]) for field in _DEVICE_SIZES.values()),
        )
        for each in info["devices"]
    ]
    used = [(name, f"{use[name]:,}", f"{limits[most]:,}") for name, most in _USE_LIMITS.items()]
    others = [
        (name, size_text(value) if name.endswith("bytes") else f"{value:,}")
        for name, value in limits.items()
        if name not in _USE_LIMITS.values()
    ]
    parts = (
        f"teletensor {info['version']}, protocol {info['protocol_version']}",
        table([("Device", "Name", *_DEVICE_SIZES), *devices], text_columns=2),
        table([(f"Owner {use['owner']}", "Now", "Limit"), *used]),
        table([("Limit", "Value"), *others]),
    )
    return "\n\n".join(parts)
