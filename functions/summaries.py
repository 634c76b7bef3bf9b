"""Summarise one stored stack, keeping only what the dashboard, the metrics and the filters need."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from capkeeper import breakdown
from capkeeper.breakdown import Dollars, Use
from capkeeper.core.model import Error, Payload, ResourceStatus, StackStatus
from capkeeper.core.model.api import BlockStatus, Hunt, IdleRelease, NextStep, State
from capkeeper.core.spec.fields import Duration
from capkeeper.core.stack.storage import Unreadable
from functions import hub


@dataclass(frozen=True, slots=True)
class ResourceSummary:
    name: str
    type: str
    state: State
    holds_units: bool
    """Whether the counts are of capacity. For any other type, they count its objects."""
    wanted: int
    held: int
    use: Use
    in_doubt: int
    hourly: Dollars
    idle_hourly: Dollars
    uncounted: bool
    """Whether a cloud bills for it outside `hourly`, as for a VM or a cluster."""
    places: tuple[tuple[str, str, str], ...]
    """The cloud, region and size of each source and reservation, or the zone of a block."""
    error: Error | None
    gave_up: bool
    next_try: datetime | None
    """When its sources are next asked for what is missing."""
    hunt: Hunt | None
    block: BlockStatus | None
    next_step: NextStep | None
    idle_release: IdleRelease | None

    @classmethod
    def of(cls, name: str, status: ResourceStatus) -> Self:
        hourly, idle_hourly = breakdown.hourly_costs(status)
        places = [(row.first.cloud, row.first.region, row.first.size) for row in breakdown.rows(status)]
        places += [(status.block.cloud, status.block.zone, status.block.size)] if status.block else []
        tries = [status.hunt.next_try if status.hunt else None, *(each.next_try for each in status.sources)]
        return cls(
            name=name,
            type=status.type,
            state=status.state,
            holds_units=breakdown.holds_units(status),
            wanted=status.wanted,
            held=status.held,
            use=breakdown.use_of(status),
            in_doubt=status.in_doubt,
            hourly=hourly,
            idle_hourly=idle_hourly,
            uncounted=breakdown.is_uncounted(status),
            places=tuple(dict.fromkeys(places)),
            error=status.error,
            gave_up=status.gave_up,
            next_try=min(filter(None, tries), default=None),
            hunt=status.hunt,
            block=status.block,
            next_step=status.next_step,
            idle_release=status.idle_release,
        )

    @property
    def unpriced(self) -> bool:
        return not (self.hourly.whole or self.uncounted)


@dataclass(frozen=True, slots=True)
class StackSummary:
    name: str
    state: State
    revision: int
    tags: Mapping[str, str]
    resources: tuple[ResourceSummary, ...]
    hourly: Dollars
    idle_hourly: Dollars
    committed: Dollars
    """The fees of the blocks that are bought and have not ended."""
    expires: datetime | None
    job_ttl: timedelta | None
    """The length of its lease, if a job such as `capkeeper run` keeps renewing that."""
    ending: bool
    """Whether it was destroyed or has expired. It may still hold something."""
    forgetting: bool
    """Whether it was ended by `forget`, which releases nothing."""
    refused: bool
    """Whether the plan of its latest revision failed."""
    over_budget: bool
    error: Error | None
    warnings: tuple[str, ...]
    as_of: datetime
    running: bool
    next_check: datetime | None

    @classmethod
    def of(cls, status: StackStatus, record: "_Record") -> Self:
        resources = tuple(ResourceSummary.of(*each) for each in status.resources.items())
        # A status that could not be described has no resources, and may well cost something.
        rest = Dollars(whole=bool(resources) or status.cost.hourly is not None)
        return cls(
            name=status.stack,
            state=status.state,
            revision=status.revision,
            tags=record.latest.manifest.tags,
            resources=resources,
            hourly=Dollars.total([rest, *(each.hourly for each in resources)]),
            idle_hourly=Dollars.total([rest, *(each.idle_hourly for each in resources)]),
            committed=Dollars.of(block.fee for block in breakdown.owed(status).values()),
            expires=status.expires,
            job_ttl=record.latest.manifest.ttl if record.holder else None,
            ending=record.latest.destroyed or bool(status.expires and status.expires <= status.as_of),
            forgetting=record.latest.forgets is not None,
            refused=record.refusal is not None,
            over_budget=status.over_budget,
            error=status.error,
            warnings=tuple(status.warnings),
            as_of=status.as_of,
            running=status.run is not None,
            next_check=status.next_check,
        )

    def has_tag(self, tag: str) -> bool:
        """Tell whether it has a tag, given as `KEY` or `KEY=VALUE`."""
        return any(tag in (key, f"{key}={value}") for key, value in self.tags.items())

    @property
    def uncounted(self) -> bool:
        return any(each.uncounted for each in self.resources)

    @property
    def unpriced(self) -> bool:
        return any(each.unpriced for each in self.resources) if self.resources else not self.hourly.whole


def open_stack(entity: hub.Entity) -> tuple[StackSummary, StackStatus] | None:
    """Return a stack's summary and its whole status, or None if it has none yet."""
    try:
        if not (stored := hub.stored_in(entity)):
            return None
    except Unreadable as error:
        status = error.status(entity.id.key, entity.last_modified)
        return StackSummary.of(status, _Record()), status
    status = StackStatus.model_validate_json(stored.status_json)
    return StackSummary.of(status, _Record.unpack(stored.record)), status


class _Manifest(Payload):
    tags: dict[str, str] = {}
    ttl: Duration | None = None


class _Revision(Payload):
    manifest: _Manifest = _Manifest()
    destroyed: bool = False
    forgets: str | None = None


class _Refusal(Payload):
    goal: _Revision = _Revision()


class _Record(Payload):
    """The few keys of a record that its status lacks. Opening all of it would take many times as long."""

    goal: _Revision | None = None
    proposal: _Revision | None = None
    refusal: _Refusal | None = None
    holder: str | None = None

    @property
    def latest(self) -> _Revision:
        """Return the revision that is accepted or being planned, or else the one that was refused."""
        return self.proposal or self.goal or (self.refusal or _Refusal()).goal
