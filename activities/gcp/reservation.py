"""Manage zonal reservations."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any
from uuid import UUID, uuid5

from google.api_core.exceptions import Forbidden, NotFound

from activities.adapter import DONE, Handlers, is_foreign, marked, query_for, retry
from activities.failure import Failure
from activities.gcp import descriptions, errors, sharing
from activities.gcp.client import ONCE, beta, client, get, pages, relative, wire
from activities.gcp.listing import check_reach, named_like
from activities.gcp.offers import series_of
from activities.gcp.operations import ComputeAdapter
from activities.gcp.sdk import compute_v1
from capkeeper.core.model import CloudObject, Found, Json, Outcome, Query, Step
from capkeeper.core.model.attrs import GcpReservation
from capkeeper.core.model.clouds import gcp_region
from capkeeper.core.spec.fields import format_time

_LOCAL_SSD_GB = 375
_BUNDLES_SSDS = r".*lssd(-metal)?|(a2-ultragpu|a3|a4x?|z3)-.*"
_AT_REST = {"READY": "ok", "DEGRADED": "failed", "INVALID": "failed"}


def _reservations() -> "compute_v1.ReservationsClient":
    return client(compute_v1.ReservationsClient)


class Reservations(ComputeAdapter):
    def handlers(self) -> Handlers:
        return {
            **super().handlers(),
            "create": self.create,
            "resize": self.resize,
            "lease": self.lease,
            "share": self.share,
            "delete": self.delete,
        }

    def observe(self, query: Query) -> Found:
        known = {obj.key: obj for obj in query.expected}
        objects = [sharing.as_named(obj, known.get(obj.key)) for obj in super().observe(query).objects]
        new = {obj.key for obj in query.imports if not obj.owner}
        zones = sorted({obj.zone for obj in objects if obj.key in new and obj.state != "gone"})
        delivered = {id for zone in zones for id in _delivered(query.scope.account, zone)}
        unfit = GcpReservation(unfit="a future reservation made it, and it is committed for those dates")
        return Found(objects=[obj.with_attrs(unfit) if obj.id in delivered else obj for obj in objects])

    def search(self, query: Query) -> Iterator[CloudObject]:
        # Reads are plain JSON, so that a run with nothing to write does not wait for the SDK's types to load.
        path = f"projects/{query.scope.account}/aggregated/reservations"
        for page in pages(path, filter=None if query.imports else named_like(query)):
            check_reach(page.get("unreachables", []), query)
            for zone in page.get("items", {}).values():
                yield from (to_object(each, query) for each in zone.get("reservations", []))

    def read(self, obj: CloudObject, query: Query) -> CloudObject:
        try:
            found = get(f"projects/{obj.scope.account}/zones/{obj.zone}/reservations/{obj.name}")
        except NotFound:
            return obj.gone()
        return sharing.as_named(to_object(found, query), obj)

    def poll_all(self, steps: list[Step]) -> Iterable[Outcome]:
        """Find with one list which reservations have arrived, and poll only the others' operations."""
        if len(steps) < 3:
            return self.poll_in_turn(steps)
        query = query_for(steps[0])
        path = f"projects/{query.scope.account}/zones/{steps[0].obj.zone}/reservations"
        bodies = (each for page in pages(path, filter=named_like(query)) for each in page.get("items", []))
        objects = (to_object(body, query) for body in bodies)
        listed = {obj.key: obj for obj in objects}

        def outcome(step: Step) -> Outcome:
            obj = listed.get(step.obj.key)
            obj = obj and sharing.as_named(obj, step.obj)
            if obj and obj.state == "busy":
                return Outcome(state="pending", handle=step.handle)
            if obj and obj.state == "ok" and self.achieved(step, obj):
                return self.judge(step, obj)
            return self.poll(step)

        return [outcome(step) for step in steps]

    def achieved(self, step: Step, obj: CloudObject) -> bool:
        if step.action == "lease":
            return GcpReservation.of(obj).expires == GcpReservation.of(step.obj).expires
        if step.action == "share":
            return sharing.differences(step.obj, obj) == ([], [])
        return step.action != "delete" and GcpReservation.of(obj).asked == step.obj.held

    def judge(self, step: Step, obj: CloudObject) -> Outcome:
        """Accept a change that shows on a degraded reservation, which stays degraded through it."""
        changed = (
            step.action in ("lease", "resize", "share") and obj.state == "failed" and self.achieved(step, obj)
        )
        if changed and not is_foreign(step, obj):
            return Outcome(state="done", obj=obj)
        return super().judge(step, obj)

    def succeeded(self, step: Step) -> Outcome:
        """Read a reservation that was degraded, since only Google knows how much of it is assured now."""
        if step.action == "delete" or not step.before or step.before.state != "failed":
            return DONE
        return Outcome(state="done", obj=self.read(step.obj, query_for(step)))

    def create(self, step: Step) -> Outcome:
        obj, attrs = step.obj, GcpReservation.of(step.obj)
        local_ssd = {"disk_size_gb": _LOCAL_SSD_GB, "interface": attrs.local_ssd_interface.upper()}
        machine = {
            "machine_type": obj.size,
            "guest_accelerators": [
                {"accelerator_type": each["type"], "accelerator_count": each["count"]}
                for each in attrs.accelerators
            ],
            "local_ssds": [local_ssd] * attrs.local_ssds,
            "min_cpu_platform": attrs.min_cpu_platform,
        }
        reservation = {
            "name": obj.name,
            "description": descriptions.as_description(step.tags),  # A reservation has no labels.
            "specific_reservation": {"count": obj.held, "instance_properties": machine},
            "specific_reservation_required": attrs.match == "targeted",
            "resource_policies": {"policy": attrs.policy} if attrs.policy else {},
            "delete_at_time": attrs.expires,
        }
        if attrs.shared_with:
            for project in attrs.shared_with:
                sharing.number(project)  # Every later check needs it, so nothing is bought without it.
            projects = {each: {"project_id": each} for each in attrs.shared_with}
            reservation["share_settings"] = {"share_type": "SPECIFIC_PROJECTS", "project_map": projects}
        request = _request(step, reservation_resource=reservation)
        return self.send(step, lambda: wire(_reservations().insert_unary(request=request, **ONCE)))

    def resize(self, step: Step) -> Outcome:
        return self.send(step, lambda: _resize(step, step.obj.held))

    def lease(self, step: Step) -> Outcome:
        """Move the reservation's end, which only the beta API can do."""
        expires = GcpReservation.of(step.obj).expires
        body = {"name": step.obj.name} | ({"deleteAtTime": expires} if expires else {})
        paths = ["deleteAtTime"] if expires else ["deleteAtTime", "deleteAfterDuration"]
        return self.send(step, lambda: beta("PATCH", step.obj.id, body, paths=paths, requestId=step.token))

    def share(self, step: Step) -> Outcome:
        """Add the projects that are in both the paths and the body, and remove those in the paths alone."""
        obj = self.read(step.obj, query_for(step))
        if obj.state in ("gone", "busy") or is_foreign(step, obj) or self.achieved(step, obj):
            return self.judge(step, obj)
        added, removed = sharing.differences(step.obj, obj)
        projects = {each: {"projectId": each} for each in added}
        body = {"name": obj.name, "shareSettings": {"shareType": "SPECIFIC_PROJECTS", "projectMap": projects}}
        paths = [f"shareSettings.projectMap.{project}" for project in (*added, *removed)]
        return self.send(step, lambda: beta("PATCH", step.obj.id, body, paths=paths, requestId=step.token))

    def delete(self, step: Step) -> Outcome:
        request = _request(step, reservation=step.obj.name)
        return self.send(step, lambda: wire(_reservations().delete_unary(request=request, **ONCE)))

    def turned_down(self, step: Step, failure: Failure) -> Outcome:
        if (
            step.action != "delete"
            or failure.error.kind not in ("conflict", "invalid")
            or failure.status == 404
        ):
            return super().turned_down(step, failure)
        obj = self.read(step.obj, query_for(step))
        _give_back_unused(step, obj)
        if obj.used or errors.reason(failure.error.code) == "resourceinusebyanotherresource":
            return retry(Failure("conflict", failure.error.code, failure.error.message), obj)
        return super().turned_down(step, failure)

    def failed(self, step: Step, failure: Failure) -> Outcome:
        outcome = super().failed(step, failure)
        if step.action == "delete" and outcome.obj:
            _give_back_unused(step, outcome.obj)
        return outcome


def _delivered(project: str, zone: str) -> Iterator[str]:
    """Yield the reservations that future reservations still bind, which nothing on a reservation shows."""
    try:
        for page in pages(f"projects/{project}/zones/{zone}/futureReservations"):
            for status in (each.get("status", {}) for each in page.get("items", [])):
                yield from map(relative, status.get("autoCreatedReservations", []))
    except Forbidden as exception:
        # The role may predate the permission. Google itself refuses to change such a reservation.
        if errors.translate(exception).error.retryable:
            raise


def _give_back_unused(step: Step, obj: CloudObject) -> None:
    """Shrink a reservation that cannot be deleted to what its VMs use, so that the rest is not billed."""
    asked = GcpReservation.of(obj).asked
    # What a degraded one has lost would be billed again after its repair.
    if obj.state in ("ok", "failed") and 0 < obj.used < asked:
        request_id = str(uuid5(UUID(step.token), f"{asked} {obj.used}"))
        _resize(step.but(token=request_id), obj.used)


def _request(step: Step, **fields: Any) -> Json:
    return {"project": step.obj.scope.account, "zone": step.obj.zone, "request_id": step.token, **fields}


def _resize(step: Step, count: int) -> Json:
    change = {"specific_sku_count": count}
    request = _request(step, reservation=step.obj.name, reservations_resize_request_resource=change)
    return wire(_reservations().resize_unary(request=request, **ONCE))


def _added_gpus(machine: Json) -> list[Json]:
    """List the GPUs that were added to the size. Those shown for any series but N1 come with it."""
    shown = machine.get("guestAccelerators", []) if series_of(machine.get("machineType", "")) == "n1" else []
    return [{"type": each["acceleratorType"], "count": each["acceleratorCount"]} for each in shown]


def _added_ssds(machine: Json) -> Json:
    """Describe the Local SSDs that were added to the size, and did not come with it."""
    disks = [] if re.fullmatch(_BUNDLES_SSDS, machine.get("machineType", "")) else machine.get("localSsds")
    if not disks:
        return {}
    return {"local_ssds": len(disks), "local_ssd_interface": disks[0].get("interface", "SCSI").lower()}


def _unfit(body: Json) -> str:
    if body.get("commitment") or body.get("linkedCommitments"):
        return "it is attached to a commitment"
    return "" if "specificReservation" in body else "it reserves totals of accelerators, not machines"


def to_object(body: Json, query: Query) -> CloudObject:
    specific, zone = body.get("specificReservation", {}), body["zone"].rpartition("/")[2]
    machine, asked = specific.get("instanceProperties", {}), int(specific.get("count", 0))
    state = _AT_REST.get(body["status"], "busy")
    # A ready one that seemed to hold nothing would be deleted.
    assured = int(specific.get("assuredCount", asked if state == "ok" else 0))
    policy, expires = body.get("resourcePolicies", {}).get("policy"), body.get("deleteAtTime")
    reservation = CloudObject(
        kind="gcp.reservation",
        id=relative(body["selfLink"]),
        uid=body.get("id", ""),
        scope=query.scope,
        region=gcp_region(zone),
        zone=zone,
        size=machine.get("machineType", ""),
        state="failed" if state == "ok" and assured < asked else state,
        # What is on its way counts, so that it is not bought again elsewhere.
        held=max(asked, assured) if state == "busy" else assured,
        used=int(specific.get("inUseCount", 0)),
        attrs=GcpReservation(
            match="targeted" if body.get("specificReservationRequired") else "open",
            policy=policy and relative(policy),
            expires=expires and format_time(datetime.fromisoformat(expires)),
            accelerators=_added_gpus(machine),
            min_cpu_platform=machine.get("minCpuPlatform"),
            asked=asked,
            shared_with=sorted(body.get("shareSettings", {}).get("projectMap", {})),
            unfit=_unfit(body),
            **_added_ssds(machine),
            degraded=body["status"] == "DEGRADED" or (state == "ok" and assured < asked),
        ),
    )
    return marked(
        reservation, descriptions.from_description(body.get("description", "")), query, has_tags=False
    )


adapter = Reservations()
