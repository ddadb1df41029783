"""`teletensor run`: one call of a model, from .npy files."""

import collections
import zipfile
from collections.abc import Callable, Mapping, Sequence

import click
import numpy as np

from .._models.model import profiled_call
from .._models.signature import shape_text
from ..spec.codec import Message
from ..spec.dtypes import NAMES, Array, bfloat16, float32, is_float
from ..spec.errors import ArgumentError
from .common import connected, server_options
from .tables import size_text, table

_GLIMPSED_ELEMENTS = 6
_SLOWEST_NODES = 5


@click.command()
@click.argument("name")
@click.argument("inputs", nargs=-1, metavar="INPUT=FILE.npy...")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, writable=True),
    metavar="OUT.npz",
    help="Save the outputs here.",
)
@click.option("--profile", is_flag=True, help="Show where the server's time went, by op.")
@server_options()
def run(
    name: str,
    inputs: Sequence[str],
    output: str | None,
    profile: bool,
    url: str | None,
    ca_file: str | None,
) -> None:
    """Call the model NAME on arrays that numpy.save has written."""
    with connected(url, ca_file) as client:
        model = client.models.open(name)
        arrays = _load_inputs(inputs, [each.name for each in model.inputs])
        if profile:
            outputs, timings = client._state.block_on(profiled_call(model, arrays))
        else:
            outputs = model(**arrays)
        if output is not None:
            _save(output, outputs)
    rows = [(key, NAMES[a.dtype], shape_text(a.shape), _glimpse(a)) for key, a in outputs.items()]
    click.echo(table(rows, text_columns=4))
    if profile:
        click.echo(f"\n{_profile_tables(timings)}")


def _load_inputs(arguments: Sequence[str], names: Sequence[str]) -> dict[str, Array]:
    arrays = {}
    for argument in arguments:
        if "=" not in argument:
            raise ArgumentError(f"expected INPUT=FILE.npy; got {argument!r}")
        # Both an input's name and a path may have "=" in them.
        fitting = (each for each in names if argument.startswith(f"{each}="))
        name = max(fitting, key=len, default=argument.partition("=")[0])
        if name in arrays:
            raise ArgumentError(f"the input {name!r} is given twice")
        arrays[name] = _load(argument[len(name) + 1 :])
    return arrays


def _load(path: str) -> Array:
    with open(path, "rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, MemoryError) as error:
            raise ArgumentError(f"cannot read {path} as a .npy file: {error}") from None


def _save(path: str, arrays: Mapping[str, Array]) -> None:
    """As `numpy.savez`, whose own keywords could clash with an output's name."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                # The format has no bfloat16, and float32 holds each one exactly.
                saved = array.astype(float32) if array.dtype == bfloat16 else array
                np.lib.format.write_array(entry, saved)


def _glimpse(array: Array) -> str:
    first = array.flat[:_GLIMPSED_ELEMENTS].tolist()
    numbers = [f"{each:.5g}" if is_float(array.dtype) else str(each) for each in first]
    return " ".join(numbers + ["..."] * (array.size > len(first)))


def _profile_tables(profile: Message) -> str:
    """The time by op, and the slowest nodes. Ops that are fused into one launch count together."""
    launches = profile["launches"]
    total = _seconds(launches)

    def cost(group: list[Message]) -> tuple[str, ...]:
        seconds = _seconds(group)
        return f"{len(group):,}", f"{seconds * 1e3:,.3f}", f"{seconds / (total or 1):.1%}"

    def rows(key: Callable[[Message], tuple[str, ...]]) -> list[tuple[str, ...]]:
        groups = collections.defaultdict(list)
        for each in launches:
            groups[key(each)].append(each)
        slowest_first = sorted(groups, key=lambda cells: -_seconds(groups[cells]))
        return [cells + cost(groups[cells]) for cells in slowest_first]

    ops = rows(lambda each: (_ops_text(each),))
    nodes = rows(lambda each: (each["label"][:120], _ops_text(each), shape_text(each["shape"])))
    arena, packed = size_text(profile["arena_bytes"]), size_text(profile["packed_bytes"])
    costs = "Launches", "ms", "Share"
    parts = (
        table([("Op", *costs), *ops, ("Total", *cost(launches))]),
        table([("Slowest nodes", "Op", "Shape", *costs), *nodes[:_SLOWEST_NODES]], text_columns=3),
        f"The arena holds {arena}, and packed weights {packed}.",
    )
    return "\n\n".join(parts)


def _ops_text(launch: Message) -> str:
    return ", ".join(dict.fromkeys(launch["ops"]))


def _seconds(launches: list[Message]) -> float:
    return float(sum(each["seconds"] for each in launches))
