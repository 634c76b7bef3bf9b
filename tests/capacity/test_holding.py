"""Apply, change and destroy."""

import pytest

from tests.support.rig import example
from tests.support.stacks import (
    CREATE,
    DELETE,
    OTHER_SIZE,
    SIZE,
    STOCKOUT,
    ZONES,
    calls,
    capacity,
    per_zone,
    set_stock,
    source,
    stack,
)


@pytest.mark.slow
def test_three_clouds_are_held_then_left_alone_then_released(rig):
    rig.new_sandbox()
    manifest = example("three-clouds")
    plan = rig.plan(manifest)
    assert sum(change["kind"].endswith(".reservation") for change in plan["changes"]) == 9
    assert rig.writes() == []

    status = rig.apply(manifest)
    assert (status["state"], status["revision"]) == ("ready", 1)
    assert list(rig.held().values()) == [2] * 9
    others = {each["type"]: each for each in rig.sandbox.state()["others"]}
    outputs = {name: resource["outputs"] for name, resource in status["resources"].items()}
    assert outputs["web"]["group_id"] == others["capacityReservationGroups"]["id"]
    assert outputs["api"]["pool_arn"] == others["groups"]["id"]
    ids = {cloud: {r["id"] for r in rig.reservations() if r["cloud"] == cloud} for cloud in ("aws", "gcp")}
    assert set(others["groups"]["body"]["Members"]) == ids["aws"]
    assert set(outputs["batch"]["reservation_names"]) == {id.rpartition("/")[2] for id in ids["gcp"]}

    writes = len(rig.writes())
    assert rig.plan(manifest)["changes"] == []
    assert rig.apply(manifest)["revision"] == 1
    rig.advance("1h")
    assert len(rig.writes()) == writes

    assert rig.destroy("shop")["state"] == "released"
    assert rig.is_empty()


def test_a_changed_count_resizes_in_place(rig, cloud):
    rig.apply(stack(capacity(6, source(cloud))))
    ids = {each["id"] for each in rig.reservations()}
    for count, expected in ((10, [4, 3, 3]), (4, [2, 1, 1])):
        assert rig.apply(stack(capacity(count, source(cloud))))["state"] == "ready"
        assert per_zone(rig, cloud) == expected
    assert {each["id"] for each in rig.reservations()} == ids
    assert calls(rig, DELETE[cloud]) == []


@pytest.mark.sampled
def test_what_leaves_the_manifest_is_released(rig, cloud):
    extra = {"extra": capacity(1, source(cloud, size=OTHER_SIZE[cloud]))}
    rig.apply(stack(capacity(6, source(cloud)), resources=extra))
    status = rig.apply(stack(capacity(4, source(cloud, zones=2))))
    assert list(status["resources"]) == ["web"]
    assert rig.held() == {(cloud, zone, SIZE[cloud]): 2 for zone in ZONES[cloud][:2]}
    assert len(rig.sandbox.state()["others"]) == (cloud != "gcp")


def test_a_move_to_another_region_leaves_nothing_behind(rig):
    rig.apply(stack(capacity(2, source("aws", zones=1))))
    rig.apply(stack(capacity(2, source("aws", zones=["eu-central-1a"], region="eu-central-1"))))
    assert rig.held() == {("aws", "eu-central-1a", "m6i.large"): 2}
    assert ["eu-central-1" in each["id"] for each in rig.sandbox.state()["others"]] == [True]


@pytest.mark.slow
def test_a_stockout_in_one_zone_rolls_the_others_back(rig, cloud):
    set_stock(rig, cloud, 9, 0, 9)
    status = rig.apply(stack(capacity(6, source(cloud))))
    assert status["state"] == "failed"
    assert (status["error"]["kind"], status["error"]["code"]) == ("stockout", STOCKOUT[cloud])
    assert ZONES[cloud][1] in status["error"]["message"] and SIZE[cloud] in status["error"]["message"]
    assert rig.is_empty()

    writes = len(rig.writes())
    set_stock(rig, cloud, 9, 9, 9)
    rig.advance("1h")
    assert len(rig.writes()) == writes
    assert rig.apply(stack(capacity(6, source(cloud))))["state"] == "ready"


def test_refused_growth_keeps_what_was_held_and_tries_at_every_check(rig, cloud):
    set_stock(rig, cloud, 8)
    rig.apply(stack(capacity(8, source(cloud, zones=1))))
    status = rig.apply(stack(capacity(10, source(cloud, zones=1))))
    web = status["resources"]["web"]
    assert (status["state"], web["wanted"], web["held"]) == ("short", 10, 8)
    assert web["error"]["code"] == STOCKOUT[cloud]
    assert {change["count"] for change in rig.sandbox.ledger()} - {0} == {8}
    assert calls(rig, DELETE[cloud]) == []

    set_stock(rig, cloud, 2)
    rig.advance("17m")
    assert (rig.status("shop")["state"], per_zone(rig, cloud)) == ("ready", [10, 0, 0])


def test_denied_access_is_not_a_stockout_and_is_not_retried(rig, cloud):
    rig.sandbox.inject("denied", operation=CREATE[cloud], times=None)
    status = rig.apply(stack(capacity(4, source(cloud, zones=1), hunt="1h")))
    assert (status["state"], status["error"]["kind"]) == ("failed", "denied")
    assert len(calls(rig, CREATE[cloud])) == 1
    assert rig.is_empty()


def test_retry_after_is_honoured(rig):
    rig.sandbox.inject("throttle", operation=CREATE["azure"], retry_after=200)
    start = rig.now
    assert rig.apply(stack(capacity(1, source("azure", zones=1))))["state"] == "ready"
    assert len(calls(rig, CREATE["azure"])) == 2
    assert 200 <= (rig.now - start).total_seconds() < 220


@pytest.mark.slow
@pytest.mark.sampled
def test_an_operation_that_never_ends_has_a_deadline(rig, cloud):
    rig.sandbox.inject("hang_operation", operation=CREATE[cloud])
    rig.apply(stack(capacity(1, source(cloud, zones=1))), wait=False)
    rig.advance("35m")
    status = rig.status("shop")
    assert status["resources"]["web"]["sources"][0]["error"]["code"] == "Timeout"
    assert len(calls(rig, CREATE[cloud])) == 1


@pytest.mark.parametrize("cloud", ["azure", "aws"])
def test_tags_follow_the_manifest(rig, cloud):
    rig.apply(stack(capacity(1, source(cloud, zones=1)), tags={"team": "a", "old": "x"}))
    manifest = stack(capacity(1, source(cloud, zones=1)), tags={"team": "b"})
    assert rig.apply(manifest)["state"] == "ready"
    body = rig.sandbox.state()["others"][0]["body"]
    tags = body.get("tags") or body["Tags"]
    assert (tags["team"], "old" in tags, tags["capkeeper-stack"]) == ("b", False, "shop")
    rig.advance("10m")
    assert rig.plan(manifest)["changes"] == []


def test_a_regional_azure_source_has_a_group_of_its_own(rig):
    regional = {"cloud": "azure", "size": SIZE["azure"]}
    set_stock(rig, "azure", 1)
    assert rig.apply(stack(capacity(3, source("azure", zones=1), regional, layout="any")))["state"] == "ready"
    assert rig.held() == {("azure", "1", SIZE["azure"]): 1, ("azure", None, SIZE["azure"]): 2}
    zones = sorted(each["body"].get("zones", []) for each in rig.sandbox.state()["others"])
    assert zones == [[], ["1", "2", "3"]]


def test_a_group_is_shared_and_unshared(rig):
    friend = "11111111-1111-1111-1111-111111111111"
    for share_with in ([friend], []):
        manifest = stack(capacity(1, source("azure", zones=1, share_with=share_with)))
        assert rig.apply(manifest)["state"] == "ready"
        rig.advance("10s")
        profile = rig.sandbox.state()["others"][0]["body"]["properties"].get("sharingProfile", {})
        assert profile.get("subscriptionIds", []) == [{"id": f"/subscriptions/{s}"} for s in share_with]
        assert rig.plan(manifest)["changes"] == []


@pytest.mark.slow
def test_more_than_ten_reservations_join_their_pool(rig):
    sizes = ["m6i.large", "m7i.xlarge", "m6i.xlarge", "c6i.large"]
    for size in sizes:
        set_stock(rig, "aws", 1, 1, 1, size=size)
    rig.apply(stack(capacity(12, *(source("aws", size=size) for size in sizes), layout="any")))
    pool = rig.sandbox.state()["others"][0]
    assert sorted(pool["body"]["Members"]) == sorted(each["id"] for each in rig.reservations())
    assert len(pool["body"]["Members"]) == 12


def test_a_member_that_fails_to_join_is_added_again(rig):
    rig.sandbox.inject("fail_operation", operation="GroupResources")
    assert rig.apply(stack(capacity(3, source("aws"))))["state"] == "ready"
    assert len(rig.sandbox.state()["others"][0]["body"]["Members"]) == 3


@pytest.mark.sampled
def test_shrinking_takes_only_unused_machines_and_the_rest_later(rig, cloud):
    rig.apply(stack(capacity(5, source(cloud, zones=1))))
    id = rig.reservations()[0]["id"]
    rig.sandbox.set_usage(id, 3)
    assert rig.apply(stack(capacity(1, source(cloud, zones=1))))["resources"]["web"]["used"] == 3
    assert per_zone(rig, cloud) == [3, 0, 0]
    rig.sandbox.set_usage(id, 0)
    rig.advance("16m")
    assert per_zone(rig, cloud) == [1, 0, 0]
