"""Write the files that follow from the ops' declarations. `make generate` runs this.

They are the op reference and two type stubs. There are two because `Tensor` inherits the methods,
and the functions return `Tensor`: one file for both would be an import cycle.
"""

import copy
import itertools
import json
import re
import textwrap
from pathlib import Path

from teletensor.spec.declare.op import NUMPY_NAMES, Parameter
from teletensor.spec.dtypes import ALL, FLOATS, INTEGERS, NUMBERS, bool_
from teletensor.spec.function_forms import FUNCTION_FORMS
from teletensor.spec.ops import OPS, PUBLIC_OPS, Op
from teletensor.spec.python_names import ALIASES, IN_PLACE_ALIASES, IN_PLACE_FORMS, TAKES_INPLACE
from teletensor.spec.value import Value

ROOT = Path(__file__).parents[1]
WIDTH = 100
BY_NAME = sorted(PUBLIC_OPS.values(), key=lambda op: op.name)
INTERNAL = [op for op in OPS.values() if op.is_internal]

REFERENCE_HEAD = """\
# Op reference

Generated from the declarations by `make generate`. See also [the rules for all ops](ops.md).
Each example is a body for `POST /ops/{op}`.
"""
FAMILIES = {
    "conv": "Convolution",
    "conv2d": "Convolution of images",
    "max_pool": "Max pooling",
    "avg_pool": "Average pooling",
    "resample": "Resampling",
    "patches": "Patches and channels",
    "fourier": "Fourier transforms",
    "matmul": "Matrix products",
    "products": "Other products",
    "einsum": "Einstein summation",
    "distances": "Distances",
    "attention": "Attention",
    "normalize": "Normalising",
    "norms": "Normalising by channel",
    "dropout": "Dropout",
    "losses": "Losses",
    "reduce": "Reductions",
    "extremes": "Extremes with their indices",
    "statistics": "Statistics and norms",
    "truth": "Counting and comparing whole tensors",
    "scans": "Running results and differences",
    "order": "Sorting and selecting",
    "quantiles": "Medians and quantiles",
    "search": "Searching sorted values",
    "elementwise": "Arithmetic and selection",
    "comparisons": "Comparisons and logic",
    "bits": "Bits",
    "rounding": "Rounding and signs",
    "powers": "Powers, logarithms and error functions",
    "trigonometry": "Trigonometry",
    "activations": "Activations",
    "clamp": "Clamping",
    "indexing": "Indexing",
    "advanced_indexing": "Advanced indexing",
    "scatter": "Scattering",
    "masks": "Masks",
    "counted": "Shapes that depend on data",
    "sets": "Sets",
    "assemble": "Joining, padding and filling",
    "rearrange": "Rearranging",
    "copy": "Copying",
    "sequences": "Ranges and windows",
    "random": "Random numbers",
}
DTYPES = {
    ALL: "",
    NUMBERS: " Not for bool.",
    FLOATS: " Only for floats.",
    INTEGERS: " Only for integers.",
    (bool_, *INTEGERS): " Not for floats.",
}

NOTICE = "# Generated from the ops' declarations by `make generate`. Do not edit.\n# fmt: off\n"
METHODS_HEAD = """
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, Self, TypeAlias, TypeVar, overload

from numpy.typing import ArrayLike

Operand: TypeAlias = OpMethods | ArrayLike
DTypeLike: TypeAlias = Any
_Result = TypeVar("_Result")
"""
FUNCTIONS_HEAD = """
from collections.abc import Sequence
from typing import Any, overload

from ._lazy.state import Driver, HasClientState, blocking_or_async
from ._lazy.tasks import Task
from ._tensor.tensor import Tensor
from .spec import methods
from .spec.dtypes import Array
from .spec.value import DTypeLike, Operand
"""
# The Python type of each kind of argument that takes no tensor.
TYPES = {
    "choice": "str",
    "dtype": "DTypeLike",
    "flag": "bool",
    "integer": "int",
    "integers": "int | Sequence[int]",
    "number": "float",
    "numbers": "float | Sequence[float]",
    "order": "float | str",
    "equation": "str",
    "padding": "int | str | Sequence[int]",
    "sizes": "int | Sequence[int | None]",
}


def reference_entry(op: Op) -> str:
    parameters = [
        each.name if each.required else f"{each.name}={each.default!r}"
        for each in op.parameters.values()
    ]
    results = f" -> ({', '.join(op.result_names)})" if op.result_names else ""
    results += f" with {' or '.join(op.several_if)}" if op.several_if else ""
    summary, gap, rest = op.doc.partition("\n\n")
    own = {alias: name for alias, name in op.aliases.items() if alias not in NUMPY_NAMES}
    aliases = "".join(f" `{alias}` also names `{name}`." for alias, name in own.items())
    others = " and ".join(f"`{alias}`" for alias, name in ALIASES.items() if name == op.name)
    aliases += f" In Python it is also {others}." * bool(others)
    return (
        f"### {op.name}\n\n`{op.name}({', '.join(parameters)}){results}`\n\n"
        f"{summary}{DTYPES.get(op.dtypes, '')}{gap}{rest}{aliases}\n\n"
        f"Example: `{json.dumps(op.example)}`\n"
    )


def reference() -> str:
    parts, ordered = [REFERENCE_HEAD], sorted(BY_NAME, key=lambda op: [*FAMILIES].index(op.family))
    for family, ops in itertools.groupby(ordered, lambda op: op.family):
        parts += [f"## {FAMILIES[family]}\n", *map(reference_entry, ops)]
    return "\n".join(parts)


def typed(parameter: Parameter) -> str:
    name, kind, required, default = parameter
    if kind.takes_tensor:
        annotation = "Sequence[Operand]" if kind.is_many else "Operand"
    else:
        annotation = TYPES[kind.name]
    # Some integers may also come in a list of one.
    if annotation == "int" and '"array"' in json.dumps(kind.schema):
        annotation = TYPES["integers"]
    if required:
        return f"{name}: {annotation}"
    return f"{name}: {annotation}{' | None' * (default is None)} = {default!r}".replace("'", '"')


def signatures(op: Op, skipped: int, result: str, module: str) -> list[tuple[list[str], str]]:
    """Each overload's parameters, but for the first `skipped`, and its return type."""
    several = f"{module}{tuple_name(op)}[{result}]" if op.result_names else result
    declared = list(op.parameters.values())[skipped:]
    usual = [*map(typed, declared), "*"]
    if op.name in TAKES_INPLACE and result != "Array":
        usual.insert(-1, "inplace: bool = False")
    if len(op.several_if) > 1:
        return [(usual, "Any")]
    found = [(usual, several)]
    if op.several_if:
        at = [each.name for each in declared].index(*op.several_if)
        before, after = usual[:at], usual[at + 1 : -1]
        decisive = typed(declared[at]._replace(required=True))
        # After a parameter with a default, only a keyword can be required.
        is_keyword = any(not each.required for each in declared[:at])
        decided = ["*", decisive, *after] if is_keyword else [decisive, *after, "*"]
        found = [([*before, *decided], several), ([*before, "*", *after], result)]
        for names, _ in op.overloads:
            given = [op.parameters[name]._replace(required=True) for name in names[skipped:]]
            found.append(([*map(typed, given), "*"], result))
    return found


def definitions(op: Op, first: list[str], skipped: int, result: str, indent: str = "") -> str:
    """A function that takes `first`, and then the op's parameters but for the first `skipped`."""
    found = signatures(op, skipped, result, "" if result == "Self" else "methods.")
    if (op.name, result) == ("where", "Tensor"):
        found.append((["condition: Tensor", "/", "*"], "tuple[Tensor, ...]"))
    return "".join(
        f"{indent}@overload\n" * (len(found) > 1) + definition(op, [*first, *each], kind, indent)
        for each, kind in found
    )


def array_method(op: Op) -> str:
    """`blocking_or_async` keeps only one signature, so several become one that takes anything."""
    (parameters, returned), *others = signatures(op, 0, "Array", "methods.")
    if others:
        parameters, returned = ["/", "*args: Any"], "Any"
    given = ["self", *parameters]
    rest = ["**kwargs: Any"] if others else []
    return "    @blocking_or_async\n" + definition(op, given, f"Task[{returned}]", "    ", *rest)


def definition(op: Op, parameters: list[str], returned: str, indent: str, *rest: str) -> str:
    parameters = [*parameters, "device: str | None = None", *rest]
    head = f"{indent}def {op.name}({', '.join(parameters)}) -> {returned}:"
    if len(head) > WIDTH:
        listed = "".join(f"    {each},\n" for each in parameters)
        head = textwrap.indent(f"def {op.name}(\n{listed}) -> {returned}:", indent)
    summary, inner = op.doc.partition("\n\n")[0], indent + "    "
    lines = textwrap.wrap(f'"""{summary}"""', WIDTH, initial_indent=inner, subsequent_indent=inner)
    return "\n".join([head, *lines, ""])


def in_place_method(name: str, op: Op) -> str:
    parameters = ["self", *map(typed, list(op.parameters.values())[1:]), "*"]
    renamed = copy.copy(op)
    renamed.name, renamed.doc = name, f"`{op.name}`, written through this tensor's layout."
    return definition(renamed, parameters, "Self", "    ")


def assignments(aliases: dict[str, str], indent: str = "") -> str:
    return "".join(f"{indent}{alias} = {name}\n" for alias, name in aliases.items())


def tuple_name(op: Op) -> str:
    return op.name.title().replace("_", "")


def methods_stub() -> str:
    tuples = [
        f"class {tuple_name(op)}(NamedTuple, Generic[_Result]):\n"
        + "".join(f"    {name}: _Result\n" for name in op.result_names)
        for op in BY_NAME
        if op.result_names
    ]
    methods = [
        "    @classmethod\n" + definitions(op, ["cls"], 0, "Self", "    ")
        if op.takes_list
        else definitions(op, ["self"], 1, "Self", "    ")
        for op in (*INTERNAL, *BY_NAME)
        if not op.is_creation and not hasattr(Value, op.name)
    ]
    of_ops = {alias: name for alias, name in (ALIASES | IN_PLACE_ALIASES).items() if name in OPS}
    of_forms = {alias: name for alias, name in IN_PLACE_ALIASES.items() if name not in OPS}
    methods += assignments(of_ops, "    "), "class InPlaceMethods:"
    methods += itertools.starmap(in_place_method, sorted(IN_PLACE_FORMS.items()))
    methods.append(assignments(of_forms, "    "))
    return "\n".join([NOTICE + METHODS_HEAD, *tuples, "class OpMethods:", *methods])


def natural_order(name: str) -> str:
    """The linter wants `log2` before `log10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(4), name)


def functions_stub() -> str:
    with_tensors = [op for op in BY_NAME if not op.is_creation and op.name not in FUNCTION_FORMS]
    names = sorted(
        {*(op.name for op in with_tensors), *FUNCTION_FORMS, *ALIASES}, key=natural_order
    )
    exported = "__all__ = [\n" + "".join(f'    "{name}",\n' for name in names) + "]\n"
    exported += "\n" + "".join(f"{name} = Tensor.{name}\n" for name in sorted(FUNCTION_FORMS))
    functions = [definitions(op, [], 0, "Tensor") for op in with_tensors]
    functions.append(assignments(ALIASES))
    on_arrays = map(array_method, BY_NAME)
    head = NOTICE + FUNCTIONS_HEAD
    return "\n".join([head, exported, *functions, "class Ops(HasClientState[Driver]):", *on_arrays])


def generated() -> dict[Path, str]:
    return {
        ROOT / "docs/use/reference.md": reference(),
        ROOT / "client/teletensor/spec/methods.pyi": methods_stub(),
        ROOT / "client/teletensor/_functions.pyi": functions_stub(),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
