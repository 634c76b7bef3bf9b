"""`forget` ends a stack and leaves everything in the clouds."""

import json
import re
from datetime import timedelta

import pytest

from tests.support import arm, blocks, existing, gcp_vms, history
from tests.support.existing import counts, importing, make, quick_on
from tests.support.faults import after_first, outage
from tests.support.rig import example
from tests.support.stacks import CREATE, DELETE, calls, capacity, in_one_zone, set_stock, source, stack


def marks_left(rig):
    """List capkeeper's tags on anything in the clouds, once AWS shows the last write."""
    rig.advance("1s")
    tags = [existing.tags(id) for id in counts(rig)]
    return re.findall(r'"(capkeeper-[a-z-]+)"', json.dumps([rig.sandbox.state(), tags]))


def shape(rig):
    return counts(rig), sorted(each["id"] for each in rig.sandbox.state()["others"])


@pytest.mark.slow
@quick_on("aws")
def test_everything_stays_with_no_mark_and_no_end_and_can_be_imported_again(rig, cloud):
    hourly = rig.apply(in_one_zone(cloud, ttl="1h", tags={"env": "prod"}))["cost"]["hourly"]
    before, (id,) = shape(rig), counts(rig)
    assert cloud == "gcp" or marks_left(rig)

    status = rig.forget("shop")
    assert (status["state"], status["expires"], status["next_check"]) == ("forgotten", None, None)
    billed = [(e["id"], e["held"], e["hourly"], e["ends"]) for e in status["left"] if e["billed"]]
    assert (billed, len(status["left"])) == ([(id, 2, hourly, None)], 1 + len(before[1]))
    made = len(rig.sandbox.calls())
    rig.advance("2h")
    assert rig.status("shop", fresh=True)["left"] == rig.forget("shop")["left"] == status["left"]
    assert len(rig.sandbox.calls()) == made
    assert (shape(rig), marks_left(rig), existing.end(id)) == (before, [], None)
    assert cloud == "gcp" or existing.tags(id) == {"env": "prod"}

    assert history.said(rig, "forgotten") == [f"left in the clouds, and still billed: {id}"]
    assert b"billed outside the costs here" in rig.http("GET", "/api/dashboard?stack=shop").body
    assert "released" not in str(history.events(rig))

    refused = rig.http("DELETE", "/api/stacks/shop")
    assert (refused.status, "import that first" in refused.json()["detail"]) == (409, True)
    assert rig.plan(in_one_zone(cloud))["errors"]["web"]["code"] == "NotOurs"
    status = rig.apply(stack(importing(cloud, 3, id)))
    assert (status["state"], status["left"], counts(rig)) == ("ready", [], {id: 3})
    assert (rig.destroy("shop")["state"], counts(rig)) == ("released", {})


@quick_on()
def test_another_stack_can_import_it_at_once(rig, cloud):
    rig.apply(in_one_zone(cloud))
    rig.forget("shop")
    (id,) = counts(rig)
    assert rig.apply(stack(importing(cloud, 2, id), name="other"))["state"] == "ready"
    assert (rig.destroy("other")["state"], counts(rig)) == ("released", {})


@quick_on("gcp", among=["aws", "gcp"])
def test_an_import_keeps_its_own_end(rig, cloud):
    end = rig.now + timedelta(days=3)
    own = {"aws": {"EndDateType": "limited", "EndDate": end}, "gcp": {"deleteAtTime": end.isoformat()}}
    id = make(rig, cloud, 2, **own[cloud])
    before = existing.end(id), existing.tags(id)
    rig.apply(stack(importing(cloud, 2, id)))
    (left,) = rig.forget("shop")["left"]
    assert marks_left(rig) == []
    assert ((existing.end(id), existing.tags(id)), left["ends"][:10]) == (before, "2027-01-07")


def test_a_protected_stack_needs_force_and_an_unknown_one_is_not_found(rig):
    assert rig.http("POST", "/api/stacks/shop/forget").status == 404
    rig.apply(stack(protect=True))
    refused = rig.http("POST", "/api/stacks/shop/forget")
    assert (refused.status, refused.json()["detail"]) == (
        409,
        "'shop' is protected; use --force to forget it",
    )
    assert rig.http("POST", "/api/stacks/shop/forget?force=true&adopt=true").status == 400
    assert rig.forget("shop", force=True)["state"] == "forgotten"


@pytest.mark.slow
@pytest.mark.parametrize(
    "operation",
    [
        "ModifyCapacityReservation",
        *(pytest.param(each, marks=pytest.mark.soak) for each in ("DeleteTags", "DescribeCapacityRes*")),
    ],
)
def test_it_is_not_done_while_an_end_or_a_mark_may_be_left_and_takes_no_other_request(rig, operation):
    manifest = stack(
        resources={each: capacity(1, source(each, zones=1)) for each in ("aws", "gcp")}, ttl="3h"
    )
    rig.apply(manifest)
    rig.advance("6m")
    (id,) = (id for id in counts(rig) if id.startswith("cr-"))
    outage(rig, "denied", operation=operation)
    status = rig.forget("shop")
    assert (status["state"], status["left"], status["resources"]["gcp"]["state"]) == (
        "failed",
        [],
        "forgotten",
    )
    assert b"Forgetting aws is blocked" in rig.http("GET", "/api/dashboard").body
    for method, body in (("PUT", manifest), ("DELETE", None)):
        assert "is being forgotten" in rig.http(method, "/api/stacks/shop", body).json()["detail"]
    rig.sandbox.clear_faults()
    assert existing.tags(id)["capkeeper-stack"] == "shop"
    rig.advance("6m")
    assert (rig.status("shop")["state"], marks_left(rig), existing.end(id)) == ("forgotten", [], None)


@quick_on()
def test_a_release_that_is_being_retried_is_called_off(rig, cloud):
    rig.apply(in_one_zone(cloud))
    outage(rig, "throttle", cloud=cloud, write=True)
    rig.destroy("shop", wait=False)
    rig.advance("3m")
    rig.forget("shop", wait=False)
    rig.advance("90s")  # A lane that is under way has up to a minute left.
    rig.sandbox.clear_faults()
    assert (rig.wait("shop")["state"], list(counts(rig).values()), marks_left(rig)) == ("forgotten", [2], [])


@quick_on()
def test_a_purchase_of_unknown_outcome_is_found_and_listed(rig, cloud):
    rig.sandbox.inject("drop_after", operation=CREATE[cloud])
    after_first(rig, CREATE[cloud], lambda: outage(rig, operation=CREATE[cloud]))
    rig.apply(in_one_zone(cloud, ttl="2h"), wait=False)
    rig.advance("20s")
    status, (id,) = rig.forget("shop"), counts(rig)
    assert (status["state"], [each["id"] for each in status["left"] if each["billed"]]) == ("forgotten", [id])
    assert (marks_left(rig), existing.end(id)) == ([], None)


@quick_on()
def test_a_hunt_ends_and_what_it_has_stays_even_below_its_minimum(rig, cloud):
    set_stock(rig, cloud, 1)
    rig.apply(stack(capacity(4, source(cloud, zones=1), hunt="1h")), wait=False)
    rig.advance("2m")
    assert rig.forget("shop")["state"] == "forgotten"
    asked = len(calls(rig, CREATE[cloud]))
    set_stock(rig, cloud, 9)
    rig.advance("2h")
    assert (list(counts(rig).values()), marks_left(rig), len(calls(rig, CREATE[cloud]))) == ([1], [], asked)


@pytest.mark.soak
def test_a_reservation_that_azure_has_left_as_failed_loses_its_marks_too(rig):
    rig.sandbox.behave(azure_stockout="operation", azure_failed_create="stays")
    set_stock(rig, "azure", 0)
    outage(rig, "denied", operation=DELETE["azure"])
    rig.apply(in_one_zone("azure", 1))
    status = rig.forget("shop")
    assert (status["state"], len(status["left"]), marks_left(rig)) == ("forgotten", 2, [])
    assert not any(each["billed"] for each in status["left"])


@quick_on(among=["aws", "gcp"])
def test_a_block_is_not_cancelled_and_is_listed_with_its_end(rig, cloud):
    blocks.supply(rig, cloud)
    block = rig.apply(blocks.pretrain(cloud))["resources"]["gpus"]["block"]
    status = rig.forget("shop")
    billed = [(each["id"], each["hourly"], each["ends"]) for each in status["left"] if each["billed"]]
    assert (status["state"], billed) == ("forgotten", [(block["id"], 20, block["ends"])])
    assert (blocks.fees(rig), marks_left(rig)) == ([block["fee"]], [])
    assert cloud == "gcp" or not any("capkeeper" in key for key in existing.tags(block["id"]))


@pytest.mark.soak
@pytest.mark.parametrize(
    ("name", "billed"),
    [
        ("consumers", {"aws.reservation", "azure.reservation", "gcp.instance", "gcp.disk"}),
        ("platforms", {"azure.openshift_cluster", "azure.spring_deployment"}),
    ],
)
def test_every_other_type_stays_as_it_is(rig, monkeypatch, name, billed):
    monkeypatch.setenv("CAPKEEPER_SECRET_ARO_CLIENT_SECRET", "dummy-value")
    vm = example("consumers")["resources"]["db-vm"]["target"]
    assert rig.apply(example(name))["state"] == "ready"
    before = shape(rig), arm.group_of(rig.sandbox, vm), gcp_vms.placements(rig)
    status = rig.forget(example(name)["stack"])
    assert (status["state"], {each["kind"] for each in status["left"] if each["billed"]}) == (
        "forgotten",
        billed,
    )
    assert (shape(rig), arm.group_of(rig.sandbox, vm), gcp_vms.placements(rig)) == before
    assert marks_left(rig) == []


@pytest.mark.soak
@pytest.mark.parametrize(
    ("disruption", "down"), [("restart", "instances.stop"), ("replace", "instances.delete")]
)
def test_a_vm_that_a_change_has_taken_down_runs_again_first(rig, disruption, down):
    rig.apply(gcp_vms.stack({"max_distance": 2}, count=1, disruption=disruption))
    rig.apply(gcp_vms.stack({"max_distance": 1}, count=1, disruption=disruption), wait=False)
    while not calls(rig, down):
        rig.advance("1s")
    assert (rig.forget("hpc")["state"], marks_left(rig)) == ("forgotten", [])
    assert gcp_vms.placements(rig) == [("RUNNING", 2)]


@pytest.mark.slow
def test_an_end_that_was_set_unseen_is_taken_off(rig):
    rig.new_sandbox(lag_seconds=100)
    rig.apply(in_one_zone("aws"))
    rig.advance("6m")
    (id,), modify = counts(rig), "ModifyCapacityReservation"
    rig.sandbox.inject("drop_after", operation=modify)
    after_first(rig, modify, lambda: outage(rig, operation=modify))
    rig.renew("shop", "2h", wait=False)
    rig.advance("5s")
    rig.forget("shop", wait=False)
    rig.advance("70s")
    rig.sandbox.clear_faults()
    assert rig.wait("shop")["state"] == "forgotten"
    rig.advance("3h")
    assert (counts(rig), existing.end(id)) == ({id: 2}, None)


def test_it_says_so_when_another_owner_holds_what_has_the_stacks_name(rig):
    rig.apply(in_one_zone("aws", ttl="2h"))
    rig.lose_hub()
    assert rig.apply(in_one_zone("aws", ttl="2h"))["error"]["code"] == "OwnedByAnother"
    status, (id,) = rig.forget("shop"), counts(rig)
    assert (status["left"], existing.end(id) is not None) == ([], True)
    assert "keeps its marks and any end" in status["warnings"][0]


def test_a_reservation_that_a_refused_increase_has_left_failed_is_repaired_first(rig):
    rig.sandbox.behave(azure_stockout="operation")
    rig.apply(in_one_zone("azure"))
    (id,), update = counts(rig), "capacityReservations.update"
    set_stock(rig, "azure", 0)
    after_first(rig, update, lambda: outage(rig, "denied", operation=update))
    rig.apply(in_one_zone("azure", 3))
    rig.sandbox.clear_faults()
    assert rig.forget("shop")["state"] == "forgotten"
    assert (rig.apply(stack(importing("azure", 2, id), name="other"))["state"], counts(rig)) == (
        "ready",
        {id: 2},
    )


@pytest.mark.parametrize(("ending", "left"), [("forget", [2]), ("destroy", [])])
def test_an_import_whose_marks_do_not_show_yet_is_seen_through(rig, ending, left):
    rig.new_sandbox(lag_seconds=100)
    id = make(rig, "aws", 2)
    rig.advance("2m")
    rig.apply(stack(importing("aws", 2, id)), wait=False)
    rig.advance("5s")
    assert len(calls(rig, "CreateTags")) == 1
    getattr(rig, ending)("shop")
    rig.advance("10m")
    assert list(counts(rig).values()) == left
    assert not left or marks_left(rig) == []
