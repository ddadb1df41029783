"""What only the async transport has to get right. test_connection.py has what both share."""

import asyncio
import contextlib
import itertools
import re
import socket
import threading
import tracemalloc

import numpy as np
import pytest
from safetensors.numpy import save_file

import teletensor as tt
from support.clients import LOOPS
from support.patience import PATIENCE_SECONDS, stretched
from teletensor._http import keepalive

OK = b'HTTP/1.1 200 OK\r\nContent-Length: 16\r\n\r\n{"version": "x"}'


@pytest.fixture(params=LOOPS)
def run(request):
    """Runs a coroutine on each kind of event loop, which must have no error to log."""
    logged = []
    with asyncio.Runner(loop_factory=LOOPS[request.param]) as runner:
        runner.get_loop().set_exception_handler(lambda loop, context: logged.append(context))
        yield lambda work: runner.run(asyncio.wait_for(work, PATIENCE_SECONDS))
    assert not logged


class Peer:
    """Answers each request with `OK`, unless `answer` is replaced or `may_answer` is cleared."""

    def __init__(self):
        self.opened = self.closed = self.requests = 0
        self.may_answer = asyncio.Event()
        self.may_answer.set()

    async def answer(self, writer):
        await self.may_answer.wait()
        writer.write(OK)

    async def _serve(self, reader, writer):
        self.opened += 1
        with contextlib.suppress(EOFError, ConnectionError), contextlib.closing(writer):
            while head := await reader.readuntil(b"\r\n\r\n"):
                length = re.search(rb"content-length: (\d+)", head)
                await reader.readexactly(int(length[1]) if length else 0)
                self.requests += 1
                await self.answer(writer)
        self.closed += 1

    @contextlib.asynccontextmanager
    async def client(self, **options):
        """On leaving, it waits until the client has closed every connection."""
        async with await asyncio.start_server(self._serve, "127.0.0.1", backlog=200) as server:
            self.port = server.sockets[0].getsockname()[1]
            client = tt.connect_async(f"127.0.0.1:{self.port}", **options)
            yield client
            await client.close()
            self.may_answer.set()
            await until(lambda: self.closed == self.opened)


async def until(condition):
    while not condition():
        await asyncio.sleep(0.002)


def test_one_connection_serves_calls_in_turn_and_closes_when_idle(run, monkeypatch):
    async def work():
        async with (peer := Peer()).client() as client:
            for _ in range(20):
                await client.info()
            assert peer.opened == 1
            monkeypatch.setattr(keepalive, "IDLE_SECONDS", 0.02)
            await client.info()
            await until(lambda: peer.closed == peer.opened)
            assert await client.info() == {"version": "x"}

    run(work())


def test_many_tasks_share_a_hundred_connections(run):
    async def work():
        async with (peer := Peer()).client() as client:
            peer.may_answer.clear()
            calls = asyncio.gather(*(client.info() for _ in range(300)))
            await until(lambda: peer.requests >= 100)
            peer.may_answer.set()
            assert await calls == [{"version": "x"}] * 300
            assert peer.opened == 100

    run(work())


def test_each_task_gets_its_own_reply(run, server):
    async def work():
        async with tt.connect_async(server.url) as client:
            arrays = [np.full(1 + 9_000 * number, number) for number in range(16)]
            results = await asyncio.gather(*map(client.ops.copy, arrays))
            assert all(map(np.array_equal, results, arrays))

    run(work())


@pytest.mark.parametrize("size", [1, 600_000], ids=["small", "large"])
def test_a_call_cancelled_at_any_turn_of_the_loop_leaves_nothing_for_the_next(run, server, size):
    async def cancel_after(turns, client):
        call = asyncio.create_task(client.ops.copy(np.zeros(size, np.int32)))
        for _ in range(turns):
            await asyncio.sleep(0)
        if not call.cancel():
            return False
        with pytest.raises(asyncio.CancelledError):
            await call
        assert (await client.ops.copy([turns])).tolist() == [turns]
        return True

    async def work():
        for turns in itertools.chain(range(1, 20), (int(1.5**n) for n in itertools.count(8))):
            # The first call is cancelled while it connects, and the second on a reused connection.
            client = tt.connect_async(server.url)
            were_cancelled = [await cancel_after(turns, client) for _ in range(2)]
            await client.close()
            if turns > 20 and not any(were_cancelled):
                return

    run(work())


@pytest.mark.parametrize("turns", [*range(1, 10), None])
def test_closing_ends_the_calls_that_connect_wait_for_a_reply_or_queue(run, turns):
    async def work():
        async with (peer := Peer()).client() as client:
            peer.may_answer.clear()
            calls = [asyncio.create_task(client.info()) for _ in range(2 if turns else 105)]
            for _ in range(turns or 0):
                await asyncio.sleep(0)
            await until(lambda: turns or peer.requests == 100)
            await client.close()
            for error in await asyncio.gather(*calls, return_exceptions=True):
                assert (type(error), str(error)) == (tt.TransportError, "the client is closed")
            # Lets the peer accept the connections that were dropped as soon as they were made.
            await asyncio.sleep(0.01)

    run(work())


def test_bytes_that_nobody_asked_for_end_their_connection(run):
    async def work():
        async def answer(writer):
            writers.append(writer)
            writer.write(OK)

        async with (peer := Peer()).client() as client:
            peer.answer, writers = answer, []
            await client.info()
            writers[0].write(b"HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n")
            await until(lambda: peer.closed)
            assert await client.info() == {"version": "x"}

    run(work())


@stretched
def test_the_timeout_counts_silence_and_not_the_whole_reply(stretch, run):
    async def trickle(writer):
        for start in range(0, len(OK), 4):
            await asyncio.sleep(0.03 * stretch)
            writer.write(OK[start : start + 4])

    async def work():
        async with (peer := Peer()).client(timeout=0.25 * stretch) as client:
            peer.answer = trickle
            assert await client.info() == {"version": "x"}

    run(work())


def test_a_stalled_upload_is_not_copied(run):
    async def work(port):
        client, large = tt.connect_async(f"127.0.0.1:{port}", timeout=0.1), np.zeros(2**23)
        tracemalloc.start()
        try:
            with pytest.raises(tt.TransportError, match="timed out"):
                await client.ops.copy(large)
            assert tracemalloc.get_traced_memory()[1] < large.nbytes / 16
        finally:
            tracemalloc.stop()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        run(work(listener.getsockname()[1]))


def test_the_loop_runs_while_a_file_is_read_for_a_push(run, server, tmp_path):
    table = np.random.default_rng().standard_normal(2**20, np.float32)
    save_file({"table": table}, tmp_path / "w.safetensors")

    async def work():
        def progress(done, size):
            # It is called between two reads of the file, on the thread that reads.
            loop.call_soon_threadsafe((has_run := threading.Event()).set)
            reports.append((has_run.wait(PATIENCE_SECONDS), done == size))

        loop, reports = asyncio.get_running_loop(), []
        async with tt.connect_async(server.url) as client:
            weights = await client.weights.push(
                "lean", tmp_path / "w.safetensors", progress=progress
            )
            assert np.array_equal(await client.ops.copy(weights["table"]), table)
            await client.weights.delete("lean")
        assert reports == [(True, False)] * 4 + [(True, True)]

    run(work())


def test_an_address_that_is_silent_or_refuses_gives_way_to_the_next(run, server):
    async def work(ports):
        async def getaddrinfo(host, port, **options):
            found = ports if host == "localhost" else [port]
            return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", p)) for p in found]

        asyncio.get_running_loop().getaddrinfo = getaddrinfo
        async with tt.connect_async(f"localhost:{server.port}") as client:
            assert (await client.info())["protocol_version"] == 1

    with socket.socket() as refusing, socket.create_server(("127.0.0.1", 0), backlog=0) as full:
        refusing.bind(("127.0.0.1", 0))
        # Linux ignores new connections while a listener's queue is full.
        with socket.create_connection(full.getsockname()):
            run(work([full.getsockname()[1], refusing.getsockname()[1], server.port]))
