"""Decide what to search for, and judge the offers against the manifest and the limits on money."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from capkeeper.core.model import CloudObject, Error
from capkeeper.core.model.attrs import Block
from capkeeper.core.model.objects import Terms
from capkeeper.core.model.reads import Matches, Search
from capkeeper.core.resources.block.providers import BlockSource
from capkeeper.core.resources.block.spec import DAY
from capkeeper.core.resources.block.view import BlockView, dates, dollars, hourly
from capkeeper.core.resources.limits import total
from capkeeper.core.spec.fields import format_duration, format_time

CENT = 0.01
"""The least that a fee counts as, so that a limit of 0 allows nothing."""
TIME_TO_BUY = timedelta(minutes=3)
"""Added to the least notice, so that the soonest start is still on sale when the purchase is sent."""
MOST_REFUSALS = 10
"""Since the last apply. Each refused purchase leaves a claim in the cloud, until the resource is released."""


class Prospect(NamedTuple):
    """What one source has in one region: an offer that may be bought, or why there is none."""

    offer: CloudObject | None = None
    error: Error | None = None
    hopeless: bool = False
    """Whether waiting cannot help."""
    opens: datetime | None = None
    """When the cloud begins to sell what is wanted."""


def _hopeless(code: str, message: str) -> Prospect:
    return Prospect(error=Error(kind="invalid", code=code, message=message), hopeless=True)


def wanted_searches(view: BlockView) -> dict[str, tuple[BlockSource, Search]]:
    """Return a search for each source and region, or the one search for an extension."""
    if (block := view.block) is None:
        return dict(_block_searches(view))
    if (source := view.source_of(block)) is None:
        return {}
    # An extension comes in the lengths that blocks do, so an odd one takes two.
    lengths = [days * DAY for days in source.sale.days]
    length, end = max((each for each in lengths if each < view.lacks + DAY), default=DAY), dates(block)[1]
    search = Search(like=block, zones=[block.zone], earliest=end, latest=end, length=length, extends=True)
    return {f"{view.name} from {end}": (source, search)}


def _block_searches(view: BlockView) -> Iterator[tuple[str, tuple[BlockSource, Search]]]:
    spec, now, attempt = view.spec, view.ctx.started, view.memory.attempts
    earliest, latest = spec.window(view.memory.since or now)
    for index, source in enumerate(spec.sources):
        # Whole minutes, since a cloud would drop a fraction of a second and so offer too early a start.
        soonest = (now + source.sale.least_notice + TIME_TO_BUY).replace(second=0, microsecond=0)
        first = min(max(earliest, soonest), latest)
        blocks = [source.block(view.ctx.stack, view.name, zone, attempt) for zone in source.zones]
        for region in dict.fromkeys(each.region for each in blocks):
            here = [each for each in blocks if each.region == region]
            like, zones = here[0].but(held=spec.machines(source)), [each.zone for each in here]
            search = Search(like=like, zones=zones, earliest=first, latest=latest, length=spec.duration)
            yield f"{view.name} {index} {region}", (source, search)


def describe(search: Search) -> str:
    return f"{search.like.size} in {', '.join(search.zones)} on {search.like.cloud}"


def off_sale(view: BlockView, source: BlockSource, search: Search) -> Prospect | None:
    """Say why a search is not worth making now."""
    sale, now = source.sale, view.ctx.started
    if not sale.quotes_fees and source.price is None:
        return _hopeless("UnknownPrice", f"{sale.title} quotes no fee, so give the source a 'price'")
    least, most = (search.extends and sale.extension_notice) or (sale.least_notice, sale.most_notice)
    if search.latest < now + least:
        late = "an extension must be bought" if search.extends else "a block must be bought"
        advice = "" if search.extends else f"; set 'starts_by' to {format_time(now + least + DAY)} or later"
        return _hopeless("TooLate", f"{late} at least {format_duration(least)} ahead{advice}")
    if (opens := sale.first_start(search.earliest) - most) > now:
        message = f"{sale.title} sells only {most.days} days ahead; come back on {format_time(opens)}"
        return Prospect(error=Error(kind="stockout", code="NotOnSaleYet", message=message), opens=opens)
    return None


def prospects(view: BlockView) -> dict[str, Prospect]:
    searches = wanted_searches(view).items()
    return {
        key: off_sale(view, *each) or _prospect(view, *each, view.ctx.matches.get(key))
        for key, each in searches
    }


def best(view: BlockView, found: Mapping[str, Prospect]) -> CloudObject | None:
    offers = [prospect.offer for prospect in found.values() if prospect.offer]
    cheapest = view.spec.prefer == "cheapest"
    return min(offers, key=lambda offer: (Block.of(offer).fee or 0) if cheapest else 0, default=None)


def _prospect(view: BlockView, source: BlockSource, search: Search, found: Matches | None) -> Prospect:
    if found is None:
        return Prospect(
            error=Error(kind="lag", code="NotSearchedYet", message="it has not been searched yet")
        )
    if error := found.error or view.ctx.read_error([search.like]):
        # A permission or a quota that an apply lacks was never there. One that goes later may come back.
        lapsed = error.kind in ("denied", "stockout") and "apply" not in view.ctx.reasons
        return Prospect(error=error, hopeless=not (error.retryable or lapsed))
    offers = [_completed(view, source, search, each) for each in found.offers if fits(search, each)]
    # The manifest's order of zones counts first, and then the earliest start.
    offers.sort(key=lambda offer: (search.zones.index(offer.zone), dates(offer)))
    if view.spec.prefer == "cheapest":
        offers.sort(key=lambda offer: Block.of(offer).fee or 0)
    verdicts = [
        _refused_before(view, offer) or _too_dear(view, source, offer) or Prospect(offer) for offer in offers
    ]
    window = f"between {format_time(search.earliest)} and {format_time(search.latest)}"
    span = f"{format_duration(search.length)} that starts {window}"
    what = (
        f"to extend it by {format_duration(search.length)}"
        if search.extends
        else f"of {search.like.held} for {span}"
    )
    beside = {each.zone for each in found.offers if fits(search.but(zones=[each.zone]), each)}
    what += f"; there is one in {', '.join(sorted(beside))}" if beside else ""
    nothing = Prospect(error=Error(kind="stockout", code="NoOffer", message=f"there is no offer {what}"))
    return min(verdicts, key=lambda each: (each.offer is None, each.hopeless), default=nothing)


def fits(search: Search, offer: CloudObject) -> bool:
    starts, ends = dates(offer)
    in_time = search.earliest <= starts <= search.latest and ends - starts >= search.length
    return in_time and offer.zone in search.zones and offer.held == search.like.held


def _completed(view: BlockView, source: BlockSource, search: Search, offer: CloudObject) -> CloudObject:
    """Return the block as it will be once the offer is bought, with all of its fees."""
    (starts, ends), quoted = dates(offer), Block.of(offer)
    fee = quoted.fee
    if fee is None and source.price and not source.sale.quotes_fees:
        fee = round(source.price * offer.held * ((ends - starts) / timedelta(hours=1)), 2)
    new = source.block(view.ctx.stack, view.name, offer.zone, view.memory.attempts)
    if not search.extends:
        block = new.but(
            held=offer.held, terms=Terms(resizable=False, cancellable=False, starts=starts, ends=ends)
        )
        return block.with_attrs(Block(phase="scheduled", fee=fee, offering=quoted.offering))
    block = search.like.but(terms=search.like.terms.but(ends=ends))
    fees = total([Block.of(search.like).fee, fee])
    return block.with_attrs(Block(fee=fees, offering=quoted.offering, claim=Block.of(new).claim))


def _refused_before(view: BlockView, offer: CloudObject) -> Prospect | None:
    """Pass over a zone that has refused for good, or that keeps refusing what it offers."""
    refusals = view.memory.refusals
    errors = [error for zone, error in refusals if zone == offer.zone]
    if len(refusals) >= MOST_REFUSALS:
        return Prospect(error=refusals[-1][1].about(f"{MOST_REFUSALS} purchases were refused"), hopeless=True)
    if errors and (len(errors) >= 3 or not (errors[-1].retryable or errors[-1].kind == "stockout")):
        return Prospect(error=errors[-1], hopeless=True)
    return None


def _too_dear(view: BlockView, source: BlockSource, offer: CloudObject) -> Prospect | None:
    fee, limits, block = Block.of(offer).fee, view.ctx.limits, view.block
    if fee is None:
        return _hopeless("UnknownPrice", "the fee is not known in US dollars")
    others = [each.owed for each in view.peers(BlockView) if each.name != view.name]
    fees = total([fee, *(Block.of(each).fee for each in others if each)])
    more = total([limits.committed, hourly(offer), -(hourly(block) or 0) if block else 0])
    if fee > view.spec.max_total:
        code, why = "OverMaxTotal", f"over the 'max_total' of {dollars(view.spec.max_total)}"
    elif limits.max_commitment is not None and (fees is None or max(fees, CENT) > limits.max_commitment):
        most = f"allows a stack {dollars(limits.max_commitment)} in fees"
        code, why = "OverCommitment", f"and the operator's CAPKEEPER_MAX_COMMITMENT {most}"
    elif limits.budget is not None and (more is None or more > limits.budget):
        rate = f"{dollars(hourly(offer) or 0)} an hour"
        code, why = "OverBudget", f"or {rate}, which the limit of ${limits.budget:g} does not leave"
    else:
        return None
    error = Error(kind="quota", code=code, message=f"the offer would bring its fee to {dollars(fee)}, {why}")
    # A quoted fee follows demand, and a budget frees up.
    fixed = limits.max_commitment == 0 or not (source.sale.quotes_fees or code == "OverBudget")
    return Prospect(error=error, hopeless=fixed)
