"""Decide when a block is searched for again, and when the search is given up."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from capkeeper.core.model import Error, pacing
from capkeeper.core.model.errors import MAX_MESSAGE
from capkeeper.core.resources.block import offers
from capkeeper.core.resources.block.view import BlockView, Memory
from capkeeper.core.resources.capacity.hunt import pause

PATIENCE = timedelta(minutes=30)
"""For how long a passing fault is retried when there is no hunt."""

_NOT_LOCKED = Error(kind="lag", code="NotLocked", message="the purchase could not take its lock")


def search_due(view: BlockView) -> bool:
    memory, now = view.memory, view.ctx.started
    return view.seeking and not memory.failure and (memory.next_try or now) <= now


def held_back(view: BlockView) -> datetime | None:
    """Return the time until which no block is bought, since an earlier purchase could still turn up."""
    until = view.memory.hold_until
    # A plan shows the purchase that will follow if nothing turns up meanwhile.
    return until if until and until > view.ctx.started and not (view.block or view.ctx.rehearsing) else None


def at_rest(view: BlockView) -> Memory:
    """After a run that bought nothing, set the time of the next search, or give up."""
    memory, now = view.memory, view.ctx.now
    if not view.seeking:
        return memory.but(errors={}, next_try=None, hindered_since=None)
    if not search_due(view):
        return memory
    found = offers.prospects(view)
    errors = _errors(found)
    # Another buyer's block may be why nothing is on offer, so only a refusal ends the attempt this early.
    if (until := held_back(view)) and not (memory.refusals and all(each.hopeless for each in found.values())):
        return memory.but(errors=errors, next_try=until)
    hindrance, since = _hindrance(view, found), memory.hindered_since or now
    tries = list(times(view, found)) if memory.hunt_until and now < memory.hunt_until else []
    if hindrance and (tries or (hindrance.retryable and now < since + PATIENCE)):
        tries.append(pacing.retry_time(hindrance, since, now))
    memory = memory.but(errors=errors, hindered_since=since if hindrance else None)
    if tries:
        return memory.but(next_try=min(tries))
    return memory.give_up(hindrance if hindrance and offers.best(view, found) else _why_none(view, found))


def _errors(found: Mapping[str, offers.Prospect]) -> dict[str, Error]:
    return {key: each.error for key, each in found.items() if each.error}


def _hindrance(view: BlockView, found: Mapping[str, offers.Prospect]) -> Error | None:
    """Return what kept the run from searching, or from buying the offer that it found."""
    if offers.best(view, found):
        return view.failure("create", view.lock) or _NOT_LOCKED
    errors = (each.error for each in found.values() if not each.hopeless)
    faults = [error for error in errors if error and error.fault]
    return max(faults, key=lambda fault: fault.retryable, default=None)


def _why_none(view: BlockView, found: Mapping[str, offers.Prospect]) -> Error:
    searches = offers.wanted_searches(view)
    errors = _errors(found)
    causes = [f"{offers.describe(searches[key][1])}: {error.message}" for key, error in errors.items()]
    # The source that opens first has the date to come back on.
    first = min(errors, key=lambda key: found[key].opens or view.ctx.started)
    return errors[first].but(message="; ".join(causes)[:MAX_MESSAGE])


def times(view: BlockView, found: Mapping[str, offers.Prospect]) -> Iterator[datetime]:
    """Yield when each source that could still give an offer within the hunt is next worth searching."""
    memory, now = view.memory, view.ctx.now
    wait = pause(now - (memory.hunt_since or now), view.ctx.check_every, f"{view.ctx.stack}/{view.name}")
    for each in found.values():
        if memory.hunt_until and not each.hopeless and (each.opens or now) <= memory.hunt_until:
            yield each.opens or min(now + wait, memory.hunt_until)
