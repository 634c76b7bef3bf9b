"""Say what a capacity block has bought, and what it still has to buy."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cached_property
from typing import Self

from capkeeper.core.model import READ_LAG, CloudObject, Error, Step, Value
from capkeeper.core.model.attrs import Block, BlockPhase
from capkeeper.core.resources import Resource
from capkeeper.core.resources.block.providers import BlockSource
from capkeeper.core.resources.block.spec import DAY, BlockSpec
from capkeeper.core.resources.capacity.providers.base import where
from capkeeper.core.spec.fields import format_time

CLAIMS_KEPT = 12
LONGEST_PAYMENT = timedelta(hours=13)
"""AWS gives up after 12 hours, and Google usually answers within a minute."""


class Memory(Value):
    since: datetime | None = None
    """When the resource was first applied."""
    revision: int = 0
    locked: bool = False
    """Whether the lock is this stack's, and no earlier owner's purchase can have gone unseen."""
    attempts: int = 0
    """How many purchases have been sent. Each has its own claim."""
    block: CloudObject | None = None
    """The block as it was last seen. While this is set, no other is bought."""
    extension: str | None = None
    """The offering of an extension that is not paid yet."""
    refusals: tuple[tuple[str, Error], ...] = ()
    """The zone and the error of each purchase that was refused since the last apply."""
    bought_at: datetime | None = None
    """When the block or its latest extension was bought, or first seen."""
    hold_until: datetime | None = None
    """Until when a purchase that this record does not know of could still appear."""
    hunt_since: datetime | None = None
    hunt_until: datetime | None = None
    hindered_since: datetime | None = None
    next_try: datetime | None = None
    errors: Mapping[str, Error] = {}
    """By search, why it gave nothing to buy."""
    failure: Error | None = None
    """Why nothing more is tried until the next apply."""
    cancelled: bool = False
    """Whether the hunt was cancelled since the last apply."""
    cancel_refused: bool = False
    """Whether the cloud has refused to cancel the block."""

    def give_up(self, failure: Error) -> Self:
        return self.but(failure=failure, hunt_until=None, next_try=None)


class BlockView(Resource[BlockSpec, Memory]):
    """Answers questions about a block, for its own decisions and for the resources that use it."""

    memory_class = Memory

    @cached_property
    def lock(self) -> CloudObject:
        """Return a free object with a fixed name. Of two hosts, only the one that creates it may buy."""
        return self.spec.sources[0].lock(self.ctx.stack, self.name)

    def claims(self) -> dict[int, list[CloudObject]]:
        """Return the claims of the latest attempts, and of the next few, which another host may have made."""
        attempts = range(max(self.memory.attempts - CLAIMS_KEPT, 0), self.memory.attempts + CLAIMS_KEPT)
        stack, sources = self.ctx.stack, self.spec.sources
        return {n: [c for source in sources if (c := source.claim(stack, self.name, n))] for n in attempts}

    def candidates(self) -> list[CloudObject]:
        """List the block that the next purchase would make in each zone."""
        stack, attempt, sources = self.ctx.stack, self.memory.attempts, self.spec.sources
        return [source.block(stack, self.name, zone, attempt) for source in sources for zone in source.zones]

    def blocks(self) -> list[CloudObject]:
        """List the blocks that the clouds show, those that were never paid included."""
        return [obj for obj in self.objects() if isinstance(obj.attrs, Block)]

    @property
    def block(self) -> CloudObject | None:
        """Return the block that was bought, even after its end."""
        known, bought_at = self.memory.block, self.memory.bought_at
        seen = next((obj for obj in self.blocks() if obj.state != "failed"), known)
        if seen and known and bought_at and self.ctx.started < bought_at + READ_LAG:
            # A reading that lags would leave the latest extension out of the dates and the fee.
            return known if Block.of(known).extensions.keys() - Block.of(seen).extensions.keys() else seen
        return seen

    def phase(self, block: CloudObject) -> BlockPhase:
        phase = Block.of(block).phase
        return "ended" if phase != "failed" and dates(block)[1] <= self.ctx.now else phase

    @property
    def paid(self) -> CloudObject | None:
        """Return the block if it is paid for and has not ended."""
        return block if (block := self.block) and self.phase(block) in ("scheduled", "active") else None

    @property
    def hunted(self) -> bool:
        """Tell whether the block is only a plan's stand-in for what a hunt may buy, which has no fee."""
        block = self.block
        return bool(self.ctx.rehearsing and block and block.written and Block.of(block).fee is None)

    @property
    def purchase(self) -> Step | None:
        return next((step for step in self.state.open if step.once), None)

    @property
    def owed(self) -> CloudObject | None:
        """Return the block with all of its fees, counting a purchase whose outcome is unknown as made."""
        return self.purchase.obj if self.purchase else self.block

    @property
    def lacks(self) -> timedelta:
        """Return how much of the duration is yet to be bought."""
        starts, ends = dates(block) if (block := self.block) else (self.ctx.now, self.ctx.now)
        return max(self.spec.duration - (ends - starts), timedelta(0))

    @property
    def awaits_payment(self) -> bool:
        return bool(self.memory.extension or (self.block and self.phase(self.block) == "pending"))

    @property
    def seeking(self) -> bool:
        """Tell whether the resource needs an offer, for a block or for an extension."""
        return self.wanted and bool(self.lacks) and not (self.purchase or self.awaits_payment or self.misfit)

    @property
    def misfit(self) -> str | None:
        """Say why the block that was bought cannot satisfy the manifest, even with an extension."""
        if (block := self.block) is None:
            return None
        spec, source, (starts, _) = self.spec, self.source_of(block), dates(block)
        latest = spec.starts_by or (spec.starts and spec.starts + DAY) or starts
        if source is None:
            return f"no source lists {where(block)} any more"
        if spec.machines(source) > block.held:
            return f"it has {block.held} machines, and {spec.machines(source)} are wanted"
        if not (spec.starts or starts) <= starts <= latest:
            return f"it starts at {format_time(starts)}"
        if self.lacks and self.phase(block) == "ended":
            return "it has ended"
        if self.lacks and source.sale.extension_notice is None:
            return f"{source.sale.title} cannot extend it"
        return None

    @property
    def overdue(self) -> bool:
        """Tell whether a payment or an approval has been pending for longer than any cloud takes."""
        unpaid = self.memory.extension or (self.block and Block.of(self.block).phase == "pending")
        return bool(unpaid) and self.ctx.now >= (self.memory.bought_at or self.ctx.now) + LONGEST_PAYMENT

    def cancellable(self, block: CloudObject) -> bool:
        free_until = Block.of(block).free_until or self.ctx.now
        return block.state == "ok" and self.ctx.now < free_until and not self.memory.cancel_refused

    def source_of(self, block: CloudObject) -> BlockSource | None:
        """Find the source that lists a block's place, size and platform."""
        for source in self.spec.sources if self.has_spec else []:
            like = source.block(self.ctx.stack, self.name, block.zone, 0)
            same_place = like.scope.without_role == block.scope.without_role and block.zone in source.zones
            if same_place and like.size == block.size and Block.of(like).platform == Block.of(block).platform:
                return source
        return None

    def weight(self, block: CloudObject) -> int:
        return source.weight if (source := self.source_of(block)) else 1

    def counterpart(self, step: Step) -> CloudObject | None:
        if not (step.once and step.action == "create"):
            return self.find(step.obj)
        return next((obj for obj in self.blocks() if Block.of(obj).claim == Block.of(step.obj).claim), None)


def dates(block: CloudObject) -> tuple[datetime, datetime]:
    assert block.terms.starts and block.terms.ends
    return block.terms.starts, block.terms.ends


def hourly(block: CloudObject) -> float | None:
    """Spread a block's fee over its hours."""
    (starts, ends), fee = dates(block), Block.of(block).fee
    return None if fee is None else fee / ((ends - starts) / timedelta(hours=1))


def dollars(amount: float) -> str:
    return f"${amount:,.2f}"
