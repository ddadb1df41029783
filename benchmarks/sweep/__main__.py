"""Run the sweep, or that of the ops named: python -m sweep [OP ...]"""

import functools
import re
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import teletensor as tt
from harness import table_head, table_row, verdict
from server import served
from teletensor.spec.ops import PUBLIC_OPS

from .cases import CASES, WITHOUT_A_PEER, Arguments
from .operands import Operands

ELEMENTS, MANY_ELEMENTS = 2**20, 2**24
# Below this, the time is that of a call and not of its work, so it gets `MANY_ELEMENTS`.
LEAST_SECONDS = 200e-6
ROUNDS, TURN_SECONDS, PAUSE_SECONDS = 5, 0.015, 0.01
RANDOM = re.compile("^rand|dropout|bernoulli|multinomial|^normal$")

_TORCH: dict[str, Callable[..., Any]] = {
    "copy": lambda x: x.clone(memory_format=torch.contiguous_format),
    "to_dtype": lambda x, dtype: x.to(getattr(torch, dtype)),
    "index": lambda x, indices: x[tuple(indices)],
    "im2col": torch.nn.functional.unfold,
}


def _find(name: str, *spaces: Any) -> Callable[..., Any]:
    return next(getattr(each, name) for each in spaces if hasattr(each, name))


def _bound(function: Callable[..., Any], case: Arguments, operands: Operands, n: int) -> Any:
    operands.reset()
    *args, last = case(operands, n)
    if isinstance(last, dict):
        return functools.partial(function, *args, **last)
    return functools.partial(function, *args, last)


def _seconds(call: Callable[[], object], count: int, wait: Callable[[], object]) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    wait()
    return (time.perf_counter() - start) / count


def _check(ours: Any, theirs: Any, what: str) -> None:
    """The first result, by norm, at a few thousand places."""
    a, b = (each[0] if isinstance(each, tuple) else each for each in (ours, theirs))
    if not isinstance(b, bool):
        a, b = (np.asarray(each.flatten()[:: b.numel() // 4999 + 1].double()) for each in (a, b))
    assert np.linalg.norm(np.subtract(a, b, dtype=float)) <= 2e-3 * np.linalg.norm(b), what


def _race(client: tt.Client, sources: list[Operands], name: str, label: str) -> tuple[Any, ...]:
    """The number of elements, and each side's median seconds for a call."""
    seconds = _race_at(client, sources, name, label, ELEMENTS)
    if seconds[1] >= LEAST_SECONDS:
        return ELEMENTS, *seconds
    return MANY_ELEMENTS, *_race_at(client, sources, name, label, MANY_ELEMENTS)


def _race_at(
    client: tt.Client, sources: list[Operands], name: str, label: str, n: int
) -> list[float]:
    case, ours = CASES[name][label], _find(name, tt.nn.functional, tt, client)
    theirs = _TORCH.get(name) or _find(name, torch.nn.functional, torch, torch.Tensor)
    our_call, their_call = _bound(ours, case, sources[0], n), _bound(theirs, case, sources[1], n)
    if not RANDOM.search(name):
        _check(our_call(), their_call(), f"{name}, {label}")
    sides: list[Any] = [(our_call, client.sync, []), (their_call, int, [])]
    for _ in range(ROUNDS):
        for call, wait, times in sides:
            time.sleep(PAUSE_SECONDS)
            count = int(TURN_SECONDS / _seconds(call, 1, wait))
            times.append(_seconds(call, min(max(count, 2), 50), wait))
    return [statistics.median(times) for *_, times in sides]


def main(names: list[str]) -> None:
    warnings.simplefilter("ignore")
    table_head("Every op", "Op", "Operands", "Elements", "ms", "PyTorch ms", "Ratio")
    ratios = {}
    with served("--device", "cpu") as server, tt.connect(server.url) as client:
        torch.set_num_threads(client.info()["devices"][0]["threads"])
        sources = [Operands(client.tensor), Operands(torch.tensor)]
        for name in names or sorted(CASES):
            for label in CASES[name]:
                n, ours, theirs = _race(client, sources, name, label)
                ratios[name, label] = theirs / ours
                table_row(name, label, f"{n >> 20}M", ours * 1e3, theirs * 1e3, theirs / ours)
    table_head("The worst", "Op", "Operands", "Ratio")
    for case in sorted(ratios, key=ratios.__getitem__)[:5]:
        table_row(*case, ratios[case])
    uncalled = sorted(PUBLIC_OPS.keys() - CASES.keys() - WITHOUT_A_PEER)
    print(f"\n{len(ratios)} calls. With no call: {uncalled}")
    verdict("geometric mean", statistics.geometric_mean(ratios.values()), least=1.5)
    verdict("worst", min(ratios.values()), least=0.7)


if __name__ == "__main__":
    main(sys.argv[1:])
