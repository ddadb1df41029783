"""Metrics of device time: by op for everyone, and by owner and model for an admin."""

from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ...engine.scheduling.usage import Tally
from ..service import Service

_MOST_OWNERS = 256


class ByOp(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        tallies = {(op,): each for op, each in self._service.executor.usage.ops.copy().items()}
        return _tallied("op", ["op"], tallies)


class ByOwner(Collector):
    """Past a bound, owners and models are added up under an empty label."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        usage, accounts = self._service.executor.usage, self._service.quotas.accounts
        yield from _tallied("model", ["owner", "model"], usage.models.copy())
        seconds = CounterMetricFamily(
            "teletensor_owner_device_seconds", "Time on devices, by owner.", labels=["owner"]
        )
        memory = GaugeMetricFamily(
            "teletensor_owner_memory_bytes", "Stored tensors, on all devices.", labels=["owner"]
        )
        # Accounts are only ever added, at the end, so an owner never moves between series.
        groups = {owner: [owner] for owner in list(accounts)[:_MOST_OWNERS]}
        if others := list(accounts)[_MOST_OWNERS:]:
            groups[""] = others
        for label, owners in groups.items():
            budgets = [each for owner in owners for each in accounts[owner].budgets.values()]
            seconds.add_metric([label], sum(usage.owners.get(owner, 0.0) for owner in owners))
            memory.add_metric([label], sum(each.stored for each in budgets))
        yield from (seconds, memory)


def _tallied(
    noun: str,
    labels: list[str],
    tallies: Mapping[tuple[str], Tally] | Mapping[tuple[str, str], Tally],
) -> Iterator[Metric]:
    calls = CounterMetricFamily(f"teletensor_{noun}_calls", f"Calls, by {noun}.", labels=labels)
    seconds = CounterMetricFamily(
        f"teletensor_{noun}_device_seconds", f"Time on devices, by {noun}.", labels=labels
    )
    for values, tally in tallies.items():
        calls.add_metric(values, tally.count)
        seconds.add_metric(values, tally.seconds)
    yield from (calls, seconds)
