"""Who gets in.

A key proves that its sender is no stray web page. Without keys, a page could use the server through
its visitor's browser: from another origin, or from a name of its own that it points at this
address. `Origin` gives the first away, and `Host` the second.
"""

import functools
import ipaddress
from collections.abc import Iterable

from teletensor.spec.errors import ArgumentError, AuthError, shown, unknown

from ...engine.stores.sessions import DEFAULT_OWNER
from ..observe.record import Role
from .keys import Keys

ANY = "*"


class Access:
    def __init__(
        self,
        keys: Keys,
        origins: Iterable[str],
        hosts: Iterable[str],
        *,
        is_local: bool,
        admins: Iterable[str] = (),
        allows_anonymous: bool = False,
    ) -> None:
        # A reload replaces the keys. It never gives a server its first key or takes its last.
        self.keys, self._has_keys = keys, bool(keys)
        self.admins = frozenset(admins)
        self._role_without_keys = Role.ANONYMOUS if allows_anonymous else Role.ADMIN
        if self.admins and allows_anonymous and not keys:
            raise ArgumentError("--admin needs keys: no caller of an anonymous server is an admin")
        for owner in sorted(self.admins.difference(keys.owners)):
            raise ArgumentError(f"--admin: {unknown('owner', owner, keys.owners)}")
        self.origins = sorted({each.lower().rstrip("/") for each in origins})
        self._hosts = {_name_in(each) for each in hosts}
        # Others reach a server on the network by names that it cannot know.
        self._checks_hosts = bool(self._hosts) or (is_local and not keys)
        self._is_ours = functools.lru_cache(64)(self._is_own_host)

    def check_sender(self, headers: dict[bytes, bytes], *, is_open_route: bool) -> None:
        host = headers.get(b"host", b"")
        if self._checks_hosts and not self._is_ours(host):
            raise _forbidden(f"the host name {_shown(host)}", "--allow-host")
        if self._has_keys:
            return
        if (origin := headers.get(b"origin")) is not None:
            is_own_page = origin.partition(b"://")[2] == host and self._is_ours(host)
            if not is_own_page and not self.allows(origin):
                raise _forbidden(f"a web page at {_shown(origin)}", "--allow-origin")
        elif not is_open_route and headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
            raise _forbidden("a web page of another origin", "--allow-origin")

    def allows(self, origin: bytes) -> bool:
        return ANY in self.origins or origin.decode("latin-1") in self.origins

    def owner_of(self, headers: dict[bytes, bytes]) -> str:
        if not self._has_keys:
            return DEFAULT_OWNER
        return self.keys.owner_of(headers.get(b"authorization", b""))

    def role_of(self, owner: str) -> Role:
        if not self._has_keys:
            return self._role_without_keys
        return Role.ADMIN if owner in self.admins else Role.OWNER

    def _is_own_host(self, host: bytes) -> bool:
        name = _name_in(host.decode("latin-1"))
        if name in ("", "localhost") or name.endswith(".localhost") or {ANY, name} & self._hosts:
            return True
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return False
        return True


def _name_in(host: str) -> str:
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return name.lower().removesuffix(".")


def _shown(value: bytes) -> str:
    return shown(value.decode("latin-1"))


def _forbidden(what: str, flag: str) -> AuthError:
    return AuthError(f"this server does not answer {what}; its flag {flag} allows one", "forbidden")
