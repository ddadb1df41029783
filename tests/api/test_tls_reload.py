"""Replacing the certificate of a running server."""

import signal
import ssl

import httpx
import pytest
import trustme

from support.servers import Server


def trusting(server, authority):
    context = ssl.create_default_context()
    authority.configure_trust(context)
    return server.http(verify=context)


def test_sighup_serves_a_new_certificate_and_a_broken_one_keeps_the_old(tmp_path):
    old, new, certificate, key = trustme.CA(), trustme.CA(), tmp_path / "c", tmp_path / "k"

    def issue(authority, *, with_key=True):
        issued = authority.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(certificate)
        if with_key:
            issued.private_key_pem.write_to_path(key)

    issue(old)
    with Server("--tls-cert", certificate, "--tls-key", key) as server:
        issue(new, with_key=False)
        server.process.send_signal(signal.SIGHUP)
        server.wait_for("the TLS files were not reloaded")
        with trusting(server, old) as earlier:
            assert earlier.get("/info").status_code == 200
            issue(new)
            server.process.send_signal(signal.SIGHUP)
            server.wait_for("Reloaded the TLS certificate")
            assert earlier.get("/info").status_code == 200
        with trusting(server, new) as http:
            assert http.get("/info").status_code == 200
        with trusting(server, old) as http, pytest.raises(httpx.ConnectError):
            http.get("/info")
