"""Describe a capacity block in a plan and in its status."""

from collections.abc import Iterator, Mapping

from capkeeper.core.model import CloudObject, Error, Json, ResourceStatus
from capkeeper.core.model.api import BlockStatus, Cost, Holding, Hunt, State
from capkeeper.core.model.attrs import Block
from capkeeper.core.resources.block import offers
from capkeeper.core.resources.block.view import BlockView, dates, dollars, hourly
from capkeeper.core.resources.capacity.providers.base import where
from capkeeper.core.resources.limits import total
from capkeeper.core.spec.fields import format_time

_FINAL = "this cannot be undone"


def purchase(offer: CloudObject, extends: CloudObject | None) -> str:
    (starts, ends), fee = map(format_time, dates(offer)), Block.of(offer).fee or 0
    if extends:
        more = fee - (Block.of(extends).fee or 0)
        return f"extend {offer.title} to {ends} for {dollars(more)}, {dollars(fee)} in all; {_FINAL}"
    return f"buy {offer.held} x {where(offer)} from {starts} to {ends} for {dollars(fee)}; {_FINAL}"


def hunt(view: BlockView, found: Mapping[str, offers.Prospect]) -> str:
    assert view.memory.hunt_until
    reason = next(each.error.message for each in found.values() if each.error and not each.hopeless)
    return (
        f"hunt until {format_time(view.memory.hunt_until)}, and buy the first offer that fits for up to "
        f"{dollars(view.spec.max_total)}; {_FINAL} (for now, {reason})"
    )


def status(view: BlockView, base: ResourceStatus) -> ResourceStatus:
    memory, block = view.memory, view.block
    base.state, base.error = _state(view, base), base.error or memory.failure or _why_waiting(view)
    base.wanted = view.spec.count if view.wanted and not (block and view.phase(block) == "ended") else 0
    base.gave_up |= view.wanted and memory.failure is not None
    base.held, base.cost, base.warnings = 0, Cost(), list(_warnings(view))
    if view.seeking and memory.hunt_until:
        base.hunt = Hunt(until=memory.hunt_until, next_try=memory.next_try)
    if (step := view.purchase) and step.action == "create" and step.progress.outcome and not block:
        base.in_doubt = step.obj.held * view.weight(step.obj)
    if block is None:
        return base
    base.block = BlockStatus.of(block, view.phase(block))
    base.outputs = {"block_id": block.id}
    if reservation := Block.of(block).reservation:
        base.outputs |= {"reservation_name": reservation}
    if view.phase(block) == "active":
        weight, cost = view.weight(block), hourly(block)
        base.held, base.used = block.held * weight, block.used * weight
        base.cost = Cost(
            hourly=total([cost]), idle_hourly=total([cost and cost * (1 - block.used / block.held)])
        )
        place: Json = {"cloud": block.cloud, "region": block.region, "zone": block.zone, "size": block.size}
        counts: Json = {"held": block.held, "used": block.used, "weight": weight}
        base.holdings = [Holding(**place, **counts, id=block.id, ends=block.ends, cost=base.cost)]
    return base


def _state(view: BlockView, base: ResourceStatus) -> State:
    block = view.block
    if view.state.open or base.state in ("failed", "released") or view.ctx.forgetting:
        return base.state
    if not view.wanted:
        owed = block and view.phase(block) != "ended" and not view.cancellable(block)
        return "committed" if owed and not view.decision("release").steps else base.state
    if view.awaits_payment or (view.seeking and not view.memory.failure):
        return "working"
    return "short" if view.memory.failure else "ready"


def _why_waiting(view: BlockView) -> Error | None:
    searches = offers.wanted_searches(view) if view.seeking else {}
    errors = (
        view.memory.errors[key].about(offers.describe(search))
        for key, (_, search) in searches.items()
        if key in view.memory.errors
    )
    return next(errors, None)


def _warnings(view: BlockView) -> Iterator[str]:
    block, ctx, step = view.block, view.ctx, view.purchase
    if step and step.progress.outcome:
        yield f"the attempt to {step.summary.partition(';')[0]} is in doubt, and is being looked for"
    if len(owed := [obj.id for obj in view.blocks() if view.phase(obj) not in ("failed", "ended")]) > 1:
        yield f"{len(owed)} blocks carry its marks, and all are owed: {', '.join(owed)}"
    if block and view.paid and view.wanted and ctx.expires and ctx.expires < dates(block)[1]:
        yield "the stack expires before the block ends, which does not lower its fee"
    for source in view.spec.sources if view.wanted else []:
        unchecked = not source.sale.quotes_fees and (not block or view.source_of(block) is source)
        if unchecked and source.price is None and not block:
            yield f"{source.size} on {source.cloud} is never bought, since it has no 'price'"
        elif unchecked and block:
            yield f"{source.sale.title} quotes no fee, so the fee and its limits go by the source's 'price'"
