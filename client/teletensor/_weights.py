"""`client.weights`: storing a safetensors file on the server, and using its tensors."""

import base64
import functools
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any, BinaryIO

from ._http.connection import Request
from ._lazy.link import Driver, Link, Linked, Storage, driven
from ._lazy.session import insist
from ._lazy.tasks import Slow, Task
from ._tensor.calls import read
from ._tensor.storing import values_as
from ._tensor.tensor import Tensor
from .spec.codec import Body, Message
from .spec.dtypes import parse_dtype
from .spec.errors import ArgumentError, Error, NotFoundError, ServerError, shown, unknown
from .spec.layout import Layout, View, as_array
from .spec.names import parse_name
from .spec.safetensors import make_header, parse_header
from .spec.value import Operand

# Called with what is being done, how many bytes it has been done to, and the file's size.
Progress = Callable[[str, int, int], None]
SENDING = "Sending"

_CHUNK_BYTES = 2**20


class WeightSet(Mapping[str, Tensor]):
    """The read-only tensors of one version of a set, by name."""

    def __init__(self, link: Link, name: str, described: Message, device: str) -> None:
        self._name = name
        # The SHA-256 of the file, in hexadecimal.
        self.version: str = described["version"]
        self._tensors: dict[str, Tensor] = {}
        for key, fields in described["tensors"].items():
            layout = Layout.row_major(tuple(fields["shape"]))
            reference = {"weight": f"{name}/{key}", "version": self.version}
            storage = Storage(link, device, layout, layout.numel(), reference)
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


class Weights(Linked[Driver]):
    """The weight sets on the server, which outlast sessions and restarts."""

    @driven
    def open(self, set: str) -> Task[WeightSet]:
        """The set's tensors. Once it is replaced, using them raises `ConflictError`."""
        described = yield from insist(Request("GET", _route(set)))
        return (yield from self._opened(set, described))

    @driven
    def push(
        self,
        set: str,
        path: str | os.PathLike[str] | Mapping[str, Operand],
        *,
        progress: Callable[[int, int], None] | None = None,
    ) -> Task[WeightSet]:
        """Store a safetensors file as `set`, unless the server has it already, and open it.

        In place of a path, give tensors or arrays by name: they pass through a temporary file.
        While the file is being sent, `progress` is called with the bytes sent and its size.
        """

        def report(stage: str, done: int, size: int) -> None:
            if progress is not None and stage == SENDING:
                progress(done, size)

        if isinstance(path, Mapping):
            with tempfile.TemporaryDirectory(prefix="teletensor-") as folder:
                saved = os.path.join(folder, "tensors")
                yield from _save(self._link, path, saved)
                described, _ = yield from push_file(self._link, set, saved, report)
        else:
            described, _ = yield from push_file(self._link, set, path, report)
        return (yield from self._opened(set, described))

    def _opened(self, name: str, described: Message) -> Task[WeightSet]:
        session = self._link.session
        facts = session.facts or (yield from session.learn_facts())
        return WeightSet(self._link, name, described, facts.default_device)


def _save(link: Link, tensors: Mapping[str, Operand], path: str) -> Task[None]:
    """One tensor at a time. With the widest elements first, each lies aligned."""
    views: dict[str, View[Any]] = {}
    for name, value in tensors.items():
        if not isinstance(name, str) or name == "__metadata__":
            raise ArgumentError(f"{shown(name)} cannot be the name of a weight")
        views[name] = value._view if isinstance(value, Tensor) else values_as(value, None)
    names = sorted(views, key=lambda name: (-views[name].dtype.itemsize, name))
    with open(path, "wb") as file:
        file.write(make_header({name: (views[name].dtype, views[name].shape) for name in names}))
        for view in map(views.__getitem__, names):
            is_resident = isinstance(view.storage, Storage)
            (array,) = (yield from read(link, [view])) if is_resident else [as_array(view)]
            yield Slow(functools.partial(file.write, array.ravel().view("uint8").data))


def push_file(
    link: Link, name: str, path: str | os.PathLike[str], progress: Progress
) -> Task[tuple[Message, bool]]:
    """The set's description, and whether the file had to be sent."""
    route = _route(name)
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        try:
            parse_header(file.read, size)
        except Error as error:
            error.prefix(os.fspath(path))
            raise
        digest: bytes = yield Slow(lambda: _sha256(_Chunks(file, size, "Checking", progress)))
        try:
            described = yield from insist(Request("GET", route))
        except (NotFoundError, ServerError):
            # The second is a damaged file, which a push mends.
            described = {}
        if described.get("version") == digest.hex():
            return described, False
        if link.session.ledger.queue:
            # Queued steps come earlier in the program, and may use the version that is replaced.
            yield from link.session.flush()
        headers = (
            (b"content-type", b"application/octet-stream"),
            (b"content-digest", b"sha-256=:%s:" % base64.b64encode(digest)),
        )
        body = Body(size, _Chunks(file, size, SENDING, progress))
        return (yield Request("PUT", route, body, headers)), True


class _Chunks:
    """A file's bytes, from the start each time."""

    def __init__(self, file: BinaryIO, size: int, stage: str, progress: Progress) -> None:
        self._file, self._size, self._stage, self._progress = file, size, stage, progress

    def __iter__(self) -> Iterator[bytes]:
        done = self._file.seek(0)
        while done < self._size:
            chunk = self._file.read(min(_CHUNK_BYTES, self._size - done))
            if not chunk:
                raise ArgumentError(f"{self._file.name} became shorter while it was read")
            yield chunk
            done += len(chunk)
            self._progress(self._stage, done, self._size)


def _sha256(chunks: _Chunks) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.digest()


def _route(name: str) -> str:
    return f"/weights/{parse_name('the name of a weight set', name)}"
