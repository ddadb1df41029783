"""The server's URL, the proxy that leads to it, and the CAs that verify it.

The environment is read here and not by httpx, which fails on any malformed setting, even one that
does not concern this server, and does not say which variable held it.
"""

import importlib.util
import ipaddress
import os
import ssl
import urllib.request
from typing import NamedTuple

import httpx

from ..spec.errors import ArgumentError

Verify = bool | str | os.PathLike[str] | ssl.SSLContext

# The first of these variables that is set applies. The last two are OpenSSL's, as in httpx.
_CA_VARIABLES = ("TELETENSOR_CA_FILE", "SSL_CERT_FILE", "SSL_CERT_DIR")


class Proxy(NamedTuple):
    url: httpx.URL
    # The variable that names the proxy. Errors show this, since the URL may hold a password.
    source: str


class TrustedCAs(NamedTuple):
    # The value for httpx's `verify` argument.
    verify: bool | ssl.SSLContext
    # Where the certificates come from, for error messages.
    source: str


def parse_url(url: str) -> httpx.URL:
    try:
        parsed = _parse(str(url))
    except (httpx.InvalidURL, UnicodeError) as error:
        raise ArgumentError(f"the server's URL is not valid: {error}") from None
    if parsed.scheme not in ("http", "https") or not _has_address(parsed):
        raise ArgumentError("the server's URL must look like http://host:8000 or https://host")
    return parsed


def _parse(text: str) -> httpx.URL:
    text = text.strip()
    url = httpx.URL(text if "://" in text else f"http://{text}")
    # Raises UnicodeError for an empty or overlong label now, as the resolver would later.
    url.raw_host.decode().encode("idna")
    return url


def _has_address(url: httpx.URL) -> bool:
    return bool(url.host) and 0 <= (url.port or 0) <= 65535


def join(base: httpx.URL, path: str) -> httpx.URL:
    path, _, query = path.partition("?")
    url = base.copy_with(path=base.path.rstrip("/") + path)
    return url.copy_merge_params(query) if query else url


def find_proxy(url: httpx.URL) -> Proxy | None:
    """The proxy that the environment names for this URL. No proxy can reach our own loopback."""
    if _is_loopback(url.host):
        return None
    proxies = urllib.request.getproxies()
    scheme = next((each for each in (url.scheme, "all") if proxies.get(each)), None)
    if scheme is None or _matches_no_proxy(url, proxies.get("no", "")):
        return None
    names = (name for name in (f"{scheme}_proxy", f"{scheme.upper()}_PROXY") if name in os.environ)
    source = next(names, "the system's settings")
    try:
        proxy = _parse(proxies[scheme])
    except (httpx.InvalidURL, UnicodeError):
        proxy = httpx.URL()
    if proxy.scheme not in ("http", "https", "socks5", "socks5h") or not _has_address(proxy):
        raise ArgumentError(
            f"the proxy in {source} must look like http://host:3128, https://host or "
            "socks5://host:1080; NO_PROXY names the hosts that need none"
        )
    if proxy.scheme.startswith("socks") and importlib.util.find_spec("socksio") is None:
        raise ArgumentError(
            f"the SOCKS proxy in {source} needs `pip install socksio`; "
            "NO_PROXY names the hosts that need no proxy"
        )
    return Proxy(proxy, source)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _matches_no_proxy(url: httpx.URL, no_proxy: str) -> bool:
    netloc = url.netloc.decode()
    # urllib misses three spellings: `*` within a list, IPv6 without brackets, and a scheme.
    entries = {
        each.strip().lower().removeprefix(f"{url.scheme}://").removeprefix("all://").rstrip("/")
        for each in no_proxy.split(",")
    }
    return bool(entries & {"*", url.host, netloc} or urllib.request.proxy_bypass(netloc))


def find_trusted_cas(url: httpx.URL, verify: Verify) -> TrustedCAs:
    if isinstance(verify, str | os.PathLike):
        return _load_certificates(verify, os.fspath(verify))
    if verify is not True:
        return TrustedCAs(verify, "the SSLContext given as `verify`")
    if url.scheme != "https":
        # Nothing will be verified, so a bad variable must not matter.
        return TrustedCAs(False, "")
    variable = next(filter(os.environ.get, _CA_VARIABLES), None)
    if variable is None:
        return TrustedCAs(True, "the public CAs")
    source = f"{variable}={os.environ[variable]}"
    return _load_certificates(os.environ[variable], source, is_folder=variable == "SSL_CERT_DIR")


def _load_certificates(
    path: str | os.PathLike[str], source: str, *, is_folder: bool = False
) -> TrustedCAs:
    file, folder = (None, path) if is_folder else (path, None)
    try:
        return TrustedCAs(ssl.create_default_context(cafile=file, capath=folder), source)
    except OSError as error:
        cause = "it holds none in PEM format" if isinstance(error, ssl.SSLError) else error
        raise ArgumentError(f"cannot read certificates from {source}: {cause}") from None
