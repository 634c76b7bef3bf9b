"""Manage the RAM resource shares through which other accounts use a capacity's reservations."""

from collections.abc import Callable, Iterator
from itertools import batched
from typing import Any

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
from activities.aws import client, errors, reservation
from activities.failure import Failure
from capkeeper.core.model import (
    KINDS,
    READ_LAG,
    CloudObject,
    Error,
    Found,
    Json,
    Outcome,
    Query,
    Scope,
    Step,
    marks,
)
from capkeeper.core.model.actions import Members, Retag
from capkeeper.core.model.attrs import AwsShare

KIND = "aws.share"
PER_CALL = 100

_UNKNOWN = "UnknownResourceException"
_SHARE_ENDED = ("DELETING", "DELETED")
_ASSOCIATION_ENDED = ("FAILED", "DISASSOCIATING", "DISASSOCIATED")
_JOIN_RETRIES = 4
"""How many times a reservation is offered again to RAM, which may not see a new one yet."""


def _ram(scope: Scope) -> Any:
    return client.client("ram", scope)


class Shares(Adapter):
    def handlers(self) -> Handlers:
        return {
            **super().handlers(),
            "create": self.create,
            "share": self.share,
            "join": self.join,
            "leave": self.leave,
            "retag": self.retag,
            "delete": self.delete,
        }

    def observe(self, query: Query) -> Found:
        try:
            return super().observe(query)
        except ClientError as exception:
            # An adoption looks beside every pool, also for a caller that was never allowed to share.
            only_adopting = query.adopting and not query.expected
            if only_adopting and errors.code(exception) == "AccessDeniedException":
                return Found()
            raise

    def search(self, query: Query) -> Iterator[CloudObject]:
        names = [None] if query.search else sorted({obj.name for obj in query.expected})
        return (_with_contents(obj) for name in names for obj in _listed(query, name))

    def read(self, obj: CloudObject, query: Query) -> CloudObject:
        return _with_contents(_find(obj, query))

    def create(self, step: Step) -> Outcome:
        # Names need not be unique, and how long RAM remembers a token is not documented.
        if (found := self.read(step.obj, query_for(step))).state != "gone":
            return self.judge(step, found)
        reply = _ram(step.obj.scope).create_resource_share(
            name=step.obj.name,
            tags=_tag_list(step.tags),
            allowExternalPrincipals=False,  # By default, any account in the world could be invited.
            clientToken=step.token,
        )
        arn = reply["resourceShare"]["resourceShareArn"]
        return Outcome(state="done", obj=step.obj.with_attrs(AwsShare(arn=arn)))

    def share(self, step: Step) -> Outcome:
        """Set the principals. Access is taken away first, so that a refused addition cannot hold that up."""
        if obstacle := _obstacle(step):
            return obstacle
        ram, wanted = _ram(step.obj.scope), set(AwsShare.of(step.obj).principals)
        have = {name for name, each in _associations(step.obj, "PRINCIPAL").items() if _is_live(each)}
        _send(step, ram.disassociate_resource_share, "principals", sorted(have - wanted))
        return self._associate(step, "principals", sorted(wanted - have))

    def join(self, step: Step) -> Outcome:
        return _obstacle(step) or self._associate(step, "resourceArns", _arns(step))

    def _associate(self, step: Step, key: str, values: list[str]) -> Outcome:
        try:
            _send(step, _ram(step.obj.scope).associate_resource_share, key, values)
        except ClientError as exception:
            if (error := errors.translate(exception).error).kind != "invalid":
                raise
            return self._refused(step, error)
        return PENDING

    def leave(self, step: Step) -> Outcome:
        """Take ended reservations out. They do no harm, and RAM may have done so itself, so it may refuse."""
        if obstacle := _obstacle(step):
            return obstacle
        try:
            _send(step, _ram(step.obj.scope).disassociate_resource_share, "resourceArns", _arns(step))
        except ClientError as exception:
            if errors.translate(exception).error.retryable:
                raise
        return DONE

    def poll(self, step: Step) -> Outcome:
        """Wait for the associations, which RAM makes or refuses only after it has answered."""
        if step.action not in ("share", "join"):
            return self.settle(step)
        if obstacle := _obstacle(step):
            return obstacle
        sharing = step.action == "share"
        listed = _associations(step.obj, "PRINCIPAL" if sharing else "RESOURCE")
        wanted = AwsShare.of(step.obj).principals if sharing else _arns(step)
        states = {name: listed.get(name, {}).get("status") for name in wanted}
        unwanted = [
            name for name, each in listed.items() if sharing and _is_live(each) and name not in wanted
        ]
        if "ASSOCIATING" in states.values():
            return PENDING
        if failed := next((name for name, state in states.items() if state == "FAILED"), None):
            message = f"{failed}: {listed[failed].get('statusMessage') or 'RAM gives no reason'}"
            return self._refused(step, Error(kind="invalid", code="AssociationFailed", message=message))
        if not unwanted and all(_is_live(listed.get(name)) for name in wanted):
            return DONE
        if step.progress.pending_for <= READ_LAG:
            return PENDING
        return retry(Failure("lag", "NotApplied", "the change was accepted, and does not show"))

    def _refused(self, step: Step, error: Error) -> Outcome:
        query, ids = query_for(step), Members.of(step).ids if step.action == "join" else []
        if ids and step.progress.setbacks < _JOIN_RETRIES:
            return retry(Failure("lag", error.code, error.message))
        if any(reservation.adapter.read(step.obj.but(id=id), query).state == "gone" for id in ids):
            return DONE  # The next check replaces what has ended, and adds the rest again.
        return Outcome(state="failed", obj=self.read(step.obj, query), error=error)

    def retag(self, step: Step) -> Outcome:
        if obstacle := _obstacle(step):
            return obstacle
        ram, arn = _ram(step.obj.scope), AwsShare.of(step.obj).arn
        if remove := Retag.of(step).remove:
            ram.untag_resource(resourceShareArn=arn, tagKeys=remove)
        if step.tags_to_set:
            ram.tag_resource(resourceShareArn=arn, tags=_tag_list(step.tags_to_set))
        return DONE

    def delete(self, step: Step) -> Outcome:
        # A policy that asks for a tag refuses a share that is gone, so this reads first.
        if obstacle := _obstacle(step):
            return DONE if obstacle.obj else obstacle
        try:
            _ram(step.obj.scope).delete_resource_share(resourceShareArn=AwsShare.of(step.obj).arn)
        except ClientError as exception:
            if errors.code(exception) != _UNKNOWN:
                raise
        return DONE


def _obstacle(step: Step) -> Outcome | None:
    """Return what becomes of a step whose share is gone, is not listed yet, or is no longer ours."""
    found = _find(step.obj, query_for(step))
    if found.state != "gone":
        return not_ours(found) if is_foreign(step, found) else None
    written = step.before and step.before.written
    if written and (step.progress.due or written) < written + KINDS[KIND].lag:
        return retry(Failure("lag", _UNKNOWN, "RAM does not list the share yet"))
    return vanished(step)


def _send(step: Step, call: Callable[..., object], key: str, values: list[str]) -> None:
    for some in batched(values, PER_CALL):
        call(resourceShareArn=AwsShare.of(step.obj).arn, **{key: list(some)})


def _arns(step: Step) -> list[str]:
    return reservation.arns(Members.of(step).ids, beside=AwsShare.of(step.obj).arn)


def _tag_list(tags: dict[str, str]) -> list[Json]:
    return [{"key": key, "value": value} for key, value in tags.items()]


def _listed(query: Query, name: str | None) -> Iterator[CloudObject]:
    """Yield the shares with one of the stack's names. Of namesakes, the stack's oldest gets the plain id."""
    where, region, seen = {"name": name} if name else {}, query.scope.region, set()
    bodies = client.pages(
        _ram(query.scope), "get_resource_shares", "resourceShares", resourceOwner="SELF", **where
    )
    shares = []
    for body in sorted(bodies, key=lambda body: body["creationTime"]):
        if body["name"].startswith(marks.name_prefix(query.stack)) and body["status"] not in _SHARE_ENDED:
            share = CloudObject(kind=KIND, id=f"{region}/{body['name']}", scope=query.scope, region=region)
            tags = {tag["key"]: tag.get("value", "") for tag in body.get("tags", [])}
            shares.append(marked(share.with_attrs(AwsShare(arn=body["resourceShareArn"])), tags, query))
    for share in sorted(shares, key=lambda share: not share.owner):
        unique = AwsShare.of(share).arn.rpartition("/")[2]
        yield share.but(id=f"{region}/{unique}/{share.name}") if share.name in seen else share
        seen.add(share.name)


def _find(obj: CloudObject, query: Query) -> CloudObject:
    arn = AwsShare.of(obj).arn
    found = (each for each in _listed(query, obj.name) if arn in ("", AwsShare.of(each).arn))
    return next(found, obj.gone()).but(id=obj.id)


def _with_contents(share: CloudObject) -> CloudObject:
    def associated(type: str) -> list[str]:
        found = _associations(share, type).items()
        return sorted(name for name, each in found if _is_live(each) and each["status"] != "ASSOCIATING")

    if share.state == "gone":
        return share
    members = [arn.rpartition("/")[2] for arn in associated("RESOURCE")]
    return share.with_attrs(AwsShare(principals=associated("PRINCIPAL"), members=members))


def _associations(share: CloudObject, type: str) -> dict[str, Json]:
    listed = client.pages(
        _ram(share.scope),
        "get_resource_share_associations",
        "resourceShareAssociations",
        associationType=type,
        resourceShareArns=[AwsShare.of(share).arn],
    )
    # One that has ended may stay listed beside its successor.
    return {each["associatedEntity"]: each for each in sorted(listed, key=_is_live)}


def _is_live(association: Json | None) -> bool:
    return association is not None and association["status"] not in _ASSOCIATION_ENDED


adapter = Shares()
