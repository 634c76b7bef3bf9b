"""Manage EC2 cluster placement groups."""

from collections.abc import Iterator

from botocore.exceptions import ClientError

from activities.adapter import (
    DONE,
    PENDING,
    Adapter,
    Handlers,
    is_foreign,
    marked,
    not_ours,
    query_for,
    retry,
    vanished,
)
from activities.aws import client, errors
from activities.aws.client import ec2
from activities.failure import Failure
from capkeeper.core.model import READ_LAG, CloudObject, Found, Json, Outcome, Query, Step, marks
from capkeeper.core.model.actions import Retag
from capkeeper.core.model.attrs import AwsPlacementGroup

KIND = "aws.placement_group"

_STATES = {"available": "ok", "deleted": "gone"}


class PlacementGroups(Adapter):
    def handlers(self) -> Handlers:
        return {**super().handlers(), "create": self.create, "retag": self.retag, "delete": self.delete}

    def observe(self, query: Query) -> Found:
        return Found(objects=super().observe(query).objects, more=client.other_regions(query))

    def search(self, query: Query) -> Iterator[CloudObject]:
        return _named(f"{marks.name_prefix(query.stack)}*", query)

    def read(self, obj: CloudObject, query: Query) -> CloudObject:
        return next(_named(obj.name, query), obj.gone())

    def create(self, step: Step) -> Outcome:
        tags = [{"ResourceType": "placement-group", "Tags": client.tag_list(step.tags)}]
        try:
            ec2(step.obj.scope).create_placement_group(
                GroupName=step.obj.name, Strategy="cluster", TagSpecifications=tags
            )
        except ClientError as exception:
            # There is no token, so a repeat finds the name taken. The read will tell whose it is.
            if errors.code(exception) != "InvalidPlacementGroup.Duplicate":
                raise
        return PENDING

    def poll(self, step: Step) -> Outcome:
        """Wait until a read shows the step's effect, since reads lag behind writes."""
        obj = self.read(step.obj, query_for(step))
        if step.action == "create" and obj.state == "gone":
            return vanished(step) if step.progress.pending_for > READ_LAG else PENDING
        if step.action == "delete" and obj.state != "gone":
            return DONE if is_foreign(step, obj) else PENDING
        return self.judge(step, obj)

    def retag(self, step: Step) -> Outcome:
        if (obj := self.read(step.obj, query_for(step))).state == "gone":
            return vanished(step)
        if is_foreign(step, obj):
            return not_ours(obj)
        client.retag(obj.scope, AwsPlacementGroup.of(obj).id, step.tags_to_set, Retag.of(step).remove)
        return DONE

    def delete(self, step: Step) -> Outcome:
        # It can be deleted only by name, and a policy that asks for a tag refuses a group that is gone.
        if (obj := self.read(step.obj, query_for(step))).state == "gone" or is_foreign(step, obj):
            return self.judge(step, obj)
        try:
            ec2(step.obj.scope).delete_placement_group(GroupName=step.obj.name)
        except ClientError as exception:
            error = errors.translate(exception).error
            if error.code == "InvalidPlacementGroup.InUse":
                return retry(Failure("conflict", error.code, error.message))
            if error.code != "InvalidPlacementGroup.Unknown":
                raise
        return PENDING


def arn(name: str, query: Query) -> str:
    """Return the ARN of one of the stack's groups, or raise if it cannot take a reservation now."""
    group = next(_named(name, query), None)
    if group is None or group.state != "ok" or not group.owner:
        raise Failure("lag", "PlacementGroupUnavailable", f"placement group {name} is not available")
    return AwsPlacementGroup.of(group).arn


def _named(pattern: str, query: Query) -> Iterator[CloudObject]:
    where = client.filters({"group-name": pattern})
    bodies = ec2(query.scope).describe_placement_groups(Filters=where)["PlacementGroups"]
    return (obj for body in bodies if (obj := _object(body, query)).state != "gone")


def _object(body: Json, query: Query) -> CloudObject:
    region = query.scope.region
    group = CloudObject(
        kind=KIND,
        id=f"{region}/{body['GroupName']}",
        scope=query.scope,
        region=region,
        attrs=AwsPlacementGroup(id=body["GroupId"], arn=body["GroupArn"]),
    )
    state = _STATES.get(body["State"], "busy")
    return marked(group.but(state=state), client.tag_map(body.get("Tags")), query)


adapter = PlacementGroups()
