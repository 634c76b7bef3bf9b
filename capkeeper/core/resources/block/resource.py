"""Decide what a capacity block does next: lock, buy, extend, and cancel what can be cancelled."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from capkeeper.core.model import CloudObject, Error, ResourceStatus, Step, change, create, delete
from capkeeper.core.model.attrs import Block
from capkeeper.core.model.objects import Terms
from capkeeper.core.model.reads import Search
from capkeeper.core.resources import Decision, Event, Health, Idle, Phase, Refused, Started, Timeline
from capkeeper.core.resources.block import history, hunt, offers, report
from capkeeper.core.resources.block.view import BlockView, Memory, dates, hourly
from capkeeper.core.resources.limits import Limits
from capkeeper.core.spec.fields import format_duration

SHORTEST_POLL = timedelta(seconds=2)
LONGEST_POLL = timedelta(minutes=5)
_OVERDUE = Error(
    kind="conflict",
    code="PaymentOverdue",
    message="the cloud has not accepted or declined the purchase; it may be owed, so no other is made",
)


class CapacityBlock(BlockView):
    rank = 1
    # A cloud that is down must not keep the block from being bought on another.
    independent_objects = True

    def desired(self) -> list[CloudObject]:
        return [
            self.lock,
            *(claim for claims in self.claims().values() for claim in claims),
            *self.candidates(),
        ]

    def searches(self) -> dict[str, Search]:
        due = hunt.search_due(self) or (self.seeking and "apply" in self.ctx.reasons)
        wanted = offers.wanted_searches(self) if due else {}
        return {
            key: search
            for key, (source, search) in wanted.items()
            if not offers.off_sale(self, source, search)
        }

    def decide(self, phase: Phase) -> Decision[Memory]:
        if phase == "acquire":
            return Decision(self._acquire())
        return Decision(list(self._release()) if phase == "release" else [])

    def _acquire(self) -> list[Step]:
        if why := self.misfit:
            advice = "undo the edit, or give a second block a resource of its own"
            raise Refused("NeedsAnotherBlock", f"the block that was bought does not fit: {why}; {advice}")
        if self.seeking and not self.memory.failure and not self.find(self.lock):
            summary = f"create {self.lock.title}, so that no other host can buy this block too"
            return [create(self.lock, summary)]
        may_buy = (self.memory.locked or self.ctx.rehearsing) and not hunt.held_back(self)
        return self._buy() if may_buy and hunt.search_due(self) else []

    def _buy(self) -> list[Step]:
        block, found = self.block, offers.prospects(self)
        offer = offers.best(self, found)
        if offer and block:
            return [change("extend", block, offer, report.purchase(offer, block), once=True)]
        if offer:
            return [create(offer, report.purchase(offer, None), once=True)]
        # A plan shows the purchase that a hunt may make, so that what uses the block is checked before it.
        hunts = self.ctx.rehearsing and not block and any(hunt.times(self, found))
        return [self._future_purchase(found)] if hunts else []

    def _future_purchase(self, found: Mapping[str, offers.Prospect]) -> Step:
        wanted = offers.wanted_searches(self)
        search = next(search for key, (_, search) in wanted.items() if not found[key].hopeless)
        terms = Terms(starts=search.earliest, ends=search.earliest + search.length)
        block = search.like.but(terms=terms).with_attrs(Block(phase="scheduled"))
        return create(block, report.hunt(self, found), once=True)

    def _release(self) -> Iterator[Step]:
        for block in self.blocks():
            if self._deletable(block):
                yield delete(block, f"delete the record of {block.title}")
            elif not self.wanted and self.cancellable(block):
                cancelled = block.but(state="failed", held=0).with_attrs(Block(phase="failed"))
                yield change("cancel", block, cancelled, f"cancel {block.title}, which is still free")
        named = {obj.key for obj in self.desired()} if self.wanted else set()
        for obj in [] if self.purchase else self.objects():
            if obj.key not in named and not isinstance(obj.attrs, Block):
                yield delete(obj)

    def _deletable(self, block: CloudObject) -> bool:
        """Tell whether a block is over and the cloud keeps its record until it is deleted."""
        # While the resource is wanted, the record of one that has ended shows a new hub not to buy another.
        over = block.state == "failed" or (self.phase(block) == "ended" and not self.wanted)
        return Block.of(block).lingers and over

    def update(self, event: Event) -> Decision[Memory]:
        if isinstance(event, Started):
            return Decision(memory=history.started(self) if self.wanted else history.follow(self))
        if isinstance(event, Idle):
            return Decision(memory=hunt.at_rest(self))
        step, error = event.step, event.error
        if step.once and self.has_spec:
            return Decision(memory=history.after_purchase(self, step, error), failures={})
        if step.action == "cancel" and error and not error.fault:
            return Decision(memory=self.memory.but(cancel_refused=True), failures={})
        if step.action == "create" and not error:  # The lock is all that is created besides a block.
            return Decision(memory=self.memory.but(locked=True))
        if step.action == "create" and error and not error.retryable:
            return Decision(memory=self.memory.give_up(step.failure(error)))
        return Decision(memory=history.follow(self))

    def health(self) -> Health:
        owed, ended = self.owed, self.owed is not None and self.phase(self.owed) == "ended"
        error = next(iter(self.state.failures.values()), None) or self.ctx.read_error(self.objects())
        if self.wanted and self.overdue:
            error = error or _OVERDUE
        live = (
            obj
            for obj in self.blocks()
            if Block.of(obj).lingers or self.phase(obj) not in ("failed", "ended")
        )
        return Health(
            error=error or (self.memory.failure if self.wanted and not self.block else None),
            remains=any(live) or len(self.blocks()) < len(self.objects()),
            usable=self.paid is not None or ended,
            hourly=hourly(owed) if owed and not ended else 0,
            due=min(self._times(), default=None),
        )

    def _times(self) -> Iterator[datetime]:
        """Yield when to search again, and when the cloud is next expected to change the block."""
        memory, now = self.memory, self.ctx.now
        if self.seeking and not memory.failure and not self.state.open:
            yield memory.next_try or now + SHORTEST_POLL
        if memory.hold_until and memory.hold_until > now and not self.block:
            yield memory.hold_until
        for block in (obj for obj in self.blocks() if self.phase(obj) not in ("failed", "ended")):
            starts, ends = dates(block)
            expected = ends if Block.of(block).phase == "active" else starts
            if self.awaits_payment and not self.overdue:
                expected = min(memory.bought_at or now, now)
            # What is late is looked at less often the later it is.
            pause = min(max((now - expected) / 5, SHORTEST_POLL), LONGEST_POLL)
            yield expected if expected > now else now + pause

    def timeline(self, until: datetime, limits: Limits) -> Timeline:
        if (block := self.owed) is None or self.phase(block) == "ended":
            return super().timeline(until, limits)
        units = block.held * self.weight(block)
        return Timeline.prepaid(self.ctx.now, *dates(block), units, Block.of(block).fee)

    def cost(self, block: CloudObject, machines: int, /) -> float | None:
        return hourly(block)

    def last_date(self) -> datetime | None:
        return self.owed.terms.ends if self.owed else None

    def status(self, base: ResourceStatus) -> ResourceStatus:
        return report.status(self, base)

    def review(self, *, only_releases: bool) -> tuple[Error | None, list[str]]:
        later = f"{format_duration(self.lacks)} more will be bought in a later extension, within 'max_total'"
        return self.memory.failure, [later] if self.block and self.lacks and not self.memory.failure else []
