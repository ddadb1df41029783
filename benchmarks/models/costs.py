"""What a model costs a server besides its usual call: new input lengths, and loading."""

import contextlib
import itertools
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator

import numpy as np

import teletensor as tt
from harness import PAUSE_SECONDS, process_mib, table_head, table_row, verdict
from server import served
from teletensor._models.model import Model, profiled_call

from . import files
from .cases import CASES, Inputs, minilm_tokens, phonemes

MIB = 2**20
# One row for each file.
LOADED = ("minilm", "piper", "wav2vec2", "resnet", "gpt2", "minilm-int8")


@contextlib.contextmanager
def _connected(data: str) -> Iterator[tuple[tt.Client, int]]:
    """A client of a new server on that data folder, and the server's process id."""
    with served("--device", "cpu", "--data-dir", data) as server, tt.connect(server.url) as client:
        yield client, server.pid


def _seconds(model: Model, inputs: Inputs) -> float:
    start = time.perf_counter()
    model(**inputs)
    return time.perf_counter() - start


def _new_and_known(model: Model, inputs_of: Callable[[int], Inputs], lengths: range) -> np.ndarray:
    """A row for each timed length: the ms of its first call, and the median of its next three.

    Every third length only warms the model, the longest first, so that no kernel is left to load.
    """
    warming = lengths[::-3]
    for length in warming:
        model(**inputs_of(length))
    unseen = [each for each in lengths if each not in warming]
    random.Random(0).shuffle(unseen)
    rows = []
    for inputs in map(inputs_of, unseen):
        first, *later = (_seconds(model, inputs) for _ in range(4))
        rows.append((first, statistics.median(later)))
    return np.array(rows) * 1e3


def _memory_over(model: Model, pid: int, shapes: Iterable[tuple[int, int]]) -> dict[int, float]:
    """The server's MiB after each 200 shapes."""
    mib = {}
    for count, shape in enumerate(shapes, 1):
        model(**minilm_tokens(*shape))
        if count % 200 == 0:
            mib[count] = process_mib(pid)
    return mib


def new_lengths() -> None:
    with tempfile.TemporaryDirectory() as data:
        with _connected(data) as (client, _):
            minilm = client.models.push("minilm", files.minilm())
            tokens = _new_and_known(minilm, lambda n: minilm_tokens(1, n), range(8, 129, 4))
            piper = client.models.push("piper", files.piper())
            sounds = _new_and_known(piper, phonemes, range(80, 121, 2))
        # MiniLM takes 512 tokens at most, so each length comes in two batch sizes.
        smallest, *shapes, largest = itertools.product((1, 2), range(1, 501))
        # The largest sizes the arena, and the smallest reads the weights from the file, unpacked.
        random.Random(0).shuffle(shapes)
        with _connected(data) as (client, pid):
            mib = _memory_over(client.models.open("minilm"), pid, [largest, smallest, *shapes])

    columns = "Model", "New ms", "Known ms", "More ms", "More %", "Most more ms"
    table_head("A length that is new to a warm model, in medians over 20 or so lengths", *columns)
    more = {}
    for title, rows in {"MiniLM, 8-128 tokens": tokens, "Piper, 80-120 phonemes": sounds}.items():
        new, known = rows.T
        more[title] = np.median(new - known), np.median(100 * (new / known - 1))
        table_row(title, np.median(new), np.median(known), *more[title], max(new - known))
    table_head("The server's RSS while MiniLM meets 1,000 shapes", *(f"After {n}" for n in mib))
    table_row(*(f"{each:.0f} MiB" for each in mib.values()))
    print()
    (minilm_ms, _), (_, piper_percent) = more.values()
    verdict("more ms for a new length, MiniLM", minilm_ms, most=15)
    verdict("more % for a new length, Piper", piper_percent, most=15)
    verdict("RSS after 1,000 shapes over that after 400", mib[1000] / mib[400], most=1.05)


def loading() -> None:
    """Each model is loaded by a new server, which finds its kernels in the cache.

    That first copy's memory includes its arena, and the kernels and parts of LLVM that it is the
    first to use. A second copy under another name shows what the model itself takes.
    """
    columns = "First call s", "File MiB", "First copy MiB", "Arena MiB", "Second copy MiB"
    table_head("Loading a stored model: the growth of RSS", "Model", *columns, "Times the file")
    seconds, times_the_file = {}, {}
    for name in LOADED:
        case = CASES[name]
        inputs, file = case.timed(), case.file().stat().st_size / MIB
        with tempfile.TemporaryDirectory() as data:
            with _connected(data) as (client, _):
                client.models.push(name, case.file())(**inputs)
                client.models.push("second", case.file())
            with _connected(data) as (client, pid):
                time.sleep(PAUSE_SECONDS)
                before, start = process_mib(pid), time.perf_counter()
                model = client.models.open(name)
                model(**inputs)
                seconds[name] = time.perf_counter() - start
                # Weights are packed in the second call.
                model(**inputs), model(**inputs)
                first = process_mib(pid) - before
                for _ in range(3):
                    client.models.open("second")(**inputs)
                second = process_mib(pid) - before - first
                _, profile = client._state.block_on(profiled_call(model, inputs))
        arena = profile["arena_bytes"] / MIB
        times_the_file[name] = second / file
        table_row(case.title, seconds[name], file, first, arena, second, times_the_file[name])
    print()
    verdict("seconds for MiniLM's first call", seconds["minilm"], most=2)
    for name, ratio in times_the_file.items():
        verdict(f"memory over the file, {name}", ratio, most=1.5)
