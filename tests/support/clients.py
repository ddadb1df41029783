"""The async client behind blocking calls, so that one test body serves every transport."""

import asyncio
import contextlib
import os

import uvloop

import teletensor as tt

LOOPS = {"asyncio": asyncio.SelectorEventLoop, "uvloop": uvloop.new_event_loop}
KINDS = ("blocking", *LOOPS)


class AwaitedClient:
    """Has `info` and `ops`. Its event loop runs only during a call."""

    def __init__(self, new_loop, *args, **options):
        self._client = tt.connect_async(*args, **options)
        self._new_loop, self._loops = new_loop, {}

    @property
    def ops(self):
        return self

    def __getattr__(self, op):
        return lambda *args: self._run(getattr(self._client.ops, op)(*args))

    def info(self):
        return self._run(self._client.info())

    def _run(self, call):
        # A forked child needs a loop of its own.
        if os.getpid() not in self._loops:
            self._loops[os.getpid()] = self._new_loop()
        return self._loops[os.getpid()].run_until_complete(call)

    def dispose(self):
        """Close the client and its loop. Left to the garbage collector, they would warn."""
        self.__exit__()
        self._loops.pop(os.getpid()).close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._run(self._client.close())


@contextlib.contextmanager
def connecting(kind):
    """Gives a `connect` for one of `KINDS`, and closes the clients that it has made."""

    def connect(*args, **options):
        if kind == "blocking":
            client = tt.connect(*args, **options)
            stack.callback(client.close)
        else:
            client = AwaitedClient(LOOPS[kind], *args, **options)
            stack.callback(client.dispose)
        return client

    with contextlib.ExitStack() as stack:
        yield connect
