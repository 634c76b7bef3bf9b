"""Find, buy and extend EC2 Capacity Blocks.

A purchase takes no client token, so a repeat would be charged again. Each therefore first creates an empty
resource group, its claim. AWS keeps those names unique, and only the call that creates the claim buys.
"""

from collections.abc import Callable
from datetime import timedelta
from uuid import uuid4

from botocore.exceptions import ClientError

from activities import purchase
from activities.adapter import DONE, PENDING, Adapter, Handlers, marked, query_for
from activities.aws import client, errors, pool, reservation
from activities.aws.client import ec2
from activities.failure import Failure
from capkeeper.core.model import CloudObject, Found, Json, Outcome, Query, Step, marks
from capkeeper.core.model.actions import Retag
from capkeeper.core.model.attrs import Block, BlockPhase, Payment
from capkeeper.core.model.objects import Terms
from capkeeper.core.model.reads import Search
from capkeeper.core.resources.block.view import dates

CLAIM_TAG = marks.PURCHASE
QUANTITY_TAG = "aws:ec2capacityreservation:incrementalRequestedQuantity"
_PHASES: dict[str, BlockPhase] = {
    "scheduled": "scheduled",
    "active": "active",
    "expired": "ended",
    "payment-failed": "failed",
    "failed": "failed",
    "cancelled": "failed",
}
_PAYMENTS: dict[str, Payment] = {"payment-succeeded": "paid", "payment-failed": "failed"}


class Blocks(Adapter):
    def handlers(self) -> Handlers:
        return {"create": self.create, "extend": self.extend, "retag": self.retag}

    def observe(self, query: Query) -> Found:
        listed = {obj.key: obj for obj in _describe(query, {})}
        # Until AWS has chosen an id, an object has a stand-in with a slash.
        missing = [obj.id for obj in query.expected if "/" not in obj.id and obj.key not in listed]
        bodies = filter(None, (reservation.body_by_id(id, query) for id in missing))
        objects = [*listed.values(), *(to_object(body, query) for body in bodies)]
        return Found(objects=objects, more=client.other_regions(query))

    def offers(self, search: Search) -> list[CloudObject]:
        like, hours = search.like, search.length // timedelta(hours=1)
        if search.extends:
            arguments: Json = {"CapacityReservationId": like.id, "CapacityBlockExtensionDurationHours": hours}
            found = _pages(
                like,
                "describe_capacity_block_extension_offerings",
                "CapacityBlockExtensionOfferings",
                arguments,
            )
            return [_offer(like, each, "CapacityBlockExtension") for each in found]
        arguments = {
            "InstanceType": like.size,
            "InstanceCount": like.held,
            "CapacityDurationHours": hours,
            "StartDateRange": search.earliest,
            # A block that starts today can be up to a day longer than asked.
            "EndDateRange": search.latest + search.length + timedelta(days=1),
        }
        found = _pages(like, "describe_capacity_block_offerings", "CapacityBlockOfferings", arguments)
        # Each segment of an offering would become a reservation, perhaps in another zone.
        return [
            _offer(like, each, "")
            for each in found
            if len(each.get("CapacityBlockOfferingSegments", [])) <= 1
        ]

    def create(self, step: Step) -> Outcome:
        attrs = Block.of(step.obj)
        tags = client.tag_list(step.tags | {CLAIM_TAG: attrs.claim, purchase.FEE_MARK: f"{attrs.fee:.2f}"})

        def buy() -> CloudObject:
            reply = ec2(step.obj.scope).purchase_capacity_block(
                CapacityBlockOfferingId=attrs.offering,
                InstancePlatform=attrs.platform,
                TagSpecifications=[{"ResourceType": "capacity-reservation", "Tags": tags}],
            )
            body = reply.get("CapacityReservation") or reply["CapacityReservations"][0]
            bought = step.obj.but(id=body["CapacityReservationId"])
            return bought.with_attrs(Block(phase="pending"))

        return self._once(step, buy)

    def extend(self, step: Step) -> Outcome:
        attrs, before = Block.of(step.obj), step.before or step.obj

        def buy() -> CloudObject:
            ec2(step.obj.scope).purchase_capacity_block_extension(
                CapacityReservationId=step.obj.id, CapacityBlockExtensionOfferingId=attrs.offering
            )
            return before.with_attrs(
                Block(fee=attrs.fee, extensions={**attrs.extensions, attrs.offering: "pending"})
            )

        return self._once(step, buy)

    def _once(self, step: Step, buy: Callable[[], CloudObject]) -> Outcome:
        # The claim is deleted with the resource, so a very late repeat must find the block itself.
        if (earlier := self.poll(step)).state == "done":
            return earlier
        if not _claim(step):
            return PENDING
        try:
            return Outcome(state="done", obj=buy())
        except Exception as exception:
            return purchase.after_error(step, errors.translate(exception))

    def poll(self, step: Step) -> Outcome:
        attrs, query = Block.of(step.obj), query_for(step)
        if step.action == "create":
            # An earlier stack of the same name has used the same claims, for a block that is over.
            claimed = _describe(query, {f"tag:{CLAIM_TAG}": attrs.claim})
            found = [obj for obj in claimed if dates(obj)[1] > dates(step.obj)[0]]
        else:
            blocks = (obj for obj in _describe(query, {}) if obj.key == step.obj.key)
            found = [obj for obj in blocks if attrs.offering in Block.of(obj).extensions]
        return Outcome(state="done", obj=found[0]) if found else purchase.not_found(step)

    def retag(self, step: Step) -> Outcome:
        client.retag(step.obj.scope, step.obj.id, step.tags_to_set, Retag.of(step).remove)
        return DONE


def _claim(step: Step) -> bool:
    """Create the purchase's claim, and tell whether this call was the one to do so."""
    groups, name = client.client("resource-groups", step.obj.scope), Block.of(step.obj).claim
    call = str(uuid4())  # Not the token, which a repeat shares.
    try:
        groups.create_group(Name=name, Configuration=pool.CONFIGURATION, Tags=step.tags | {marks.CALL: call})
    except Exception as exception:
        # A name that is taken has the same code as other refusals, and a lost answer tells nothing.
        if errors.translate(exception).error.kind not in ("invalid", "transient"):
            raise
        try:
            arn = groups.get_group(Group=name)["Group"]["GroupArn"]
        except ClientError as second:
            raise (exception if errors.code(second) == "NotFoundException" else second) from None
        return bool(groups.get_tags(Arn=arn)["Tags"].get(marks.CALL) == call)
    return True


def _pages(like: CloudObject, operation: str, key: str, arguments: Json) -> list[Json]:
    try:
        return list(client.pages(ec2(like.scope), operation, key, **arguments))
    except ClientError as exception:
        if errors.code(exception) != "CapacityBlockDescribeLimitExceeded":
            raise
        message = (
            "the account's quota for Capacity Blocks is 0, as it is by default, or it searches too often"
        )
        raise Failure("stockout", errors.code(exception), message) from None


def _offer(like: CloudObject, body: Json, prefix: str) -> CloudObject:
    fee = float(body["UpfrontFee"]) if body.get("CurrencyCode", "USD") == "USD" else None
    return like.but(
        ownership="observed",
        zone=body["AvailabilityZone"],
        held=body["InstanceCount"],
        terms=Terms(starts=body[f"{prefix}StartDate"], ends=body[f"{prefix}EndDate"]),
        attrs=Block(fee=fee, offering=body[f"{prefix or 'CapacityBlock'}OfferingId"]),
    )


def _describe(query: Query, where: dict[str, str | list[str]]) -> list[CloudObject]:
    return [to_object(body, query) for body in reservation.bodies(query, where) if reservation.is_block(body)]


def to_object(body: Json, query: Query) -> CloudObject:
    tags, id = client.tag_map(body.get("Tags")), body["CapacityReservationId"]
    phase = _PHASES.get(body["State"], "pending")
    history = client.pages(
        ec2(query.scope),
        "describe_capacity_block_extension_history",
        "CapacityBlockExtensions",
        CapacityReservationIds=[id],
    )
    extensions = [
        (each, _PAYMENTS.get(each["CapacityBlockExtensionStatus"], "pending"))
        for each in (history if phase in ("scheduled", "active") else [])
    ]
    fees = [
        tags.get(purchase.FEE_MARK),
        *(each["UpfrontFee"] for each, payment in extensions if payment != "failed"),
    ]
    # The history can show a paid extension before the block shows its new end.
    ends = max(
        [
            body["EndDate"],
            *(each["CapacityBlockExtensionEndDate"] for each, payment in extensions if payment == "paid"),
        ]
    )
    block = CloudObject(
        kind="aws.block",
        id=id,
        scope=query.scope,
        region=query.scope.region,
        zone=body["AvailabilityZone"],
        size=body["InstanceType"],
        state="failed" if phase == "failed" else "ok",
        held=body["TotalInstanceCount"] or int(tags.get(QUANTITY_TAG, 0)),  # The count is 0 until the start.
        used=body["TotalInstanceCount"] - body["AvailableInstanceCount"] if phase == "active" else 0,
        terms=Terms(resizable=False, cancellable=False, starts=body["StartDate"], ends=ends),
        attrs=Block(
            phase=phase,
            fee=purchase.fee(fees),
            platform=body["InstancePlatform"],
            claim=tags.get(CLAIM_TAG, ""),
            extensions={each["CapacityBlockExtensionOfferingId"]: payment for each, payment in extensions},
        ),
    )
    return marked(block.gone() if phase == "ended" else block, tags, query)


adapter = Blocks()
