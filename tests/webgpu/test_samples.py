"""The shared samples of every op that WebGPU has, on random views."""

import re
from pathlib import Path

import pytest

import teletensor as tt
from support.draws import calls_on_views, check_call
from support.engines import as_views
from support.generate import logical
from support.subsets import is_chosen, usually
from teletensor.spec.ops import OPS
from teletensor_service.planner.support import missing_kernels
from teletensor_service.selftest.samples import SAMPLES

pytestmark = pytest.mark.only_on("webgpu")

TEXT = (Path(__file__).parents[2] / "docs/operate/webgpu.md").read_text()
TABLE = TEXT.partition("It lacks these ops:\n\n")[2].partition("\n\n")[0]
LACKING = set(re.findall(r"`(\w+)`", TABLE))
# These draw random numbers only in training, as their samples do and their examples do not.
LACKING_IN_TRAINING = {"alpha_dropout", "feature_alpha_dropout"}
LACKING_INTERNAL = {"_pool_dim", "_resize_dim"}
# Each dtype has its own code to load and store elements, which these ops reach.
IN_EVERY_DTYPE = ("add", "clamp", "copy")


def cases():
    """Each shader takes a software driver a while, so a usual run has few dtypes of most ops."""
    for op in sorted(SAMPLES.keys() - LACKING - LACKING_IN_TRAINING - LACKING_INTERNAL):
        dtypes = [each for each in SAMPLES[op].tried(SAMPLES[op].dtypes) if each != tt.float64]
        first = tt.float32 if tt.float32 in dtypes else dtypes[-1]
        for dtype in dtypes:
            if dtype == first or op in IN_EVERY_DTYPE or is_chosen(f"{op} {dtype}", one_in=12):
                yield op, dtype


def is_lacking(engine, op, arguments):
    """A sample may mix in float64, or take a form that needs another op."""
    try:
        node = engine.check(OPS[op], as_views(arguments))
    except tt.Error:
        return False
    return bool(missing_kernels([node], engine.devices.default.target.kernels))


@pytest.mark.parametrize(("op", "dtype"), [*cases()], ids=str)
def test_the_reference_agrees(engine, run, op, dtype):
    samples, checked = SAMPLES[op], 0
    count = usually(min(samples.count, 3), otherwise=samples.count)
    for arguments in calls_on_views(op, dtype, lambda amount: amount // 32, count):
        if not is_lacking(engine, op, arguments):
            check_call(run, op, arguments, samples.expected(logical(arguments), dtype))
            checked += 1
    assert checked or dtype != tt.float32


def test_the_docs_and_get_ops_agree_on_what_is_lacking(http):
    ops = {each["name"]: each for each in http.get("/ops").json()["ops"]}
    assert {name for name, op in ops.items() if op["devices"] == ["cpu"]} == LACKING
    assert ops["hardtanh"]["devices"] == ["cpu", "webgpu"]
    assert ops["hardtanh"]["missing_dtypes"] == {"webgpu": ["float64"]}
    assert ops["argsort"]["missing_dtypes"] == {}
