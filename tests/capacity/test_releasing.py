"""Releases that are blocked."""

import pytest

from tests.support.rig import example
from tests.support.stacks import CREATE, SUBSCRIPTION, calls, capacity, per_zone, set_stock, source, stack

VM = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/rg/providers/Microsoft.Compute/virtualMachines/db1"
LIST = {"azure": "*listBySubscription", "aws": "DescribeCapacityReservations", "gcp": "*aggregatedList"}


def test_a_scope_that_cannot_be_read_is_never_released(rig, cloud):
    rig.apply(stack(capacity(3, source(cloud))))
    rig.sandbox.inject("denied", operation=LIST[cloud], times=None)
    status = rig.destroy("shop")
    assert (status["state"], status["error"]["kind"]) == ("failed", "denied")
    rig.sandbox.clear_faults()
    rig.advance("17m")
    assert rig.status("shop")["state"] == "released"
    assert rig.is_empty()


@pytest.mark.slow
def test_a_cloud_that_cannot_be_read_does_not_hold_up_the_release_of_the_others(rig):
    rig.apply(example("three-clouds"))
    rig.sandbox.inject("error_before", cloud="aws", times=None)
    assert rig.destroy("shop")["state"] == "failed"
    assert {cloud for cloud, _, _ in rig.held()} == {"aws"}


def test_a_lingering_reference_stops_the_bill_at_once_and_the_delete_follows(rig):
    rig.apply(stack(capacity(2, source("azure", zones=1))))
    rig.sandbox.linger(rig.reservations()[0]["id"], VM, 180)
    rig.destroy("shop", wait=False)
    rig.advance("5s")
    assert [each["count"] for each in rig.reservations()] == [0]
    assert rig.wait("shop")["state"] == "released"
    assert rig.is_empty()


@pytest.mark.slow
def test_a_release_still_blocked_at_the_deadline_names_the_vm_and_is_tried_again(rig):
    rig.apply(stack(capacity(2, source("azure", zones=1))))
    rig.sandbox.linger(rig.reservations()[0]["id"], VM, 3600)
    status = rig.destroy("shop")
    assert status["state"] == "failed" and "db1" in status["error"]["message"]
    assert rig.held() == {}
    rig.advance("1h")
    assert rig.status("shop")["state"] == "released"
    assert all(call["operation"].startswith("capacityReservation") for call in rig.writes())


@pytest.mark.slow
def test_a_google_reservation_in_use_shrinks_to_its_vms_until_they_go(rig):
    rig.apply(stack(capacity(5, source("gcp", zones=1))))
    id = rig.reservations()[0]["id"]
    rig.sandbox.set_usage(id, 2)
    status = rig.destroy("shop")
    assert status["state"] == "failed" and "instances/vm-0" in status["error"]["message"]
    assert per_zone(rig, "gcp") == [2, 0, 0]
    rig.sandbox.set_usage(id, 0)
    rig.advance("17m")
    assert rig.is_empty()


def test_an_apply_takes_back_a_reservation_whose_release_is_blocked(rig):
    manifest = stack(capacity(2, source("azure", zones=1)))
    rig.apply(manifest)
    rig.sandbox.linger(rig.reservations()[0]["id"], VM, 3600)
    rig.destroy("shop", wait=False)
    rig.advance("3m")
    start = rig.now
    assert rig.apply(manifest)["state"] == "ready"
    assert per_zone(rig, "azure") == [2, 0, 0]
    assert (rig.now - start).total_seconds() < 90


@pytest.mark.parametrize("leftover", ["stays", "vanishes"])
def test_a_failed_azure_create_is_removed_and_does_not_block_the_next_attempt(rig, leftover):
    rig.sandbox.behave(azure_failed_create=leftover)
    set_stock(rig, "azure", 0)
    rig.apply(stack(capacity(1, source("azure", zones=1), hunt="1h")), wait=False)
    rig.advance("10s")
    assert (len(calls(rig, CREATE["azure"])), rig.reservations()) == (1, [])
    set_stock(rig, "azure", 1)
    assert rig.wait("shop")["state"] == "ready"
