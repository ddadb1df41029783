"""`/info` as tables, for `teletensor info`."""

from collections.abc import Sequence

from .spec.codec import Message

_DEVICE_SIZES = {
    "Memory": "memory_bytes",
    "Usable": "max_bytes",
    "In use": "used_bytes",
    "Yours": "owner_bytes",
    "Your limit": "max_owner_bytes",
}
_USE_LIMITS = {"sessions": "max_sessions", "tensors": "max_tensors", "queued": "max_queue"}


def report(info: Message) -> str:
    use, limits = info["use"], info["limits"]
    devices = [
        (
            each["device"] + " (default)" * (each["device"] == info["default_device"]),
            each["name"],
            *(_size(each[field]) for field in _DEVICE_SIZES.values()),
        )
        for each in info["devices"]
    ]
    used = [(name, f"{use[name]:,}", f"{limits[most]:,}") for name, most in _USE_LIMITS.items()]
    others = [
        (name, _size(value) if name.endswith("bytes") else f"{value:,}")
        for name, value in limits.items()
        if name not in _USE_LIMITS.values()
    ]
    parts = (
        f"teletensor {info['version']}, protocol {info['protocol_version']}",
        _table([("Device", "Name", *_DEVICE_SIZES), *devices], text_columns=2),
        _table([(f"Owner {use['owner']}", "Now", "Limit"), *used]),
        _table([("Limit", "Value"), *others]),
    )
    return "\n\n".join(parts)


def _size(count: int) -> str:
    for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >= 2**power:
            return f"{count / 2**power:.1f} {unit}"
    return f"{count} B"


def _table(rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """Aligned columns: the first `text_columns` to the left, and the numbers to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(f"{cell:{'<>'[n >= text_columns]}{widths[n]}}" for n, cell in enumerate(row))
        for row in rows
    )
