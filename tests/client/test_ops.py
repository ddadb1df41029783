import collections
import inspect
import pickle

import numpy as np
import pytest

import teletensor as tt
from support import generate, reference
from support.reference import DTYPES, assert_close, assert_same, assert_same_bits
from teletensor.spec.errors import from_reply


def as_numpy(view):
    size = view.buffer.itemsize
    strides = [step * size for step in view.strides]
    return np.ndarray(
        view.shape, view.buffer.dtype, view.buffer.view(np.uint8), view.offset * size, strides
    )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_arrays_in_any_layout_come_back_writable_and_aligned(client, dtype):
    for seed in range(40):
        rng = np.random.default_rng([dtype.num, seed])
        view = generate.view(rng, dtype, generate.shape(rng, 200_000 if seed < 6 else 300))
        got = client.ops.copy(as_numpy(view))
        assert_same_bits(got, view.logical())
        assert got.flags.writeable
        assert got.flags.aligned
        assert got.flags.c_contiguous


def test_unusual_arrays(client):
    records = np.array([(1, 2.5), (3, 4.5)], [("a", "u1"), ("b", "f4")])
    assert client.ops.copy(records["b"]).tolist() == [2.5, 4.5]
    assert_same(
        client.ops.copy(np.array([[1, 2], [3, 4]], ">i4").T), np.array([[1, 3], [2, 4]], "i4")
    )
    assert_same(client.ops.copy(np.float16(2)), np.array(2, np.float16))
    assert_same(client.ops.copy([np.ones(2), np.zeros(2)]), np.array([[1.0, 1], [0, 0]]))
    assert client.ops.copy(np.broadcast_to(np.arange(3), (2, 3))).tolist() == [[0, 1, 2]] * 2


def test_tensors_of_other_libraries_come_through_dlpack(client):
    class Foreign:
        array = np.arange(6.0).reshape(2, 3).T
        __dlpack__, __dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    assert_same(client.ops.copy(Foreign()), Foreign.array)


def test_lists_are_bool_int64_or_float32_unless_an_array_decides(client):
    assert_same(client.ops.copy([True]), np.array([True]))
    assert_same(client.ops.copy(((2**62 + 1,),)), np.array([[2**62 + 1]]))
    assert_same(client.ops.copy([1, 2.5]), np.array([1, 2.5], np.float32))
    assert_same(client.ops.conv1d([[1, 2]], [[[0.5]]]), np.array([[0.5, 1]], np.float32))
    assert_same(client.ops.conv1d(np.ones((1, 1)), [[[0.1]]]), np.array([[0.1]]))
    assert_same(client.ops.copy([np.float64(0.5), 1]), np.array([0.5, 1], np.float32))
    assert client.ops.copy([collections.namedtuple("Pair", "a b")(1, 2)]).tolist() == [[1, 2]]
    assert client.ops.embedding(1, [[1], [2]]).tolist() == [2]


def test_arguments_by_position_by_name_and_from_numpy(client):
    rng = np.random.default_rng(0)
    x, w, b = (rng.standard_normal(shape, np.float32) for shape in [(2, 6, 50), (4, 3, 5), (4,)])
    want = reference.conv1d(x, w, b, 2, (3, 1), 2, 2)
    assert_close(client.ops.conv1d(x, w, b, np.int64(2), (3, np.int8(1)), (2,), 2), want)
    named = {"bias": b, "stride": 2, "padding": np.array([3, 1]), "dilation": 2, "groups": 2}
    assert_close(client.ops.conv1d(x, weight=w, device="cpu", **named), want)
    assert_same(client.ops.clamp(x, np.float64(0), 10**30), np.maximum(x, 0))


def test_in_place_ops_write_to_the_callers_array(client):
    x = np.arange(-6.0, 6).reshape(3, 4)
    view = x[:, ::-2]
    assert client.ops.clamp_(view, 0, 2) is view
    client.ops.copy_(x[0], 9)
    assert x.tolist() == [[9, 9, 9, 9], [-2, 0, 0, 1], [2, 2, 4, 2]]
    assert client.ops.hardtanh_([5.0]).tolist() == [1]


def test_a_result_is_never_overwritten_by_a_later_call(client):
    kept = [client.ops.copy(np.full(300_000, n, np.float32))[::-7] for n in range(10)]
    assert [set(each.tolist()) for each in kept] == [{n} for n in range(10)]


READ_ONLY = np.frombuffer(bytes(8), np.float32)
OVERLAPPING = np.lib.stride_tricks.as_strided(np.zeros(200), (2, 2), (800, 0))


@pytest.mark.parametrize(
    ("call", "kind", "code", "cause"),
    [
        (lambda ops: ops.clamp([1], mni=0), tt.ArgumentError, "invalid_argument", "'min'?"),
        (lambda ops: ops.clamp([1], 0, min=0), tt.ArgumentError, "invalid_argument", "both"),
        (lambda ops: ops.copy([1], [2]), tt.ArgumentError, "invalid_argument", "got 2"),
        (lambda ops: ops.copy([[1], [2, 3]]), tt.ArgumentError, "invalid_argument", "ragged"),
        (lambda ops: ops.copy(object()), tt.ArgumentError, "invalid_argument", "copy: input: "),
        (
            lambda ops: ops.copy(np.ma.masked_less([1], 2)),
            tt.ArgumentError,
            "invalid_argument",
            "mask",
        ),
        (lambda ops: ops.clamp_(READ_ONLY, 0), tt.ArgumentError, "invalid_argument", "read-only"),
        (lambda ops: ops.clamp_(OVERLAPPING, 0), tt.LayoutError, "invalid_layout", "overlap"),
        (lambda ops: ops.copy(np.ones(1, complex)), tt.DTypeError, "dtype_mismatch", "complex128"),
        (lambda ops: ops.conv1d([1], [1]), tt.ShapeError, "shape_mismatch", "input must be"),
        (lambda ops: ops.copy([1], device="cuda"), tt.DeviceError, "device_unavailable", "cuda"),
        (
            lambda ops: ops.embedding([3], [[1]]),
            tt.IndexOutOfRangeError,
            "index_out_of_range",
            "id 3",
        ),
        (
            lambda ops: ops.copy(np.broadcast_to(1, [2**40])),
            tt.TooLargeError,
            "too_large",
            "--max-",
        ),
        (lambda ops: ops.conv1([1]), tt.NotFoundError, "unknown_op", "'conv1d'?"),
    ],
)
def test_errors_have_one_class_whoever_notices(client, call, kind, code, cause):
    with pytest.raises(kind) as caught:
        call(client.ops)
    assert caught.value.code == code
    assert caught.value.status == {"too_large": 413, "unknown_op": 404}.get(code, 422)
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("status", "codes", "kind", "builtin"),
    [
        (400, "malformed_request", tt.ArgumentError, ValueError),
        (405, "method_not_allowed", tt.ArgumentError, ValueError),
        (415, "unsupported_media_type", tt.ArgumentError, ValueError),
        (401, "unauthorized", tt.AuthError, PermissionError),
        (403, "forbidden", tt.AuthError, PermissionError),
        (404, "unknown_op unknown_tensor unknown_weight not_found", tt.NotFoundError, KeyError),
        (408, "request_timeout", tt.RequestTimeoutError, TimeoutError),
        (409, "bad_seq weights_changed", tt.ConflictError, Exception),
        (410, "session_gone", tt.SessionGoneError, Exception),
        (413, "too_large", tt.TooLargeError, ValueError),
        (422, "invalid_argument of_a_newer_server", tt.ArgumentError, ValueError),
        (422, "invalid_layout", tt.LayoutError, ValueError),
        (422, "shape_mismatch", tt.ShapeError, ValueError),
        (422, "dtype_mismatch", tt.DTypeError, ValueError),
        (422, "device_mismatch device_unavailable", tt.DeviceError, ValueError),
        (422, "index_out_of_range", tt.IndexOutOfRangeError, IndexError),
        (429, "overloaded", tt.OverloadedError, Exception),
        (503, "not_ready", tt.OverloadedError, Exception),
        (500, "internal", tt.ServerError, Exception),
        (507, "out_of_memory", tt.OutOfMemoryError, MemoryError),
        (418, "of_a_newer_server", tt.Error, Exception),
    ],
)
def test_the_error_table(status, codes, kind, builtin):
    for code in codes.split():
        error = pickle.loads(pickle.dumps(from_reply(status, code, "why")))
        assert (type(error), error.code, error.status, str(error)) == (kind, code, status, "why")
        assert isinstance(error, tt.Error)
        assert isinstance(error, builtin)


def test_ops_describe_themselves(client):
    assert "conv1d" in dir(client.ops)
    assert not hasattr(client.ops, "conv9d")
    assert str(inspect.signature(client.ops.clamp)) == "(input, min=None, max=None, *, device=None)"
