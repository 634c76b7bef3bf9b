"""List a subscription's capacity reservation groups, then the reservations in a few groups at a time."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import batched

from azure.core.exceptions import HttpResponseError

from activities import inventory
from activities.azure import errors, reads, reservation
from activities.azure.client import names
from activities.azure.group import GROUPS_PER_QUERY, listed_groups
from capkeeper.core.model import CloudObject, Json, marks
from capkeeper.core.model.attrs import Reservation
from capkeeper.core.model.clouds import azure_location
from capkeeper.core.model.lists import Entry, Listed, ListRequest, state_of
from capkeeper.core.model.objects import Terms
from capkeeper.core.model.searches import PlaceError


def listed(request: ListRequest) -> Listed:
    return _look_into(request) if request.groups else _list_groups(request)


def _list_groups(request: ListRequest) -> Listed:
    shared = request.part == "shared"
    found = listed_groups(
        request.scope.account, {"resourceIdsOnly": "SharedWithSubscription"} if shared else {}
    )
    ids: dict[tuple[str, str], list[str]] = defaultdict(list)
    for group in found:
        ids[_subscription(group["id"]), azure_location(group["location"])].append(group["id"])
    more = [
        request.but(scope=request.scope._replace(account=owner), region=region, groups=list(batch))
        for (owner, region), groups in ids.items()
        if request.regions.admits(region)
        for batch in batched(groups, GROUPS_PER_QUERY)
    ]
    if shared:
        stand_ins = (_unopened(id, each) for each in more for id in each.groups)
        return inventory.answer(request, stand_ins).but(more=more)
    return inventory.answer(request, []).but(more=[*more, request.but(part="shared")])


def _unopened(id: str, request: ListRequest) -> Entry:
    """Describe a group that is shared in, for the case that its reservations cannot be read."""
    group = CloudObject(kind="azure.group", id=id, scope=request.scope, region=request.region)
    return Entry(
        obj=group, account=request.scope.account, shared_in=True, held_unknown=True, use_unknown=True
    )


def _look_into(request: ListRequest) -> Listed:
    entries: list[Entry] = []
    missed = []
    for id in request.groups:
        try:
            entries += _in_group(id, request)
        except HttpResponseError as exception:
            failure = errors.translate(exception)
            if failure.error.retryable:
                raise
            # Sharing a group does not grant the right to read it.
            if request.part == "own" and not errors.means_gone(failure):
                place = request.scope._replace(region=request.region)
                missed.append(PlaceError.at(place, failure.error.about(f"group {'/'.join(names(id))}")))
    return inventory.answer(request, entries).but(missed=missed)


def _in_group(id: str, request: ListRequest) -> Iterator[Entry]:
    if (group := reads.resource(id, reads.WITH_USE)) is None:
        return
    properties = group.get("properties", {})
    usage = reservation.views_in(properties)
    bodies = {each["name"].lower(): each for each in reservation.listed_in(id).values()}
    # The list can miss a reservation that is seconds old, and the group's view can lack one's use.
    for key, name in {key: each["name"] for key, each in (usage | bodies).items()}.items():
        # Only the group's own answer spells the resource group as its owner did.
        path, body, view = f"{group['id']}/capacityReservations/{name}", bodies.get(key), usage.get(key, {})
        if body is None or "utilizationInfo" not in view:
            body = reads.resource(path, reads.WITH_USE)
            view = body["properties"].get("instanceView", {}) if body else {}
        if body:
            yield _entry(reservation.to_object(path, body, view, request.query), body, properties, request)


def _entry(obj: CloudObject, body: Json, group: Json, request: ListRequest) -> Entry:
    schedule = body["properties"].get("scheduleProfile", {})
    starts, ends = _time(schedule.get("start")), _time(schedule.get("end"))
    until = starts and starts + timedelta(days=schedule.get("minimumCommitmentDays", 0))
    block, committed = group.get("reservationType") == "Block", bool(until and until > request.asked)
    match = "open" if group.get("reservationType") == "Open" else "targeted"
    entry = Entry(
        obj=obj.but(terms=Terms(ends=ends)).with_attrs(Reservation(match=match)),
        account=request.scope.account,
        shared_in=request.part == "shared",
        stack={key.lower(): value for key, value in (body.get("tags") or {}).items()}.get(marks.STACK),
        kind="block" if block else "committed" if committed else "on_demand",
        state=state_of(obj),
        use_unknown=Reservation.of(obj).use_unknown,
        starts=starts,
        committed_until=until if committed and not block else None,
    )
    if starts and starts > request.asked:
        return entry.but(obj=entry.obj.but(held=0, used=0), state="scheduled", ordered=obj.held)
    return entry


def _subscription(id: str) -> str:
    return id.split("/")[2].lower()


def _time(written: str | None) -> datetime | None:
    """Read a time, or a bare date, which is how Azure gives a schedule."""
    time = datetime.fromisoformat(written) if written else None
    return time and time.replace(tzinfo=time.tzinfo or UTC)
