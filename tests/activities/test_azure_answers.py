"""Answers that Azure can give, and that are easy to misread."""

import pytest
from azure.core.exceptions import HttpResponseError

from activities.azure import reads
from capkeeper.core.model import Step
from capkeeper.sandbox.azure import capacity as served
from capkeeper.sandbox.wire import Response
from tests.support import arm
from tests.support.stacks import CREATE, DELETE, SIZE, calls, capacity, per_zone, source, stack

THEIRS = {"capkeeper-stack": "shop", "capkeeper-resource": "web", "capkeeper-owner": "another"}


def shop(count=1, **keys):
    return stack(capacity(count, source("azure", zones=1)), **keys)


def only_id(rig):
    [reservation] = rig.reservations()
    return reservation["id"]


def test_a_subscription_that_is_out_of_sight_has_not_lost_its_reservations(rig):
    manifest = stack(capacity(1, source("azure", zones=1), source("aws", zones=1), layout="any"))
    rig.apply(manifest)
    rig.advance("1m")
    writes = len(rig.writes())
    rig.sandbox.inject("denied", cloud="azure", times=None, status=404, code="SubscriptionNotFound")
    rig.advance("20m")
    status = rig.stored_status("shop")
    assert (status["resources"]["web"]["held"], status["error"]["kind"]) == (1, "denied")
    assert len(rig.writes()) == writes


def test_a_delete_in_a_subscription_that_is_out_of_sight_is_not_a_release(rig):
    rig.apply(shop())
    rig.sandbox.inject("denied", write=True, times=None, status=404, code="SubscriptionNotFound")
    assert rig.destroy("shop")["state"] == "failed"
    assert per_zone(rig, "azure") == [1, 0, 0]


def test_a_hunt_outlasts_a_size_that_is_restricted_for_capacity(rig):
    message = (
        "The requested VM size for resource 'Following SKUs have failed for Capacity Restrictions: "
        "Standard_D4s_v5' is currently not available in location 'eastus'."
    )
    refusal = {"status": 409, "code": "SkuNotAvailable", "message": message}
    rig.sandbox.inject("error_before", operation=CREATE["azure"], times=2, **refusal)
    assert rig.apply(stack(capacity(1, source("azure", zones=1), hunt="1h")))["state"] == "ready"


@pytest.mark.parametrize("kind", ["azure.group", "azure.reservation"])
def test_a_create_does_not_overwrite_what_another_owner_has_made_since_the_plan(rig, kind):
    made = {}

    async def get_there_first(name, payload, call):
        if name == "start" and not made and (obj := Step.model_validate_json(payload).obj).kind == kind:
            made["id"] = obj.id
            body = {"location": "eastus", "tags": THEIRS, "zones": ["1", "2", "3"]}
            if kind == "azure.reservation":
                body |= {"zones": ["1"], "sku": {"name": SIZE["azure"], "capacity": 5}}
            assert arm.send(rig.sandbox, "PUT", made["id"], body)[0] == 201
        return await call()

    rig.new_sandbox(operation_seconds=0)
    rig.intercept = get_there_first
    status = rig.apply(shop())
    assert (status["state"], status["error"]["kind"]) == ("failed", "conflict")
    assert arm.get(rig.sandbox, made["id"])["tags"] == THEIRS


def test_a_tag_replaces_one_that_someone_spelt_in_another_case(rig):
    rig.apply(shop())
    tags = arm.get(rig.sandbox, only_id(rig))["tags"]
    arm.send(rig.sandbox, "PATCH", only_id(rig), {"tags": tags | {"Team": "old", "Other": "kept"}})
    rig.advance("1m")
    assert rig.apply(shop(tags={"team": "web"}))["state"] == "ready"
    assert arm.get(rig.sandbox, only_id(rig))["tags"] == tags | {"team": "web", "Other": "kept"}


def test_marks_are_recognised_in_any_case(rig):
    rig.apply(shop())
    tags = arm.get(rig.sandbox, only_id(rig))["tags"]
    arm.send(rig.sandbox, "PATCH", only_id(rig), {"tags": {key.title(): tags[key] for key in tags}})
    rig.advance("1m")
    assert rig.plan(shop())["changes"] == []
    assert rig.destroy("shop")["state"] == "released"
    assert rig.is_empty()


def test_a_reservation_that_a_deallocated_vm_names_is_emptied_and_not_deleted(rig):
    rig.apply(shop())
    rig.sandbox.linger(only_id(rig), arm.arm_id("rg", "Microsoft.Compute/virtualMachines/db1"), 86400)
    rig.advance("1m")
    assert rig.apply(shop(0))["state"] == "ready"
    assert (rig.held(), calls(rig, "capacityReservations.delete")) == ({}, [])


def test_a_price_on_a_later_page_is_found(rig):
    rig.sandbox.behave(page_size=2)
    assert rig.apply(shop(budget={"hourly": 0.2}))["state"] == "ready"


@pytest.mark.parametrize("size", ["Standard_EC2as_v7", "Standard_NCC40ads_H100_v5"])
def test_a_windows_price_is_passed_over_however_its_product_is_named(rig, size):
    rig.sandbox.set_price("azure", size, 2.0)
    assert rig.plan(stack(capacity(1, source("azure", zones=1, size=size))))["cost"]["hourly_after"] == 2


def idling(**keys):
    return stack(capacity(4, source("azure", zones=1, **keys), idle={"after": "2m"}), check_every="1m")


@pytest.mark.parametrize("used", [4, 1, 0])
def test_of_an_open_reservation_only_what_is_unused_goes_idle(rig, used):
    rig.quicken()
    rig.apply(idling(match="open"))
    rig.sandbox.set_usage(only_id(rig), used)
    rig.advance("5m")
    assert (per_zone(rig, "azure")[0], rig.status("shop")["resources"]["web"]["used"]) == (used, used)


def test_use_that_azure_does_not_report_is_not_idle(rig, monkeypatch):
    rig.quicken()
    rig.apply(idling())
    with monkeypatch.context() as patch:
        patch.setattr(served, "instance_view", lambda *_: {})
        rig.advance("5m")
    seen = rig.stored("shop").open().state.resources["web"].objects[only_id(rig).lower()]
    assert (per_zone(rig, "azure")[0], seen.used, seen.attrs.use_unknown) == (4, 4, True)
    rig.advance("5m")
    assert rig.held() == {}


def test_an_empty_report_of_use_means_that_nothing_is_used(rig, monkeypatch):
    rig.quicken()
    monkeypatch.setattr(served, "instance_view", lambda *_: {"utilizationInfo": {}})
    rig.apply(idling())
    rig.advance("5m")
    assert rig.held() == {}


@pytest.mark.parametrize(
    ("fault", "status", "code"),
    [
        ("error_before", 409, "ScopeLocked"),
        ("error_before", 409, "Conflict"),
        ("denied", 403, "RequestDisallowedByPolicy"),
        ("error_before", 400, "BadRequest"),
        ("fail_operation", None, "BadRequest"),
    ],
)
@pytest.mark.sampled
def test_whatever_refuses_a_delete_the_bill_ends_and_the_cause_is_named(rig, fault, status, code):
    rig.quicken()
    rig.apply(shop(6))
    rig.sandbox.inject(fault, operation=DELETE["azure"], times=None, status=status, code=code)
    rig.destroy("shop", wait=False)
    rig.advance("20s")
    assert rig.held() == {}
    end = rig.wait("shop")
    assert (end["state"], end["error"]["code"], end["resources"]["web"]["held"]) == ("failed", code, 0)
    rig.sandbox.clear_faults()
    assert (rig.destroy("shop")["state"], rig.is_empty()) == ("released", True)


def test_a_lock_on_every_write_is_named_and_the_bill_is_still_shown(rig):
    rig.quicken()
    rig.apply(shop(6))
    rig.sandbox.inject("error_before", write=True, times=None, status=409, code="ScopeLocked")
    end = rig.destroy("shop")
    assert (end["state"], end["error"]["code"], end["resources"]["web"]["held"]) == (
        "failed",
        "ScopeLocked",
        6,
    )


def test_a_size_that_cannot_be_reserved_is_warned_of_and_left_for_azure_to_refuse(rig):
    rig.quicken()
    manifest = stack(capacity(1, source("azure", zones=1, size="Standard_NC40ads_H100_v5")))
    plan, status = rig.plan(manifest), rig.apply(manifest)
    assert (plan["errors"], status["error"]["code"]) == ({}, "NotSupported")
    for warnings in (plan["warnings"], status["warnings"]):
        assert any("cannot reserve Standard_NC40ads_H100_v5" in warning for warning in warnings)


def test_reads_use_the_api_version_that_the_sdk_writes_with(rig):
    rig.apply(shop())
    assert {call["query"]["api-version"] for call in rig.writes()} == {reads.API_VERSION}


@pytest.mark.parametrize(("status", "body"), [(404, b'{"error": {"code": "Subscrip'), (202, b"{}")])
def test_an_answer_that_is_no_answer_is_taken_neither_for_the_object_nor_for_its_absence(
    rig, monkeypatch, status, body
):
    reply = Response(status, {"Content-Type": "application/json"}, body)
    monkeypatch.setattr(rig.sandbox, "handle", lambda request: reply)
    with pytest.raises(HttpResponseError):
        reads.resource(f"{reads.provider('any')}/capacityReservationGroups/any")
