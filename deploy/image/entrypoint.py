"""Runs the command in its arguments, and does two things that a container runtime does not.

It kills a server whose /health/live says 503, since Docker restarts a container that has exited
but never one that is unhealthy.

With DRAIN_SECONDS, it answers HAProxy's agent check: "ready", and from SIGTERM on "drain", upon
which HAProxy sends only the sessions that the server already has. The server gets the signal after
those seconds, or with the next one. SIGINT and SIGHUP are passed on at once.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
import time

from health import HOST, status_of

AGENT_PORT = 8001
_LIVENESS_SECONDS = 5


def answer_haproxy(listener: socket.socket, stopping: threading.Event) -> None:
    # "ready" must be said too: HAProxy's slot keeps the state of the replica that last had it.
    while True:
        with contextlib.suppress(OSError), listener.accept()[0] as connection:
            connection.sendall(b"drain\n" if stopping.is_set() else b"ready\n")


def kill_when_broken(server: subprocess.Popen[bytes]) -> None:
    while status_of("/health/live") != 503:
        time.sleep(_LIVENESS_SECONDS)
    print("/health/live gave 503, so the server is killed.", file=sys.stderr)
    # SIGTERM would wait for the work that is stuck.
    server.kill()


def main() -> int:
    drain_seconds = int(os.environ.get("DRAIN_SECONDS") or 0)
    stopping = threading.Event()
    if drain_seconds:
        family = socket.AF_INET6 if ":" in HOST else socket.AF_INET
        listener = socket.create_server((HOST, AGENT_PORT), family=family)
        threading.Thread(target=answer_haproxy, args=(listener, stopping), daemon=True).start()
    # In its own group, so that a terminal's Ctrl-C reaches it once, through us.
    server = subprocess.Popen(sys.argv[1:], process_group=0)

    def stop(number: int, _: object) -> None:
        if drain_seconds and number == signal.SIGTERM and not stopping.is_set():
            stopping.set()
            signal.alarm(drain_seconds)
        else:
            signal.alarm(0)
            server.send_signal(signal.SIGTERM if number == signal.SIGALRM else number)

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGALRM):
        signal.signal(number, stop)
    signal.signal(signal.SIGHUP, lambda *_: server.send_signal(signal.SIGHUP))
    threading.Thread(target=kill_when_broken, args=(server,), daemon=True).start()
    status = server.wait()
    # A shell's number for death by a signal.
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
