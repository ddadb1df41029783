"""`client.models`: storing an ONNX model on the server, and opening one."""

import os
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

from .._http.connection import Request
from .._lazy.session import send_with_retries
from .._lazy.state import ClientState, Driver, HasClientState, blocking_or_async
from .._lazy.tasks import BlockingCall, Task
from .._push import torch_export, upload
from .._push.onnx_files import model_payload
from .._push.sources import locate
from ..spec.codec import Message
from ..spec.errors import ArgumentError, ConflictError, shown
from ..spec.precision import parse_precision
from .model import Model, route_of


class Models(HasClientState[Driver]):
    """The models on the server, which outlast sessions and restarts."""

    @blocking_or_async
    def open(self, name: str, *, version: str | None = None) -> Task[Model[Driver]]:
        """The model, which follows replacements. With `version`, they raise `ConflictError`."""
        description = yield from send_with_retries(Request("GET", route_of(name)))
        model: Model[Driver] = Model(self._state, name, description, is_pinned=version is not None)
        if version not in (None, model.version):
            message = f"{name} has the version {model.version}, not {str(version)[:64]!r}"
            raise ConflictError(message, "weights_changed")
        return model

    @blocking_or_async
    def push(
        self,
        name: str,
        source: object,
        *,
        example: object = None,
        dynamic: Mapping[str, Mapping[int, str]] | None = None,
        precision: str | None = None,
        max_batch: int | None = None,
        progress: Callable[[int, int], None] | None = None,
        shared: bool = False,
    ) -> Task[Model[Driver]]:
        """Store a model as `name`, unless the server has it with these options, and open it.

        `source` is the path of an ONNX file, of a zip or of a folder with one; its bytes; an
        `onnx.ModelProto`; "hf://OWNER/REPO/PATH"; or a `torch.nn.Module`. A module is traced on
        `example`, its arguments, and `dynamic` names its free dimensions: {"x": {0: "batch"}}.
        While the model is being sent, `progress` is called with the bytes sent and its size.
        With `shared`, an admin stores it for every owner that has no model of this name.
        """
        route, options = route_of(name), model_options(precision, max_batch)
        report = upload.while_sending(progress)
        if not torch_export.is_module(source):
            if example is not None or dynamic is not None:
                raise ArgumentError("example= and dynamic= are only for a torch.nn.Module")
            description = yield from _push(self._state, route, source, options, report, shared)
        else:
            with tempfile.TemporaryDirectory(prefix="teletensor-") as folder:
                path = os.path.join(folder, "model.onnx")
                yield BlockingCall(lambda: torch_export.export(source, example, dynamic, path))
                description = yield from _push(self._state, route, path, options, report, shared)
        return Model(self._state, name, description)

    @blocking_or_async
    def list(self, *, shared: bool = False) -> Task[dict[str, dict[str, Any]]]:
        """The owner's models, or the shared ones, by name, each with its size as "bytes"."""
        return upload.listed("models", shared=shared)

    @blocking_or_async
    def delete(self, name: str, *, shared: bool = False) -> Task[None]:
        """Remove the model from the server."""
        return upload.delete(self._state, route_of(name), shared=shared)


def model_options(precision: object, max_batch: object) -> Message:
    """A push's options, checked before anything is downloaded or sent."""
    if max_batch is not None and (type(max_batch) is not int or max_batch < 1):
        raise ArgumentError(f"max_batch must be a positive integer; got {shown(max_batch)}")
    checked = None if precision is None else parse_precision(precision)
    return {"precision": checked, "max_batch": max_batch}


def _push(
    state: ClientState,
    route: str,
    source: object,
    options: Message,
    progress: upload.Progress,
    shared: bool,
) -> Task[Message]:
    payload = yield BlockingCall(lambda: _payload(source))
    description, _ = yield from upload.push(state, route, payload, options, progress, shared=shared)
    return description


def _payload(source: Any) -> upload.Payload:
    if isinstance(source, str | os.PathLike):
        return model_payload(locate(source))
    if isinstance(source, bytes | bytearray | memoryview):
        return upload.bytes_payload(source)
    if type(source).__name__ == "ModelProto":
        try:
            return upload.bytes_payload(source.SerializeToString())
        except Exception as error:
            # Protobuf's classes for this differ between its implementations.
            raise ArgumentError(
                f"cannot serialize the model: {error}. Above 2 GB, save it with external data, "
                "and push its path"
            ) from error
    raise ArgumentError(
        "a model is a path, an hf:// address, bytes, an onnx.ModelProto or a torch.nn.Module; "
        f"got {type(source).__name__}"
    )
