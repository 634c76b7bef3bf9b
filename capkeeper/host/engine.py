"""Decides what runs when. It never polls: a commit or one alarm for the next due row wakes it.

What is in flight is known only in memory, so a restart delivers it again.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial

from durabletask.internal import orchestrator_service_pb2 as pb

from capkeeper.host.activities import Intercept, run_activity
from capkeeper.host.app import App
from capkeeper.host.clock import Clock
from capkeeper.host.disorder import Order
from capkeeper.host.entities import EntityBatch
from capkeeper.host.errors import HostError
from capkeeper.host.hub import UNFINISHED, Hub
from capkeeper.host.mail import Mail
from capkeeper.host.orchestrations import Episode

# Replays run on the event loop, which must have its turn between them.
MAX_CONCURRENT_REPLAYS = 4
# Every episode replays the whole history, so results that arrive close together are worth waiting for.
GATHER_SECONDS = 0.2
# The event loop's clock stops while a laptop sleeps, so a long alarm would ring late.
MAX_ALARM_SECONDS = 60.0
STOP_GRACE_SECONDS = 5.0


class Engine:
    def __init__(
        self,
        app: App,
        hub: Hub,
        clock: Clock,
        skip_time: bool,
        intercept: Intercept | None,
        delivery: Order,
        background: Collection[str],
    ) -> None:
        self.mail = Mail(app, hub, clock, delivery)
        self.halted = asyncio.Event()
        self._app = app
        self._hub = hub
        self._clock = clock
        self._skip_time = skip_time
        self._intercept = intercept
        self._background = background
        self._loop = asyncio.get_running_loop()
        self._client = ""
        self._dispatching = False
        self._failure: Exception | None = None
        self._alarm: asyncio.Handle | None = None
        self._replays: dict[str, asyncio.Task[None]] = {}
        self._activities: dict[int, asyncio.Task[None]] = {}
        self._in_background: set[int] = set()
        self._last_activity_id = 0
        self._callers: dict[int, str] = {}
        self._gathering: dict[str, asyncio.TimerHandle] = {}
        self._triggers = 0
        self._waiters: dict[asyncio.Future[pb.OrchestrationState | None], str] = {}
        self._idle = asyncio.Event()
        self._worked = asyncio.Event()

    def start(self, client: str) -> None:
        """Begin work; `client` configures the durable client of activities that have one."""
        self._client = client
        self._dispatching = True
        self.wake()

    async def stop(self) -> None:
        """Start nothing more, and give what is in flight a moment to be recorded."""
        self._dispatching = False
        if tasks := [*self._replays.values(), *self._activities.values()]:
            await asyncio.wait(tasks, timeout=STOP_GRACE_SECONDS)
        self.halt(HostError("The host has stopped."))
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def halt(self, failure: Exception) -> None:
        """Stop dead: record nothing more, and pass the first failure to everyone who waits."""
        self._failure = self._failure or failure
        self._dispatching = False
        self._hub.seal()
        self._cancel_alarm()
        self._idle.set()
        self.halted.set()
        for waiter in list(self._waiters):
            self._release(waiter, None)

    def raise_if_halted(self) -> None:
        if self._failure:
            raise self._failure

    def wake(self) -> None:
        """Look for work soon. Many wakes in one turn of the loop make one look."""
        if self._dispatching:
            self._idle.clear()
            self._cancel_alarm()
            self._alarm = self._loop.call_soon(self._dispatch)

    async def settle(self) -> None:
        self.wake()
        while not self._idle.is_set():
            await self._idle.wait()
        self.raise_if_halted()

    async def settle_after_work(self) -> None:
        self._worked.clear()
        await self._worked.wait()
        await self.settle()

    async def drain(self) -> None:
        await self.settle()
        while self._activities:
            await asyncio.wait(self._activities.values())
            await self.settle()

    def jump(self, to: datetime) -> None:
        self.raise_if_halted()
        self._hub.move_clock(to)
        self.wake()

    @contextmanager
    def running_trigger(self) -> Iterator[None]:
        """Time is not skipped under a trigger that is busy, rather than waiting."""
        self.raise_if_halted()
        self._triggers += 1
        try:
            yield
        finally:
            self._triggers -= 1
            self.wake()
            self.raise_if_halted()

    async def wait_for_completion(self, instance_id: str) -> pb.OrchestrationState:
        """As on Azure, this also waits for an instance that does not exist yet."""
        self._hub.check_not_sealed()
        state = self._finished(instance_id)
        if state is None:
            waiter = self._loop.create_future()
            self._waiters[waiter] = instance_id
            self.wake()
            try:
                state = await waiter
            finally:
                self._waiters.pop(waiter, None)
        if state is None:
            raise HostError("The host has stopped.")
        return state

    def _dispatch(self) -> None:
        self._alarm = None
        if not self._dispatching:
            return
        try:
            now = self._clock.now()
            self._start_activities()
            self._start_replays(now)
            gathering = any(map(self._is_pending, self._gathering.values()))
            busy = self._replays or gathering or self._activities.keys() - self._in_background
            due = self._hub.next_due(after=now)
            if due and not busy and self._may_skip():
                self.jump(due)
                return
            if due and not self._clock.frozen and not self._alarm:
                delay = min((due - now).total_seconds(), MAX_ALARM_SECONDS)
                self._alarm = self._loop.call_later(delay, self.wake)
            if not busy:
                self._idle.set()
        except Exception as error:
            self.halt(error)

    def _start_activities(self) -> None:
        room = self._app.settings.max_concurrent_activities - len(self._activities)
        for activity in self._hub.activities(self._last_activity_id, room):
            self._last_activity_id = activity.id
            work = partial(run_activity, activity, self._app, self._hub, self._client, self._intercept)
            self._callers[activity.id] = activity.caller.instance_id
            if activity.event.taskScheduled.name in self._background:
                self._in_background.add(activity.id)
            self._launch(self._activities, activity.id, work)
        self._in_background &= self._activities.keys()
        self._callers = {id: self._callers[id] for id in self._activities}

    def _start_replays(self, now: datetime) -> None:
        if len(self._replays) == MAX_CONCURRENT_REPLAYS:
            return
        for target in self._hub.due_targets(now, MAX_CONCURRENT_REPLAYS + len(self._gathering) + 1):
            free = target not in self._replays and len(self._replays) < MAX_CONCURRENT_REPLAYS
            if free and not self._still_gathering(target, now):
                self._launch(self._replays, target, partial(self._replay, target))

    def _expects_more(self, target: str, now: datetime) -> bool:
        """Whether more of its activities are running, or its children are at work or about to be."""
        child = f"{target}:"  # The SDK begins a child's id with its parent's.
        if any(caller == target or caller.startswith(child) for caller in self._callers.values()):
            return True
        return self._hub.any_due(child, now + timedelta(seconds=0 if self._clock.frozen else GATHER_SECONDS))

    def _still_gathering(self, target: str, now: datetime) -> bool:
        """Whether more results are near, and its first has not waited long."""
        if self._expects_more(target, now):
            if target not in self._gathering:
                self._gathering[target] = self._loop.call_later(GATHER_SECONDS, self.wake)
                self.wake()  # It may have been hiding others that are due.
            if self._is_pending(self._gathering[target]):
                return True
        if timer := self._gathering.pop(target, None):
            timer.cancel()
        return False

    def _is_pending(self, timer: asyncio.TimerHandle) -> bool:
        return timer.when() > self._loop.time() + 0.001  # The loop may run a timer a moment early.

    async def _replay(self, target: str) -> None:
        if target.startswith("@"):
            await EntityBatch(target, self._app, self._hub, self.mail).run()
            return
        await Episode(target, self._app, self._hub, self.mail, self._clock).run()
        waiters = [waiter for waiter, instance_id in self._waiters.items() if instance_id == target]
        if waiters and (state := self._finished(target)):
            for waiter in waiters:
                self._release(waiter, state)

    def _launch[K](
        self, running: dict[K, asyncio.Task[None]], key: K, work: Callable[[], Awaitable[None]]
    ) -> None:
        async def supervise() -> None:
            try:
                await work()
            except Exception as error:
                self.halt(error)
            finally:
                del running[key]
                self._worked.set()
                self.wake()

        running[key] = self._loop.create_task(supervise())

    def _may_skip(self) -> bool:
        return (
            self._skip_time
            and len(self._waiters) >= self._triggers
            and any(self._hub.current_execution(instance_id) for instance_id in self._waiters.values())
        )

    def _finished(self, instance_id: str) -> pb.OrchestrationState | None:
        state = self._hub.instance(instance_id)
        return state if state and state.orchestrationStatus not in UNFINISHED else None

    def _release(
        self, waiter: asyncio.Future[pb.OrchestrationState | None], state: pb.OrchestrationState | None
    ) -> None:
        del self._waiters[waiter]
        if not waiter.done():
            waiter.set_result(state)

    def _cancel_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
