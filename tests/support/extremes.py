"""Tiny, well-formed calls of every op, with extreme sizes, strides, padding and dims.

An op's calls come from its entry in the samples. A few ops have a method here instead, because
their extremes, such as a vast padding, must still fit each other.
"""

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from teletensor.spec.dtypes import NAMES, DType, parse_dtype
from teletensor.spec.layout import MAX_COUNT, MAX_RANK, Layout
from teletensor.spec.ops import OPS
from teletensor_service.selftest.samples import SAMPLES
from teletensor_service.selftest.samples.draw import Draw, Shape
from teletensor_service.selftest.samples.entry import drawn

Json = dict[str, Any]
Sizes = Sequence[int]

_EDGES = (2**31 - 1, 2**31, 2**32 + 1, 2**40, 2**53 + 1, 2**59, MAX_COUNT)
_NUMBERS = (0, 1, -1, 2, 0.5, -0.0, 1e-320, 3e38, 1e308, 2**63, -(2**63), 10**400, "NaN", "-inf")
_INLINE_ELEMENTS = 6


class _ExtremeDraw(Draw):
    """Draws tensor objects for a request, whose few stored zeros stand for any shape."""

    def __init__(self, extremes: "Extremes") -> None:
        rng = np.random.default_rng(extremes.rng.getrandbits(64))
        super().__init__(rng, parse_dtype(extremes.dtype))
        self._extremes = extremes

    def shape(self, least_rank: int = 0, *, most: int | None = None) -> Shape:
        return tuple(self._extremes.shape(least_rank))

    def size(self, most: int) -> int:
        return self._extremes.amount(1)

    def sizes(self, *most: int, products: int, may_be_empty: bool = False) -> list[int]:
        return self._extremes.sizes(len(most), least=0 if may_be_empty else 1)

    def other_dtype(self, *choices: DType) -> DType:
        """Each further dtype would have kernels of its own to compile."""
        return self.dtype

    def indices(self, shape: Sizes, size: int) -> Json:
        return self._extremes.indices(shape)

    def element(self, values: object = None) -> Any:
        """JSON has no bare NaN, so this is always finite."""
        return super().element()

    def tensor(
        self, shape: Sizes, values: object = None, dtype: DType | None = None, **_: bool
    ) -> Json:
        return self._extremes.tensor(shape, None if dtype is None else NAMES[dtype])


class Extremes:
    def __init__(self, rng: random.Random, dtypes: Sequence[str], bits: int, stored: int) -> None:
        """Most calls' sizes multiply to about 2^bits.

        The session has `stored` zeros of each dtype and of int64, under the dtype's name.
        """
        self.rng, self.dtypes, self._bits, self._stored = rng, dtypes, bits, stored

    def arguments(self, name: str) -> Json:
        self.dtype = self.rng.choice(self.dtypes)
        maker = getattr(self, f"_{name}", None)
        made: Json = maker() if maker else self._from_samples(name)
        parameters, first = OPS[name].parameters, next(iter(made.values()), None)
        shape = first["shape"] if isinstance(first, dict) else self.shape()
        for each in parameters.values():
            if each.name not in made and (each.required or self.chance(0.5)):
                made[each.name] = self._arbitrary(each.kind, shape, is_first=not made)
        return {key: value for key, value in made.items() if key in parameters}

    def _from_samples(self, name: str) -> Json:
        """Half the calls lose some of the entry's arguments, and get arbitrary ones instead."""
        made = drawn(self.rng.choice(SAMPLES[name].draws), _ExtremeDraw(self))
        if self.chance(0.5):
            return made
        kept = self.rng.randrange(max(len(made), 1))
        return dict([*made.items()][:kept])

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def amount(self, least: int = 0) -> int:
        if self.chance(0.5):
            return least + self.rng.randrange(4)
        return self.rng.choice(_EDGES) if self.chance(0.3) else self.sizes(2, least)[0]

    def sizes(self, count: int, least: int = 0) -> list[int]:
        rng = self.rng
        shares = [rng.choice((0, rng.random() / 8, rng.random())) for _ in range(count)]
        scale = self._bits * rng.uniform(0.6, 1.1) / (sum(shares) or 1)
        sizes = [round(2 ** (share * scale)) for share in shares]
        if count and not least and self.chance(0.15):
            sizes[rng.randrange(count)] = 0
        if count and self.chance(0.5 if 0 in sizes else 0.03):
            sizes[rng.randrange(count)] = rng.choice(_EDGES)
        return sizes

    def shape(self, least_rank: int = 0) -> list[int]:
        return self.sizes(max(self.rng.choice((0, 1, 2, 2, 3, 3, 5, 20, MAX_RANK)), least_rank))

    def tensor(self, shape: Sizes, dtype: str | None = None) -> Json:
        rng, dtype = self.rng, dtype or self.dtype
        is_stored = dtype != "bool" and self.chance(0.6)
        room = self._stored if is_stored else _INLINE_ELEMENTS
        strides, is_packed = [0] * len(shape), self.chance(0.6)
        order = [*reversed(range(len(shape)))]
        if self.chance(0.4):
            rng.shuffle(order)
        reach = 1
        for dim in order:
            step = reach if is_packed else rng.choice((0, 1, -1, 2, 3, -reach, reach + 1))
            if shape[dim] == 1 or 0 in shape:
                strides[dim] = rng.choice((step, step, MAX_COUNT, -MAX_COUNT))
            elif reach + (shape[dim] - 1) * abs(step) <= room:
                strides[dim], reach = step, reach + (shape[dim] - 1) * abs(step)
        low, _ = Layout(tuple(shape), tuple(strides)).span()
        offset = rng.choice((0, MAX_COUNT)) if 0 in shape else -low
        source = {"id": dtype} if is_stored else {"dtype": dtype, "data": [0] * room}
        return {**source, "shape": list(shape), "strides": strides, "offset": offset}

    def _arbitrary(self, kind: Any, shape: Sizes, *, is_first: bool) -> Any:
        rng = self.rng
        if kind.takes_tensor and (is_first or not kind.parse or self.chance(0.7)):
            other = rng.choice(self.dtypes) if self.chance(0.2) else None
            dtype = "bool" if kind.name == "condition" else other
            return self.tensor(shape if is_first else self._narrowed(shape), dtype)
        if kind.name in ("integer", "integers"):
            dims = rng.sample(range(len(shape)), rng.randint(0, len(shape)))
            return dims if kind.name == "integers" else self._dim(shape)
        if kind.name == "choice":
            return rng.choice(kind.schema["enum"])
        return rng.choice({"flag": (False, True), "dtype": self.dtypes}.get(kind.name, _NUMBERS))

    def _narrowed(self, shape: Sizes) -> list[int]:
        """A shape that broadcasts to this one."""
        return [1 if self.chance(0.3) else size for size in shape][self.rng.choice((0, 0, 1)) :]

    def _dim(self, shape: Sizes) -> int:
        rank = max(len(shape), 1)
        return self.rng.randrange(-rank, rank)

    def _maybe(self, shape: Sizes, dtype: str | None = None) -> Json | None:
        return self.tensor(shape, dtype) if self.chance(0.4) else None

    def indices(self, shape: Sizes) -> Json:
        indices = self.tensor(shape, "int64")
        return indices if "id" in indices else {**indices, "dtype": self.rng.choice(("i8", "i64"))}

    def _geometry(self) -> tuple[list[int], Json]:
        """Batch, groups, channels in, channels out, length and taps; and the options."""
        sizes = self.sizes(6, 1)
        sizes[0] *= not self.chance(0.05)
        stride, dilation = self.amount(1), self.amount(1)
        padding = [self.amount(), self.amount()] if self.chance(0.6) else [0, 0]
        options = {"stride": stride, "dilation": dilation, "padding": padding, "groups": sizes[1]}
        return sizes, options

    def _conv1d(self) -> Json:
        (batch, groups, c_in, c_out, length, taps), options = self._geometry()
        reach, padding = options["dilation"] * (taps - 1), options["padding"]
        if self.chance(0.5) and reach < 2**self._bits:
            length += reach
        else:
            padding[self.rng.randrange(2)] += reach
        out_length = (length + sum(padding) - reach - 1) // options["stride"] + 1
        kernel = [groups * c_out, c_in, taps]
        return options | {
            "input": self.tensor([batch, groups * c_in, length]),
            "kernel": self.tensor(kernel),
            "bias": self._maybe(kernel[:1]),
            "weight_size": kernel,
            "grad_output": self.tensor([batch, groups * c_out, out_length]),
        }

    _conv1d_weight = _conv1d

    def _conv_transpose1d(self) -> Json:
        (batch, groups, c_in, c_out, length, taps), options = self._geometry()
        uncut = (length - 1) * options["stride"] + options["dilation"] * (taps - 1) + 1
        if self.chance(0.4):
            left = self.rng.choice((0, uncut // 2, uncut - 1))
            options["padding"] = [left, max(uncut - left - self.amount(), 0)]
        return options | {
            "input": self.tensor([batch, groups * c_in, length]),
            "kernel": self.tensor([groups * c_in, c_out, taps]),
            "bias": self._maybe([groups * c_out]),
            "output_padding": self.rng.choice((0, max(options["stride"], options["dilation"]) - 1)),
        }

    def _matmul(self) -> Json:
        *batch, rows, terms, columns = self.shape(3)
        right = [*self._narrowed(batch), terms, columns] if self.chance(0.8) else [terms]
        left = [*self._narrowed(batch), rows, terms] if self.chance(0.8) else [terms]
        return {"input": self.tensor(left), "other": self.tensor(right)}

    def _linear(self) -> Json:
        *lead, terms, columns = self.shape(2)
        input, weight = self.tensor([*lead, terms]), self.tensor([columns, terms])
        return {"input": input, "weight": weight, "bias": self._maybe([columns])}

    def _scaled_dot_product_attention(self) -> Json:
        *batch, queries, keys, width, value_width = self.shape(4)
        shares_heads = bool(batch) and self.chance(0.3)
        lead = [*batch[:-1], 1] if shares_heads else self._narrowed(batch)
        mask_dtype = self.rng.choice(("bool", self.dtype))
        mask = self._maybe(self._narrowed([*batch, queries, keys]), mask_dtype)
        return {
            "query": self.tensor([*batch, queries, width]),
            "key": self.tensor([*lead, keys, width]),
            "value": self.tensor([*lead, keys, value_width]),
            "attn_mask": mask,
            "dropout_p": self.rng.choice((None, None, 0.5)),
            "is_causal": mask is None and self.chance(0.5),
            "enable_gqa": shares_heads,
        }

    def _multinomial(self) -> Json:
        """Weights of zero, as the other tensors hold, are refused."""
        shape = self.sizes(self.rng.choice((1, 2)))
        ones = {"dtype": self.dtype, "shape": shape, "strides": [0] * len(shape), "data": [1]}
        weights = ones if self.chance(0.8) else self.tensor(shape)
        return {"input": weights, "num_samples": self.amount(1)}

    def _embedding(self) -> Json:
        *ids, hidden = self.shape(1)
        return {"ids": self.indices(ids), "table": self.tensor([self.amount(), hidden])}

    def _index_select(self, *, is_gather: bool = False) -> Json:
        shape = self.shape(1)
        dim, source = self._dim(shape), shape.copy()
        source[dim] = self.amount()
        if self.chance(0.5):
            shape, source = source, shape
        index = self.indices(source if is_gather else [source[dim]])
        tensors = {"input": self.tensor(shape), "source": self.tensor(source)}
        return {"dim": dim, "index": index, **tensors}

    _index_add = _index_add_ = _index_copy = _index_copy_ = _index_select

    def _gather(self) -> Json:
        return self._index_select(is_gather=True)

    def _cat(self) -> Json:
        shape = self.shape()
        dtypes = self.rng.choices(self.dtypes, k=self.rng.choice((1, 2, 9)))
        return {"tensors": [self.tensor(shape, each) for each in dtypes], "dim": self._dim(shape)}

    _stack = _cat

    def _pad(self) -> Json:
        rng, shape = self.rng, self.shape()
        padded = shape[::-1][: rng.choice((1, 2, 3, MAX_RANK))]
        pad = [
            rng.choice((0, 0, 1, -1, size - 1, -(size // 2), self.amount()))
            for size in padded
            for _ in range(2)
        ]
        return {"input": self.tensor(shape), "pad": pad, "value": None if math.prod(pad) else 0}
