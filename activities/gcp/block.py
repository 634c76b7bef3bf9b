"""Find, buy and cancel future reservations in calendar mode."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from google.api_core.exceptions import NotFound

from activities import purchase
from activities.adapter import DONE, PENDING, Handlers, is_foreign, marked, not_ours, query_for
from activities.failure import Failure
from activities.gcp import descriptions, errors, reservation
from activities.gcp.client import ONCE, client, relative, wire
from activities.gcp.listing import check_reach, named_like
from activities.gcp.operations import ComputeAdapter
from activities.gcp.sdk import compute_v1
from capkeeper.core.model import CloudObject, Json, Outcome, Query, Step
from capkeeper.core.model.attrs import Block, BlockPhase
from capkeeper.core.model.clouds import gcp_region
from capkeeper.core.model.objects import Terms
from capkeeper.core.model.reads import Search
from capkeeper.core.resources.block.view import dates
from capkeeper.core.spec.fields import format_time

_PHASES: dict[str, BlockPhase] = {
    **dict.fromkeys(("APPROVED", "COMMITTED", "PROCURING", "PROVISIONING"), "scheduled"),
    **dict.fromkeys(("FULFILLED", "FAILED_PARTIALLY_FULFILLED"), "active"),
    **dict.fromkeys(("DECLINED", "CANCELLED", "FAILED"), "failed"),
}


def _futures() -> compute_v1.FutureReservationsClient:
    return client(compute_v1.FutureReservationsClient)


class Blocks(ComputeAdapter):
    def handlers(self) -> Handlers:
        return {"create": self.create, "cancel": self.cancel, "delete": self.delete}

    def search(self, query: Query) -> Iterator[CloudObject]:
        request = {"project": query.scope.account, "filter": named_like(query)}
        for page in _futures().aggregated_list(request=request, **ONCE).pages:
            check_reach(page.unreachables, query)
            listed = (each for zone in page.items.values() for each in zone.future_reservations)
            yield from (to_object(wire(each), query) for each in listed)

    def read(self, obj: CloudObject, query: Query) -> CloudObject:
        try:
            found = _futures().get(
                project=obj.scope.account, zone=obj.zone, future_reservation=obj.name, **ONCE
            )
        except NotFound:
            return obj.gone()
        return to_object(wire(found), query)

    def offers(self, search: Search) -> list[CloudObject]:
        """Ask for advice, and ask again without the region's other zones if one of those was advised."""
        advice = _advice(search, [])
        wanted = {f"zones/{zone}" for zone in search.zones}
        others: Json = advice.get("otherLocations", {})
        if "location" in advice and advice["location"] not in wanted:
            advice = _advice(search, sorted({advice["location"], *others} - wanted))
        if "location" in advice:
            terms = Terms(starts=_time(advice["startTime"]), ends=_time(advice["endTime"]))
            return [
                search.like.but(ownership="observed", zone=advice["location"].rpartition("/")[2], terms=terms)
            ]
        if all(others.get(zone, {}).get("status") == "NOT_SUPPORTED" for zone in wanted):
            raise Failure("invalid", "NOT_SUPPORTED", "Google does not sell that size there by date")
        return []

    def create(self, step: Step) -> Outcome:
        obj, attrs = step.obj, Block.of(step.obj)
        if (found := self.read(obj, query_for(step))).state != "gone":
            return self.judge(step, found)
        body = {
            "name": obj.name,
            "description": f"{descriptions.as_description(step.tags)} {purchase.FEE_MARK}={attrs.fee:.2f}",
            "reservation_name": attrs.reservation,
            "reservation_mode": "CALENDAR",
            "planning_status": "SUBMITTED",
            "deployment_type": "DENSE",
            "specific_reservation_required": True,
            "auto_delete_auto_created_reservations": True,
            "share_settings": {"share_type": "LOCAL"},
            "specific_sku_properties": {
                "total_count": obj.held,
                "instance_properties": {"machine_type": obj.size},
            },
            "time_window": dict(zip(("start_time", "end_time"), map(format_time, dates(obj)), strict=True)),
        }
        request = _request(step, future_reservation_resource=body)
        try:
            operation = wire(_futures().insert_unary(request=request, **ONCE))
        except Exception as exception:
            return self.failed(step, errors.translate(exception))
        try:
            return self.outcome(step, operation)
        except Exception:
            return PENDING  # It was sent, so only polling may follow.

    def cancel(self, step: Step) -> Outcome:
        if (found := self.read(step.obj, query_for(step))).state != "ok":
            return Outcome(state="done", obj=found)
        request = _request(step, future_reservation=step.obj.name)
        return self.send(step, lambda: wire(_futures().cancel_unary(request=request, **ONCE)))

    def delete(self, step: Step) -> Outcome:
        request = _request(step, future_reservation=step.obj.name)
        return self.send(step, lambda: wire(_futures().delete_unary(request=request, **ONCE)))

    def judge(self, step: Step, obj: CloudObject) -> Outcome:
        if step.action == "cancel" and obj.state == "failed":
            return DONE
        if step.action != "create":
            return super().judge(step, obj)
        if obj.state == "gone":
            return purchase.not_found(step)
        return not_ours(obj) if is_foreign(step, obj) else Outcome(state="done", obj=obj)

    def succeeded(self, step: Step) -> Outcome:
        return self.settle(step) if step.action == "create" else DONE

    def failed(self, step: Step, failure: Failure) -> Outcome:
        if step.action != "create":
            return super().failed(step, failure)
        # A name that is taken may be a repeat's, and an operation's fault may have left the request behind.
        unsure = failure.error.kind in ("conflict", "lag")
        return PENDING if unsure else purchase.after_error(step, failure)


def _request(step: Step, **fields: Any) -> Json:
    return {"project": step.obj.scope.account, "zone": step.obj.zone, "request_id": step.token, **fields}


def _advice(search: Search, denied: list[str]) -> Json:
    like, length = search.like, f"{search.length.total_seconds():.0f}s"
    spec = {
        "target_resources": {
            "specific_sku_resources": {"machine_type": like.size, "instance_count": like.held}
        },
        "time_range_spec": {
            "start_time_not_earlier_than": format_time(search.earliest),
            "start_time_not_later_than": format_time(search.latest),
            "min_duration": length,
            "max_duration": length,
        },
        "location_policy": {"locations": {zone: {"preference": "DENY"} for zone in denied}},
    }
    request = {
        "project": like.scope.account,
        "region": like.region,
        "calendar_mode_advice_request_resource": {"future_resources_specs": {"block": spec}},
    }
    answer = wire(client(compute_v1.AdviceClient).calendar_mode(request=request, **ONCE))
    found: list[Json] = [
        each["recommendationsPerSpec"]["block"] for each in answer.get("recommendations", [])
    ]
    return found[0] if found else {}


def _time(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)


def to_object(body: Json, query: Query) -> CloudObject:
    zone, description = body["zone"].rpartition("/")[2], body.get("description", "")
    window = body["timeWindow"]
    machines, starts = body["specificSkuProperties"], _time(window["startTime"])
    length = timedelta(seconds=int(window.get("duration", {}).get("seconds", 0)))
    phase = _PHASES.get(body.get("status", {}).get("procurementStatus"), "pending")
    # Cancelling is free over 30 days ahead, or within a day of approval and at least 4 days ahead.
    first_day = _time(body["creationTimestamp"]) + timedelta(days=1, minutes=1)
    fee = re.search(rf"{purchase.FEE_MARK}=(\S+)", description)
    block = CloudObject(
        kind="gcp.block",
        id=relative(body["selfLink"]),
        scope=query.scope,
        region=gcp_region(zone),
        zone=zone,
        size=machines["instanceProperties"]["machineType"],
        state="failed" if phase == "failed" else "ok",
        held=int(machines["totalCount"]),
        terms=Terms(
            resizable=False,
            starts=starts,
            ends=_time(window["endTime"]) if "endTime" in window else starts + length,
        ),
        attrs=Block(
            phase=phase,
            fee=purchase.fee([fee and fee[1]]),
            claim=body["name"],
            reservation=body.get("reservationName", ""),
            free_until=max(starts - timedelta(days=30), min(first_day, starts - timedelta(days=4))),
            lingers=True,
        ),
    )
    block = marked(block, descriptions.from_description(description), query, has_tags=False)
    if phase != "active" or not block.owner:
        return block
    id = f"projects/{query.scope.account}/zones/{zone}/reservations/{Block.of(block).reservation}"
    return block.but(used=reservation.adapter.read(block.but(id=id), query).used)


adapter = Blocks()
