"""Manage EC2 On-Demand Capacity Reservations."""

from collections.abc import Iterator
from datetime import datetime

from botocore.exceptions import ClientError

from activities.adapter import DONE, PENDING, Adapter, Handlers, marked, query_for, retry, vanished
from activities.aws import client, errors, placement_group
from activities.aws.client import ec2
from activities.failure import Failure
from capkeeper.core.model import READ_LAG, CloudObject, Error, Found, Json, Outcome, Query, Step, marks
from capkeeper.core.model.actions import Retag
from capkeeper.core.model.attrs import AwsReservation
from capkeeper.core.model.clouds import is_aws_zone_id
from capkeeper.core.spec.fields import format_time

_NOT_FOUND = "InvalidCapacityReservationId.NotFound"
# In any other state, even one that is new or not documented, it may be billed.
_ENDED = ("cancelled", "cancelling", "expired", "failed", "payment-failed", "unsupported")
_CHANGES = ("resize", "lease", "set_match")
_REJECTED = Error(
    kind="stockout", code="AdjustmentRejected", message="AWS rejected the change, and gives no reason"
)


class Reservations(Adapter):
    def handlers(self) -> Handlers:
        return {
            **super().handlers(),
            "create": self.create,
            "resize": self.resize,
            "lease": self.lease,
            "set_match": self.set_match,
            "retag": self.retag,
            "delete": self.delete,
        }

    def observe(self, query: Query) -> Found:
        every = (to_object(body, query) for body in bodies(query, {}) if not is_block(body))
        live = [obj for obj in every if obj.state != "gone"]
        live += _to_import(query, {obj.key for obj in live})
        listed = {obj.key for obj in live}
        # Until AWS has chosen an id, an object has a stand-in with a slash.
        missing = [t for t in query.expected if t.owner and "/" not in t.id and t.key not in listed]
        ended = [obj for each in missing if (obj := _by_id(each.id, query))]
        # What was bought has a pool, which looks for the share. What was imported may have none.
        more = client.other_regions(query) + client.shares_beside(query, [o for o in live if o.imported])
        if query.search and any(AwsReservation.of(obj).placement_group for obj in live):
            more.append(query.but(kind=placement_group.KIND, expected=[], everywhere=False))
        return Found(objects=[*live, *ended], more=more)

    def read(self, obj: CloudObject, query: Query) -> CloudObject:
        return _by_id(obj.id, query) or obj.gone()

    def create(self, step: Step) -> Outcome:
        obj, query = step.obj, query_for(step)
        # The client token covers a repeat that comes soon. How long AWS remembers one is not documented,
        # so for a repeat after days of downtime the token is a tag too.
        if earlier := next(bodies(query, {f"tag:{marks.TOKEN}": step.token}), None):
            return _created(step, earlier, query)
        zone_id = {marks.ZONE_ID: obj.zone} if is_aws_zone_id(obj.zone) else {}
        tags = client.tag_list(step.tags | {marks.TOKEN: step.token} | zone_id)
        reply = ec2(obj.scope).create_capacity_reservation(
            ClientToken=step.token,
            InstanceType=obj.size,
            InstancePlatform=AwsReservation.of(obj).platform,
            InstanceMatchCriteria=AwsReservation.of(obj).match,
            InstanceCount=obj.held,
            TagSpecifications=[{"ResourceType": "capacity-reservation", "Tags": tags}],
            **_placement(step),
            **_ending(obj),
        )
        return _created(step, reply["CapacityReservation"] | {"Tags": tags}, query)

    def poll_all(self, steps: list[Step]) -> list[Outcome]:
        query = query_for(steps[0])
        zone = steps[0].obj.zone
        found = bodies(query, {} if is_aws_zone_id(zone) else {"availability-zone": zone})  # It takes no id.
        listed = {body["CapacityReservationId"]: body for body in found}
        return [self._progress(step, listed.get(step.handle or step.obj.id), query) for step in steps]

    def _progress(self, step: Step, body: Json | None, query: Query) -> Outcome:
        waiting = Outcome(state="pending", handle=step.handle)
        if body is None and step.progress.pending_for > READ_LAG:
            # One that has ended is listed for only a while, and the host may have been down for longer.
            return vanished(step).but(obj=step.obj.but(id=step.handle or step.obj.id).gone())
        if body is None:
            return waiting
        if step.action == "create":
            return _created(step, body, query)
        seen = to_object(body, query)
        if seen.state != "ok" or step.action not in _CHANGES or self.achieved(step, seen):
            return self.judge(step, seen)
        # While Describe may lag, a rejection that it shows can be that of an earlier change.
        if body.get("AdjustmentStatus") == "rejected" and step.progress.pending_for > READ_LAG:
            return Outcome(state="failed", error=_REJECTED)
        return waiting

    def achieved(self, step: Step, obj: CloudObject) -> bool:
        if step.action == "lease":
            return AwsReservation.of(obj).expires == AwsReservation.of(step.obj).expires
        if step.action == "set_match":
            return AwsReservation.of(obj).match == AwsReservation.of(step.obj).match
        return obj.held == step.obj.held

    def resize(self, step: Step) -> Outcome:
        return self._modify(step, InstanceCount=step.obj.held)

    def lease(self, step: Step) -> Outcome:
        return self._modify(step, **_ending(step.obj))

    def set_match(self, step: Step) -> Outcome:
        """Change which launches the reservation takes. AWS refuses this while any instance runs in it."""
        # A repeat would be refused if the first call has let instances in.
        seen = _by_id(step.obj.id, query_for(step))
        if seen and seen.used and self.achieved(step, seen):
            return DONE
        return self._modify(step, InstanceMatchCriteria=AwsReservation.of(step.obj).match)

    def _modify(self, step: Step, **changes: object) -> Outcome:
        try:
            reply = ec2(step.obj.scope).modify_capacity_reservation(
                CapacityReservationId=step.obj.id, **changes
            )
        except ClientError as exception:
            return _turned_down(step, exception)
        if reply.get("AdjustmentStatus") == "rejected":
            return Outcome(state="failed", error=_REJECTED)
        return PENDING if reply.get("AdjustmentStatus") == "requested" else DONE

    def retag(self, step: Step) -> Outcome:
        try:
            client.retag(step.obj.scope, step.obj.id, step.tags_to_set, Retag.of(step).remove)
        except ClientError as exception:
            return _turned_down(step, exception)
        return DONE

    def delete(self, step: Step) -> Outcome:
        try:
            ec2(step.obj.scope).cancel_capacity_reservation(CapacityReservationId=step.obj.id)
        except ClientError as exception:
            return _turned_down(step, exception)
        return DONE


def _to_import(query: Query, known: set[str]) -> list[CloudObject]:
    """Find the reservations to import with one list, since a call by ids fails if any is unknown."""
    wanted = {obj.key for obj in query.imports if not obj.owner} - known
    every = client.pages(ec2(query.scope), "describe_capacity_reservations", "CapacityReservations")
    return [
        to_object(body, query)
        for body in (every if wanted else [])
        if body["CapacityReservationId"] in wanted
    ]


def _unfit(body: Json, query: Query) -> str:
    """Say why a reservation is not one that the stack could resize and cancel."""
    if query.account not in ("", body.get("OwnerId", query.account)):
        return f"account {body['OwnerId']} owns it, and has only shared it"
    if is_block(body):
        return "it is a Capacity Block, which is committed for its dates"
    if body.get("CommitmentInfo") and not body["CommitmentInfo"].get("CommitmentEndDate"):
        return "it is committed"
    if fleet := body.get("CapacityReservationFleetId"):
        return f"the fleet {fleet} manages it"
    return "it is interruptible capacity that another reservation lends" if body.get("Interruptible") else ""


def _created(step: Step, body: Json, query: Query) -> Outcome:
    obj = to_object(body, query)
    if body["State"] in ("cancelled", "cancelling"):  # By someone else, which says nothing about stock.
        return vanished(step).but(obj=obj)
    if obj.state == "gone":
        message = "the reservation was accepted and then ended, for which AWS gives no reason"
        return Outcome(state="failed", obj=obj, error=Error(kind="stockout", code="Failed", message=message))
    return Outcome(state="done" if obj.state == "ok" else "pending", obj=obj, handle=obj.id)


def _turned_down(step: Step, exception: ClientError) -> Outcome:
    """Interpret a refusal by reading the reservation, since the code for a wrong state is not documented."""
    failure = errors.translate(exception)
    # A policy that asks for a tag also refuses a reservation that AWS does not know, or not yet.
    unauthorized = failure.error.code == "UnauthorizedOperation"
    if failure.error.kind not in ("invalid", "conflict", "lag") and not unauthorized:
        raise failure
    seen = _by_id(step.obj.id, query_for(step))
    written = step.before and step.before.written
    just_written = written and (step.progress.due or written) < written + READ_LAG
    try_again = retry(Failure("lag", failure.error.code, failure.error.message))
    if (seen and seen.state == "busy") or (seen is None and just_written):
        return try_again
    if seen is None or seen.state == "gone":
        return DONE if step.action == "delete" else vanished(step)
    # Describe can be minutes behind the writes, in either direction.
    if failure.error.code in (_NOT_FOUND, "InvalidStateTransition") or failure.error.retryable:
        return try_again
    raise failure


def _placement(step: Step) -> Json:
    zone, attrs = step.obj.zone, AwsReservation.of(step.obj)
    placement = {"AvailabilityZoneId" if is_aws_zone_id(zone) else "AvailabilityZone": zone}
    if attrs.tenancy != "default":
        placement["Tenancy"] = attrs.tenancy
    if attrs.placement_group:
        placement["PlacementGroupArn"] = placement_group.arn(attrs.placement_group, query_for(step))
    return placement


def _ending(obj: CloudObject) -> Json:
    if expires := AwsReservation.of(obj).expires:
        return {"EndDateType": "limited", "EndDate": datetime.fromisoformat(expires)}
    return {"EndDateType": "unlimited"}


def bodies(query: Query, where: dict[str, str | list[str]]) -> Iterator[Json]:
    filters = client.filters({f"tag:{marks.STACK}": query.stack} | where)
    return client.pages(
        ec2(query.scope), "describe_capacity_reservations", "CapacityReservations", Filters=filters
    )


def arns(ids: list[str], *, beside: str) -> list[str]:
    """Return the ARNs of reservations that are in the account and region of another ARN."""
    _, partition, _, region, account, _ = beside.split(":")
    return [f"arn:{partition}:ec2:{region}:{account}:capacity-reservation/{id}" for id in ids]


def is_block(body: Json) -> bool:
    return body.get("ReservationType") == "capacity-block"


def _by_id(id: str, query: Query) -> CloudObject | None:
    return to_object(body, query) if (body := body_by_id(id, query)) else None


def body_by_id(id: str, query: Query) -> Json | None:
    """Read a reservation. Return None if AWS does not know it, which it also says of one that is too new."""
    try:
        reply = ec2(query.scope).describe_capacity_reservations(CapacityReservationIds=[id])
    except ClientError as exception:
        if errors.code(exception) == _NOT_FOUND:
            return None
        raise
    return next(iter(reply["CapacityReservations"]), None)


def to_object(body: Json, query: Query) -> CloudObject:
    tags = client.tag_map(body.get("Tags"))
    reservation = CloudObject(
        kind="aws.reservation",
        id=body["CapacityReservationId"],
        scope=query.scope,
        region=query.scope.region,
        zone=body["AvailabilityZone"],
        zone_alias=body.get("AvailabilityZoneId") or tags.get(marks.ZONE_ID, ""),
        size=body["InstanceType"],
        state="ok" if body["State"] == "active" else "busy",
        held=body["TotalInstanceCount"],
        used=body["TotalInstanceCount"] - body["AvailableInstanceCount"] if body["State"] == "active" else 0,
        attrs=AwsReservation(
            platform=body["InstancePlatform"],
            match=body["InstanceMatchCriteria"],
            tenancy=body.get("Tenancy", "default"),
            placement_group=body.get("PlacementGroupArn", "").rpartition("/")[2],
            expires=format_time(body["EndDate"]) if body.get("EndDate") else None,
            account=body.get("OwnerId", ""),
            committed_until=body.get("CommitmentInfo", {}).get("CommitmentEndDate"),
            unfit=_unfit(body, query),
        ),
    )
    # One that has ended still shows its old count.
    reservation = reservation.gone() if body["State"] in _ENDED else reservation
    return marked(reservation, tags, query)


adapter = Reservations()
