"""Each op's gradients, on calls from its entry in the samples."""

import numpy as np
import pytest

import teletensor as tt
from support.draws import calls_for_gradients, tensors_in
from teletensor._tensor.tensor import FUNCTIONS
from teletensor_service.selftest.samples import SAMPLES
from teletensor_service.selftest.samples.entry import as_results, described, map_tensors

STEP = 1e-6


def floats_in(op, arguments):
    """The operands that get a gradient."""
    varied = {name: each for name, each in arguments.items() if name not in SAMPLES[op].constants}
    return [each for each in tensors_in(varied) if each.dtype == tt.float64]


def is_differentiable(op):
    """It takes floats and gives floats. test_gradient_rules.py has the ops that write in place."""
    if tt.float64 not in SAMPLES[op].dtypes:
        return False
    arguments = next(calls_for_gradients(op))
    if op.endswith("_") or not floats_in(op, arguments):
        return False
    return all(each.dtype == tt.float64 for each in reference(op, arguments))


def reference(op, arguments):
    """The results are copied, since a reference may return a view of an operand."""
    return [each.copy() for each in as_results(SAMPLES[op].reference(**arguments))]


DIFFERENTIABLE = [*filter(is_differentiable, SAMPLES)]


def loss_weights(op, arguments):
    """The loss is the sum of all the results' elements, each times its own weight."""
    rng = np.random.default_rng(0)
    return [rng.standard_normal(each.shape) for each in reference(op, arguments)]


def backward(op, function, make_tensor, arguments, weights):
    """Returns the tensors of the float operands, which then hold the loss's gradients."""
    leaves = []

    def converted(array):
        tensor = make_tensor(array)
        if any(array is each for each in floats_in(op, arguments)):
            leaves.append(tensor.requires_grad_())
        return tensor

    returned = function(**map_tensors(converted, arguments))
    results = returned if isinstance(returned, tuple) else [returned]
    pairs = zip(results, map(make_tensor, weights), strict=True)
    sum((result * weight).sum() for result, weight in pairs).backward()
    return leaves


def our_gradients(client, op, arguments, weights):
    function = FUNCTIONS[op] if op.startswith("_") else getattr(tt, op)
    leaves = backward(op, function, client.tensor, arguments, weights)
    return client.fetch(*(each.grad for each in leaves))


def central_differences(op, arguments, operand, weights):
    """The gradient for one of the arrays among the arguments, from the reference alone."""
    gradient = np.zeros(operand.shape)
    for place in np.ndindex(operand.shape):
        middle, sides = operand[place], []
        for step in (STEP, -STEP):
            operand[place] = middle + step
            sides.append(reference(op, arguments))
        operand[place] = middle
        for above, below, weight in zip(*sides, weights, strict=True):
            gradient[place] += ((above - below) * weight).sum() / (2 * STEP)
    return gradient


@pytest.mark.parametrize("op", DIFFERENTIABLE)
def test_finite_differences_agree(client, op):
    for arguments in calls_for_gradients(op):
        weights = loss_weights(op, arguments)
        gradients = our_gradients(client, op, arguments, weights)
        for operand, ours in zip(floats_in(op, arguments), gradients, strict=True):
            expected = central_differences(op, arguments, operand, weights)
            np.testing.assert_allclose(
                ours, expected, 1e-6, 1e-7, err_msg=described(arguments), strict=True
            )


@pytest.mark.peers
@pytest.mark.parametrize("op", [op for op in DIFFERENTIABLE if SAMPLES[op].pytorch_dtypes])
def test_pytorch_agrees(client, op):
    from support import pytorch

    def in_pytorch(**tensors):
        return pytorch.on_tensors(op, **tensors)

    for arguments in calls_for_gradients(op):
        weights = loss_weights(op, arguments)
        leaves = backward(op, in_pytorch, pytorch.tensor, arguments, weights)
        for ours, leaf in zip(our_gradients(client, op, arguments, weights), leaves, strict=True):
            np.testing.assert_allclose(
                ours, leaf.grad.numpy(), 1e-10, 1e-12, err_msg=described(arguments), strict=True
            )
