"""The server's socket."""

import contextlib
import ipaddress
import resource
import socket

from teletensor.spec.errors import ArgumentError

_BACKLOG = 2048
# Mapped weight sets, uploads and compiled kernels.
_OTHER_FILES = 16384


def listen(host: str, port: int, may_be_public: bool) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        address = str(socket.getaddrinfo(host.strip("[]") or "0.0.0.0", port, family)[0][4][0])
        if may_be_public or ipaddress.ip_address(address).is_loopback:
            return socket.create_server((address, port), family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        raise ArgumentError(
            f"cannot listen on {host}, port {port}: {error}; choose another --host or --port"
        ) from None
    raise ArgumentError(
        f"other machines could reach {address}, so it needs a key: give --api-key, "
        "TELETENSOR_API_KEY or --api-key-file. To let anyone in, give --allow-anonymous"
    )


def is_local(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def allow_files(connections: int) -> None:
    """The usual soft limit of 1024 would run out before `--max-connections` does."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = connections + _OTHER_FILES
    if 0 <= soft < wanted:
        with contextlib.suppress(OSError, ValueError, OverflowError):
            most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
