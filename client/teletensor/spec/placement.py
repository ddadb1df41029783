"""Where a tensor may be, and the errors for an operand that is in the wrong place."""

import re
from collections.abc import Mapping

from .errors import ArgumentError, DeviceError, shown


def parse_device(name: object) -> str:
    """`cpu`, `cuda:N` or `webgpu`."""
    found = isinstance(name, str) and re.fullmatch(r"cpu|webgpu|cuda(?::([0-9]{1,4}))?", name)
    if not found:
        raise ArgumentError(f"device must be cpu, cuda, cuda:N or webgpu; got {shown(name)}")
    return f"cuda:{int(found[1] or 0)}" if found[0].startswith("cuda") else found[0]


def place(op: str, operands: Mapping[str, str], named: str | None, default: str) -> tuple[str, str]:
    """The device that a call computes on, and the one that gets its results.

    `operands` has the device of each operand that is stored on one; inline tensors and weights
    follow the others. Only `copy` may name another device than its operand's.
    """
    home = None
    for name, device in operands.items():
        if home is not None and device != home:
            raise device_mismatch(op, name, device, home)
        home = device
    home = home or named or default
    if named is not None and named != home and op != "copy":
        raise device_mismatch(op, "device", named, home)
    return home, named or home


def device_mismatch(op: str, name: str, device: str, others: str) -> DeviceError:
    return DeviceError(
        f"{op}: {name} is {device} but the operands before it are on {others}; "
        "move one with to_device, or the op copy",
        "device_mismatch",
    )


def read_only_weight(op: str) -> ArgumentError:
    return ArgumentError(f"{op}: a weight is read-only; write to a copy of it")
