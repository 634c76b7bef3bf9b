"""Manage capacity reservations, each of one size in one zone of a group."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import groupby

from azure.core.exceptions import AzureError, HttpResponseError

from activities.adapter import DONE, Handlers, query_for, retry, vanished
from activities.azure import errors, reads
from activities.azure.client import compute
from activities.azure.operations import ArmAdapter, begin, state_of
from activities.azure.tags import marked, merged_tags
from activities.failure import Failure
from capkeeper.core.model import CloudObject, Json, Outcome, Query, Step
from capkeeper.core.model.attrs import AzureGroup, Reservation
from capkeeper.core.model.clouds import azure_location, azure_parent, azure_size

CONSUMERS_NAMED = 5


class Reservations(ArmAdapter):
    def handlers(self) -> Handlers:
        return {
            **super().handlers(),
            "create": self.create,
            "resize": self.resize,
            "retag": self.retag,
            "delete": self.delete,
        }

    def in_group(
        self, group: CloudObject, properties: Json, expected: list[CloudObject], query: Query
    ) -> list[CloudObject]:
        """List a group's reservations, with the usage that only the group's `properties` show."""
        usage = views_in(properties)
        objects = [
            to_object(id, body, usage.get(body["name"].lower(), {}), query)
            for id, body in listed_in(group.id).items()
        ]
        named = {obj.key for obj in expected}
        objects = [t for t in objects if t.owner or t.key in named]
        # The group's view can lack a reservation that has one of its own.
        objects = [self.read(t, query) if Reservation.of(t).use_unknown else t for t in objects]
        if properties.get("virtualMachinesAssociated"):
            # Only a direct read shows a deallocated VM, which uses nothing and still blocks a delete.
            objects = [t if t.used else self.read(t, query) for t in objects]
        # The list can miss a reservation that is seconds old, even another owner's.
        found = {obj.key for obj in objects}
        objects += [self.read(t, query) for t in expected if t.name.lower() in usage and t.key not in found]
        shown = AzureGroup.of(group)
        inherited = Reservation(match=shown.match, group_zones=shown.zones, unfit=shown.unfit)
        return [obj.with_attrs(inherited) for obj in self.confirm(objects, expected, query)]

    def read(self, obj: CloudObject, query: Query) -> CloudObject:
        body = reads.resource(obj.id, reads.WITH_USE)
        if body is None:
            return obj.gone()
        seen = to_object(obj.id, body, body["properties"].get("instanceView", {}), query)
        known = Reservation.of(obj)  # Only its group shows these two.
        return seen.with_attrs(Reservation(match=known.match, group_zones=known.group_zones))

    def poll_all(self, steps: list[Step]) -> Iterator[Outcome]:
        """Find with one read which of a group's purchases have arrived, and poll the others' operations."""
        if len({step.obj.zone for step in steps}) == 1:
            yield from self.poll_in_turn(steps)
            return
        # Reads have a far lower rate limit than polls, so none is made until an operation has ended.
        yield (first := self.poll(steps[0]))
        others = [] if first.state == "pending" else steps[1:]
        for group, inside in groupby(others, key=lambda step: azure_parent(step.obj.id)):
            siblings = list(inside)
            arrived = _arrived(group, siblings)
            yield from (DONE if step.token in arrived else self.poll(step) for step in siblings)

    def create(self, step: Step) -> Outcome:
        if refusal := self.taken(step):
            return refusal
        obj = step.obj
        body: Json = {
            "location": obj.region,
            "tags": step.tags,
            "sku": {"name": obj.size, "capacity": obj.held},
        }
        if obj.zone:
            body["zones"] = [obj.zone]
        return self.send(step, compute(obj.scope.account).capacity_reservations.begin_create_or_update, body)

    def resize(self, step: Step) -> Outcome:
        return self._update(step, {"sku": {"capacity": step.obj.held}})

    def retag(self, step: Step) -> Outcome:
        body = reads.resource(step.obj.id)
        return self._update(step, {"tags": merged_tags(step, body.get("tags"))}) if body else vanished(step)

    def _update(self, step: Step, body: Json) -> Outcome:
        return self.send(step, compute(step.obj.scope.account).capacity_reservations.begin_update, body)

    def delete(self, step: Step) -> Outcome:
        reservations = compute(step.obj.scope.account).capacity_reservations
        try:
            return begin(reservations.begin_delete, step.obj.id)
        except HttpResponseError as exception:
            failure = errors.translate(exception)
        in_use = any(word in failure.error.message.lower() for word in ("virtual machine", "vmss"))
        if not (failure.status == 409 and in_use):
            return self.turned_down(step, failure)
        # A reference outlives its VM by minutes. Capacity 0 is always accepted, and ends the bill.
        obj = self.read(step.obj, query_for(step))
        if obj.held and obj.state != "busy":
            begin(reservations.begin_update, obj.id, {"sku": {"capacity": 0}})
        users = ", ".join(Reservation.of(obj).consumers)
        message = f"still associated with {users}" if users else failure.error.message
        return retry(Failure("conflict", failure.error.code, message), obj)

    def turned_down(self, step: Step, failure: Failure) -> Outcome:
        if (
            failure.error.code == "ParentResourceNotFound"
            and step.action == "create"
            and step.progress.setbacks < 3
        ):
            return retry(Failure("lag", failure.error.code, failure.error.message))  # The group is brand new.
        return super().turned_down(step, failure)

    def achieved(self, step: Step, obj: CloudObject) -> bool:
        return obj.tags == step.obj.tags if step.action == "retag" else obj.held == step.obj.held

    def judge(self, step: Step, obj: CloudObject) -> Outcome:
        return super().judge(step, _held_before(step, obj))

    def failed(self, step: Step, failure: Failure, obj: CloudObject) -> Outcome:
        return super().failed(step, failure, _held_before(step, obj))


def listed_in(group: str) -> dict[str, Json]:
    """Return the JSON of a group's reservations, by an id that is spelt as the group's is."""
    path = f"{group}/capacityReservations"
    return {f"{path}/{each['name']}": each for each in reads.items(path)}


def views_in(group: Json) -> dict[str, Json]:
    """Return what a group's properties show of each of its reservations, by name in lower case."""
    views = group.get("instanceView", {}).get("capacityReservations", [])
    return {view["name"].lower(): view for view in views}


def _arrived(group: str, steps: list[Step]) -> set[str]:
    """Return the tokens of the creates that their group shows as done. Its list would lag behind."""
    if len(creates := [step for step in steps if step.action == "create"]) < 2:
        return set()
    try:
        views = views_in((reads.resource(group, reads.WITH_USE) or {}).get("properties", {}))
    except AzureError:
        return set()  # The operations tell as much.
    return {step.token for step in creates if _provides(views.get(step.obj.name.lower(), {}), step.obj.held)}


def _provides(view: Json, count: int) -> bool:
    codes = {status.get("code", "").lower() for status in view.get("statuses") or []}
    held = (view.get("utilizationInfo") or {}).get("currentCapacity")
    return codes == {"provisioningstate/succeeded"} and held == count


def _held_before(step: Step, obj: CloudObject) -> CloudObject:
    """Give a failed reservation its count from before the step, which Azure no longer shows."""
    return obj.but(held=step.before.held if step.before else 0) if obj.state == "failed" else obj


def _committed_until(schedule: Json) -> datetime | None:
    if not schedule.get("start"):
        return None
    start, days = datetime.fromisoformat(schedule["start"]), schedule.get("minimumCommitmentDays", 0)
    return start.replace(tzinfo=start.tzinfo or UTC) + timedelta(days=days)


def to_object(id: str, body: Json, view: Json, query: Query) -> CloudObject:
    properties, usage = body["properties"], view.get("utilizationInfo") or {}
    state, asked = state_of(properties.get("provisioningState")), body["sku"].get("capacity", 0)
    associated = properties.get("virtualMachinesAssociated") or []
    attrs = Reservation(consumers=[each["id"].lower() for each in associated[:CONSUMERS_NAMED]])
    attrs = attrs.but(committed_until=_committed_until(properties.get("scheduleProfile", {})))
    held = asked
    if state == "failed":
        held = usage.get("currentCapacity", asked) if properties.get("provisioningTime") else 0
        attrs = attrs.but(held_unsure=held == asked)
    # An open reservation has counts where the others list VMs. Azure leaves out whichever is empty.
    by_subscription = usage.get("usedReservedCountBySubscription") or {}
    used = max(len(usage.get("virtualMachinesAllocated") or []), sum(by_subscription.values()))
    if view.get("utilizationInfo") is None and (state == "ok" or properties.get("provisioningTime")):
        used, attrs = held, attrs.but(use_unknown=True)  # So that none of it is released as idle.
    reservation = CloudObject(
        kind="azure.reservation",
        id=id,
        scope=query.scope,
        region=azure_location(body["location"]),
        zone=next(iter(body.get("zones", [])), ""),
        size=azure_size(body["sku"]["name"]),
        state=state,
        held=held,
        used=used,
        attrs=attrs,
    )
    return marked(reservation, body.get("tags"), query)


adapter = Reservations()
