"""Decide which of a hub's stacks may import a reservation.

No cloud can set a mark on condition that there is none, and Google cannot set one at all. So each
reservation has an entity that names the last stack to claim it. A claim is never given back: it lapses once
that stack neither holds nor lists the reservation, which the next claimant asks it.
"""

from capkeeper.core.model import CloudObject, Payload, Value
from capkeeper.core.model.objects import Mark
from capkeeper.core.state.record import Record


class Claim(Value):
    format: int
    stack: str = ""
    serial: int = 0
    """Counts the claims, so that a claimant can tell whether the holder has renewed its own meanwhile."""


UNCLAIMED = Claim(format=1)


class Bid(Value):
    stack: str
    over: int = 0
    """The serial of a claim that has been found to have lapsed."""


def after(claim: Claim, bid: Bid) -> Claim:
    won = claim.stack == bid.stack or claim.serial == bid.over
    return claim.but(stack=bid.stack, serial=claim.serial + 1) if won else claim


class Stance(Payload):
    """What a stack answers when it is asked about some reservations. An unknown stack answers nothing."""

    keeps: list[str] = []
    owners: list[str] = []
    forgotten: list[str] = []


def stance(record: Record, keys: list[str]) -> Stance:
    states, current = record.state.resources.values(), record.current
    adopting = [current] if current and current.adopt and record.run else []
    specs = (spec for each in [*record.living, *adopting] for spec in each.manifest.resources.values())
    kept = {key for spec in specs for key in spec.import_keys()}
    kept |= {obj.key for each in states for obj in [*each.live(), *(step.obj for step in each.open)]}
    state = record.state
    return Stance(keeps=[key for key in keys if key in kept], owners=state.owners, forgotten=state.forgotten)


def with_mark_judged(obj: CloudObject, marker: Stance, *, adopting: bool) -> CloudObject:
    """Void a forgotten stack's mark. Another hub's mark that cannot come off is voided only by --adopt."""
    assert obj.mark
    vouched = adopting and obj.tags is None and obj.mark.owner not in marker.owners
    void = obj.mark.owner in marker.forgotten or vouched
    return obj.but(mark=obj.mark.but(forgotten=True)) if void else obj


def claimed_by(obj: CloudObject, stack: str) -> CloudObject:
    return obj.but(mark=Mark(stack=stack))
