from datetime import timedelta

import pytest

from tests.support.callers import (
    DELETED,
    SIZE,
    WRITTEN,
    cloud_event,
    empty,
    grid_event,
    logged,
    manifest,
    publish,
    record_text,
    request_event,
)
from tests.support.faults import billed
from tests.support.stacks import SUBSCRIPTION

both_schemas = pytest.mark.parametrize("schema", [grid_event, cloud_event])
COMPUTE = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/rg/providers/Microsoft.Compute"


def runs(rig, stack="shop"):
    return rig.stored(stack).open().last_run


def successes(rig):
    return [call for call in rig.writes() if call["status"] < 300]


class Echo:
    """Tells the app of each of its own writes, as Event Grid does: late, out of order, and twice."""

    def __init__(self, rig):
        self.rig, self.told = rig, 0

    def live(self, duration, steps):
        for _ in range(steps):
            self.rig.advance(duration)
            writes = successes(self.rig)
            news, self.told = writes[self.told :], len(writes)
            for call in reversed(news * 2):
                type = DELETED if "delete" in call["operation"].lower() else WRITTEN
                publish(self.rig, grid_event(type, call["target"].partition("?")[0]))


@both_schemas
def test_a_reservation_deleted_by_hand_is_back_within_seconds(rig, schema):
    rig.apply(manifest())
    id, writes = rig.reservations()[0]["id"], len(rig.writes())
    rig.sandbox.remove(id)

    deletion = schema(DELETED, id.upper())
    for event in (deletion, schema(WRITTEN, id), deletion):  # the news of its creation comes late
        publish(rig, event)
    rig.advance("10s")

    assert billed(rig) == 2 and len(rig.writes()) == writes + 1
    assert rig.status("shop")["state"] == "ready"


def test_a_whole_group_deleted_by_hand_is_back_within_seconds(rig):
    rig.apply(manifest(zones=(1, 2)))
    held, [group] = rig.held(), rig.sandbox.state()["others"]
    rig.sandbox.remove(group["id"])
    assert rig.is_empty()

    publish(rig, grid_event(DELETED, group["id"]))
    rig.advance("10s")

    assert rig.held() == held and rig.status("shop")["state"] == "ready"


def test_a_reservation_lowered_by_hand_is_raised_within_seconds(rig):
    rig.apply(manifest())
    id = rig.reservations()[0]["id"]
    rig.sandbox.shrink(id, 1)

    publish(rig, cloud_event(WRITTEN, id))
    rig.advance("10s")

    assert billed(rig) == 2


@pytest.mark.slow
def test_the_apps_own_writes_cause_no_loop(rig):
    echo = Echo(rig)
    for act, writes in (
        (lambda: rig.apply(manifest(), wait=False), 2),
        (lambda: rig.apply(manifest(count=3), wait=False), 3),
        (lambda: rig.destroy("shop", wait=False), 5),
    ):
        act()
        echo.live("4s", 3)
        settled = runs(rig)
        echo.live("1m", 2)
        assert (len(successes(rig)), runs(rig)) == (writes, settled)
    assert rig.is_empty()
    assert runs(rig) > 3, "no event was taken for the stack's"


@pytest.mark.slow
def test_the_apps_own_writes_neither_hurry_nor_end_a_hunt(rig):
    def hunt(live):
        rig.reset()
        rig.sandbox.set_stock("azure", 1, SIZE, 1)
        rig.apply(manifest(resource={"min": 1, "hunt": "1h"}), wait=False)
        live()
        assert billed(rig) == 1 and rig.status("shop")["resources"]["web"]["hunt"]
        return len(rig.writes()), runs(rig)

    quiet_writes, quiet_runs = hunt(lambda: rig.advance("36s"))
    writes, checks = hunt(lambda: Echo(rig).live("6s", 6))

    assert checks > quiet_runs and writes == quiet_writes
    rig.sandbox.set_stock("azure", 1, SIZE, 1)
    assert rig.wait("shop")["state"] == "ready"


def test_unrelated_events_cost_no_orchestration(rig):
    rig.apply(manifest())
    id, instances = rig.reservations()[0]["id"], rig.host.instances()

    for type, subject in (
        (DELETED, f"{COMPUTE}/virtualMachines/web-1"),
        (DELETED, f"/subscriptions/{SUBSCRIPTION}/resourceGroups/ck-shop-web"),
        (DELETED, f"{COMPUTE}/capacityReservationGroups/ck-shop-web-0000000000"),
        (DELETED, f"{COMPUTE}/capacityReservationGroups/ck-unknown-web-0000000000"),
        (DELETED, f"{COMPUTE}/disks/ck-{'a' * 200}-b"),
        (DELETED, id.replace(SUBSCRIPTION, SUBSCRIPTION.replace("0", "1"))),
        (DELETED, None),
        ("Microsoft.Resources.ResourceDeleteFailure", id),
        ("Microsoft.Storage.BlobCreated", "/blobServices/default"),
    ):
        publish(rig, grid_event(type, subject))
        publish(rig, cloud_event(type, subject))

    assert rig.host.instances() == instances


@pytest.mark.slow
def test_an_event_reaches_only_its_stack_however_alike_the_names(rig):
    long = "nineteen-characters"
    stacks = ["shop", "shop-web", f"{long}x", f"{long}x-and-more", f"{long}-one", f"{long}-two"]
    ids = {s: rig.apply(manifest(s))["resources"]["web"]["holdings"][0]["id"] for s in stacks}

    for done, stack in enumerate(stacks, 1):
        publish(rig, grid_event(WRITTEN, ids[stack]))
        rig.run(rig.host.settle())
        assert [runs(rig, each) for each in stacks] == [2] * done + [1] * (len(stacks) - done)


@both_schemas
def test_a_repeated_request_has_no_effect_even_after_destroy(rig, schema):
    request_event(rig, schema, "first", action="apply", manifest=empty())
    assert rig.wait("shop")["state"] == "ready"
    request_event(rig, schema, "second", id="mine", action="destroy", stack="shop")
    assert rig.wait("shop")["state"] == "released"

    request_event(rig, schema, "first", action="apply", manifest=empty())
    assert rig.wait("shop")["state"] == "released"
    rig.apply(empty())
    request_event(rig, schema, "published-again", id="mine", action="destroy", stack="shop")
    assert rig.wait("shop")["state"] == "ready"


@both_schemas
def test_requests_that_arrive_out_of_order_end_as_if_in_order(rig, schema):
    def send(second, **message):
        request_event(rig, schema, time=f"2027-01-04T11:59:{second:02}Z", **message)
        return rig.wait("shop")

    send(20, action="apply", manifest=empty(ttl="2h"))
    assert send(10, action="apply", manifest=empty(ttl="1h"))["expires"] == "2027-01-04T14:00:00Z"
    send(40, action="renew", stack="shop", ttl="5h")
    assert send(30, action="renew", stack="shop", ttl="3h")["expires"] == "2027-01-04T17:00:00Z"
    assert send(15, action="destroy", stack="shop")["state"] == "ready"
    send(50, action="destroy", stack="shop")
    assert send(45, action="apply", manifest=empty())["state"] == "released"


def test_a_destroy_that_overtakes_the_first_apply_leaves_nothing_bought(rig):
    request_event(rig, time="2027-01-04T11:59:30Z", action="destroy", stack="shop")
    request_event(rig, time="2027-01-04T11:59:00Z", action="apply", manifest=manifest())
    rig.advance("1m")

    assert not rig.sandbox.calls() and rig.http("GET", "/api/stacks/shop").status == 404
    assert rig.http("GET", "/api/stacks").json()["stacks"] == []
    request_event(rig, time="2027-01-04T12:01:00Z", action="apply", manifest=empty())
    assert (rig.wait("shop")["state"], rig.status("shop")["revision"]) == ("ready", 1)


def test_a_sender_whose_clock_is_years_ahead_shuts_out_no_other(rig):
    request_event(rig, time="2099-01-01T00:00:00Z", action="apply", manifest=empty())
    rig.advance(rig.now + timedelta(minutes=2))
    request_event(rig, time="2027-01-04T12:02:00Z", action="destroy", stack="shop")

    assert rig.wait("shop")["state"] == "released"


def test_a_bad_request_is_logged_and_not_asked_for_again(rig, caplog):
    for data in (None, "apply", [], {"action": "apply", "manifest": empty(tags={"a": "\ud800"})}):
        publish(rig, cloud_event("capkeeper.request", data=data))
    request_event(rig, event_id="e", action="apply", manifest=manifest(count=-1))

    *others, last = logged(caplog, "request refused")
    assert len(others) == 4 and record_text(rig) is None
    assert last["origin"] == "event e" and "manifest.resources.web.count" in last["reason"]
