"""The devices that this server has, and which of them is the default."""

import os
import re
from pathlib import Path

from teletensor.spec.errors import DeviceError
from teletensor.spec.placement import parse_device

from ..backends.protocol import Backend

# The same as in pyproject.toml, which cannot enforce it on a server that runs from a checkout.
OLDEST_NUMBA = (0, 68)


def default_cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "teletensor")


def numba_problem() -> str | None:
    """Why the CPU's kernels cannot be compiled, if that is so."""
    needs = "it needs Numba {}.{} or later".format(*OLDEST_NUMBA)
    try:
        import numba
    except Exception as error:
        return f"{needs}, which fails to import ({error})"
    if tuple(map(int, re.findall(r"\d+", numba.__version__))) < OLDEST_NUMBA:
        return f"{needs}, and {numba.__version__} is installed"
    return None


class Devices:
    def __init__(
        self,
        wanted: str,
        cache_dir: Path,
        threads: int | None = None,
        max_device_bytes: int | None = None,
        *,
        flushes_subnormals: bool = False,
    ) -> None:
        """`wanted` is auto, cpu, cuda or webgpu. With cpu, no GPU is touched."""
        # Importing a backend imports its compiler, which takes time.
        from ..backends.cuda import find_gpus

        uses_cuda = wanted in ("auto", "cuda")
        gpus, problems = find_gpus(cache_dir, max_device_bytes) if uses_cuda else ([], [])
        if wanted == "cuda" and not gpus:
            raise DeviceError(
                f"cannot use --device cuda: {'; '.join(problems)}. Or use --device cpu"
            )
        found: list[Backend] = [*gpus]
        self.warnings: list[str] = []
        if wanted == "webgpu":
            from ..backends.webgpu import open_webgpu

            found.append(adapter := open_webgpu(max_device_bytes))
            self.warnings += adapter.warnings()
        self.why_no_cpu = numba_problem()
        if self.why_no_cpu is None:
            from ..backends.cpu import CpuBackend

            found.append(CpuBackend(cache_dir, threads, flushes_subnormals))
        elif not found:
            raise DeviceError("; ".join([f"there is no cpu device: {self.why_no_cpu}", *problems]))
        self.backends = {each.device: each for each in found}
        self.default = found[0]
        chosen = [] if wanted == "auto" else ["chosen with --device"]
        self.reason = "; ".join(chosen + problems) or "it is the first GPU"
        self._why_no_more = problems if uses_cuda else [f"it was started with --device {wanted}"]

    @property
    def cpu(self) -> Backend:
        return self.find("cpu")

    def find(self, name: object) -> Backend:
        if name is None:
            return self.default
        backend = self.backends.get(device := parse_device(name))
        if backend is None:
            why = "".join(f": {each}" for each in self._why_no_more)
            if device == "webgpu":
                why = ": it was started without --device webgpu"
            if device == "cpu":
                why = f", and no cpu device: {self.why_no_cpu}"
            present = ", ".join(self.backends)
            raise DeviceError(f"device {name} is unavailable; the server has {present}{why}")
        return backend

    def fault(self) -> str | None:
        return next(filter(None, (backend.fault() for backend in self.backends.values())), None)

    def give_memory_back(self) -> None:
        for backend in self.backends.values():
            backend.give_memory_back()
