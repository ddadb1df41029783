"""Taking turns to convert pushed models. Each conversion is a process that may use much memory."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ...onnx.conversion import ConversionLimits, convert_upload
from ...onnx.model import ModelOptions
from ..memory.quotas import Quotas
from .uploads import Upload, disk_errors

_MOST_AT_ONCE = 2
# Its interpreter and libraries count against a process's limit too.
_LEAST_MEMORY_BYTES = 512 * 2**20


class Conversions:
    def __init__(self, quotas: Quotas) -> None:
        self._quotas = quotas
        # They only wait for the processes. On the disk's threads, that would hold up loading.
        self._threads = ThreadPoolExecutor(_MOST_AT_ONCE, "teletensor-converter")
        self._shares: dict[tuple[str, int], asyncio.Semaphore] = {}

    async def run(
        self,
        owner: str,
        source: Upload,
        target: Upload,
        options: ModelOptions,
        most_bytes: int,
        check_wanted: Callable[[], None],
    ) -> None:
        """Write `source` to `target` in the stored format. `check_wanted` may raise to stop it."""
        limits = ConversionLimits(
            most_bytes=most_bytes,
            most_nodes=self._quotas.limits.max_model_nodes,
            memory_bytes=max(self._quotas.host.limit, _LEAST_MEMORY_BYTES),
            seconds=self._quotas.limits.max_convert_seconds,
        )

        def convert() -> None:
            check_wanted()
            with disk_errors():
                source.file.flush()
                convert_upload(source.path, target.file, source.sha256.hexdigest(), options, limits)

        # With several owners, no one of them takes every thread. Reloading the keys may add some.
        share = _MOST_AT_ONCE if len(self._quotas.accounts) == 1 else _MOST_AT_ONCE - 1
        async with self._shares.setdefault((owner, share), asyncio.Semaphore(share)):
            await asyncio.get_running_loop().run_in_executor(self._threads, convert)
