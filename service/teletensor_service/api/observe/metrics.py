"""Prometheus metrics. Only an admin sees those that name an owner or a model."""

import functools
from collections.abc import Iterator

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import Scope

from teletensor.spec.errors import ERRORS

from ..service import Service
from .device_time import ByOp, ByOwner
from .record import RequestRecord, Role

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_BUCKET_SECONDS = (0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120)


class Metrics:
    def __init__(self, service: Service) -> None:
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        registry.register(_State(service))
        registry.register(ByOp(service))
        self._by_owner = ByOwner(service)
        self._requests = prometheus.Counter(
            "teletensor_requests", "Requests.", ["route", "op", "status"], registry=registry
        )
        self._errors = prometheus.Counter(
            "teletensor_errors", "Requests that ended in an error.", ["code"], registry=registry
        )
        self._seconds = prometheus.Histogram(
            "teletensor_request_duration_seconds",
            "From a request's head to the end of its reply.",
            ["route"],
            buckets=_BUCKET_SECONDS,
            registry=registry,
        )
        # A rate misses the first rise of a counter that was not there before.
        for code in ERRORS:
            self._errors.labels(code)
        # Finding a label's child costs more than counting.
        self._children = functools.cache(self._find_children)

    def observe(self, scope: Scope, record: RequestRecord, seconds: float) -> None:
        requests, durations = self._children(record.route, record.op, record.status)
        requests.inc()
        durations.observe(seconds)
        if record.code:
            self._errors.labels(record.code).inc()

    def text(self, role: Role) -> bytes:
        shown = [self._registry, self._by_owner] if role is Role.ADMIN else [self._registry]
        return b"".join(map(prometheus.generate_latest, shown))

    def _find_children(
        self, route: str, op: str, status: int
    ) -> tuple[prometheus.Counter, prometheus.Histogram]:
        return self._requests.labels(route, op, status), self._seconds.labels(route)


class _State(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[GaugeMetricFamily]:
        quotas = self._service.quotas
        accounts = quotas.accounts.values()
        for name, meaning, value in (
            ("ready", "1 while the server is ready.", self._service.why_not_ready() is None),
            ("queue_depth", "Requests that wait or run.", sum(each.queued for each in accounts)),
            ("sessions", "Open sessions.", sum(each.sessions for each in accounts)),
            ("tensors", "Tensors in sessions.", sum(each.tensors for each in accounts)),
        ):
            yield GaugeMetricFamily(f"teletensor_{name}", meaning, value)
        for name, meaning, of_device in (
            ("used", "Memory that tensors and requests take.", quotas.used_bytes),
            ("limit", "The most that they may take.", quotas.capacities.__getitem__),
        ):
            family = GaugeMetricFamily(
                f"teletensor_memory_{name}_bytes", meaning, labels=["device"]
            )
            for device in quotas.capacities:
                family.add_metric([device], of_device(device))
            yield family
