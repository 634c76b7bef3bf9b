"""Decide what an inventory reads, and put the answers together: once each, priced, and in order."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from capkeeper.core.engine.inventory_manifest import Draft
from capkeeper.core.model import CloudObject, Error, Payload, Quote, Scope
from capkeeper.core.model.catalogue import Lookup, Regions
from capkeeper.core.model.clouds import azure_parent
from capkeeper.core.model.inventory import Account, Inventory, InventoryQuery, Reserved, Totals
from capkeeper.core.model.lists import Entries, Entry, Listed, ListRequest
from capkeeper.core.model.searches import Area, PlaceError
from capkeeper.core.resources.capacity.providers import PROVIDERS

MOST_ROUNDS = 100
"""Of requests that follow from one another, so that a list whose pages never end cannot run for ever."""
MOST_WARNINGS = 20
_ENDLESS = Error(kind="transient", code="TooManyPages", message="the list did not end, so it is incomplete")


class InventoryRequest(Payload):
    query: InventoryQuery
    area: Area
    allowed_owners: list[str] = []
    """The accounts in which the operator allows a shared group to be read. With none listed, all."""
    imported: dict[str, str] = {}
    """By `identity`, the stack that has imported a reservation which cannot be marked."""
    forgotten: list[str] = []
    """The owner ids in marks that mean nothing any more."""


def identity(reservation: CloudObject) -> str:
    return f"{reservation.key} {reservation.uid}"


class Census:
    """One inventory, as its answers come in."""

    def __init__(self, request: InventoryRequest, now: datetime) -> None:
        self._request, self._area, self._now = request, request.area, now
        self._regions: dict[Scope, Regions] = {}
        self._answers: list[Listed] = []
        self._read: set[tuple[str, str]] = set()
        self._errors: list[PlaceError] = []
        self._quotes: dict[str, Quote] = {}

    def region_lookups(self, place: Scope) -> list[Lookup]:
        """Ask for a place's regions if it lists by region, or if a misspelt one would look empty."""
        needed = place.lists_by_region or self._area.regions.patterns
        return [Lookup(cloud=place.cloud, scope=place)] if needed else []

    def first_requests(self, place: Scope, found: Regions) -> list[ListRequest]:
        self._regions[place] = found
        wanted = self._area.regions
        request = ListRequest(cloud=place.cloud, scope=place, regions=wanted, asked=self._now)
        if not place.lists_by_region:
            return [request]
        if found.error:
            self._errors.append(PlaceError.at(place, found.error))
        return [request.but(scope=place._replace(region=each)) for each in wanted.select(found.regions)]

    def absorb(self, request: ListRequest, found: Listed) -> list[ListRequest]:
        """Take in an answer, and return the requests that follow from it."""
        if found.error:
            self._failed(request, found.error)
            return []
        self._answers.append(found)
        self._errors += found.missed
        if request.part == "own":
            self._read.add((request.cloud, found.account))
        return [each for each in found.more if each.scope == request.scope or self._may_visit(each.scope)]

    def give_up(self, requests: list[ListRequest]) -> None:
        for request in requests:
            self._failed(request, _ENDLESS)

    def price_keys(self) -> list[str]:
        return sorted({key for each in self._answers for key in each.price_keys})

    def absorb_prices(self, keys: list[str], quotes: list[Quote]) -> None:
        self._quotes |= zip(keys, quotes, strict=True)

    def result(self) -> Inventory:
        entries = {entry.obj.id: entry for entry in self._entries()}
        rows = sorted(map(self._row, entries.values()), key=_dearest_idle_first)
        unknown = self._area.regions.unmatched(self._regions, (row.region for row in rows))
        errors = [*_merged(self._errors), *unknown]
        rows = [row for row in rows if _may_be_idle(row)] if self._request.query.idle else rows
        draft = Draft(name, self._now) if (name := self._request.query.manifest) else None
        rows = [row for row in rows if draft is None or draft.add(entries[row.id])]
        unpriced = [
            f"Prices on {key.partition('|')[0]} could not be read: {quote.error.code}: {quote.error.message}"
            for key, quote in self._quotes.items()
            if quote.error
        ]
        warnings = [*self._area.warnings, *(w for each in self._answers for w in each.warnings), *unpriced]
        return Inventory(
            reservations=rows,
            errors=errors,
            totals=_totals([row for row in rows if not row.billed_to], complete=not errors),
            accounts=[Account(cloud=cloud, account=account) for cloud, account in sorted(self._read)],
            warnings=list(dict.fromkeys(warnings))[:MOST_WARNINGS] + (draft.warnings() if draft else []),
            manifest=draft.manifest() if draft else None,
            as_of=self._now,
        )

    def _may_visit(self, owner: Scope) -> bool:
        """Tell whether to read a shared group in its owner's account. One that is listed is read anyway."""
        allowed = self._request.allowed_owners or [owner.account]
        return owner not in self._area.places and owner.account in allowed

    def _failed(self, request: ListRequest, error: Error) -> None:
        if request.groups:
            error = error.about(f"groups {', '.join(id.rpartition('/')[2] for id in request.groups)}")
        elif request.part != "own":
            error = error.about(f"{request.part} reservations")
        place = request.scope._replace(region=request.region or request.scope.region)
        self._errors.append(PlaceError.at(place, error))

    def _entries(self) -> Iterator[Entry]:
        """Yield each reservation once, as its owner sees it if that is known."""
        every = [entry for each in self._answers for entry in Entries.unpack(each.entries).entries]
        owners_last = sorted(map(self._with_stack, every), key=lambda each: not each.shared_in)
        found = {each.obj.key: each for each in owners_last}
        groups = {azure_parent(key) for key in found if "/" in key}
        for order in [each for each in found.values() if each.delivers]:
            if delivered := [id.lower() for id in order.delivers if id.lower() in found]:
                found |= {key: _fulfilling(order, found[key]) for key in delivered}
                del found[order.obj.key]
        for key, entry in found.items():
            # A shared group stands in for its reservations only where they could not be read.
            if key not in groups:
                yield entry

    def _with_stack(self, entry: Entry) -> Entry:
        """Correct the stack where a mark could not be set, or could not be taken off."""
        if stack := self._request.imported.get(identity(entry.obj)):
            return entry.but(stack=stack)
        void = entry.obj.mark and entry.obj.mark.owner in self._request.forgotten
        return entry.but(stack=None) if void else entry

    def _row(self, entry: Entry) -> Reserved:
        obj, payer, scheduled = entry.obj, entry.payer or entry.account, entry.state == "scheduled"
        ours = (obj.cloud, payer) in self._read or Scope(obj.cloud, payer) in self._area.places
        row = Reserved(
            cloud=obj.cloud,
            account=entry.account,
            region=obj.region,
            zone=obj.zone or None,
            size=obj.size or None,
            id=obj.id,
            held=None if entry.held_unknown else obj.held,
            used=None if entry.use_unknown else obj.used,
            hourly=None,
            idle_hourly=None,
            ends=obj.ends,
            stack=entry.stack,
            name=entry.name,
            kind=entry.kind,
            state=entry.state,
            starts=entry.starts if scheduled else None,
            ordered=entry.ordered if scheduled else None,
            committed_until=entry.committed_until,
            fee=entry.fee,
            shared_in=entry.shared_in,
            billed_to=None if ours else payer,
        )
        if ours and entry.state != "ending":
            rate = self._rate(entry)
            row.hourly, row.idle_hourly = _cost(row.held, rate), _cost(row.idle, rate)
        return row

    def _rate(self, entry: Entry) -> float | None:
        """Return the dollars for a machine and an hour. A block's fee is spread over its hours."""
        obj = entry.obj
        if entry.has_list_price:
            return self._quotes.get(PROVIDERS[obj.cloud].price_key(obj), Quote()).hourly
        if entry.fee and entry.starts and obj.ends and obj.held:
            return entry.fee / obj.held / ((obj.ends - entry.starts) / timedelta(hours=1))
        return None


def _fulfilling(order: Entry, reservation: Entry) -> Entry:
    terms = {
        key: getattr(order, key) for key in ("stack", "kind", "starts", "ordered", "committed_until", "fee")
    }
    return reservation.but(**terms, state=reservation.state if reservation.obj.held else order.state)


def _cost(machines: int | None, rate: float | None) -> float | None:
    if machines == 0:
        return 0
    return None if machines is None or rate is None else round(machines * rate, 4)


def _may_be_idle(row: Reserved) -> bool:
    """Count unknown use as idle, unless the cost is someone else's."""
    return not row.billed_to and row.held != 0 if row.idle is None else row.idle > 0


def _dearest_idle_first(row: Reserved) -> tuple[object, ...]:
    """Order by idle cost. An unknown one comes before none, and what others pay for comes last."""
    cost = (-(row.idle_hourly or 0), row.idle_hourly is not None, -(row.idle or 0), -(row.hourly or 0))
    return bool(row.billed_to), *cost, row.cloud, row.account, row.region, row.id


def _totals(rows: list[Reserved], *, complete: bool) -> Totals:
    def known(amounts: list[float | None]) -> float:
        return round(sum(filter(None, amounts)), 4)

    def whole(amounts: list[float | None]) -> float | None:
        return known(amounts) if complete and None not in amounts else None

    hourly, idle_hourly = [row.hourly for row in rows], [row.idle_hourly for row in rows]
    return Totals(
        reservations=len(rows),
        held=sum(row.held or 0 for row in rows),
        used=sum(row.used or 0 for row in rows),
        idle=sum(row.idle or 0 for row in rows),
        hourly=whole(hourly),
        idle_hourly=whole(idle_hourly),
        known_hourly=known(hourly),
        known_idle_hourly=known(idle_hourly),
    )


def _merged(errors: list[PlaceError]) -> list[PlaceError]:
    """Keep one error of each code in a place, since a denial strikes every group and page alike."""
    alike: dict[str, list[PlaceError]] = {}
    for error in sorted({str(each): each for each in errors}.values(), key=str):
        alike.setdefault(f"{error.cloud} {error.account} {error.region} {error.code}", []).append(error)
    return [
        first.model_copy(update={"message": f"{first.message} (and {len(others)} more alike)"})
        if others
        else first
        for first, *others in alike.values()
    ]
