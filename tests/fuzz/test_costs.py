"""Requests whose cost was once far beyond their size. Steps and bytes are counted, not time."""

import difflib
import math
import tracemalloc
from unittest import mock

import pytest

import teletensor as tt
from support.wire import assert_error, spread
from teletensor.spec.declare import op as declare
from teletensor.spec.declare.list_op import MOST_LISTED_TENSORS
from teletensor.spec.errors import unknown
from teletensor.spec.numbers import NumberList
from teletensor.spec.ops import OPS
from teletensor.spec.outline import outline_json
from teletensor_service.engine import Limits


def test_a_vast_filter_with_one_output_is_too_much_work():
    input, kernel = spread(1, 1, dtype="uint8"), spread(1, 1, 2**30, dtype="uint8")
    call = OPS["conv1d"].bind({"input": input, "kernel": kernel, "padding": "causal"})
    assert call.meta.work > Limits().max_work


def test_a_list_of_tensors_is_bounded_and_its_plan_is_not_kept():
    declare._metas.clear()
    assert OPS["cat"].bind({"tensors": [[1]] * 33}).meta.result.shape == (33,)
    assert not declare._metas
    with pytest.raises(tt.ArgumentError, match="may hold 16384 tensors; got 16385"):
        OPS["stack"].bind({"tensors": [[]] * (MOST_LISTED_TENSORS + 1)})


def test_a_batch_counts_the_tensors_of_its_lists(http):
    count = http.get("/info").json()["limits"]["max_body_items"] // 32 // 4
    step = {"op": "cat", "args": {"tensors": [[]] * count}}
    assert http.post("/run", json={"steps": [step] * 4}).json()["errors"] == []
    reply = http.post("/run", json={"steps": [step] * 5})
    assert_error(reply, 413, "too_large", "max_body_items")
    assert reply.json()["step"] == 4


def test_few_of_many_names_are_compared_in_full():
    names = [f"model.layers.{number}.attention.weight" for number in range(2048)]
    with mock.patch("difflib.get_close_matches", wraps=difflib.get_close_matches) as compare:
        message = unknown("weight", "model.layers.1707.attention.wieght", names)
    assert message.endswith(f"did you mean {names[1707]!r}?")
    assert len(compare.call_args.args[1]) < 20


@pytest.mark.parametrize("place", [0, 1, 2500, 4095])
def test_a_float_that_does_not_fit_is_found_without_rounding_each_alone(place):
    values = [math.nan] * place + [1e300] * (4096 - place)
    with (
        mock.patch.object(
            NumberList, "_floats", autospec=True, side_effect=NumberList._floats
        ) as rounded,
        pytest.raises(tt.ArgumentError, match=rf"1e\+300 at \[{place}\] does not fit float32"),
    ):
        NumberList.parse(values).to_array(tt.float32)
    assert rounded.call_count == 13


def test_the_end_of_a_short_string_is_found_without_copying_far_beyond_it():
    body = b"[%s]" % b",".join([b'{"data": "%s"}' % (b"A" * 8192)] * 80)
    tracemalloc.start()
    try:
        outline = outline_json(body)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [len(each) for each in outline.data.values()] == [8192] * 80
    assert peak < len(body) // 4
