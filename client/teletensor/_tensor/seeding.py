"""Giving a random op's call the next seed of its client."""

from typing import Any

from .._lazy.state import ClientState, RemoteStorage
from .._tracing import active
from ..spec.layout import View
from ..spec.ops import Call
from .calls import bind


def seeded(
    call: Call, given: dict[str, Any], device: object, state: ClientState | None = None
) -> Call:
    """The call with a seed, if it draws numbers and was given none. `given` gets the seed too.

    `state` is needed only if no operand is resident.
    """
    if "seed" not in call.arguments or given.get("seed") is not None:
        return call
    for each in call.arguments.values():
        if type(each) is View and type(each.storage) is RemoteStorage:
            state = state or each.storage.client_state
            device = each.storage.device if each.storage.record is not None else device
    if state is None:
        return call
    if (tracer := active.get()) is None:
        given["seed"] = state.generator.next_seed()
    else:
        given["seed"] = tracer.steps.add_seed(state, state.find_device(device))
    return bind(call.op, given)
