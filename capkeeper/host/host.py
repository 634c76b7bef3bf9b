"""The host as its callers see it: open it, invoke triggers, move time, look inside."""

import json
import logging
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import AsyncExitStack
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Self

from durabletask.entities import EntityInstanceId
from durabletask.internal import orchestrator_service_pb2 as pb

from capkeeper.host.activities import Intercept
from capkeeper.host.app import Function, load_app
from capkeeper.host.clock import Clock
from capkeeper.host.disorder import Disorder, Order
from capkeeper.host.engine import Engine
from capkeeper.host.errors import FunctionFailed, HostError
from capkeeper.host.hub import Hub
from capkeeper.host.limits import is_newer
from capkeeper.host.protos import TypedData
from capkeeper.host.responses import Response
from capkeeper.host.settings import resolve_setting
from capkeeper.host.sidecar import Sidecar
from capkeeper.host.web import Request, Web

log = logging.getLogger(__name__)


class InstanceSummary(NamedTuple):
    id: str
    name: str
    status: str  # PENDING, RUNNING, COMPLETED, FAILED or TERMINATED
    events: int


class Host:
    """Runs the function app in `app_folder` on the task hub in the file `hub` (None: in memory).

    `start` freezes the clock at that time, so that only skips move it. `skip_time` jumps over
    waits while a trigger is waiting for an orchestration. `intercept` wraps every activity.
    `disorder_seed` makes messages to entities come late, twice and out of order. `background` names
    activities that neither `settle` nor a skip waits for.
    """

    def __init__(
        self,
        app_folder: Path,
        hub: Path | None,
        *,
        start: datetime | None = None,
        skip_time: bool = False,
        intercept: Intercept | None = None,
        disorder_seed: int | None = None,
        background: Collection[str] = (),
    ) -> None:
        self._app_folder = app_folder
        self._hub_path = hub
        self._clock = Clock(start)
        self._skip_time = skip_time
        self._intercept = intercept
        self._disorder_seed = disorder_seed
        self._background = background
        self._cleanup = AsyncExitStack()

    async def open(self) -> None:
        self.app = await load_app(self._app_folder)
        self.web = Web(self.app, self._invoke)
        async with AsyncExitStack() as cleanup:
            # Simulated time means a simulated world, which is not worth a disk flush per commit.
            simulated = self._clock.frozen or self._skip_time
            self._hub = Hub(self._hub_path, self._clock, survive_power_loss=not simulated)
            cleanup.callback(self._hub.close)
            self._check_versions()
            delivery = Order() if self._disorder_seed is None else Disorder(self._disorder_seed, self.now())
            self._engine = Engine(
                self.app, self._hub, self._clock, self._skip_time, self._intercept, delivery, self._background
            )
            sidecar = Sidecar(self._engine, self._hub)
            self._client = await sidecar.start(self.app.settings.max_grpc_message_bytes)
            cleanup.push_async_callback(sidecar.stop)
            self._engine.start(self._client)
            cleanup.push_async_callback(self._engine.stop)
            self._cleanup = cleanup.pop_all()

    async def close(self) -> None:
        """Let go of the hub. Unfinished work goes on when it is next opened."""
        await self._cleanup.aclose()

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def run_until_halted(self) -> None:
        """Never returns: raises what stopped the host, such as a full disk."""
        await self._engine.halted.wait()
        self._engine.raise_if_halted()

    def _check_versions(self) -> None:
        current = self.app.settings.default_version
        for version in self._hub.versions_in_use():
            if is_newer(version, than=current):
                raise HostError(
                    f"The task hub {self._hub_path} has unfinished work of version {version}, and this app "
                    f"is version {current or 'none'}. Upgrade to finish it; it has not been changed."
                )

    # Triggers

    async def http(
        self, method: str, target: str, headers: Mapping[str, str] = {}, body: bytes = b""
    ) -> Response:
        """Answer a request for `target`, a path and query, with no socket and no key."""

        async def chunks() -> AsyncIterator[bytes]:
            yield body

        self._engine.raise_if_halted()
        return await self.web.answer(Request(method, target, headers, chunks()), keys=None)

    async def fire_timer(self, function_name: str) -> None:
        function = self.app.find("timerTrigger", function_name)
        if not function:
            raise LookupError(f"The app has no timer function named {function_name!r}.")
        await self._invoke(function, TypedData(json=json.dumps({"IsPastDue": False})))

    async def deliver(self, queue_name: str, text: str, dequeue_count: int = 1, message_id: str = "") -> None:
        metadata = {
            "Id": TypedData(string=message_id or str(uuid.uuid4())),
            "DequeueCount": TypedData(json=str(dequeue_count)),
        }
        for function in self.app.triggered_by("queueTrigger"):
            if resolve_setting(function.trigger["queueName"]) == queue_name:
                await self._invoke(function, TypedData(string=text), metadata)
                return
        raise LookupError(f"The app has no function for the queue {queue_name!r}.")

    async def _invoke(
        self, function: Function, data: TypedData, metadata: Mapping[str, TypedData] = {}
    ) -> Any:
        try:
            with self._engine.running_trigger():
                return await function.invoke(data, self._client, metadata)
        except FunctionFailed as failure:
            log.error("The function %s failed: %s", function.name, failure.trace.rstrip())
            raise

    # Time

    def now(self) -> datetime:
        """The time in UTC. Any thread may ask."""
        return self._clock.now()

    def next_due(self) -> datetime | None:
        return self._hub.next_due()

    def jump(self, to: datetime) -> None:
        """Move the clock forward without running anything, as if the host had been down."""
        self._engine.jump(to)

    async def settle(self) -> None:
        """Return when no orchestration, entity or activity is running or due."""
        await self._engine.settle()

    async def settle_after_work(self) -> None:
        """Wait until some orchestration, entity or activity has run, and then settle."""
        await self._engine.settle_after_work()

    async def drain(self) -> None:
        """Settle, and wait for the `background` activities too."""
        await self._engine.drain()

    async def skip(self) -> bool:
        """Run what is due next, however far off; False if nothing is."""
        await self.settle()
        due = self.next_due()
        if due is None:
            return False
        self.jump(due)
        await self.settle()
        return True

    async def advance(self, until: datetime, each: Callable[[], Awaitable[None]] | None = None) -> None:
        """Live through the time up to `until`, awaiting `each` whenever the host has settled."""
        while True:
            await self.settle()
            if each:
                await each()
                await self.settle()  # it may have started something
            if self.now() >= until:
                return
            self.jump(min(self.next_due() or until, until))

    # Inspection

    def history(self, instance_id: str) -> list[pb.HistoryEvent]:
        return self._hub.history(instance_id)

    def instances(self) -> list[InstanceSummary]:
        return [
            InstanceSummary(
                state.instanceId,
                state.name,
                pb.OrchestrationStatus.Name(state.orchestrationStatus).removeprefix("ORCHESTRATION_STATUS_"),
                len(self.history(state.instanceId)),
            )
            for state in self._hub.instances()
        ]

    def entity_state(self, entity_id: EntityInstanceId | str) -> str | None:
        entity = self._hub.entity(str(entity_id))
        return entity.state if entity else None
