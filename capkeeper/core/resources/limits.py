"""Work out how many more machines the offers, the quotas and the budget allow."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import floor
from typing import Self

from capkeeper.core.model import Error, Machines, Offer
from capkeeper.core.model.reads import Quota

type Limit = tuple[int, Error]
"""The most machines that are allowed, and the error for any more."""


def offer_key(machines: Machines) -> str:
    gpus = "".join(f" {each['count']}x{each['type']}" for each in machines.accelerators)
    return f"{machines.cloud} {machines.scope} {machines.region} {machines.zone} {machines.size}{gpus}"


@dataclass(frozen=True)
class Limits:
    offers: Mapping[str, Offer]
    """The sizes on offer and their quotas, as the preflight read them for the plan."""
    budget: float | None = None
    """The lower of the manifest's budget and the operator's ceiling, in dollars an hour."""
    ceiling: float | None = None
    max_commitment: float | None = None
    """The operator's limit on a stack's fees, in dollars."""
    committed: float | None = 0
    """What counts against the budget so far, in dollars an hour. None if a price is unknown."""
    taken: Mapping[str, int] = field(default_factory=dict)
    """By quota, what the run has used since the preflight."""

    def after(self, machines: Iterable[Machines], sign: int = 1) -> Self:
        """Return the limits once these machines have taken their quota, or with -1 have given it back."""
        taken = defaultdict(int, self.taken)
        for each in machines:
            for quota in offer.quotas if (offer := self.offers.get(offer_key(each))) else []:
                taken[_quota_key(each, quota)] += sign * round(
                    (each.count - each.running) * quota.per_machine
                )
        return replace(self, taken=taken)

    def on_offer(self, wanted: Machines) -> Limit | None:
        """Return the tightest limit that the preflight sets."""
        if (offer := self.offers.get(offer_key(wanted))) is None:
            return None
        if not offer.offered:
            where = f"zone {wanted.zone} of {wanted.region}" if wanted.zone else wanted.region
            message = f"{wanted.size} is not offered to this account in {where}{offer.instead}"
            return 0, Error(kind="invalid", code="SizeNotOffered", message=message)
        ours = {quota.name: self.taken.get(_quota_key(wanted, quota), 0) for quota in offer.quotas}
        room = {
            q.name: max(floor((q.limit - q.used - ours[q.name]) / q.per_machine), 0) for q in offer.quotas
        }
        if (quota := min(offer.quotas, key=lambda quota: room[quota.name], default=None)) is None:
            return None
        message = (
            f"quota {quota.name} in {wanted.region}: limit {quota.limit:g}, in use {quota.used:g}, "
            f"needed {ours[quota.name] + (wanted.count - wanted.running) * quota.per_machine:g}"
        )
        return room[quota.name] + wanted.running, Error(kind="quota", code="QuotaExceeded", message=message)

    def refusal(self, machines: Sequence[Machines]) -> Error | None:
        for wanted in machines:
            others = [other for other in machines if other is not wanted]
            limit = (self.after(others) if others else self).on_offer(wanted)
            if limit and limit[0] < wanted.count:
                return limit[1]
        return None

    def on_budget(self, price: float | None, size: str) -> Limit | None:
        if self.budget is None or price == 0:
            return None
        if price is None or self.committed is None:
            return 0, unknown_price(size if price is None else "something that is already held")
        spent = f"the limit is ${self.budget:g} an hour, ${self.committed:.2f} is committed"
        # The epsilon keeps 3 x 0.1 within a budget of 0.3.
        room = floor(min(max(self.budget - self.committed, 0) / price, sys.maxsize) + 1e-9)
        return room, Error(
            kind="quota", code="OverBudget", message=f"{spent}, and a machine costs ${price:g}"
        )


def _quota_key(machines: Machines, quota: Quota) -> str:
    return f"{machines.scope.without_role} {machines.region} {quota.name}"


def tightest(limits: Iterable[Limit | None]) -> Limit | None:
    return min(filter(None, limits), key=lambda limit: limit[0], default=None)


def unknown_price(what: str, *, given: bool = False, refusal: Error | None = None) -> Error:
    message = f"the budget cannot be kept, since the price of {what} is unknown; give the source a 'price'"
    if given:
        message = (
            f"the operator's ceiling cannot be kept, since the 'price' of {what} could not be checked: "
            "the cloud's price list could not be read, or does not have it"
        )
    if refusal:
        message += f". {refusal.code}: {refusal.message}"
    return Error(kind="invalid", code="UnknownPrice", message=message)


def total(amounts: Iterable[float | None]) -> float | None:
    """Return a sum, which is unknown if any part is."""
    parts = list(amounts)
    return None if None in parts else round(sum(part or 0 for part in parts), 6)
