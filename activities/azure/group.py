"""Manage capacity reservation groups."""

from collections.abc import Iterator
from itertools import batched
from typing import Any

from azure.core.exceptions import HttpResponseError

from activities.adapter import DONE, Handlers, vanished
from activities.azure import errors, offers, reads, reservation
from activities.azure.client import compute, names
from activities.azure.operations import ArmAdapter, accepted, state_of
from activities.azure.tags import marked, merged_tags
from capkeeper.core.model import CloudObject, Found, Json, Outcome, Query, Step
from capkeeper.core.model.attrs import AzureGroup
from capkeeper.core.model.clouds import azure_location, azure_parent

GROUPS_PER_QUERY = 5
BLOCK = "it is reserved as a block, which is committed for its dates"


def _groups(subscription: str) -> Any:
    return compute(subscription).capacity_reservation_groups  # Its annotations allow no plain dict.


def listed_groups(subscription: str, query: Json | None = None) -> Iterator[Json]:
    return reads.items(f"{reads.provider(subscription)}/capacityReservationGroups", query)


class Groups(ArmAdapter):
    def handlers(self) -> Handlers:
        return {
            **super().handlers(),
            "create": self.create,
            "share": self.share,
            "retag": self.retag,
            "delete": self.delete,
        }

    def observe(self, query: Query) -> Found:
        """Find the groups, then look into them in follow-ups, since reservations are listed by group."""
        if query.within:
            return Found(objects=[obj for group in query.within for obj in self._look_into(group, query)])
        groups = {obj.key: obj for obj in query.expected if obj.kind == query.kind and obj.owner}
        named = {obj.key for obj in query.expected if obj.kind == query.kind}
        if query.search or not named or named - groups.keys():
            found = self.search(query)
            groups |= {each.key: each for each in found if each.owner or each.key in named or query.adopting}
        for obj in query.imports:
            home = CloudObject(kind=query.kind, id=azure_parent(obj.id), scope=query.scope)
            groups.setdefault(home.key, home)
        more = []
        for batch in batched(groups.values(), GROUPS_PER_QUERY):
            inside = [obj for obj in query.expected if any(_holds(group, obj) for group in batch)]
            more.append(query.but(expected=inside, within=list(batch)))
        return Found(more=more)

    def _look_into(self, group: CloudObject, query: Query) -> list[CloudObject]:
        expected = [obj for obj in query.expected if _holds(group, obj)]
        body = reads.resource(group.id, reads.WITH_USE)
        if body is None:
            return [obj.gone() for obj in [group, *expected]]
        found = _object(group.id, body, query)
        # The ids of another's group are spelt as Azure has them, not as the manifest does.
        found = found if found.owner else found.but(id=body["id"])
        return [found, *reservation.adapter.in_group(found, body.get("properties", {}), expected, query)]

    def search(self, query: Query) -> Iterator[CloudObject]:
        # The list spells the resource group in upper case. Outputs keep the user's spelling.
        spelt = {obj.key: obj.id for obj in reversed(query.expected)}
        for group in listed_groups(query.scope.account):
            id = spelt.get(group["id"].lower())
            if id or query.adopting or query.stack in (group.get("tags") or {}).values():
                yield _object(id or group["id"], group, query)

    def read(self, obj: CloudObject, query: Query) -> CloudObject:
        body = reads.resource(obj.id)
        return _object(obj.id, body, query) if body else obj.gone()

    def create(self, step: Step) -> Outcome:
        if refusal := self.taken(step):
            return refusal
        group, attrs = step.obj, AzureGroup.of(step.obj)
        body: Json = {"location": group.region, "tags": step.tags, "properties": {}}
        if attrs.zones:
            others = offers.zones(group.scope.account, group.region) if attrs.every_zone else []
            body["zones"] = sorted({*others, *attrs.zones})
        if attrs.match == "open":
            body["properties"]["reservationType"] = "Open"
        if attrs.share_with:
            body["properties"] |= _sharing(group)
        _groups(group.scope.account).create_or_update(*names(group.id), body)
        # A group takes reservations while it is still `Creating`, and the first ask wins the stock.
        return Outcome(state="done", obj=group.with_attrs(AzureGroup(share_with=attrs.share_with or [])))

    def share(self, step: Step) -> Outcome:
        return self._update(step, {"properties": _sharing(step.obj)})

    def retag(self, step: Step) -> Outcome:
        body = reads.resource(step.obj.id)
        if body is None:
            return vanished(step)
        outcome = self._update(step, {"tags": merged_tags(step, body.get("tags"))})
        return DONE if outcome.state == "pending" else outcome

    def _update(self, step: Step, body: Json) -> Outcome:
        groups = _groups(step.obj.scope.account)
        try:
            outcome: Outcome = groups.update(*names(step.obj.id), body, cls=accepted)
        except HttpResponseError as exception:
            return self.turned_down(step, errors.translate(exception))
        return outcome

    def delete(self, step: Step) -> Outcome:
        return self.send(step, _groups(step.obj.scope.account).begin_delete)

    def achieved(self, step: Step, obj: CloudObject) -> bool:
        if step.action == "share":
            return AzureGroup.of(obj).share_with == AzureGroup.of(step.obj).share_with
        return step.action != "retag" or obj.tags == step.obj.tags


def _sharing(group: CloudObject) -> Json:
    ids = [{"id": f"/subscriptions/{subscription}"} for subscription in AzureGroup.of(group).share_with or []]
    return {"sharingProfile": {"subscriptionIds": ids}}


def _holds(group: CloudObject, obj: CloudObject) -> bool:
    return obj.key.startswith(f"{group.key}/")


def _object(id: str, body: Json, query: Query) -> CloudObject:
    properties = body.get("properties", {})
    shared = properties.get("sharingProfile", {}).get("subscriptionIds", [])
    group = CloudObject(
        kind="azure.group",
        id=id,
        scope=query.scope,
        region=azure_location(body["location"]),
        state=state_of(properties.get("provisioningState")),
        attrs=AzureGroup(
            zones=sorted(body.get("zones", [])),
            match="open" if properties.get("reservationType") == "Open" else "targeted",
            unfit=BLOCK if properties.get("reservationType") == "Block" else "",
            share_with=sorted(each["id"].rpartition("/")[2].lower() for each in shared),
        ),
    )
    return marked(group, body.get("tags"), query)


adapter = Groups()
