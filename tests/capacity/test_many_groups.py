"""A stack of many Azure groups, whose purchases are polled by group and not one by one."""

from datetime import datetime, timedelta

import pytest

from tests.support.stacks import CREATE, calls, capacity, per_zone, set_stock, source, stack

GROUPS = 6


def groups(**keys):
    return {f"set-{index}": capacity(3, source("azure"), **keys) for index in range(GROUPS)}


def held(status):
    return sorted(resource["held"] for resource in status["resources"].values())


@pytest.mark.parametrize("seconds", [2, 7])
def test_it_takes_fewer_polls_than_it_has_purchases(rig, seconds):
    rig.new_sandbox(operation_seconds=seconds)
    status = rig.apply(stack(resources=groups()))
    assert (status["state"], per_zone(rig, "azure")) == ("ready", [GROUPS] * 3)
    last_write = rig.sandbox.calls().index(rig.writes()[-1])
    assert len(rig.sandbox.calls()[last_write + 1 :]) < 3 * GROUPS


@pytest.mark.parametrize("fault", ["fail_operation", "hang_operation"])
def test_a_purchase_that_does_not_arrive_is_not_taken_for_one_that_has(rig, fault):
    rig.sandbox.inject(fault, operation=CREATE["azure"], skip=3 * GROUPS - 1)
    if fault == "fail_operation":
        rig.sandbox.inject("denied", operation=CREATE["azure"], skip=3 * GROUPS, times=None)
    rig.apply(stack(resources=groups(min=0)), wait=False)
    rig.advance("70s")
    states = [resource["state"] for resource in rig.stored_status("shop")["resources"].values()]
    assert states.count("ready") == GROUPS - 1


def test_a_zone_that_sells_out_part_way_is_shown_as_it_is(rig):
    set_stock(rig, "azure", GROUPS, GROUPS - 2, GROUPS)
    status = rig.apply(stack(resources=groups(min=0)))
    assert (status["state"], per_zone(rig, "azure")) == ("short", [GROUPS, GROUPS - 2, GROUPS])
    assert held(status) == [2, 2, 3, 3, 3, 3]


@pytest.mark.parametrize("fault", ["throttle", "error_before", "drop_before", "denied"])
def test_purchases_are_seen_to_arrive_while_their_groups_cannot_be_read(rig, fault):
    async def fail_once_all_is_bought(name, payload, call):
        if name == "check":
            rig.sandbox.inject(fault, operation="capacityReservationGroups.get", times=None)
        return await call()

    rig.intercept, began = fail_once_all_is_bought, rig.now
    status = rig.apply(stack(resources=groups()))
    assert (status["state"], per_zone(rig, "azure")) == ("ready", [GROUPS] * 3)
    assert rig.now - began < timedelta(seconds=5)


def test_a_zone_that_hangs_holds_up_no_resource_that_does_without_it(rig):
    rig.sandbox.inject("hang_operation", operation=CREATE["azure"], zone="3", times=None)
    rig.apply(stack(capacity(2, source("azure", zones=2)), resources=groups()), wait=False)
    rig.advance("5s")
    assert rig.stored_status("shop")["resources"]["web"]["state"] == "ready"


@pytest.mark.parametrize("count", [1, GROUPS])
def test_what_the_other_zones_have_given_shows_while_one_hangs(rig, count):
    rig.sandbox.inject("hang_operation", operation=CREATE["azure"], zone="3", times=None)
    rig.apply(stack(resources=dict(list(groups().items())[:count])), wait=False)
    rig.advance("8s")
    assert held(rig.stored_status("shop")) == [2] * count
    polls = len(calls(rig, "operations.get"))
    rig.advance("20s")
    assert len(calls(rig, "operations.get")) > polls


def test_once_one_group_can_be_deleted_the_others_follow_at_once(rig):
    rig.apply(stack(resources=groups()))
    assert rig.destroy("shop")["state"] == "released" and rig.is_empty()
    deletes = calls(rig, "capacityReservationGroups.delete")
    accepted = [datetime.fromisoformat(call["time"]) for call in deletes if call["status"] == 202]
    assert len(deletes) > len(accepted) == GROUPS
    assert max(accepted) == min(accepted)
