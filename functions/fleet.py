"""Keep a summary of every stack, for whatever shows or filters the whole fleet. No cloud is called.

Each process has its own. A read lists the stacks that were stored lately, and opens only those that have
changed.
"""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from functions import hub
from functions.summaries import StackSummary, open_stack

OVERLAP = timedelta(seconds=30)
"""Workers' clocks differ, so a write can bear an earlier time than one that has been seen."""
WHOLE_LISTING_SECONDS = 60
"""All stacks are listed this often, in case one was purged or a clock is further behind."""


async def read(client: hub.Client) -> list[StackSummary]:
    """Return a summary of every stack, released and unreadable ones included, by name."""
    return await _cache(client.taskHubName).refresh(client)


async def now(client: hub.Client, stacks: Iterable[StackSummary]) -> datetime:
    """Return the task hub's time. It is asked only once, so that an open dashboard stores nothing."""
    cache = _cache(client.taskHubName)
    if cache.clock_offset is None:
        # Its start is enough. Waiting for its end would hang just when the workers are in trouble.
        started = await client.get_orchestration_state(await client.schedule_new_orchestration("clock"))
        assert started
        cache.clock_offset = started.created_at.replace(tzinfo=UTC) - datetime.now(UTC)
    return max([datetime.now(UTC) + cache.clock_offset, *(stack.as_of for stack in stacks)])


@dataclass
class _Cache:
    summaries: dict[str, StackSummary | None] = field(default_factory=dict)
    stored_at: dict[str, datetime] = field(default_factory=dict)
    listed: dict[str, datetime] = field(default_factory=dict)
    whole_listing_due: float = 0
    clock_offset: timedelta | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Keeps requests that arrive together from each opening every stack."""

    async def refresh(self, client: hub.Client) -> list[StackSummary]:
        async with self.lock:
            listed = await self._list(client)
            names, latest = sorted(listed), max(listed.values(), default=None)
            changed = [name for name in names if self.stored_at.get(name) != listed[name]]
            async for entity in hub.some(client, changed, names):
                name, opened = entity.id.key, open_stack(entity)
                self.summaries[name] = opened[0] if opened else None
                # Until the hub's clock has moved on, another write could bear the same time.
                if listed[name] != latest:
                    self.stored_at[name] = listed[name]
            return [summary for name in names if (summary := self.summaries.get(name))]

    async def _list(self, client: hub.Client) -> dict[str, datetime]:
        if self.listed and time.monotonic() < self.whole_listing_due:
            self.listed |= await hub.listing(client, since=max(self.listed.values()) - OVERLAP)
        else:
            self.listed = await hub.listing(client)
            self.whole_listing_due = time.monotonic() + WHOLE_LISTING_SECONDS
        return self.listed


@lru_cache(maxsize=1)
def _cache(task_hub: str) -> _Cache:
    return _Cache()
