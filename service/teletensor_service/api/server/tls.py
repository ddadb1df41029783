"""The server's certificate, which can be replaced while it runs."""

import ssl
from pathlib import Path
from typing import NoReturn

from teletensor.spec.errors import ArgumentError

from ..observe.notices import log


class Tls:
    def __init__(self, certificate: Path, key: Path | None) -> None:
        self._certificate, self._key = certificate, key
        # The listener keeps this one. A failed load would damage it, so each reload makes another.
        self.context = self._latest = self._load()
        # OpenSSL calls this in every handshake, even if the client names no host.
        self.context.sni_callback = self._use_latest

    def reload(self) -> None:
        """Open connections keep the certificate that they began with."""
        try:
            self._latest = self._load()
        except ArgumentError as error:
            log(f"Warning: the TLS files were not reloaded, and the old ones stay: {error}")
        else:
            log(f"Reloaded the TLS certificate from {self._certificate}.")

    def _use_latest(self, connection: ssl.SSLObject, *_: object) -> None:
        connection.context = self._latest

    def _load(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self._certificate, self._key, _ask_password)
        except OSError as error:
            raise ArgumentError(
                f"cannot read a PEM certificate from {self._certificate} (--tls-cert) and its key "
                f"from {self._key or self._certificate} (--tls-key): {error}"
            ) from None
        return context


def load_tls(certificate: Path | None, key: Path | None) -> Tls | None:
    if certificate is None and key is not None:
        raise ArgumentError("--tls-key needs --tls-cert")
    return None if certificate is None else Tls(certificate, key)


def _ask_password() -> NoReturn:
    raise OSError("the key is encrypted")
