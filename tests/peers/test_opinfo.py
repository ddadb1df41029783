"""PyTorch's own samples for each op that both libraries have, with PyTorch's results."""

import collections
import re
import warnings

import numpy as np
import pytest

import teletensor as tt
from support.subsets import is_chosen
from teletensor.nn import functional

pytestmark = pytest.mark.peers

# So many of an op's samples are run in each dtype, spread evenly over them.
SAMPLES_EACH = 8
# For these only the shapes and dtypes can agree.
RANDOM = re.compile("empty|rand|dropout|bernoulli|multinomial|^normal|uniform|exponential")
# PyTorch does not say which of equal elements these choose, and integer samples have many.
UNORDERED_TIES = {"topk", "kthvalue", "median", "nanmedian"}
# Their samples come in another order than the function takes them.
REORDERED = {"where": (1, 0, 2), "nn.functional.embedding": (1, 0)}


def our_function(name, client):
    plain = name.removeprefix("nn.functional.")
    spaces = (functional,) if plain != name else (tt, tt.Tensor, client)
    found = (getattr(space, plain, None) for space in spaces)
    return next((each for each in found if callable(each) and not isinstance(each, type)), None)


class Comparison:
    def __init__(self, client):
        import torch
        from torch.utils import _pytree

        self.client, self.torch, self.trees = client, torch, _pytree
        self.outcomes, self.wrong = collections.Counter(), []

    def run(self, op, function, sample):
        theirs = self.trees.tree_map(self.fresh, ((sample.input, *sample.args), sample.kwargs))
        args, kwargs = ours = self.trees.tree_map(self.sent, theirs)
        order = REORDERED.get(op.name, range(len(args)))
        kwargs = {name: each for name, each in kwargs.items() if name != "memory_format"}
        try:
            expected = self.with_gradients(op(*theirs[0], **theirs[1]), theirs)
        except (RuntimeError, TypeError, ValueError, IndexError):
            return
        try:
            got = self.with_gradients(function(*(args[n] for n in order), **kwargs), ours)
        except (tt.ArgumentError, tt.ShapeError, tt.DTypeError, tt.LayoutError, TypeError):
            self.outcomes["refused"] += 1
            return
        self.outcomes["answered"] += 1
        if op.name in UNORDERED_TIES and not sample.input.is_floating_point():
            got, expected = got[:1], expected[:1]
        for a, b in zip(got, expected, strict=True):
            is_close = a.shape == b.shape and a.dtype == b.dtype
            if is_close and not RANDOM.search(op.name) and not sample.kwargs.get("dropout_p"):
                is_close = np.allclose(a, b, 2e-4, 2e-4, equal_nan=True)
            if not is_close:
                self.wrong.append(f"{op.name}: {sample.summary()}")

    def fresh(self, value):
        """A row-major leaf, so that both sides have one layout."""
        if not isinstance(value, self.torch.Tensor):
            return value
        copied = value.detach().clone(memory_format=self.torch.contiguous_format)
        return copied.requires_grad_(value.requires_grad)

    def sent(self, value):
        if isinstance(value, self.torch.Tensor):
            return self.client.tensor(value).requires_grad_(value.requires_grad)
        return str(value) if isinstance(value, self.torch.device) else value

    def with_gradients(self, returned, arguments):
        """The results as arrays, and then the gradients of the first one's weighted sum."""
        results = self.trees.tree_leaves(returned)
        leaves = [e for e in self.trees.tree_leaves(arguments) if getattr(e, "requires_grad", 0)]
        if results and getattr(results[0], "requires_grad", False):
            weights = np.cos(np.arange(results[0].numel())).reshape(tuple(results[0].shape))
            is_ours = isinstance(results[0], tt.Tensor)
            make = self.client.tensor if is_ours else self.torch.tensor
            results[0].backward(make(weights).to(results[0].dtype))
            results += [e.detach().clamp(0, 0) if e.grad is None else e.grad for e in leaves]
        return [np.asarray(e.detach() if hasattr(e, "detach") else e) for e in results]


def test_at_least_250_entries_are_present_and_none_is_wrong(client):
    import torch
    from torch.testing._internal.common_methods_invocations import op_db

    comparison, present = Comparison(client), 0
    for op in op_db:
        if (function := our_function(op.name, client)) is None:
            continue
        present += 1
        if not is_chosen(op.name, "opinfo", one_in=4):
            continue
        for dtype in (
            each for each in (torch.float32, torch.int64) if op.supports_dtype(each, "cpu")
        ):
            torch.manual_seed(0)
            with warnings.catch_warnings(action="ignore"):
                needs_grad = dtype.is_floating_point and op.supports_autograd
                samples = [*op.sample_inputs("cpu", dtype, requires_grad=needs_grad)]
                for sample in samples[:: len(samples) // SAMPLES_EACH + 1]:
                    comparison.run(op, function, sample)
    assert comparison.wrong == []
    assert present >= 250
    assert comparison.outcomes["answered"] >= 0.95 * comparison.outcomes.total()
