"""Models: the files at DATA/models/OWNER/NAME.safetensors, in the format of `onnx/stored.py`.

A model is loaded on first use, and only its entry in the cache and its running calls keep it. So
when memory is short, the least recently used are unloaded, and no call loses its model.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from teletensor.spec.errors import ConflictError

from ...onnx.model import Model, ModelOptions
from ...onnx.stored import read_description, read_model
from ..memory.cache import Entry
from ..memory.quotas import HOST, Account, Quotas
from ..memory.reservation import Reservation
from .conversions import Conversions
from .data_folder import MODELS, SHARED, DataFolder, Identity, identity_of
from .loaded_model import LoadedModel
from .sharing import SharingFileStore
from .snapshots import snapshot
from .statistics import ModelStatistics
from .uploads import Upload, disk_errors

# It runs a function, with the arguments that follow, off the event loop.
RunBlocking = Callable[..., Awaitable[Any]]


def check_version(name: str, model: Model, wanted: str | None) -> None:
    if wanted not in (None, model.version):
        raise ConflictError(
            f"the model {name!r} has been replaced, and is now version {model.version}; "
            "open it again",
            "weights_changed",
        )


class ModelStore(SharingFileStore[Entry[LoadedModel]]):
    def __init__(self, folder: DataFolder, quotas: Quotas) -> None:
        super().__init__(folder, MODELS)
        self._quotas, self._conversions = quotas, Conversions(quotas)
        self._loading: dict[tuple[str, Identity | None], asyncio.Future[LoadedModel]] = {}
        # A loaded shared model counts against the server's memory, and against no owner's.
        self._shared_account = Account(SHARED, quotas.capacities)
        # By the calling owner and the name. There is one only for a model that exists.
        self._statistics: dict[tuple[str, str], ModelStatistics] = {}
        self.tidy_up()

    def exists(self, owner: str, name: str) -> bool:
        """As the owner's or as a shared model. It is quick, and takes any text as a name."""
        return self.has(owner, name) or self.has(SHARED, name)

    def if_loaded(self, owner: str, name: str) -> LoadedModel | None:
        """The owner's model of this name, or else the shared one. It is quick, and is a use."""
        entry = self._if_current_for(owner, name)
        return None if entry is None else entry.get()

    async def load(self, owner: str, name: str, run_blocking: RunBlocking) -> LoadedModel:
        """Calls that come together wait for one loading, and take no thread while they wait."""
        if loaded := self.if_loaded(owner, name):
            return loaded
        holder = self.holder(owner, name)
        path = self._path(holder, name)
        # A call that comes after a replacement must not get the version before it.
        try:
            key: tuple[str, Identity | None] = path, identity_of(path)
        except OSError:
            key = path, None
        if key not in self._loading:
            self._loading[key] = asyncio.ensure_future(run_blocking(self._load, holder, name))
            self._loading[key].add_done_callback(lambda _: self._loading.pop(key))
        return await asyncio.shield(self._loading[key])

    async def read(self, owner: str, name: str, run_blocking: RunBlocking) -> Model:
        """To describe the model; it may lack its nodes. This loads nothing, and is not a use."""
        entry = self._if_current_for(owner, name)
        model: Model
        if entry is not None and (loaded := entry.value):
            model = loaded.model
        else:
            model = await run_blocking(self._describe, self.holder(owner, name), name)
        return model

    def statistics(self, owner: str, name: str) -> ModelStatistics:
        """It is quick. They last until the model is deleted; a name without one keeps none."""
        if found := self._statistics.get((owner, name)):
            return found
        if not self.exists(owner, name):
            return ModelStatistics()
        return self._statistics.setdefault((owner, name), ModelStatistics())

    def all_statistics(self) -> dict[tuple[str, str], ModelStatistics]:
        """By the calling owner and the model's name. It is quick."""
        return self._statistics.copy()

    def delete(self, owner: str, name: str) -> None:
        super().delete(owner, name)
        self._statistics.pop((owner, name), None)
        if owner == SHARED:
            self._drop_statistics_of_removed()

    def tidy_up(self) -> None:
        super().tidy_up()
        self._drop_statistics_of_removed()

    async def convert(
        self,
        owner: str,
        name: str,
        source: Upload,
        target: Upload,
        options: ModelOptions,
        run_blocking: RunBlocking,
        check_wanted: Callable[[], None],
    ) -> LoadedModel:
        """Write a pushed file to `target` in the stored format, and load it, for `finish`."""
        others = await run_blocking(self._folder.others_bytes, MODELS, owner, name)
        room = max(self._folder.most_bytes(owner) - others, 0)
        await self._conversions.run(owner, source, target, options, room, check_wanted)
        loaded: LoadedModel = await run_blocking(self._load_upload, target)
        return loaded

    def finish(self, owner: str, name: str, target: Upload, loaded: LoadedModel) -> None:
        with disk_errors():
            identity = self._folder.place(MODELS, owner, name, target)
        self._remember(owner, name, identity, loaded)

    def _drop_statistics_of_removed(self) -> None:
        for key in self.all_statistics():
            if not self.exists(*key):
                self._statistics.pop(key, None)

    def _load_upload(self, target: Upload) -> LoadedModel:
        with disk_errors(), snapshot(target.completed()) as copy:
            return LoadedModel(read_model(copy), self._quotas.limits)

    def _load(self, owner: str, name: str) -> LoadedModel:
        identity, model = self._read(owner, name)
        loaded = LoadedModel(model, self._quotas.limits)
        self._remember(owner, name, identity, loaded)
        return loaded

    def _read(self, owner: str, name: str) -> tuple[Identity, Model]:
        with self._opened(owner, name) as (file, identity), snapshot(file) as copy:
            return identity, read_model(copy)

    def _describe(self, owner: str, name: str) -> Model:
        with self._opened(owner, name) as (file, _):
            return read_description(file)

    def _remember(self, owner: str, name: str, identity: Identity, loaded: LoadedModel) -> None:
        quotas, path = self._quotas, self._path(owner, name)
        account = self._shared_account if owner == SHARED else quotas.accounts[owner]
        # The earlier version makes way before any other model does.
        self._loaded.pop(path, None)
        with quotas.lock:
            budgets = quotas.cache_budgets(account, HOST)
            room_if_emptied = min(each.cache_room() + each.cached for each in budgets)
        # The system can reclaim mapped pages, so a model that is too large goes without them.
        for size in (loaded.own_bytes + loaded.mapped_bytes, loaded.own_bytes):
            if size <= room_if_emptied:
                if entry := Reservation(quotas, account).cache(loaded, size, HOST, evicts=True):
                    self._loaded[path] = identity, entry
                return
