"""Moving unused units back to a more preferred source."""

from datetime import datetime, timedelta
from itertools import pairwise

import pytest

from tests.support.callers import hide_use
from tests.support.faults import most_ever_billed
from tests.support.stacks import (
    CREATE,
    OTHER_SIZE,
    SIZE,
    calls,
    capacity,
    per_zone,
    set_stock,
    source,
    stack,
)


def fall_back(rig, cloud, count=4, zones=1, top=None, price=None, **keys):
    """Hold the count on the second source, since the first is sold out."""
    set_stock(rig, cloud, 0, 0, 0)
    priced = {"price": price} if price else {}
    sources = source(cloud, zones, **priced), source(cloud, zones, size=OTHER_SIZE[cloud], **priced)
    manifest = stack(capacity(count, *sources, **{"rebalance": True, **keys}), **(top or {}))
    assert rig.apply(manifest)["state"] == "ready"
    assert split(rig, cloud) == (0, count)
    return manifest


def split(rig, cloud):
    return sum(per_zone(rig, cloud)), sum(per_zone(rig, cloud, OTHER_SIZE[cloud]))


def totals(rig):
    """List the machines that were billed after each change."""
    billed = {}
    return [sum((billed := billed | {e["id"]: e["count"]}).values()) for e in rig.sandbox.ledger()]


@pytest.mark.slow
@pytest.mark.sampled
def test_it_moves_back_as_stock_returns_and_acquires_first(rig, cloud):
    fall_back(rig, cloud)
    rig.advance("20m")
    status = rig.status("shop")
    assert (status["state"], status["error"], split(rig, cloud)) == ("ready", None, (0, 4))
    set_stock(rig, cloud, 3)
    rig.advance("30m")
    assert split(rig, cloud) == (3, 1)
    set_stock(rig, cloud, 9)
    rig.advance("35m")
    status = rig.status("shop")
    assert (status["state"], status["warnings"], split(rig, cloud)) == ("ready", [], (4, 0))
    assert min(totals(rig)) == 4


def test_without_the_key_it_stays(rig):
    fall_back(rig, "aws", rebalance=False)
    set_stock(rig, "aws", 9)
    writes = len(rig.writes())
    rig.advance("31m")
    assert (len(rig.writes()), rig.status("shop")["warnings"]) == (writes, [])


def test_machines_in_use_stay_until_they_stop(rig):
    fall_back(rig, "aws")
    [fallback] = rig.reservations()
    rig.sandbox.set_usage(fallback["id"], 3)
    set_stock(rig, "aws", 9)
    rig.advance("31m")
    assert (split(rig, "aws"), most_ever_billed(rig)) == ((1, 3), 5)
    assert rig.status("shop")["warnings"][0].endswith("machines in use stay")
    rig.sandbox.set_usage(fallback["id"], 0)
    rig.advance("15m")
    assert split(rig, "aws") == (4, 0)


@pytest.mark.parametrize(("budget", "end", "most"), [(5, (4, 0), 5), (4.5, (0, 4), 4)])
def test_both_together_keep_within_the_budget(rig, budget, end, most):
    fall_back(rig, "gcp", price=1, top={"budget": {"hourly": budget}})
    set_stock(rig, "gcp", 9)
    rig.advance("16m")
    status = rig.status("shop")
    assert (status["state"], split(rig, "gcp"), most_ever_billed(rig)) == ("ready", end, most)
    assert ("the limit is $4.5 an hour" in str(status["warnings"])) == bool(end[1])


@pytest.mark.soak
def test_a_move_in_many_pieces_is_spread_over_checks_and_not_halted(rig):
    fall_back(rig, "gcp", count=80, price=1, top={"budget": {"hourly": 81}})
    set_stock(rig, "gcp", 99)
    rig.advance("16m")
    assert rig.status("shop")["state"] == "ready"
    assert 0 < split(rig, "gcp")[0] < 80
    rig.advance("35m")
    assert (split(rig, "gcp"), most_ever_billed(rig)) == ((80, 0), 81)


def test_the_plan_and_the_status_give_the_next_try_and_an_apply_moves_nothing(rig):
    manifest = fall_back(rig, "aws")
    set_stock(rig, "aws", 9)
    plan, status = rig.plan(manifest), rig.apply(manifest)
    time = status["resources"]["web"]["sources"][0]["next_try"]
    held = "web: a less preferred source holds 4 x m7i.xlarge in us-east-1a on aws"
    assert plan["warnings"] == status["warnings"] == [f"{held}; the next try to move back is at {time}"]
    rig.advance(datetime.fromisoformat(time) - timedelta(seconds=1))
    assert (plan["changes"], split(rig, "aws")) == ([], (0, 4))
    rig.advance("1m")
    assert split(rig, "aws") == (4, 0)


@pytest.mark.soak
def test_refusals_make_it_ask_less_often_and_for_one_machine(rig):
    fall_back(rig, "aws")
    rig.advance("16m")
    earlier = len(calls(rig, CREATE["aws"])) - 1
    rig.advance("155m")
    times = [datetime.fromisoformat(call["time"]) for call in calls(rig, CREATE["aws"])[earlier:]]
    assert [round((b - a).total_seconds() / 60) for a, b in pairwise(times)] == [30, 60, 60]


@pytest.mark.soak
def test_a_source_that_keeps_being_lost_is_left_alone_for_longer_each_time(rig):
    fall_back(rig, "aws", count=1)
    waits = []
    for _ in range(3):
        set_stock(rig, "aws", 1)
        time = datetime.fromisoformat(rig.status("shop")["resources"]["web"]["sources"][0]["next_try"])
        waits.append(round((time - rig.now) / timedelta(minutes=15)))
        rig.advance(time + timedelta(minutes=6))
        [preferred] = rig.reservations()
        assert preferred["size"] == SIZE["aws"]
        rig.sandbox.remove(preferred["id"])
        set_stock(rig, "aws", 0)
        rig.advance("10m")
        assert split(rig, "aws") == (0, 1)
    assert waits == [1, 2, 4]


@pytest.mark.parametrize("fault", ["denied", "error_before"])
@pytest.mark.sampled
def test_a_try_that_fails_leaves_the_stack_ready(rig, fault):
    fall_back(rig, "aws")
    set_stock(rig, "aws", 9)
    rig.sandbox.inject(fault, cloud="aws", operation=CREATE["aws"], times=1000)
    asked = len(calls(rig, CREATE["aws"]))
    rig.advance("18m")
    status = rig.status("shop")
    assert len(calls(rig, CREATE["aws"])) > asked
    assert (status["state"], status["error"], split(rig, "aws")) == ("ready", None, (0, 4))


def test_a_purchase_in_doubt_counts_as_made_and_frees_nothing(rig):
    fall_back(rig, "aws", zones=2, layout="packed", price=1)
    set_stock(rig, "aws", 9, 9)
    rig.sandbox.inject("drop_before", cloud="aws", operation=CREATE["aws"], times=1000)
    rig.advance("16m")
    web = rig.stored_status("shop")["resources"]["web"]
    assert (split(rig, "aws"), web["held"], web["in_doubt"], web["cost"]["hourly"]) == ((0, 4), 4, 4, 8)
    rig.sandbox.clear_faults()
    rig.advance("3m")
    assert (split(rig, "aws"), most_ever_billed(rig)) == ((4, 0), 8)


@pytest.mark.slow
def test_a_quota_that_both_sources_share_is_kept_by_moving_in_pieces(rig):
    fall_back(rig, "aws")
    set_stock(rig, "aws", 9)
    rig.sandbox.set_quota("aws", None, SIZE["aws"], 4 * 4 + 2)
    rig.advance("16m")
    assert (rig.status("shop")["state"], split(rig, "aws"), most_ever_billed(rig)) == ("ready", (4, 0), 5)


def test_use_that_the_cloud_does_not_report_stays(rig, monkeypatch):
    fall_back(rig, "azure")
    hide_use(rig.reservations()[0]["id"], monkeypatch)
    set_stock(rig, "azure", 9)
    rig.advance("16m")
    assert (split(rig, "azure"), most_ever_billed(rig)) == ((0, 4), 4)
