"""`client.weights`: storing safetensors files on the server, and using their tensors."""

import functools
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ._http.connection import Request
from ._lazy.session import send_with_retries
from ._lazy.state import ClientState, Driver, HasClientState, RemoteStorage, blocking_or_async
from ._lazy.tasks import BlockingCall, Task
from ._push import upload
from ._push.sources import locate
from ._push.weight_files import aligned_order, weights_payload
from ._tensor.calls import read
from ._tensor.storing import values_as
from ._tensor.tensor import Tensor
from .spec.codec import Message
from .spec.dtypes import parse_dtype
from .spec.errors import ArgumentError, Error, NotFoundError, shown, unknown
from .spec.layout import Layout, View, as_array
from .spec.names import parse_name
from .spec.safetensors import make_header
from .spec.value import Operand


class WeightSet(Mapping[str, Tensor]):
    """The read-only tensors of one version of a set, by name."""

    def __init__(self, state: ClientState, name: str, description: Message, device: str) -> None:
        self._name = name
        # The SHA-256 of the file, in hexadecimal.
        self.version: str = description["version"].lower()
        self._tensors: dict[str, Tensor] = {}
        for key, fields in description["tensors"].items():
            layout = Layout.row_major(tuple(fields["shape"]))
            reference = {"weight": f"{name}/{key}", "version": self.version}
            storage = RemoteStorage(state, device, layout, layout.numel(), reference)
            self._tensors[key] = Tensor(View(parse_dtype(fields["dtype"]), layout, storage))

    def __getitem__(self, key: str) -> Tensor:
        if key not in self._tensors:
            message = f"{self._name}: {unknown('weight', key, self._tensors)}"
            raise NotFoundError(message, "unknown_weight")
        return self._tensors[key]

    def __contains__(self, key: object) -> bool:
        return key in self._tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def __repr__(self) -> str:
        return f"<weight set {self._name!r}: {len(self)} tensors, version {self.version[:12]}>"


class Weights(HasClientState[Driver]):
    """The weight sets on the server, which outlast sessions and restarts."""

    @blocking_or_async
    def open(self, set: str) -> Task[WeightSet]:
        """The set's tensors. Once it is replaced, using them raises `ConflictError`."""
        description = yield from send_with_retries(Request("GET", route_of(set)))
        return (yield from self._weight_set(set, description))

    @blocking_or_async
    def push(
        self,
        set: str,
        path: str | os.PathLike[str] | Mapping[str, Any],
        *,
        progress: Callable[[int, int], None] | None = None,
        shared: bool = False,
    ) -> Task[WeightSet]:
        """Store a safetensors file as `set`, unless the server has it already, and open it.

        `path` may also be the index of a sharded model, a folder with either, or the same on
        Hugging Face, as "hf://OWNER/REPO". Shards are merged into one set.
        In place of a path, give tensors or arrays by name: they pass through a temporary file.
        Nested dicts, as of an optimizer's `state_dict()`, get dotted names.
        While the file is being sent, `progress` is called with the bytes sent and its size.
        With `shared`, an admin stores it for every owner that has no set of this name.
        """
        route, report = route_of(set), upload.while_sending(progress)
        if isinstance(path, Mapping):
            with tempfile.TemporaryDirectory(prefix="teletensor-") as folder:
                saved = os.path.join(folder, "tensors")
                yield from _save(self._state, _flattened(path), saved)
                description = yield from _push(self._state, route, saved, report, shared)
        else:
            description = yield from _push(self._state, route, path, report, shared)
        return (yield from self._weight_set(set, description))

    @blocking_or_async
    def list(self, *, shared: bool = False) -> Task[dict[str, dict[str, Any]]]:
        """The owner's sets, or the shared ones, by name, each with its size as "bytes"."""
        return upload.listed("weights", shared=shared)

    @blocking_or_async
    def delete(self, set: str, *, shared: bool = False) -> Task[None]:
        """Remove the set from the server. Using its tensors then raises `NotFoundError`."""
        return upload.delete(self._state, route_of(set), shared=shared)

    def _weight_set(self, name: str, description: Message) -> Task[WeightSet]:
        session = self._state.session
        server_info = session.server_info or (yield from session.fetch_server_info())
        return WeightSet(self._state, name, description, server_info.default_device)


def _flattened(named: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Below the top level, None is left out, and plain numbers keep all their digits."""
    flat: dict[str, Any] = {}
    for key, value in named.items():
        name = f"{prefix}{key}" if prefix else key
        if isinstance(value, list) and value and isinstance(value[0], Mapping):
            value = dict(enumerate(value))
        if isinstance(value, Mapping):
            flat |= _flattened(value, f"{name}.")
        elif not prefix or value is not None:
            is_plain = prefix and isinstance(value, float | list | tuple)
            flat[name] = np.asarray(value) if is_plain else value
    return flat


def _save(state: ClientState, tensors: Mapping[str, Operand], path: str) -> Task[None]:
    """Write a safetensors file a tensor at a time."""
    views: dict[str, View[Any]] = {}
    for name, value in tensors.items():
        if not isinstance(name, str) or name == "__metadata__":
            raise ArgumentError(f"{shown(name)} cannot be the name of a weight")
        try:
            views[name] = value._view if isinstance(value, Tensor) else values_as(value, None)
        except Error as error:
            error.prefix(name)
            raise
    names = aligned_order({name: view.dtype for name, view in views.items()})
    with open(path, "wb") as file:
        file.write(make_header({name: (views[name].dtype, views[name].shape) for name in names}))
        for view in map(views.__getitem__, names):
            is_resident = isinstance(view.storage, RemoteStorage)
            (array,) = (yield from read(state, [view])) if is_resident else [as_array(view)]
            yield BlockingCall(functools.partial(file.write, array.ravel().view("uint8").data))


def _push(
    state: ClientState,
    route: str,
    path: str | os.PathLike[str],
    progress: upload.Progress,
    shared: bool,
) -> Task[Message]:
    payload = yield BlockingCall(lambda: weights_payload(locate(path)))
    description, _ = yield from upload.push(state, route, payload, {}, progress, shared=shared)
    return description


def route_of(name: str) -> str:
    return f"/weights/{parse_name('the name of a weight set', name)}"
