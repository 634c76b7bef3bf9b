"""Change the reservation group of someone's VM or scale set, and its power while that happens."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from azure.core import MatchConditions

from activities.adapter import PENDING, Handlers, query_for, retry, vanished
from activities.azure.client import compute, fetch, names
from activities.azure.operations import ArmAdapter, state_of
from activities.failure import Failure
from capkeeper.core.model import CloudObject, Json, Outcome, Query, Step
from capkeeper.core.model.actions import Move, VmInstances
from capkeeper.core.model.attrs import AzureVm
from capkeeper.core.model.clouds import azure_location, azure_size
from capkeeper.core.resources.attachment.target import is_scale_set

_EXCLUSIVE = {
    "availabilitySet": "it is in an availability set",
    "proximityPlacementGroup": "it is in a proximity placement group",
    "host": "it is on a dedicated host",
    "hostGroup": "it is on a dedicated host",
}


class Attachments(ArmAdapter):
    def handlers(self) -> Handlers:
        return {
            **super().handlers(),
            "attach": self.set_group,
            "detach": self.set_group,
            "deallocate": self.deallocate,
            "start": self.start,
            "upgrade": self.upgrade,
        }

    def read(self, obj: CloudObject, query: Query) -> CloudObject:
        options = {} if is_scale_set(obj) else {"expand": "instanceView"}
        body = fetch(_operations(obj).get, obj.id, **options)
        if body is None:
            return obj.gone()
        properties, instances = body["properties"], _instances(obj, body)
        power = {name: _power(instance["properties"]) for name, instance in instances.items()}
        zone_of = {name: zone for name, instance in instances.items() for zone in instance.get("zones", [])}
        group = _profile(body).get("capacityReservation", {}).get("capacityReservationGroup", {})
        seen = AzureVm(
            zones=sorted(body.get("zones", [])),
            instances=sorted(instances),
            zone_of=zone_of if len(body.get("zones", [])) > 1 else {},
            allocated=sorted(name for name in power if power[name] != "deallocated"),
            running=sorted(name for name in power if power[name] in ("running", "starting")),
            group=(group.get("id") or "").lower(),
            manual=properties.get("upgradePolicy", {}).get("mode") == "Manual",
            outdated=sorted(
                name
                for name, each in instances.items()
                if not each["properties"].get("latestModelApplied", True)
            ),
            fault_domains=properties.get("platformFaultDomainCount", 1),
            obstacle=next(_obstacles(body), ""),
        )
        state, known = state_of(properties.get("provisioningState")), AzureVm.of(obj)
        to_upgrade = [name for name in known.to_upgrade if state == "busy" or name in seen.outdated]
        seen = seen.but(to_upgrade=to_upgrade, leaving=known.leaving if to_upgrade or state != "ok" else None)
        size = (
            body["sku"]["name"] if "sku" in body else properties.get("hardwareProfile", {}).get("vmSize", "")
        )
        region = azure_location(body["location"])
        return obj.but(region=region, size=azure_size(size), state=state, attrs=seen)

    def set_group(self, step: Step) -> Outcome:
        """Set the group with a PUT. A scale set's PATCH has no such field, and a VM's may ignore a null."""
        operations = _operations(step.obj)
        body = fetch(operations.get, step.obj.id)
        if body is None:
            return vanished(step)
        if state_of(body["properties"].get("provisioningState")) == "busy":
            return PENDING
        body.pop("resources", None)  # Its extensions, which are shown without their protected settings.
        # Only a literal `{"id": null}` dissociates, and the SDK's models would leave the null out.
        _profile(body)["capacityReservation"] = {"capacityReservationGroup": {"id": Move.of(step).group}}
        # With the ETag, the PUT neither undoes someone's change nor brings a deleted VM back.
        unchanged = {"etag": body.pop("etag"), "match_condition": MatchConditions.IfNotModified}
        return self.send(step, partial(operations.begin_create_or_update, **unchanged), body)

    def deallocate(self, step: Step) -> Outcome:
        return self.send(step, _operations(step.obj).begin_deallocate)

    def start(self, step: Step) -> Outcome:
        return self._on_instances(step, _operations(step.obj).begin_start)

    def upgrade(self, step: Step) -> Outcome:
        return self._on_instances(step, _operations(step.obj).begin_update_instances)

    def _on_instances(self, step: Step, method: Callable[..., Any]) -> Outcome:
        chosen = [{"instanceIds": VmInstances.of(step).instances}] if is_scale_set(step.obj) else []
        return self.send(step, method, *chosen)

    def turned_down(self, step: Step, failure: Failure) -> Outcome:
        if failure.status == 412:
            return retry(Failure("lag", failure.error.code, failure.error.message))
        if failure.status == 404:  # It may be the group that is missing.
            return self.failed(step, failure, self.read(step.obj, query_for(step)))
        return super().turned_down(step, failure)

    def achieved(self, step: Step, obj: CloudObject) -> bool:
        seen = AzureVm.of(obj)
        match step.action:
            case "deallocate":
                return not seen.allocated
            case "start":
                return set(VmInstances.of(step).instances) & set(seen.instances) <= set(seen.running)
            case "upgrade":
                return set(VmInstances.of(step).instances).isdisjoint(seen.outdated)
        return seen.group == AzureVm.of(step.obj).group

    def judge(self, step: Step, obj: CloudObject) -> Outcome:
        return super().judge(step, _unfinished(step, obj) if obj.state == "failed" else obj)

    def failed(self, step: Step, failure: Failure, obj: CloudObject) -> Outcome:
        return super().failed(step, failure, _unfinished(step, obj))


def _unfinished(step: Step, obj: CloudObject) -> CloudObject:
    """Record that after a failure the instances may still be in the old group, whatever the model says."""
    if step.action == "upgrade" and step.before:
        before = AzureVm.of(step.before)
        return obj.with_attrs(AzureVm(leaving=before.leaving, to_upgrade=before.to_upgrade))
    if step.action in ("attach", "detach") and obj.state == "failed":
        return obj.with_attrs(AzureVm(leaving=Move.of(step).origin))
    return obj


def _operations(obj: CloudObject) -> Any:
    client = compute(obj.scope.account)
    return client.virtual_machine_scale_sets if is_scale_set(obj) else client.virtual_machines


def _profile(body: Json) -> Json:
    profile: Json = body["properties"].get("virtualMachineProfile", body["properties"])
    return profile


def _instances(obj: CloudObject, body: Json) -> dict[str, Json]:
    if not is_scale_set(obj):
        return {obj.name.lower(): body}
    if body["properties"].get("orchestrationMode") == "Flexible":
        return {}
    listed = compute(obj.scope.account).virtual_machine_scale_set_vms.list(
        *names(obj.id), expand="instanceView"
    )
    return {each["instanceId"]: each.as_dict() for each in listed}


def _power(properties: Json) -> str:
    codes = (status.get("code", "") for status in properties.get("instanceView", {}).get("statuses", []))
    # One whose power is not reported is taken to run, so that it is never stopped unasked, or left down.
    return next((code.partition("/")[2] for code in codes if code.startswith("PowerState/")), "running")


def _obstacles(body: Json) -> Iterator[str]:
    properties = body["properties"]
    yield from (reason for key, reason in _EXCLUSIVE.items() if properties.get(key))
    if _profile(body).get("priority") in ("Spot", "Low"):
        yield "it runs on Spot capacity"
    if properties.get("additionalCapabilities", {}).get("ultraSSDEnabled"):
        yield "it has Ultra Disk enabled"
    if properties.get("orchestrationMode") == "Flexible":
        yield "its orchestration is Flexible, so attach each of its VMs instead"
    elif properties.get("singlePlacementGroup"):
        yield "singlePlacementGroup must be false"
    elif properties.get("platformFaultDomainCount", 1) > 3:
        yield "it has more than 3 fault domains"


adapter = Attachments()
