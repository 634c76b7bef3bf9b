"""Try a call in a way that changes nothing: as an EC2 dry run, or for real where it only reads."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from botocore import xform_name
from botocore.exceptions import ClientError

from activities import purchase
from activities.aws import block, client, errors, prices
from capkeeper.core.model import CloudObject, Json, Scope, marks
from capkeeper.core.model.attrs import AwsReservation
from capkeeper.core.model.checks import Grant, Permission
from capkeeper.core.model.clouds import is_aws_zone_id

_ZEROS = "0" * 17
_MADE_UP_IDS = {"aws.reservation": "cr", "aws.launch_template": "lt", "aws.placement_group": "pg"}
_ANY_SIZE = "m5.large"
_FURTHER_TAGS = {
    "ec2:CreateCapacityReservation": (marks.TOKEN,),
    "ec2:PurchaseCapacityBlock": (block.CLAIM_TAG, purchase.FEE_MARK),
}
_READS: dict[str, Callable[[Scope], object]] = {
    "pricing:GetProducts": lambda scope: prices.pricing().get_products(ServiceCode="AmazonEC2", MaxResults=1),
    "sts:AssumeRole": lambda scope: client.assume_again(scope.role),
    "ram:GetResourceShares": lambda scope: client.client("ram", scope).get_resource_shares(
        resourceOwner="SELF", maxResults=1
    ),
    "resource-groups:ListGroups": lambda scope: client.client("resource-groups", scope).list_groups(
        MaxResults=1
    ),
    "servicequotas:GetServiceQuota": lambda scope: client.client("service-quotas", scope).get_service_quota(
        ServiceCode="ec2", QuotaCode="L-1216C47A"
    ),
}


class Attempt(NamedTuple):
    grant: Grant
    settled: bool = False
    """Whether the cloud said yes or no to a call that no policy can tell from the real one."""


def attempt(scope: Scope, permission: Permission) -> Attempt:
    if read := _READS.get(permission.name):
        return _read(partial(read, scope))
    service, _, operation = permission.name.partition(":")
    if service != "ec2" or (arguments := _arguments(operation, permission)) is None:
        return Attempt(Grant(ok=None))
    try:
        getattr(client.ec2(scope), xform_name(operation))(DryRun=True, **arguments)
    except ClientError as exception:
        failure = errors.translate(exception)
        if failure.error.code == "DryRunOperation":
            return Attempt(Grant(ok=True), _is_faithful(operation, permission))
        if failure.error.code == "UnauthorizedOperation":
            detail = str(failure).partition(" Encoded authorization failure message")[0]
            return Attempt(Grant(ok=False, detail=detail), _is_faithful(operation, permission))
        if failure.error.fault:
            raise  # It is the credentials or the region that fail, and not this call.
    return Attempt(Grant(ok=None))


def _read(call: Callable[[], object]) -> Attempt:
    try:
        call()
    except Exception as exception:
        failure = errors.translate(exception)
        if failure.error.kind == "throttled":
            raise
        denied = failure.error.kind == "denied"
        return Attempt(Grant(ok=False if denied else None, detail=str(failure)), settled=denied)
    return Attempt(Grant(ok=True), settled=True)


def tags(permission: Permission) -> dict[str, str]:
    """Return the tags that the real call sends or meets, since a policy may list the keys that it allows."""
    stack_tags = permission.like.tags if permission.like else None
    return (stack_tags or {}) | dict.fromkeys(_FURTHER_TAGS.get(permission.name, ()), "doctor")


def id_of(like: CloudObject) -> str:
    """Return an object's id, or a made-up one if it has only a stand-in with a slash."""
    return f"{_MADE_UP_IDS.get(like.kind)}-{_ZEROS}" if "/" in like.id else like.id


def _is_faithful(operation: str, permission: Permission) -> bool:
    """Tell whether a dry run names nothing that is made up, or is one whose policies cannot test that."""
    like = permission.like
    if like is None or operation.startswith("Describe") or "/" not in like.id:
        return True
    if operation == "CreateCapacityReservation":
        return bool(like.size and like.zone)
    return operation in ("CreateLaunchTemplate", "CreatePlacementGroup")


def _arguments(operation: str, permission: Permission) -> Json | None:
    """Return the arguments of a dry run, or None for a write that has none here, and is only simulated."""
    if (like := permission.like) is None:
        return {} if operation.startswith("Describe") else None
    id, tag_list = id_of(like), client.tag_list(tags(permission))

    def tagged(type: str) -> Json:
        return {"TagSpecifications": [{"ResourceType": type, "Tags": tag_list}]}

    data = {"LaunchTemplateData": {"InstanceType": _ANY_SIZE}}
    match operation:
        case "CreateCapacityReservation":
            return _purchase(like) | tagged("capacity-reservation")
        case "ModifyCapacityReservation":
            return {"CapacityReservationId": id, "InstanceCount": 1}
        case "CancelCapacityReservation":
            return {"CapacityReservationId": id}
        case "CreateTags" | "DeleteTags":
            return {"Resources": [id], "Tags": tag_list}
        case "CreatePlacementGroup":
            return {"GroupName": like.name, "Strategy": "cluster"} | tagged("placement-group")
        case "DeletePlacementGroup":
            return {"GroupName": like.name}
        case "CreateLaunchTemplate":
            return {"LaunchTemplateName": like.name} | data | tagged("launch-template")
        case "CreateLaunchTemplateVersion":
            return {"LaunchTemplateId": id} | data
        case "ModifyLaunchTemplate":
            return {"LaunchTemplateId": id, "DefaultVersion": "1"}
        case "DeleteLaunchTemplate":
            return {"LaunchTemplateId": id}
        case "DescribeLaunchTemplateVersions":
            return {"Versions": ["$Default"]}
        case "DescribeCapacityBlockOfferings":
            return {"InstanceType": like.size, "InstanceCount": 1, "CapacityDurationHours": 24}
        case "DescribeCapacityBlockExtensionOfferings":
            return {"CapacityReservationId": id, "CapacityBlockExtensionDurationHours": 24}
        case "PurchaseCapacityBlock":
            platform = AwsReservation.of(like).platform
            offering = {"CapacityBlockOfferingId": f"cb-{_ZEROS}", "InstancePlatform": platform}
            return offering | tagged("capacity-reservation")
        case "PurchaseCapacityBlockExtension":
            return {"CapacityReservationId": id, "CapacityBlockExtensionOfferingId": f"cbe-{_ZEROS}"}
    return {} if operation.startswith("Describe") else None


def _purchase(like: CloudObject) -> Json:
    attrs, zone = AwsReservation.of(like), like.zone or f"{like.region}a"
    return {
        "InstanceType": like.size or _ANY_SIZE,
        "InstancePlatform": attrs.platform,
        "InstanceMatchCriteria": attrs.match,
        "InstanceCount": 1,
        "Tenancy": attrs.tenancy,
        "AvailabilityZoneId" if is_aws_zone_id(zone) else "AvailabilityZone": zone,
    }
