"""Placement policies, and moving live VMs between them."""

import pytest

from tests.support.crashes import crash_everywhere
from tests.support.gcp_vms import (
    SIZE,
    STOCKOUT,
    ZONE,
    by_hand,
    ids,
    live,
    placements,
    pool,
    problems,
    reserved,
    stack,
    vms,
)

NEAR, FAR = {"max_distance": 1}, {"max_distance": 2}
BOOT = {"restart": "instances.start", "replace": "instances.insert"}
either_disruption = pytest.mark.parametrize("disruption", BOOT)


@pytest.fixture
def rig(rig):
    rig.new_sandbox(operation_seconds=0)  # Far fewer polls. A test that needs the real durations asks again.
    return rig


@pytest.mark.slow
@either_disruption
@pytest.mark.sampled
def test_live_vms_gain_change_and_lose_a_policy_each_in_one_apply(rig, disruption):
    rig.apply(stack(disruption=disruption))
    disks = ids(rig, "disks")
    for policy, distance in ((NEAR, [1]), (FAR, [2]), (None, [])):
        manifest, before = stack(policy, disruption=disruption), ids(rig, "instances")
        planned = [change["disruption"] for change in rig.plan(manifest)["changes"] if change["disruption"]]
        assert planned == [disruption] * 2

        assert rig.apply(manifest)["state"] == "ready"
        assert placements(rig) == [("RUNNING", *distance)] * 2
        assert len(live(rig, "resourcePolicies")) == len(distance)
        assert ids(rig, "disks") == disks
        assert len(set(ids(rig, "instances")) & set(before)) == (2 if disruption == "restart" else 0)
        assert rig.plan(manifest)["changes"] == []
    assert {call["status"] for call in rig.writes()} == {200}


@pytest.mark.parametrize(("first", "then"), [(None, NEAR), (NEAR, FAR), (FAR, None)])
@pytest.mark.sampled
def test_without_consent_the_plan_fails_and_names_the_key(rig, first, then):
    rig.apply(stack(first))
    writes = len(rig.writes())

    status = rig.apply(stack(then))

    assert status["state"] == "failed"
    assert "changing placement" in status["error"]["message"]
    assert "'disruption: restart'" in status["error"]["message"]
    assert len(rig.writes()) == writes


@pytest.mark.slow
@either_disruption
@pytest.mark.parametrize("then", [NEAR, None])
@pytest.mark.sampled
def test_a_vm_that_cannot_start_goes_back_and_stays_up_until_the_next_apply(rig, disruption, then):
    moved = ("RUNNING", 1) if then else ("RUNNING",)
    rig.apply(stack(FAR, disruption=disruption))
    disks = ids(rig, "disks")
    rig.sandbox.inject("fail_operation", operation=BOOT[disruption], **STOCKOUT)

    nodes = rig.apply(stack(then, disruption=disruption))["resources"]["nodes"]
    assert (nodes["state"], nodes["error"]["code"]) == ("failed", STOCKOUT["code"])
    assert sorted(placements(rig)) == [moved, ("RUNNING", 2)]

    writes = len(rig.writes())
    rig.advance("35m")
    assert [call for call in rig.writes()[writes:] if call["operation"].startswith("instances.")] == []
    assert rig.status("hpc")["resources"]["nodes"]["error"] == nodes["error"]

    assert rig.apply(stack(then, disruption=disruption))["state"] == "ready"
    assert (placements(rig), ids(rig, "disks")) == ([moved] * 2, disks)
    assert len(live(rig, "resourcePolicies")) == len(moved) - 1


@either_disruption
def test_a_vm_that_cannot_go_back_either_is_started_by_a_later_check(rig, disruption):
    rig.apply(stack(FAR, disruption=disruption, count=1))
    disks = ids(rig, "disks")
    rig.sandbox.inject("fail_operation", operation=BOOT[disruption], times=2, **STOCKOUT)

    status = rig.apply(stack(NEAR, disruption=disruption, count=1))
    assert (status["state"], status["resources"]["nodes"]["used"]) == ("failed", 0)

    rig.advance("20m")
    assert (placements(rig), ids(rig, "disks")) == ([("RUNNING", 1)], disks)
    assert (rig.status("hpc")["state"], len(live(rig, "resourcePolicies"))) == ("ready", 1)


def test_a_refusal_half_way_puts_back_the_policy_and_the_scheduling(rig):
    rig.apply(stack({"max_distance": 3}, disruption="restart", count=1))
    rig.sandbox.inject("denied", operation="instances.addResourcePolicies")

    status = rig.apply(stack(NEAR, disruption="restart", count=1))

    assert status["error"]["kind"] == "denied"
    assert placements(rig) == [("RUNNING", 3)]
    assert vms(rig)[0]["scheduling"]["onHostMaintenance"] == "MIGRATE"


def test_the_old_policy_is_left_alone_while_the_new_one_cannot_be_made(rig):
    rig.apply(stack(FAR, disruption="restart", count=1))
    writes = len(rig.writes())
    rig.sandbox.inject("denied", operation="resourcePolicies.insert")

    assert rig.apply(stack(NEAR, disruption="restart", count=1))["error"]["kind"] == "denied"
    assert [call["operation"] for call in rig.writes()[writes:]] == ["resourcePolicies.insert"]


def test_a_stopped_vm_moves_without_consent_and_stays_stopped(rig):
    rig.apply(stack(FAR, count=1))
    by_hand(rig, vms(rig)[0]["selfLink"], "stop")

    assert rig.apply(stack({"availability_domains": 3}, count=1))["state"] == "ready"

    (policy,) = live(rig, "resourcePolicies")
    assert policy["groupPlacementPolicy"] == {"availabilityDomainCount": 3}
    assert placements(rig) == [("TERMINATED", None)]


@pytest.mark.slow
def test_a_newer_revision_takes_over_vms_that_are_stopped_for_a_change(rig):
    rig.new_sandbox()
    rig.apply(stack(disruption="restart"))
    rig.apply(stack(NEAR, disruption="restart"), wait=False)
    rig.advance("30s")
    assert placements(rig) == [("STOPPING",)] * 2

    assert rig.apply(stack(FAR, disruption="restart"))["state"] == "ready"
    assert (placements(rig), len(live(rig, "resourcePolicies"))) == ([("RUNNING", 2)] * 2, 1)


@pytest.mark.slow
@either_disruption
@pytest.mark.sampled
def test_a_crash_at_any_step_of_a_move_makes_no_duplicate_and_leaves_the_vm_running(rig, disruption):
    def prepare(rig):
        rig.new_sandbox(operation_seconds=0).behave(gcp_request_id_seconds=0)
        rig.apply(stack(FAR, count=1, disruption=disruption))

    def move(rig):
        rig.apply(stack(NEAR, count=1, disruption=disruption), wait=False)

    crash_everywhere(rig, "hpc", move, prepare, mishaps=["crash_after"])
    assert (placements(rig), len(live(rig, "resourcePolicies"))) == ([("RUNNING", 1)], 1)


@pytest.mark.slow
def test_each_zone_of_a_source_gets_its_own_copy_of_the_policy(rig):
    manifest = stack(FAR, pool(4, zones=[ZONE, "us-central1-b"], placement="tight"), capacity="pool")

    assert rig.apply(manifest)["state"] == "ready"
    assert sorted(reserved(rig)) == [(2, 0), (2, 2)]
    assert placements(rig) == [("RUNNING", 2)] * 2

    assert rig.destroy("hpc")["state"] == "released"
    assert rig.is_empty()
    assert {call["status"] for call in rig.writes()} == {200}


@pytest.mark.slow
def test_a_new_policy_for_a_source_buys_then_moves_the_vms_then_releases(rig):
    def manifest(distance):
        return stack(
            {"max_distance": distance}, pool(placement="tight"), capacity="pool", disruption="replace"
        )

    rig.apply(manifest(2))
    writes = len(rig.writes())

    assert rig.apply(manifest(3))["state"] == "ready"

    order = [call["operation"] for call in rig.writes()[writes:] if "Policies" not in call["operation"]]
    assert order == [
        "reservations.insert",
        *["instances.delete"] * 2,
        *["instances.insert"] * 2,
        "reservations.delete",
    ]
    assert (reserved(rig), placements(rig)) == ([(2, 2)], [("RUNNING", 3)] * 2)
    assert [p["groupPlacementPolicy"]["maxDistance"] for p in live(rig, "resourcePolicies")] == [3, 3]


def test_vms_stay_in_their_reservation_while_its_successor_cannot_be_had(rig):
    def manifest(distance):
        return stack(
            {"max_distance": distance}, pool(placement="tight"), capacity="pool", disruption="replace"
        )

    rig.apply(manifest(2))
    before = ids(rig, "instances")
    rig.sandbox.set_stock("gcp", ZONE, SIZE, 0)

    assert rig.apply(manifest(3))["state"] == "short"
    assert (reserved(rig), ids(rig, "instances")) == ([(2, 2)], before)


@pytest.mark.parametrize(
    ("manifest", "field", "message"),
    [
        (stack(FAR, size="n2-standard-8"), "nodes.size", "only with no max_distance"),
        (stack({}, size="e2-standard-8"), "nodes.size", "takes no compact placement policy"),
        (stack(NEAR, size="a3-highgpu-8g"), "nodes.size", "max_distance 2 or max_distance 3 or no"),
        (stack(NEAR, count=23), "nodes.count", "at most 22 VMs, not 23"),
        (stack(FAR, count=151), "nodes.count", "at most 150"),
        (stack({"availability_domains": 2}, count=257), "nodes.count", "at most 256"),
        (stack(FAR, on_host_maintenance="MIGRATE"), "nodes.on_host_maintenance", "cannot migrate"),
        (stack(FAR, zone="us-east1-b"), "nodes.placement", "is in us-central1"),
        (stack(FAR, project="other"), "nodes.placement", "of project lab"),
        (stack(NEAR | {"availability_domains": 2}), "tight", "not both"),
        (stack(FAR, pool(151, placement="tight")), "pool.count", "at most 150"),
        (stack(NEAR, pool(placement="tight")), "pool.from[0].placement", "max_distance 1"),
        (stack(FAR, pool(placement="tight", match="open")), "pool.from[0].placement", "match: targeted"),
        (
            stack(FAR, pool(placement="tight", size="n2-standard-8")),
            "pool.from[0].placement",
            "no max_distance",
        ),
    ],
)
def test_what_a_policy_cannot_place_is_refused_in_the_manifest(manifest, field, message):
    (found,) = problems(manifest).items()
    assert found[0] == field
    assert message in found[1]


def test_a_policy_s_limit_counts_every_resource_that_shares_it():
    more = stack(NEAR, count=11)["resources"]["nodes"]
    assert problems(stack(NEAR, {"more": more}, count=11)) == {}
    assert "not 23" in problems(stack(NEAR, {"more": more}, count=12))["more.count"]
