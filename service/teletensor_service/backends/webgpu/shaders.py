"""Describing a launch, and putting its shader together.

A kernel gives WGSL that defines `THREADS` and `fn run(group: i32, thread: i32)`. This adds:

- `load_NAME` and `store_NAME` for each tensor: see elements.py;
- the uniform `p`, with a field for each of the launch's values;
- `locate(number)`, which gives the offset in each view of an element of the launch's walk;
- the functions of wgsl/library that are called.

Sizes and strides are values, so one shader serves every shape.
"""

import functools
import re
import string
import struct
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from teletensor.spec.errors import TooLargeError
from teletensor.spec.layout import MAX_RANK, Shape

from ..builder import Builder
from ..launches import ErrorSlot, Launch, Tensor
from .adapters import LIMITS
from .elements import Binding, accessors

# The widest load or store. Every storage starts on a multiple of it.
PACK_BYTES = 16
MOST_STORAGE_BINDINGS = LIMITS["max-storage-buffers-per-shader-stage"]
# Shaders count in 32-bit integers, which must not overflow a little past the end.
MOST_ELEMENTS = 2**31 - 2**20
_FOLDER = Path(__file__).with_name("wgsl")
# A function or a struct ends on its first line, or else at a brace that starts a line.
_DEFINITION = re.compile(r"^(?:fn|struct) (\w+)(?:[^\n]*\}$|.*?^\})", re.MULTILINE | re.DOTALL)
_HEADER = ("zero: u32", "groups: i32", "across: u32", "rank: i32")


class Walk(NamedTuple):
    """A loop nest over several views: the dimensions that they share, with the innermost first."""

    views: tuple[str, ...]
    # Each is a size, and then a stride for each view.
    dims: Sequence[Shape]


class Shader(NamedTuple):
    body: str
    bindings: tuple[Binding, ...]
    reports_errors: bool
    # The declarations of the launch's values.
    fields: tuple[str, ...]
    views: tuple[str, ...]

    @property
    def storage_bindings(self) -> int:
        return len(self.bindings) + self.reports_errors


def launch(
    b: Builder,
    body: str,
    groups: int,
    walk: Walk,
    *,
    writes: Mapping[str, Tensor],
    reads: Mapping[str, Tensor],
    values: Mapping[str, float],
    packed: Container[str] = (),
    errors: ErrorSlot | None = None,
) -> None:
    """Each tensor's layout must reach all that the shader touches. Integers wrap to 32 bits."""
    tensors = {**writes, **reads}
    check_count(max(each.layout.numel() for each in tensors.values()))
    bindings = [
        Binding(name, e.dtype, name in writes, name in packed) for name, e in tensors.items()
    ]
    fields = [f"{name}: {'f32' if type(e) is float else 'i32'}" for name, e in values.items()]
    shader = Shader(body, tuple(bindings), errors is not None, tuple(fields), walk.views)
    assert shader.storage_bindings <= MOST_STORAGE_BINDINGS
    pointers = [*tensors.values(), *([] if errors is None else [errors])]
    dims = [_padded(_words(each)) for each in walk.dims]
    b.launch(shader, groups, pointers, _words([*values.values()]), dims)


def check_count(count: int) -> None:
    if count > MOST_ELEMENTS:
        raise TooLargeError(f"webgpu counts at most {MOST_ELEMENTS} elements; got {count}")


def uniform_bytes(launch: Launch, across: int, starts: Sequence[int]) -> bytes:
    """`starts` has each pointer's first element, counted from the start of its binding."""
    values, dims = launch.values
    fields = _words([0, launch.grid, across, len(dims), *starts[: len(launch.function.bindings)]])
    return _padded(fields + values) + b"".join(dims).ljust(MAX_RANK * len(dims[0]), b"\0")


def _words(numbers: Sequence[float]) -> bytes:
    with np.errstate(over="ignore"):
        return b"".join(
            np.float32(each).tobytes() if type(each) is float else struct.pack("<I", each % 2**32)
            for each in numbers
        )


def _padded(data: bytes) -> bytes:
    """A uniform's structs lie on multiples of 16 bytes."""
    return data + bytes(-len(data) % 16)


@functools.cache
def wgsl(name: str, **substitutes: object) -> str:
    """A file of the folder wgsl, with each `$NAME` replaced."""
    return string.Template((_FOLDER / f"{name}.wgsl").read_text()).substitute(substitutes)


def shader_source(shader: Shader) -> str:
    starts = [f"{each.name}_start: i32" for each in shader.bindings]
    parts = [
        wgsl(
            "launch",
            fields=", ".join([*_HEADER, *starts, *shader.fields]),
            views=", ".join(f"{each}: i32" for each in shader.views),
            padding=", ".join(f"unused{n}: i32" for n in range(-(1 + len(shader.views)) % 4)),
            steps=" ".join(f"at.{each} += index * dim.{each};" for each in shader.views),
            max_rank=MAX_RANK,
        ),
        *(accessors(number, each) for number, each in enumerate(shader.bindings, 1)),
        wgsl("indices", binding=shader.storage_bindings) if shader.reports_errors else "",
        shader.body,
    ]
    library, called = _library(), set[str]()
    for part in parts:
        names = sorted((library.keys() & re.findall(r"(\w+)\(", part)) - called)
        called.update(names)
        parts += [library[name] for name in names]
    return "\n".join(parts)


@functools.cache
def _library() -> dict[str, str]:
    """Each function by its name. A driver compiles all that it is given, so it gets only a few."""
    names = sorted(each.stem for each in (_FOLDER / "library").glob("*.wgsl"))
    texts = [wgsl(f"library/{name}", T=kind) for name in names for kind in ("i32", "i64", "u64")]
    functions = re.finditer(_DEFINITION, "".join(texts))
    return {each[1]: each[0] for each in functions}
