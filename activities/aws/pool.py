"""Manage capacity reservation pools, the one type of resource group that instances can be launched into."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import batched
from typing import Any

from botocore.exceptions import ClientError

from activities.adapter import DONE, PENDING, Adapter, Handlers, marked, query_for, vanished
from activities.aws import client, errors, reservation
from activities.failure import Failure
from capkeeper.core.model import CloudObject, Found, Outcome, Query, Scope, Step, marks
from capkeeper.core.model.actions import Members, Retag
from capkeeper.core.model.attrs import AwsPool

MEMBERS_PER_CALL = 10
SLOW_JOIN = timedelta(seconds=15)
POOL = "AWS::EC2::CapacityReservationPool"
CONFIGURATION = [
    {"Type": POOL},
    {
        "Type": "AWS::ResourceGroups::Generic",
        "Parameters": [{"Name": "allowed-resource-types", "Values": ["AWS::EC2::CapacityReservation"]}],
    },
]
UNFIT = (
    "it is not a capacity reservation pool. A group with a tag query lists reservations, but instances "
    "cannot be launched into it; delete it, or rename the resource"
)


def _groups(scope: Scope) -> Any:
    return client.client("resource-groups", scope)


class Pools(Adapter):
    def handlers(self) -> Handlers:
        return {
            **super().handlers(),
            "create": self.create,
            "join": self.join,
            "leave": self.leave,
            "retag": self.retag,
            "delete": self.delete,
        }

    def observe(self, query: Query) -> Found:
        pools = super().observe(query).objects
        return Found(objects=pools, more=[*client.other_regions(query), *client.shares_beside(query, pools)])

    def search(self, query: Query) -> Iterator[CloudObject]:
        """Find the pools that the record does not know with one list. The others are read directly."""
        if not query.search and all(obj.owner for obj in query.expected):
            return
        named = {obj.name for obj in query.expected if not obj.owner}
        for group in client.pages(_groups(query.scope), "list_groups", "GroupIdentifiers"):
            name = group["GroupName"]
            if name in named or (query.search and name.startswith(marks.name_prefix(query.stack))):
                pool = CloudObject(
                    kind="aws.pool",
                    id=f"{query.scope.region}/{name}",
                    scope=query.scope,
                    region=query.scope.region,
                )
                yield self.read(pool.with_attrs(AwsPool(arn=group["GroupArn"])), query)

    def read(self, obj: CloudObject, query: Query) -> CloudObject:
        groups = _groups(obj.scope)
        try:
            arn = AwsPool.of(obj).arn or groups.get_group(Group=obj.name)["Group"]["GroupArn"]
            pool = marked(obj.but(state="ok", written=None), groups.get_tags(Arn=arn)["Tags"], query)
            # A group's type is fixed, so one that still has the mark we gave it needs no second look.
            if not (obj.owner and pool.owner == obj.owner) and not _is_pool(obj):
                return pool.but(owner=None, attrs=AwsPool(unfit=UNFIT))
            return pool.but(attrs=AwsPool(arn=arn, members=_members(obj)))
        except ClientError as exception:
            if errors.code(exception) == "NotFoundException":
                return obj.gone()
            raise

    def create(self, step: Step) -> Outcome:
        try:
            reply = _groups(step.obj.scope).create_group(
                Name=step.obj.name, Configuration=CONFIGURATION, Tags=step.tags
            )
        except ClientError as exception:
            # There is no token, so a repeat finds the name taken.
            if errors.code(exception) == "BadRequestException":
                found = self.read(step.obj, query_for(step))
                if found.state != "gone":
                    return self.judge(step, found)
            raise
        return Outcome(
            state="done", obj=step.obj.with_attrs(AwsPool(arn=reply["Group"]["GroupArn"], members=[]))
        )

    def join(self, step: Step) -> Outcome:
        return self._move(step, _groups(step.obj.scope).group_resources)

    def leave(self, step: Step) -> Outcome:
        return self._move(step, _groups(step.obj.scope).ungroup_resources)

    def _move(self, step: Step, call: Any) -> Outcome:
        arns = reservation.arns(Members.of(step).ids, beside=AwsPool.of(step.obj).arn)
        try:
            replies = [
                call(Group=step.obj.name, ResourceArns=list(some)) for some in batched(arns, MEMBERS_PER_CALL)
            ]
        except ClientError as exception:
            if errors.code(exception) == "NotFoundException":
                return vanished(step)
            raise
        if step.action == "leave":
            return DONE  # An ended member does no harm, so this is not worth waiting for.
        # The answer is 200 whatever becomes of each.
        failed = [each for reply in replies for each in reply.get("Failed", [])]
        failed = [each for each in failed if not _ended(each["ResourceArn"].rpartition("/")[2], step)]
        if failed:
            # Most likely Resource Groups does not see a new reservation yet.
            kind: Any = "lag" if step.progress.setbacks < 4 else "conflict"
            raise Failure(
                kind, failed[0]["ErrorCode"], f"{failed[0]['ResourceArn']}: {failed[0]['ErrorMessage']}"
            )
        return PENDING if any(reply.get("Pending") for reply in replies) else DONE

    def poll(self, step: Step) -> Outcome:
        """Wait for the new members to be listed, which they are not while they are pending."""
        try:
            members = _members(step.obj)
        except ClientError as exception:
            if errors.code(exception) == "NotFoundException":
                return vanished(step)
            raise
        absent = [id for id in Members.of(step).ids if id not in members]
        if step.progress.pending_for > SLOW_JOIN:
            absent = [id for id in absent if not _ended(id, step)]
        return PENDING if absent else DONE

    def retag(self, step: Step) -> Outcome:
        groups, arn = _groups(step.obj.scope), AwsPool.of(step.obj).arn
        if Retag.of(step).remove:
            groups.untag(Arn=arn, Keys=Retag.of(step).remove)
        if step.tags_to_set:
            groups.tag(Arn=arn, Tags=step.tags_to_set)
        return DONE

    def delete(self, step: Step) -> Outcome:
        try:
            _groups(step.obj.scope).delete_group(Group=step.obj.name)
        except ClientError as exception:
            if errors.code(exception) != "NotFoundException":
                raise
        return DONE


def _ended(id: str, step: Step) -> bool:
    """Tell whether a reservation has ended, and so will never join. The next check replaces it."""
    return reservation.adapter.read(step.obj.but(id=id), query_for(step)).state == "gone"


def _is_pool(group: CloudObject) -> bool:
    try:
        reply = _groups(group.scope).get_group_configuration(Group=group.name)
    except ClientError as exception:
        if errors.code(exception) == "BadRequestException":  # It has a query instead.
            return False
        raise
    return any(item["Type"] == POOL for item in reply["GroupConfiguration"].get("Configuration", []))


def _members(pool: CloudObject) -> list[str]:
    listed = client.pages(_groups(pool.scope), "list_group_resources", "Resources", Group=pool.name)
    return sorted(
        each["Identifier"]["ResourceArn"].rpartition("/")[2] for each in listed if "Status" not in each
    )


adapter = Pools()
