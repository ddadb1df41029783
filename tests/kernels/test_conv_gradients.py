import numpy as np
import pytest

import teletensor as tt
from support import generate
from support.convs import FAMILIES, random_case
from support.reference import assert_close, widened
from teletensor_service.backends.ops import conv


def through_pytorch(pytorch, tensors, scalars, grad):
    """The gradients for the input and the kernel, in float64."""
    x, w = (pytorch.tensor(widened(tensors[name].logical())) for name in ("input", "kernel"))
    padded = pytorch.torch.nn.functional.pad(x.requires_grad_(), scalars["padding"])
    y = pytorch.torch.conv1d(padded, w.requires_grad_(), **{**scalars, "padding": 0})
    y.backward(pytorch.tensor(widened(grad.logical())))
    return x.grad.numpy(), w.grad.numpy()


@pytest.mark.peers
@pytest.mark.parametrize("dtype", [tt.float32, tt.bfloat16], ids=str)
def test_both_gradients_of_any_convolution(run, pytorch, scaled, monkeypatch, replan, dtype):
    for seed in range(max(scaled(72), 24) if dtype == tt.float32 else 6):
        rng = np.random.default_rng(seed)
        monkeypatch.setattr(conv, "MOST_PARTIALS", [2**24, 2**24, 500][seed % 5 % 3])
        replan()
        tensors, scalars, g = random_case(rng, FAMILIES[seed % 6], dtype, scaled(3_000_000))
        input, kernel = tensors["input"], tensors["kernel"]
        grad = generate.view(rng, dtype, (*input.shape[:-2], kernel.shape[0], g.out_length))
        print(seed, g)
        by_input, by_kernel = through_pytorch(pytorch, tensors, scalars, grad)
        spare = (g.length + sum(scalars["padding"]) - g.dilation * (g.taps - 1) - 1) % g.stride
        bias = generate.view(rng, dtype, input.shape[-2:-1]) if seed % 2 else None
        got = run(
            "conv_transpose1d",
            input=grad,
            kernel=kernel,
            bias=bias,
            output_padding=spare,
            **scalars,
        )
        assert_close(got, by_input + (widened(bias.logical())[:, None] if bias else 0))
        got = run(
            "conv1d_weight", input=input, weight_size=[*kernel.shape], grad_output=grad, **scalars
        )
        assert_close(got, by_kernel)


def test_a_nan_reaches_only_the_outputs_that_its_taps_land_on(run):
    got = run("conv_transpose1d", input=[[1, np.nan, 2]], kernel=[[[1, 10, 100]]], stride=2)
    np.testing.assert_array_equal(got, [[1, 10, np.nan, np.nan, np.nan, 20, 200]])


def test_a_vast_stride_that_is_never_taken(run):
    input = generate.Strided(np.arange(200, dtype=np.float32), (2, 2), (1, 100), 0)
    grad = [[2], [3]]
    got = run("conv1d_weight", input=input, weight_size=[2, 2, 2], grad_output=grad, stride=2**59)
    assert got.tolist() == [[[0, 200], [2, 202]], [[0, 300], [3, 303]]]
