"""Skip simulated time in which every check, or pass of a hunt, would find what the last one did.

That is most of a long rehearsal. A real cloud can change at any moment, but a simulated one
changes only when its world file says so.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from capkeeper import breakdown
from capkeeper.core.model import ResourceStatus, StackStatus
from capkeeper.core.resources.capacity.hunt import LONGEST_PAUSE
from capkeeper.core.resources.capacity.schedule import next_change
from capkeeper.core.resources.capacity.spec import CapacitySpec
from capkeeper.core.state.manifest import Manifest

# Longer than the sandbox takes to show a change.
SETTLING = timedelta(minutes=5)


@dataclass(frozen=True)
class FastForward:
    manifest: Manifest
    world_changes: list[datetime]
    end: datetime

    def resume_at(self, status: StackStatus) -> datetime | None:
        """Return when to let the stack wake next, if it can sleep through some of its wake-ups."""
        resources = status.resources.values()
        if status.run or status.next_check is None or self._counting_idle(status):
            return None
        if status.state == "ready" or _between_searches(status):
            # The checks keep their rhythm, so that a change is noticed when it would have been.
            every = self.manifest.check_every
            checks = (min(self._events(status, SETTLING)) - status.next_check) // every
            time = status.next_check + checks * every
        elif any(map(_sold_out, resources)) and all(r.state == "ready" or _sold_out(r) for r in resources):
            # One pass comes before the event, so that the hunt's own pause decides when it is noticed.
            time = min(self._events(status, SETTLING + LONGEST_PAUSE)) - LONGEST_PAUSE
        else:
            return None
        return time if time > status.next_check else None

    def _counting_idle(self, status: StackStatus) -> bool:
        watched = (status.resources.get(name) for name, spec in self._capacities().items() if spec.idle)
        return any(each and each.held > each.used and not each.hunt for each in watched)

    def _events(self, status: StackStatus, time_to_notice: timedelta) -> Iterator[datetime]:
        schedules = (spec.schedule for spec in self._capacities().values() if spec.schedule)
        yield from filter(None, (next_change(schedule, status.as_of) for schedule in schedules))
        yield from (time for time in self.world_changes if time + time_to_notice > status.as_of)
        yield from (resource.hunt.until for resource in status.resources.values() if resource.hunt)
        for resource in filter(breakdown.is_block, status.resources.values()):
            if resource.hunt and resource.hunt.next_try:
                yield resource.hunt.next_try  # Such as the day on which the block goes on sale.
        # A date that has passed counts until the cloud has acted on it.
        yield from (b.ends if b.state == "active" else b.starts for b in breakdown.owed(status).values())
        # A resource that is ready tries again only to move back to a more preferred source.
        ready = (resource for resource in status.resources.values() if resource.state == "ready")
        yield from filter(None, (source.next_try for resource in ready for source in resource.sources))
        yield from filter(None, (status.expires, self.end))

    def _capacities(self) -> dict[str, CapacitySpec]:
        return {name: s for name, s in self.manifest.resources.items() if isinstance(s, CapacitySpec)}


def _between_searches(status: StackStatus) -> bool:
    """Say whether only blocks between two searches, and what waits for them, are not ready."""
    unready = [resource for resource in status.resources.values() if resource.state != "ready"]
    holders = list(filter(breakdown.holds_units, unready))
    hunting = all(breakdown.is_block(r) and r.hunt and r.hunt.next_try for r in holders)
    return bool(holders) and hunting and all(r.state == "working" and not r.doing for r in unready)


def _sold_out(resource: ResourceStatus) -> bool:
    """Say whether a hunt is between two passes, and every source that it waits for is sold out."""
    awaited = [source for source in resource.sources if source.next_try]
    refused = all(source.error and source.error.kind == "stockout" for source in awaited)
    return bool(resource.hunt and awaited and refused and not resource.doing)
