"""What all requests share."""

from dataclasses import dataclass, field

from ..engine import Engine
from ..engine.memory.quotas import Quotas
from ..engine.references import Stores
from ..engine.scheduling.executor import Executor
from ..engine.stores.session_registry import Sessions


@dataclass(slots=True)
class Service:
    engine: Engine
    quotas: Quotas
    sessions: Sessions
    stores: Stores
    # How long running work may show no progress before the server counts as stuck.
    stuck_seconds: float
    executor: Executor = field(default_factory=Executor)
    has_keys: bool = False
    is_warm: bool = False
    is_stopping: bool = False
    # Requests that have been let in and not yet answered, health checks left out.
    in_flight: int = 0

    def why_not_live(self) -> str | None:
        """Only a restart helps against these."""
        if (seconds := self.executor.stalled_seconds()) > self.stuck_seconds:
            return f"the executor is stuck: no progress for {seconds:.0f} s (--stuck-seconds)"
        return self.engine.devices.fault()

    def why_not_ready(self) -> str | None:
        if self.is_stopping:
            return "the server is stopping"
        return self.why_not_live() or (None if self.is_warm else "the kernels are being compiled")
