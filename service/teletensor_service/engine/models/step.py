"""A batch's call of a model.

It must be the last step, since running it may be the only way to learn its results' shapes.
"""

import time
from collections.abc import Mapping
from typing import Any

from teletensor.spec.errors import OutOfMemoryError, OverloadedError, TooLargeError

from ..engine import Engine
from ..failures import Failure
from ..job import Job
from ..references import References
from ..scheduling.context import RequestContext
from ..scheduling.flow import Flow
from ..steps import check_fields
from ..stores.sessions import Session
from .call import FIELDS, ModelCall

_FIELDS = dict.fromkeys(("model", *FIELDS)).keys() - {"outputs"}
# After one of these, there is no room for the results, not even for spoiled ones.
_NO_ROOM = (OutOfMemoryError, OverloadedError, TooLargeError)


class _PartOfBatch(Job):
    def changes_session(self) -> bool:
        """The batch's `seq` is used up, so it must end even if its client has left."""
        return True


class ModelStep:
    def __init__(self, engine: Engine, references: References, step: Mapping[str, Any]) -> None:
        check_fields("step field", step, _FIELDS)
        loaded = references.model(step["model"], step.get("version"))
        self._statistics = references.model_statistics(step["model"])
        self._call = ModelCall(engine, references.convert, loaded, step)
        self.ids = self._call.ids

    def run(self, context: RequestContext, session: Session) -> Flow[Failure | None]:
        """A failure spoils the results if their shapes are known, and else frees their ids."""
        call, started_at, failure = self._call, time.perf_counter(), None
        try:
            yield from call.run(context, session, _PartOfBatch)
        except Exception as cause:
            failure = Failure.of(cause)
            for name, id in () if session.is_closed else self.ids.items():
                if call.results and not isinstance(cause, _NO_ROOM):
                    call.results[name].storage.spoil(failure)
                    session.store(id, call.results[name])
                else:
                    session.free(id)
        self._statistics.record(time.perf_counter() - started_at, failure is None)
        return failure
