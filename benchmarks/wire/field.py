"""Starts the servers, and says who runs in each race."""

import contextlib
import importlib.metadata
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from teletensor.spec.codec import JSON, MSGPACK
from teletensor.spec.dtypes import Array

from . import crowd, echo, encodings, ours, report, torch_rpc, triton_clients, triton_server
from .race import AsyncEntry, Entry
from .scraper import Scraper
from .workloads import Call, Case, Contender, Workload


class Field:
    """The servers last until `stack` is closed."""

    def __init__(self, stack: contextlib.ExitStack, weights: dict[str, Array]) -> None:
        self._stack = stack
        self._ours = self._serve(weights)
        with self._ours.connect() as client:
            self._cpu = client.info()["devices"][0]
        self._keyed = self._serve(weights, secrets.token_hex(16))
        self.scraper = Scraper(self._keyed)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for op, weight in weights.items():
            np.save(folder / f"{op}.npy", weight)
        self._triton = stack.enter_context(triton_server.served(folder, self._cpu["threads"]))
        stack.enter_context(torch_rpc.served(folder, self._cpu["threads"]))

    def describe(self) -> str:
        cpu, version = self._cpu, importlib.metadata.version
        return (
            f"{cpu['name']}, {cpu['vector_unit']}, {cpu['threads']} threads for each peer\n"
            f"Triton {self._triton.version}, tritonclient {version('tritonclient')}, "
            f"PyTorch {version('torch')}, NumPy {np.__version__}"
        )

    def entries(self, name: str, workload: Workload) -> Mapping[str, Entry | AsyncEntry]:
        if name == "async":
            triton = partial(triton_clients.official_async, self._triton.port)
            return {
                report.OURS: AsyncEntry(partial(ours.async_client, self._ours), workload),
                report.TRITON: AsyncEntry(triton, workload),
            }
        contenders: dict[str, Contender] = {report.OURS: partial(ours.client, self._ours)}
        contenders[report.KEYED] = self._scraped_client
        contenders[report.TRITON] = partial(triton_clients.official, self._triton.port)
        contenders[report.LEAN_TRITON] = partial(triton_clients.lean, self._triton.port)
        for worker in torch_rpc.WORKERS:
            contenders[f"{report.RPC}, {worker}"] = partial(torch_rpc.client, worker)
        entries = {each: Entry(contender, workload) for each, contender in contenders.items()}
        return entries | (self._only_on_bulk(workload) if name == "bulk" else {})

    def targets(self) -> dict[str, crowd.Target]:
        targets = {report.OURS: crowd.Target(self._ours)}
        targets[report.KEYED] = crowd.Target(self._keyed, during=self.scraper.scraping)
        for setting, model in triton_server.FOR_A_CROWD.items():
            targets[f"{report.TRITON}, {setting}"] = crowd.Target(None, self._triton.port, model)
        return targets

    def _serve(self, weights: dict[str, Array], key: str | None = None) -> ours.Server:
        server = self._stack.enter_context(ours.served(key))
        with server.connect() as client:
            client.weights.push(ours.WEIGHT_SET, weights)
        return server

    @contextlib.contextmanager
    def _scraped_client(self, op: str) -> Iterator[Call]:
        with ours.client(self._keyed, op) as call, self.scraper.scraping():
            yield call

    def _only_on_bulk(self, bulk: Workload) -> dict[str, Entry]:
        reply = np.empty_like(bulk.cases[0].input)
        port = self._stack.enter_context(echo.served(reply.nbytes))
        unchanged = Workload("echo", [Case(case.input, case.input) for case in bulk.cases])
        return {
            report.ECHO: Entry(partial(echo.client, port, reply), unchanged),
            report.MSGPACK: Entry(partial(encodings.client, self._ours.port, MSGPACK), bulk),
            report.JSON: Entry(partial(encodings.client, self._ours.port, JSON), bulk),
        }
