"""Schemathesis, with requests that follow our OpenAPI document and requests that break it."""

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from schemathesis.specs.openapi import checks

from support.fuzzing import KEY, check_reply, seeded
from support.patience import PATIENCE_SECONDS
from support.subsets import ALL_SAMPLES, is_chosen
from teletensor.spec.ops import ELEMENTWISE, OPS

DOCUMENTED = [
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
# The others' schemas repeat these.
ALIKE = {f"/ops/{op.name}" for op in ELEMENTWISE} - {"/ops/add", "/ops/gelu", "/ops/where"}
# Every route that is not an op's is always taken.
LEFT_OUT = ALIKE | {f"/ops/{op}" for op in OPS if not is_chosen(op, "schemathesis", one_in=8)}


@pytest.mark.parametrize("mode", schemathesis.GenerationMode, ids=lambda mode: mode.value)
def test_every_reply_is_one_that_the_document_describes(target, http, mode):
    schema, statuses = schemathesis.openapi.from_dict(http.get("/openapi.json").json()), set()

    def fuzz(operation):
        @settings(seeded(3), phases=[Phase.generate])
        @given(operation.as_strategy(generation_mode=mode))
        def each(case):
            reply = case.call(target.url, headers=KEY, timeout=PATIENCE_SECONDS)
            check_reply(reply.status_code, reply.headers["content-type"][0], reply.content)
            case.validate_response(reply, checks=DOCUMENTED)
            statuses.add(reply.status_code)

        each()

    for operation in (each.ok() for each in schema.get_all_operations()):
        can_be_broken = operation.body or [*operation.iter_parameters()]
        if operation.path not in LEFT_OUT and (can_be_broken or mode.value == "positive"):
            fuzz(operation)
    assert {404, 422} <= statuses
    if mode.value == "positive":
        assert 200 in statuses
    elif ALL_SAMPLES:
        # Few of the broken requests cannot even be parsed, so a usual run may have none.
        assert 400 in statuses
