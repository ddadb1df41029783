"""`Model`: calling a model that the server has stored."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._arrays import from_replies
from .._http.connection import Request
from .._lazy.session import send_with_retries
from .._lazy.state import ClientState, Driver, HasClientState, RemoteStorage, blocking_or_async
from .._lazy.tasks import Task
from .._tensor.tensor import Tensor
from ..spec.codec import Message
from ..spec.dtypes import Array
from ..spec.errors import ConflictError, Error, TransportError
from ..spec.names import parse_name
from ..spec.tensors import tensor_fields
from .signature import Signature, TensorType
from .step import queue_call

# How many replacements one call follows. `weights_changed` may also be about a weight among the
# inputs, which no retry cures.
_MAX_RETRIES = 4


class Model(HasClientState[Driver]):
    """A model on the server. Unless it was opened with a `version`, it follows replacements."""

    def __init__(
        self, state: ClientState, name: str, description: Message, *, is_pinned: bool = False
    ) -> None:
        super().__init__(state)
        self._name, self._route, self._is_pinned = name, route_of(name), is_pinned
        # It is replaced whole, so threads that share the model never see a mix of two versions.
        self._signature = Signature.parse(description)

    @property
    def version(self) -> str:
        """The SHA-256 of the pushed file, in hexadecimal, as of the latest call."""
        return self._signature.version

    @property
    def inputs(self) -> list[TensorType]:
        """Each input's `name`, `dtype` and `shape`. A free dimension is its name, or None."""
        return list(self._signature.inputs.values())

    @property
    def outputs(self) -> list[TensorType]:
        """As `inputs`."""
        return list(self._signature.outputs.values())

    @blocking_or_async
    def __call__(self, /, *args: Any, **kwargs: Any) -> Task[dict[str, Any]]:
        """Run the model on its inputs, in order or by name, and return its outputs by name.

        They are NumPy arrays, or Tensors if any input is a Tensor. No gradient is recorded.
        """
        generator = self._state.generator
        seed = generator.next_seed() if generator.is_seeded else None
        # The first attempt starts here, so that an awaited step keeps its order and its line.
        attempt = self._start(self._signature, args, kwargs, seed)
        if self._is_pinned:
            return attempt
        return self._follow(attempt, args, kwargs, seed, _write_counts(args, kwargs))

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(repr, side)) for side in (self.inputs, self.outputs))
        return f"<model {self._name!r}, version {self.version[:12]}: ({inputs}) -> ({outputs})>"

    def _start(
        self, signature: Signature, args: Sequence[Any], kwargs: Mapping[str, Any], seed: int | None
    ) -> Task[dict[str, Any]]:
        try:
            inputs = signature.bind(args, kwargs)
        except Error as error:
            error.prefix(self._name)
            return self._refuse(signature, error)
        fields: Message = {"version": signature.version}
        if seed is not None:
            fields["seed"] = seed
        for view in inputs.values():
            if type(view.storage) is RemoteStorage:
                fields["model"] = self._name
                return queue_call(self._state, fields, inputs, signature.outputs)
        fields |= self._state.session.options
        fields["inputs"] = {name: tensor_fields(view) for name, view in inputs.items()}
        return self._post(signature, fields)

    def _post(self, signature: Signature, fields: Message) -> Task[dict[str, Array]]:
        return _arrays(signature, (yield Request("POST", self._route, fields)))

    def _refuse(self, signature: Signature, error: Error) -> Task[dict[str, Any]]:
        """The arguments do not fit this version, but may be meant for one that has replaced it."""
        if not self._is_pinned and (yield from self._describe()).version != signature.version:
            raise ConflictError(f"{self._name} has been replaced", "weights_changed")
        raise error

    def _follow(
        self,
        attempt: Task[dict[str, Any]],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        seed: int | None,
        write_counts: list[int],
    ) -> Task[dict[str, Any]]:
        for _ in range(_MAX_RETRIES):
            try:
                return (yield from attempt)
            except ConflictError as error:
                if error.code != "weights_changed":
                    raise
                signature = yield from self._describe()
                # A second step would read what was written to the inputs after the call.
                if _write_counts(args, kwargs) != write_counts:
                    raise
            attempt = self._start(signature, args, kwargs, seed)
        return (yield from attempt)

    def _describe(self) -> Task[Signature]:
        description = yield from send_with_retries(Request("GET", self._route))
        self._signature = signature = Signature.parse(description)
        return signature


def profiled_call(
    model: Model[Any], arrays: Mapping[str, Array]
) -> Task[tuple[dict[str, Array], Message]]:
    """The outputs, and the server's timing of each launch."""
    signature = model._signature
    inputs = {name: tensor_fields(view) for name, view in signature.bind((), arrays).items()}
    options = model._state.session.options
    fields = {**options, "version": signature.version, "profile": True, "inputs": inputs}
    reply = yield Request("POST", model._route, fields)
    return _arrays(signature, reply), reply["profile"]


def route_of(name: str) -> str:
    return f"/models/{parse_name('the name of a model', name)}"


def _arrays(signature: Signature, reply: Message) -> dict[str, Array]:
    try:
        listed = [reply["outputs"][name] for name in signature.outputs]
    except (KeyError, TypeError):
        raise TransportError("the reply lacks an output of the model") from None
    return dict(zip(signature.outputs, from_replies(listed), strict=True))


def _write_counts(args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[int]:
    values = (*args, *kwargs.values())
    return [each._view.storage.version for each in values if isinstance(each, Tensor)]
