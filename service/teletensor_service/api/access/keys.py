"""API keys, and whose they are. No message here may show a secret."""

import hashlib
import hmac
import re
from collections.abc import Iterable
from pathlib import Path

from teletensor.spec.errors import ArgumentError, AuthError
from teletensor.spec.names import NAME_PATTERN

from ...engine.stores.sessions import DEFAULT_OWNER

_is_secret = re.compile(r"[!-~]+").fullmatch


def read_key_file(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise ArgumentError(f"cannot read --api-key-file {file}: {error.strerror}") from None


class Keys:
    """It never changes: a reload makes another."""

    def __init__(
        self, given: Iterable[str] = (), file: Path | None = None, content: bytes | None = None
    ) -> None:
        """Each is `[OWNER:]SECRET`. The file has one on a line, and `#` starts a comment line."""
        self._given, self.file, self.file_content = tuple(given), file, b""
        # Digests are of one length, so comparing them tells nothing of a secret's.
        self._owners: dict[bytes, str] = {}
        for number, key in enumerate(self._given, 1):
            self._add(key.strip(), f"--api-key number {number}")
        if file is not None:
            self.file_content = read_key_file(file) if content is None else content
            self._add_file(file)
        self.owners = sorted(set(self._owners.values())) or [DEFAULT_OWNER]

    def __bool__(self) -> bool:
        return bool(self._owners)

    def with_file_content(self, content: bytes) -> "Keys":
        return Keys(self._given, self.file, content)

    def owner_of(self, authorization: bytes) -> str:
        scheme, _, secret = authorization.partition(b" ")
        if scheme.lower() != b"bearer":
            raise AuthError(
                "this server needs a key: send 'Authorization: Bearer SECRET', "
                "or set TELETENSOR_API_KEY for the Python client"
            )
        digest, found = hashlib.sha256(secret.strip()).digest(), None
        for known, owner in self._owners.items():
            if hmac.compare_digest(digest, known):
                found = owner
        if found is None:
            hint = "; send the secret alone, without 'OWNER:'" if b":" in secret else ""
            raise AuthError(f"the key is not one of this server's{hint}")
        return found

    def _add_file(self, file: Path) -> None:
        try:
            lines = [line.strip() for line in self.file_content.decode("utf-8-sig").splitlines()]
        except UnicodeError:
            raise ArgumentError(f"--api-key-file {file} is not UTF-8 text") from None
        keys = {n: line for n, line in enumerate(lines, 1) if line and not line.startswith("#")}
        if not keys:
            raise ArgumentError(f"--api-key-file {file} holds no key")
        for number, key in keys.items():
            self._add(key, f"line {number} of {file}")

    def _add(self, key: str, where: str) -> None:
        owner, secret = key.split(":", 1) if ":" in key else (DEFAULT_OWNER, key)
        if not re.fullmatch(NAME_PATTERN, owner):
            raise ArgumentError(
                f"{where}: the owner, before the first ':', must be 1 to 128 letters, digits, "
                "'_', '.' or '-', and not start with '.' or '-'"
            )
        if not _is_secret(secret):
            raise ArgumentError(f"{where}: a secret must be printable ASCII, with no spaces")
        if self._owners.setdefault(hashlib.sha256(secret.encode()).digest(), owner) != owner:
            raise ArgumentError(f"{where}: another owner has the same secret")
