"""Wrap the parts of the durable runtime that every orchestrator needs."""

import logging
from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from durabletask import task
from durabletask.entities import EntityInstanceId
from durabletask.task import OrchestrationContext as Context

from activities import logs
from capkeeper.core.model import Error
from capkeeper.core.model.searches import SearchProgress

__all__ = ["Context"]

type Flow[T] = Generator[task.Task[Any], Any, T]


def entity_of(stack: str) -> EntityInstanceId:
    return EntityInstanceId("stack", stack)


def now(context: Context) -> datetime:
    return context.current_utc_datetime.replace(tzinfo=UTC)


def sleep_until(context: Context, time: datetime | None) -> Flow[datetime]:
    """Return the time afterwards. A timer may fire a moment early by another machine's clock."""
    if time and time > now(context):
        yield context.create_timer(time.replace(tzinfo=None))
    return max(now(context), time) if time else now(context)


def gather(tasks: Sequence[task.Task[Any]]) -> Flow[list[Any]]:
    """Return each activity's result, or None where the platform lost it, as it does on a time-out."""
    if waiting := [each for each in tasks if not each.is_complete]:
        with suppress(task.TaskFailedError):
            yield task.when_all(waiting)
    return [None if each.is_failed else each.get_result() for each in tasks]


class Background:
    """Runs a flow beside the orchestrator's main one, which must call `resume` when `task` is complete."""

    def __init__(self, flow: Flow[None]) -> None:
        self._flow = flow
        self.task: task.Task[Any] | None = next(flow, None)
        """What it waits for, or None once it has ended."""

    def resume(self) -> None:
        try:
            while self.task and self.task.is_complete:
                failed = self.task.is_failed
                self.task = (
                    self._flow.throw(self.task.get_exception())
                    if failed
                    else self._flow.send(self.task.get_result())
                )
        except StopIteration:
            self.task = None


def any_of(tasks: Iterable[task.Task[Any] | None]) -> Flow[None]:
    """Wait until one of the tasks is complete."""
    waiting = [each for each in tasks if each]
    if waiting and not any(each.is_complete for each in waiting):
        yield task.when_any(waiting)


def together(flows: Iterable[Flow[None]]) -> Flow[None]:
    """Run flows side by side until all have ended."""
    running = [Background(flow) for flow in flows]
    while running := [each for each in running if each.task]:
        yield from any_of(each.task for each in running)
        for each in running:
            each.resume()


class Progress:
    """Reports how many of a search's reads are done, in the orchestration's custom status."""

    def __init__(self, context: Context) -> None:
        self._context, self._counts = context, SearchProgress()

    def add(self, reads: int) -> None:
        self._counts.total += reads
        self._context.set_custom_status(self._counts.model_dump())

    def finish(self, reads: int) -> None:
        self._counts.done += reads
        self._context.set_custom_status(self._counts.model_dump())


def interruption() -> Error:
    return Error(kind="transient", code="Interrupted", message="the activity did not finish")


def log(context: Context, event: str, level: int = logging.INFO, /, **fields: object) -> None:
    """Log an event once, and stay silent when the history is replayed."""
    if not context.is_replaying:
        logs.log(event, level, **fields)
