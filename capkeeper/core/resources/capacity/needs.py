"""Turn a capacity's needs into plain sources, from the catalogues' answers, and put the sources in order."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from capkeeper.core.model import CloudObject, Json, Quote
from capkeeper.core.model.api import Candidate, Choice
from capkeeper.core.model.catalogue import MOST_SIZES, Size, Sizes, is_glob, matching_regions, nearest_names
from capkeeper.core.model.searches import hint
from capkeeper.core.resources import Refused
from capkeeper.core.resources.capacity.providers import PROVIDERS, AnySource, slot_key
from capkeeper.core.resources.capacity.spec import CapacitySpec

MOST_FOR_A_NEED = 20
"""Each source in another region costs a group and a read at every check."""
MOST_SOURCES = 50


@dataclass(frozen=True)
class Market:
    """What the clouds said, and what limits the choice."""

    answers: Callable[[AnySource], Mapping[str, Sizes]]
    """By region."""
    prices: Mapping[str, Quote]
    allowed_regions: Collection[str] | None = None
    needs_prices: bool = False


class Chooser:
    """Chooses one resource's sources, and notes what it leaves out and why."""

    def __init__(self, market: Market, held: Iterable[CloudObject], before: Choice | None) -> None:
        self.market, self.choice = market, Choice()
        self._held = {(obj.cloud, obj.region, obj.size.lower()) for obj in held if obj.is_reservation}
        self._before = before.candidates if before else []

    def resolve(self, spec: CapacitySpec) -> CapacitySpec:
        """Return the spec with plain sources only, or raise `Refused` if a `from` is left with none."""
        steps = spec.schedule.steps if spec.schedule else []
        most = max([spec.count, *(step.count or 0 for step in steps)])
        changes: Json = {"sources": self._sources(spec, spec.sources, spec.count or most)}
        if spec.schedule:
            chosen = (
                step.sources and self._sources(spec, step.sources, step.count or most) for step in steps
            )
            steps = [
                step.model_copy(update={"sources": each}) for step, each in zip(steps, chosen, strict=True)
            ]
            changes["schedule"] = spec.schedule.model_copy(update={"steps": steps})
        return spec.model_copy(update=changes)

    def _sources(self, spec: CapacitySpec, written: list[AnySource], count: int) -> list[AnySource]:
        needs = sum(source.by_need for source in written)
        room = min((MOST_SOURCES - len(written) + needs) // (needs or 1), MOST_FOR_A_NEED)
        costed: list[tuple[AnySource, float | None]] = []
        for source in written:
            if not source.by_need:
                costed.append((source, _whole_hourly(self._price(source), count, source.weight)))
                continue
            listed = [*(each for each, _ in costed), *(each for each in written if not each.by_need)]
            costed += self._sources_for(source, count, room, listed)
        if not costed:
            raise Refused("NothingMeetsTheNeed", "; ".join(self.choice.left_out))
        if spec.prefer == "cheapest":
            costed.sort(key=lambda each: (each[1] is None, each[1] or 0))
        return [source for source, _ in costed]

    def _price(self, source: AnySource) -> float | None:
        if source.price is not None:
            return source.price
        return self.market.prices.get(price_key(source), Quote()).hourly

    def _sources_for(
        self, need: AnySource, count: int, room: int, listed: list[AnySource]
    ) -> list[tuple[AnySource, float | None]]:
        """Return a need's sources with the cost of the whole count, cheapest first."""
        found = []
        for size in self._sizes(need):
            source = need.with_size(size)
            taken = {slot for other in listed for slot in _slots(other)}
            if zones := [
                zone
                for zone, slot in zip(size.zones or [""], _slots(source), strict=True)
                if slot not in taken
            ]:
                size = size.but(
                    zones=size.zones and zones, hourly=size.hourly if need.price is None else need.price
                )
                found.append((size, need.with_size(size), _whole_hourly(size.hourly, count, source.weight)))
        found.sort(key=lambda each: (each[2] is None, each[2] or 0, -each[1].weight))
        # What is held stays listed whatever it costs now, or a new price would swap it.
        held = [each for each in found if (need.cloud, each[0].region, each[0].size.lower()) in self._held]
        if self.market.needs_prices and (
            unpriced := [each for each in found if each[2] is None and each not in held]
        ):
            self._leave_out(
                need, f"{_names(each[0].size for each in unpriced)}: the budget needs a known price"
            )
            found = [each for each in found if each not in unpriced]
        cheapest = [each for each in found if each not in held][: max(room - len(held), 0)]
        kept = [each for each in found if each in held or each in cheapest]
        if dearer := len(found) - len(kept):
            self._leave_out(need, f"{dearer} dearer ones, since a need becomes at most {room} sources")
        for size, source, whole in kept:
            terms: Json = {"account": _role_account(need), "weight": source.weight, "whole_hourly": whole}
            self.choice.candidates.append(Candidate(**dict(size), **terms))
        return [(source, whole) for _, source, whole in kept]

    def _sizes(self, need: AnySource) -> list[Size]:
        """List the sizes that meet a need in the regions that may be used, with the zones that it allows."""
        (lookup, patterns), allowed = need.lookup(), self.market.allowed_regions
        answers = dict(self.market.answers(need))
        if not answers:
            self._leave_out(need, f"no region matches {', '.join(patterns)}")
        if forbidden := [
            region for region in answers if allowed and region not in allowed and not is_glob(region)
        ]:
            self._leave_out(need, f"{_names(forbidden)}: not among the operator's CAPKEEPER_ALLOWED_REGIONS")
        answers = {region: answer for region, answer in answers.items() if region not in forbidden}
        for region, answer in answers.items():
            self.choice.left_out += [each for each in answer.warnings if each not in self.choice.left_out]
            if error := answer.error:
                # What the revision before chose there still stands, so that an outage swaps nothing.
                known = (
                    Size.model_validate(dict(s))
                    for s in self._before
                    if (s.cloud, s.account) == (need.cloud, _role_account(need))
                    and matching_regions([region], [s.region])
                )
                answers[region] = lookup.answer(known).but(error=error)
                self._leave_out(need, f"{region} could not be read: {error.code}: {error.message}")
        self._explain(need, [answer for answer in answers.values() if not answer.error])
        sizes = [size for answer in answers.values() for size in answer.sizes]
        if need.regions:
            return sizes
        zoned = [size.but(zones=[zone for zone in need.zones if zone in size.zones]) for size in sizes]
        if elsewhere := [size.size for size in zoned if need.zones and not size.zones]:
            self._leave_out(need, f"{_names(elsewhere)}: not offered in the listed zones")
        return [size for size in zoned if size.zones or not need.zones]

    def _explain(self, need: AnySource, answers: list[Sizes]) -> None:
        reasons: dict[str, list[str]] = {}
        for size, reason in (each for answer in answers for each in answer.unfit.items()):
            reasons.setdefault(reason, []).append(size)
        for reason, sizes in reasons.items():
            self._leave_out(need, f"{_names(sizes)}: {reason}")
        if more := sum(answer.more for answer in answers):
            self._leave_out(
                need, f"{more} that are dearer by the unit than {MOST_SIZES} others in their region"
            )
        closest = max(answers, key=lambda answer: answer.conditions_met, default=None)
        if closest and closest.ruled_out_by:
            alike = (name for answer in answers for name in answer.nearest)
            nearest = "" if closest.conditions_met else hint(nearest_names(need.size or "", alike))
            self._leave_out(need, f"every size; '{closest.ruled_out_by}' ruled out the last of them{nearest}")

    def _leave_out(self, need: AnySource, what: str) -> None:
        place = " ".join(filter(None, (need.cloud, _role_account(need))))
        if (line := f"{place}: {what}") not in self.choice.left_out:
            self.choice.left_out.append(line)


def price_key(source: AnySource) -> str:
    reservation, _ = next(source.objects("", "", {}))
    return PROVIDERS[source.cloud].price_key(reservation)


def _role_account(source: AnySource) -> str | None:
    return scope.account if (scope := source.places()[0]).role else None


def _slots(source: AnySource) -> list[str]:
    return [slot_key(reservation) for reservation, _ in source.objects("", "", {})]


def _whole_hourly(price: float | None, count: int, weight: int) -> float | None:
    """Return the hourly cost of the whole count, rounded up to machines."""
    return None if price is None else round(price * -(-max(count, 1) // weight), 6)


def _names(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:5]) + (f" and {len(distinct) - 5} more" if len(distinct) > 5 else "")
