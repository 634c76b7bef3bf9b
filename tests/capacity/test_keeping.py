"""Leases, repair, idle release and cost."""

from datetime import timedelta

import pytest

from tests.support.stacks import CLOUDS, OTHER_SIZE, SIZE, capacity, per_zone, set_stock, source, stack


@pytest.mark.sampled
def test_a_hold_is_released_on_time_across_a_restart_and_a_renewal_moves_that_time(rig, cloud):
    manifest = stack(capacity(1, source(cloud, zones=1)), ttl="2h", check_every="1d")
    assert rig.apply(manifest)["expires"] == "2027-01-04T14:00:00Z"
    rig.restart(down_for="1h")
    assert rig.apply(manifest)["expires"] == "2027-01-04T14:00:00Z"
    end = rig.now.replace(microsecond=0) + timedelta(hours=2)
    rig.renew("shop", "2h")
    rig.advance(end - timedelta(seconds=1))
    assert per_zone(rig, cloud) == [1, 0, 0]
    rig.advance("30s")
    assert rig.status("shop")["state"] == "released"
    assert rig.is_empty()


@pytest.mark.parametrize("cloud", ["aws", "gcp"])
def test_the_cloud_ends_a_hold_itself_if_the_host_never_returns(rig, cloud):
    rig.apply(stack(capacity(1, source(cloud, zones=1)), ttl="2h"))
    rig.renew("shop", "5h")
    rig.host.jump(rig.now + timedelta(hours=4))
    assert per_zone(rig, cloud) == [1, 0, 0]
    rig.host.jump(rig.now + timedelta(hours=2))
    assert rig.held() == {}


@pytest.mark.parametrize("cloud", ["aws", "gcp"])
def test_taking_the_ttl_out_takes_the_backstop_off(rig, cloud):
    rig.apply(stack(capacity(1, source(cloud, zones=1)), ttl="2h"))
    assert rig.apply(stack(capacity(1, source(cloud, zones=1))))["expires"] is None
    rig.host.jump(rig.now + timedelta(days=1))
    assert per_zone(rig, cloud) == [1, 0, 0]


@pytest.mark.sampled
def test_an_expired_stack_can_be_applied_again(rig, cloud):
    manifest = stack(capacity(1, source(cloud, zones=1)), ttl="10m")
    rig.apply(manifest)
    rig.advance("11m")
    assert rig.http("POST", "/api/stacks/shop/renew", {"ttl": "1h"}).status == 409
    assert (rig.apply(manifest)["state"], per_zone(rig, cloud)) == ("ready", [1, 0, 0])


@pytest.mark.parametrize("mishap", ["remove", "shrink"])
def test_a_lost_holding_is_won_back_at_the_next_check(rig, cloud, mishap):
    rig.apply(stack(capacity(6, source(cloud))))
    getattr(rig.sandbox, mishap)(rig.reservations()[0]["id"], *([1] if mishap == "shrink" else []))
    rig.advance("10s")
    fresh = rig.status("shop", fresh=True)
    assert (fresh["state"], fresh["resources"]["web"]["held"]) == ("short", 4 + (mishap == "shrink"))
    rig.advance("16m")
    assert (rig.status("shop")["state"], per_zone(rig, cloud)) == ("ready", [2, 2, 2])
    if cloud == "aws":
        members = rig.sandbox.state()["others"][0]["body"]["Members"]
        assert sorted(members) == sorted(each["id"] for each in rig.reservations())


@pytest.mark.parametrize("assured", [0, 1])
@pytest.mark.sampled
def test_a_degraded_google_reservation_is_won_back(rig, assured):
    rig.apply(stack(capacity(3, source("gcp", zones=1))))
    rig.sandbox.degrade(rig.reservations()[0]["id"], assured)
    assert rig.status("shop", fresh=True)["resources"]["web"]["held"] == assured
    rig.advance("241m")  # Google repairs it.
    assert per_zone(rig, "gcp") == [3, 0, 0]


@pytest.mark.sampled
def test_a_holding_that_cannot_be_won_back_does_not_break_the_others(rig, cloud):
    rig.apply(stack(capacity(6, source(cloud))))
    lost = rig.reservations()[0]
    rig.sandbox.remove(lost["id"])
    rig.sandbox.set_stock(cloud, lost["zone"], SIZE[cloud], 0)
    rig.advance("10s")
    assert rig.apply(stack(capacity(9, source(cloud))))["state"] == "short"
    assert sorted(per_zone(rig, cloud)) == [0, 3, 3]
    assert rig.destroy("shop")["state"] == "released"
    assert rig.is_empty()


@pytest.mark.sampled
def test_idle_machines_go_and_used_ones_stay_until_the_next_changed_apply(rig, cloud):
    def manifest(count):
        return stack(capacity(count, source(cloud, zones=1), idle={"after": "1h", "keep": 1}))

    rig.apply(manifest(6))
    id = rig.reservations()[0]["id"]
    rig.advance("20m")
    rig.sandbox.set_usage(id, 4)
    rig.advance("20m")
    rig.sandbox.set_usage(id, 0)
    rig.advance("19m")
    assert per_zone(rig, cloud)[0] == 6
    rig.advance("2m")
    assert per_zone(rig, cloud)[0] == 4
    rig.advance("1h")
    assert (rig.apply(manifest(6))["state"], per_zone(rig, cloud)[0]) == ("ready", 1)
    rig.apply(manifest(5))
    assert per_zone(rig, cloud)[0] == 5


@pytest.mark.slow
def test_idleness_is_counted_from_the_end_of_the_hunt(rig):
    set_stock(rig, "aws", 2)
    rig.apply(stack(capacity(4, source("aws", zones=1), min=1, hunt="1h", idle={"after": "30m"})), wait=False)
    rig.advance("89m")
    assert per_zone(rig, "aws")[0] == 2
    rig.advance("3m")
    assert rig.held() == {}


@pytest.mark.parametrize("cloud", CLOUDS)
def test_plan_and_status_show_the_cost_from_the_price_list(rig, cloud):
    rig.sandbox.set_price(cloud, SIZE[cloud], 0.5)
    manifest = stack(capacity(4, source(cloud, zones=1)), ttl="10h")
    cost = rig.plan(manifest)["cost"]
    assert (cost["hourly_change"], cost["to_expiry"]) == (2, 20)
    rig.apply(manifest)
    rig.sandbox.set_usage(rig.reservations()[0]["id"], 1)
    assert rig.status("shop", fresh=True)["cost"] == {"hourly": 2, "idle_hourly": 1.5}


def test_an_unknown_price_is_unknown_and_fails_a_plan_with_a_budget(rig):
    rig.sandbox.set_price("gcp", SIZE["gcp"], None)
    web = capacity(1, source("gcp", zones=1))
    assert rig.plan(stack(web, budget={"hourly": 5}))["errors"]["web"]["code"] == "UnknownPrice"
    assert rig.apply(stack(web))["cost"] == {"hourly": None, "idle_hourly": None}


def most_hourly(rig, prices):
    billed, most = {}, 0
    for change in rig.sandbox.ledger():
        billed[change["id"]] = change["count"] * prices[change["size"]]
        most = max(most, sum(billed.values()))
    return most


@pytest.mark.sampled
def test_the_budget_holds_during_a_swap(rig, cloud):
    prices = {SIZE[cloud]: 1, OTHER_SIZE[cloud]: 1}

    def manifest(size):
        return stack(capacity(4, source(cloud, zones=1, size=size, price=1)), budget={"hourly": 5})

    rig.apply(manifest(SIZE[cloud]))
    assert rig.apply(manifest(OTHER_SIZE[cloud]))["state"] == "ready"
    assert (per_zone(rig, cloud)[0], per_zone(rig, cloud, OTHER_SIZE[cloud])[0]) == (0, 4)
    assert most_hourly(rig, prices) == 5


@pytest.mark.slow
def test_resources_share_one_budget_and_a_release_is_never_blocked(rig):
    def manifest(count, hourly):
        resources = {name: capacity(count, source(name, price=1)) for name in ("aws", "gcp")}
        return stack(resources=resources, budget={"hourly": hourly})

    assert rig.apply(manifest(6, 10))["error"]["code"] == "OverBudget"
    assert rig.writes() == []
    rig.apply(manifest(5, 10))
    rig.apply(manifest(3, 1))
    assert sum(rig.held().values()) == 6


def test_a_made_up_price_does_not_get_round_the_operators_ceiling(rig, monkeypatch):
    monkeypatch.setenv("CAPKEEPER_MAX_HOURLY", "0.1")
    assert rig.apply(stack(capacity(2, source("azure", zones=1, price=0))))["error"]["code"] == "OverBudget"
    assert rig.held() == {}


def test_a_pending_reservation_that_failed_and_was_forgotten_is_asked_for_again(rig):
    rig.sandbox.inject("fail_operation", operation="CreateCapacityReservation")
    rig.apply(stack(capacity(1, source("aws", zones=1))), wait=False)
    rig.advance("0s")
    rig.restart(down_for="3h")
    rig.advance("5m")
    assert (rig.status("shop")["state"], per_zone(rig, "aws")) == ("ready", [1, 0, 0])


def test_a_reservation_that_is_cancelled_as_it_joins_its_pool_holds_nothing_up(rig):
    rig.sandbox.behave(aws_create_answers="active", aws_cancelled_members="drop")
    rig.apply(stack(capacity(1, source("aws", zones=1)), check_every="1m"), wait=False)
    rig.advance("0s")
    rig.sandbox.remove(rig.reservations()[0]["id"])
    rig.advance("2m")
    assert (rig.status("shop")["state"], per_zone(rig, "aws")) == ("ready", [1, 0, 0])
