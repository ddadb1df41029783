"""The bounds on what a request or an owner may ask for. Each is a flag of the same name."""

from dataclasses import dataclass, field
from typing import Any

from teletensor.spec.errors import TooLargeError
from teletensor.spec.layout import MAX_RANK


def _limit(default: int | None, meaning: str, **more: object) -> Any:
    return field(default=default, metadata={"meaning": meaning, **more})


@dataclass(frozen=True)
class Limits:
    max_body_bytes: int = _limit(2 * 2**30, "The largest request body, once decompressed.")
    max_body_items: int = _limit(2**23, "The most listed numbers and other values in a request.")
    max_list_items: int = _limit(2**24, "The most items in a reply that lists its numbers.")
    max_nesting: int = _limit(MAX_RANK, "The deepest nesting of a tensor's lists.", most=MAX_RANK)
    max_rank: int = _limit(MAX_RANK, "The most dimensions of a tensor.", most=MAX_RANK)
    max_tensor_bytes: int = _limit(2 * 2**30, "The largest operand or result, by its logical size.")
    max_work: int = _limit(10**12, "The most work in one op, in about multiply-adds.")
    max_batch_work: int = _limit(10**13, "The most work in one batch, or in one call of a model.")
    max_steps: int = _limit(2**14, "The most steps in one batch or graph, and the most fetches.")
    # `Quotas` works out those that are None.
    max_memory_bytes: int | None = _limit(
        None,
        "The most host memory for all tensors and requests.",
        usual="75% of what the process may use, after 512 MiB",
    )
    max_owner_bytes: int | None = _limit(
        None,
        "The most memory for one owner, on each device.",
        usual="half of the device's with several owners, else all",
    )
    max_sessions: int = _limit(4096, "The most open sessions of one owner.")
    max_tensors: int = _limit(2**18, "The most tensors and graphs that one owner keeps.")
    max_weights_bytes: int = _limit(
        64 * 2**30, "The most that one owner's weight sets and models may take on disk."
    )
    max_shared_bytes: int = _limit(
        64 * 2**30, "The most that the shared weight sets and models may take on disk."
    )
    max_weight_sets: int = _limit(1024, "The most weight sets of one owner, and the most models.")
    max_model_nodes: int = _limit(2**16, "The most nodes in a model, and ops in one call of it.")
    max_convert_seconds: float = _limit(300, "The time to check and convert a pushed model.")
    max_queue: int = _limit(256, "The most requests of one owner that wait or run.")
    max_connections: int = _limit(8192, "The most open connections.")
    max_send_seconds: float = _limit(60, "The time to send a request, or each further MiB of it.")

    def check(self, limit: str, amount: int, what: str, unit: str = "") -> None:
        """Raise if `amount` is past the named limit."""
        if amount > getattr(self, limit):
            unit = unit or _UNITS.get(limit) or limit.rpartition("_")[2]
            raise TooLargeError(f"{what} has {amount} {unit}, {above(limit, getattr(self, limit))}")


_UNITS = {
    "max_nesting": "levels",
    "max_rank": "dimensions",
    "max_work": "units of work",
    "max_batch_work": "units of work",
}


def flag_of(limit: str) -> str:
    return f"--{limit.replace('_', '-')}"


def above(limit: str, value: int) -> str:
    return f"above the limit of {value} ({limit}); the server's flag {flag_of(limit)} sets it"
