"""An HTTP relay on loopback, which counts bytes and stands in for a faulty network or a proxy."""

import contextlib
import ctypes
import queue
import re
import socket
import struct
import threading
import time

import pytest

from .patience import PATIENCE_SECONDS


class Relay:
    def __init__(self, port, prefix=""):
        """With a `prefix`, it serves only the paths under it, and strips it from them."""
        self._port, self._prefix = port, prefix.encode()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}{prefix}"
        self.sent = self.received = 0
        # What befalls the next batches: "lose request", "lose reply", "hold reply", or "vanish",
        # which runs the batch and then drops every packet of its connection.
        self.faults = []
        # What befalls the next uploads: "hold request", or "hang up and hold request".
        self.upload_faults = []
        # The replies to the uploads that were held.
        self.late_replies = queue.SimpleQueue()
        self.holding, self.release = threading.Event(), threading.Event()
        self.max_body_bytes = None
        # How long each request is held, as on a slow link.
        self.delay_seconds = 0
        self._sockets = [self._listener]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                self._sockets.append(client)
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with (
            contextlib.suppress(OSError, EOFError),
            client,
            socket.create_connection(("127.0.0.1", self._port)) as server,
            client.makefile("rb") as requests,
            server.makefile("rb") as replies,
        ):
            while self._pass_on(_message(requests), client, server, replies):
                pass

    def _pass_on(self, request, client, server, replies):
        self.sent += len(request)
        time.sleep(self.delay_seconds)
        if self._prefix:
            method, _, rest = request.partition(b" ")
            if not rest.startswith(self._prefix + b"/"):
                client.sendall(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
                return True
            request = method + b" " + rest.removeprefix(self._prefix)
        if request.startswith(b"PUT /tensors") and self.upload_faults:
            if self.upload_faults.pop(0).startswith("hang up"):
                client.shutdown(socket.SHUT_RDWR)
            self.holding.set()
            self.release.wait(PATIENCE_SECONDS)
            server.sendall(request)
            self.late_replies.put(_message(replies))
            return False
        # Renewals of the lease go there too, but have no steps.
        is_batch = request.startswith(b"POST /run") and b"\xa5steps" in request
        fault = self.faults.pop(0) if is_batch and self.faults else None
        if fault == "lose request":
            return False
        if len(request) > (self.max_body_bytes or len(request)):
            client.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
            return True
        server.sendall(request)
        reply = _message(replies)
        if fault == "lose reply":
            return False
        if fault == "vanish":
            _drop_every_packet(client)
            return True
        if fault == "hold reply":
            self.holding.set()
            self.release.wait(PATIENCE_SECONDS)
        self.received += len(reply)
        client.sendall(reply)
        return True

    def forget_connections(self):
        """As a NAT does: the open connections carry nothing more, and nobody is told."""
        for each in self._sockets[1:]:
            if each.fileno() >= 0:
                _drop_every_packet(each)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.release.set()
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def _message(stream):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        line = stream.readline()
        if not line:
            raise EOFError
        head += line
    length = re.search(rb"content-length: *(\d+)", head, re.IGNORECASE)
    return head + stream.read(int(length[1]) if length else 0)


def skip_unless_packets_can_be_dropped():
    with socket.socket() as connection:
        try:
            _drop_every_packet(connection)
        except OSError:
            pytest.skip("needs Linux's socket filters")


def _drop_every_packet(connection):
    """What arrives for this socket is discarded before TCP sees it, so nothing is acknowledged."""
    so_attach_filter, bpf_return = 26, 0x06
    keep_no_bytes = ctypes.create_string_buffer(struct.pack("HBBI", bpf_return, 0, 0, 0))
    program = struct.pack("HP", 1, ctypes.addressof(keep_no_bytes))
    connection.setsockopt(socket.SOL_SOCKET, so_attach_filter, program)
