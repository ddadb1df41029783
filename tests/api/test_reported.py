"""Faults that were reported against other libraries; each case names its source.

The kernels' property tests cover each fault's whole kind.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from support import wire
from support.generate import Strided, row_major
from support.reference import assert_same

CASES = json.loads(Path(__file__).with_name("reported.json").read_text())


def encoded(value, encoding):
    if not isinstance(value, dict):
        return value
    buffer = wire.physical(value)
    if "strides" not in value:
        return wire.tensor(row_major(buffer.reshape(value["shape"])), encoding)
    return wire.tensor(Strided(buffer, value["shape"], value["strides"], value["offset"]), encoding)


@pytest.mark.parametrize("encoding", wire.ENCODINGS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_reported_fault_is_absent(http, case, encoding):
    body = {name: encoded(value, encoding) for name, value in case["args"].items()}
    reply, expect = wire.post(http, case["op"], body, encoding), case["expect"]
    if expect == "error":
        assert reply.status_code == 422
        assert reply.json()["error"].startswith(f"{case['op']}: ")
        return
    got = wire.output(reply)
    assert {**got, "data": None} == {**expect, "data": None}
    if case["rtol"]:
        np.testing.assert_allclose(
            wire.physical(got), wire.physical(expect), case["rtol"], case["atol"]
        )
    else:
        assert_same(wire.physical(got), wire.physical(expect))
