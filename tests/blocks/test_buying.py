"""Searching, hunting and buying, within the limits on money."""

from datetime import datetime, timedelta

import pytest

from tests.support.blocks import (
    DAY,
    FEE,
    PURCHASE,
    SEARCH,
    SOURCES,
    STARTS,
    block,
    fees,
    gpus,
    pretrain,
    supply,
)
from tests.support.faults import after_first, billed, outage, outage_for
from tests.support.rig import START
from tests.support.stacks import calls, capacity, source, stack


def error_of(rig, manifest):
    assert rig.apply(manifest)["state"] == "failed"
    assert rig.writes() == []
    return rig.plan(manifest)["errors"]["gpus"]


def test_the_plan_shows_the_offer_and_the_apply_buys_it(rig, cloud):
    plan = rig.plan(pretrain(cloud))
    [change] = [each for each in plan["changes"] if each["block"]]
    assert "$960.00" in change["summary"] and "cannot be undone" in change["summary"]
    assert (plan["forecast"]["peak_hourly"], plan["forecast"]["total"], rig.writes()) == (20, FEE, [])
    assert rig.plan(pretrain(cloud, top={"ttl": "1h"}))["cost"]["to_expiry"] == FEE

    status = rig.apply(pretrain(cloud))
    [bought], shown = rig.sandbox.blocks(), gpus(rig)["block"]
    keys = ("cloud", "zone", "size", "count", "starts", "ends", "fee")
    assert (
        [shown[key] for key in keys]
        == [bought[key] for key in keys]
        == [change["block"][key] for key in keys]
    )
    assert (status["state"], shown["id"], shown["state"], gpus(rig)["held"]) == (
        "ready",
        bought["id"],
        "scheduled",
        0,
    )
    assert rig.plan(pretrain(cloud))["changes"] == []


@pytest.mark.slow
def test_a_block_is_held_from_its_start_to_its_end_and_not_bought_again(rig, cloud):
    rig.apply(pretrain(cloud))
    starts, ends = (datetime.fromisoformat(gpus(rig)["block"][key]) for key in ("starts", "ends"))
    rig.advance(starts)
    rig.advance("1m")
    rig.sandbox.set_usage(rig.reservations()[0]["id"], 1)
    shown = rig.status("shop", fresh=True)["resources"]["gpus"]
    assert (gpus(rig)["held"], shown["used"], shown["cost"], billed(rig)) == (
        16,
        8,
        {"hourly": 20, "idle_hourly": 10},
        2,
    )
    rig.advance(ends + 3 * DAY)
    assert (rig.apply(pretrain(cloud))["state"], gpus(rig)["block"]["state"], gpus(rig)["held"]) == (
        "ready",
        "ended",
        0,
    )
    assert (rig.destroy("shop")["state"], rig.is_empty(), fees(rig)) == ("released", True, [FEE])


@pytest.mark.parametrize(("prefer", "expected"), [("listed", "aws"), ("cheapest", "gcp")])
def test_prefer_chooses_between_offers(rig, prefer, expected):
    supply(rig, "aws", hourly=11)
    rig.apply(pretrain("aws", "gcp", prefer=prefer))
    assert [each["cloud"] for each in rig.sandbox.blocks()] == [expected]


def test_only_a_listed_zone_is_bought(rig, cloud):
    zone = {"aws": "us-east-1c", "gcp": "us-central1-c"}[cloud]
    rig.apply(pretrain(SOURCES[cloud] | {"zones": [zone]}))
    assert [each["zone"] for each in rig.sandbox.blocks()] == [zone]


def test_with_no_dates_a_block_starts_within_a_day_and_is_long_enough(rig):
    assert rig.apply(pretrain("aws", starts=None))["state"] == "ready"
    starts, ends = (datetime.fromisoformat(rig.sandbox.blocks()[0][key]) for key in ("starts", "ends"))
    assert starts <= START + DAY and ends - starts >= 2 * DAY


def test_without_an_offer_or_a_hunt_the_plan_fails(rig, cloud):
    supply(rig, cloud, 1)
    assert error_of(rig, pretrain(cloud))["code"] == "NoOffer"


@pytest.mark.sampled
def test_a_hunt_buys_once_an_offer_fits(rig, cloud):
    supply(rig, cloud, 0)
    assert "hunt until" in rig.plan(pretrain(cloud, hunt="1h"))["changes"][-1]["summary"]
    rig.apply(pretrain(cloud, hunt="1h"), wait=False)
    rig.advance("2m")
    assert (gpus(rig)["state"], gpus(rig)["error"]["code"], bool(gpus(rig)["hunt"])) == (
        "working",
        "NoOffer",
        True,
    )
    supply(rig, cloud)
    assert (rig.wait("shop")["state"], fees(rig)) == ("ready", [FEE])


@pytest.mark.parametrize("ending", ["deadline", "cancel"])
def test_a_hunt_that_has_ended_buys_nothing(rig, ending):
    supply(rig, "aws", 0)
    rig.apply(pretrain("aws", hunt="2m"), wait=False)
    rig.advance("10s")
    assert (rig.cancel("shop") if ending == "cancel" else rig.wait("shop"))["state"] == "failed"
    supply(rig, "aws")
    rig.advance("2d")
    assert (gpus(rig)["state"], fees(rig)) == ("failed", [])


def test_a_start_that_is_not_on_sale_yet_gives_the_date_or_is_waited_for(rig):
    far = (START + 57 * DAY).isoformat()
    error = error_of(rig, pretrain("aws", starts=far, hunt="12h"))
    assert error["code"] == "NotOnSaleYet" and "come back on 2027-01-06T11:30:00Z" in error["message"]
    supply(rig, "gcp")
    far = (START + 61 * DAY).isoformat()
    assert rig.apply(pretrain("gcp", starts=far, hunt="2d"))["state"] == "ready"
    assert (len(calls(rig, SEARCH["gcp"])), fees(rig)) == (1, [FEE])


@pytest.mark.parametrize(
    ("keys", "setting", "code"),
    [
        ({"max_total": FEE - 1}, {}, "OverMaxTotal"),
        ({"top": {"budget": {"hourly": 19}}}, {}, "OverBudget"),
        ({}, {"CAPKEEPER_MAX_HOURLY": "19"}, "OverBudget"),
        ({}, {"CAPKEEPER_MAX_COMMITMENT": "959"}, "OverCommitment"),
        ({"hunt": "1d"}, {"CAPKEEPER_MAX_COMMITMENT": "0"}, "OverCommitment"),
    ],
)
def test_an_offer_over_a_limit_fails_the_plan(rig, monkeypatch, cloud, keys, setting, code):
    for name, value in setting.items():
        monkeypatch.setenv(name, value)
    assert error_of(rig, pretrain(cloud, **keys))["code"] == code


def test_the_operators_limit_is_on_all_of_a_stacks_fees(rig, monkeypatch):
    monkeypatch.setenv("CAPKEEPER_MAX_COMMITMENT", str(2 * FEE - 1))
    manifest = stack(resources={"first": block("aws"), "gpus": block("gcp")})
    assert rig.apply(manifest)["error"]["code"] == "OverCommitment"
    assert rig.writes() == []


def test_nothing_is_bought_at_an_unknown_price(rig):
    assert error_of(rig, pretrain(SOURCES["gcp"] | {"price": None}, hunt="1d"))["code"] == "UnknownPrice"


def test_nothing_is_bought_if_another_resource_fails_the_plan(rig):
    rig.sandbox.set_quota("aws", "us-east-1", "m6i.large", 0)
    manifest = stack(capacity(2, source("aws")), resources={"gpus": block("aws")})
    assert (rig.apply(manifest)["state"], rig.writes()) == ("failed", [])


@pytest.mark.sampled
def test_another_resources_rollback_leaves_the_block(rig, cloud):
    rig.sandbox.set_stock("aws", "us-east-1a", "m6i.large", 0)
    manifest = stack(capacity(2, source("aws", zones=2)), resources={"gpus": block(cloud)})
    assert (rig.apply(manifest)["state"], gpus(rig)["state"], fees(rig)) == ("failed", "ready", [FEE])


@pytest.mark.parametrize(("hourly", "bought"), [(11, [1056]), (60, [])])
def test_an_offer_that_changes_after_the_plan_is_judged_again(rig, hourly, bought):
    after_first(rig, SEARCH["aws"], lambda: supply(rig, "aws", hourly=hourly))
    status = rig.apply(pretrain("aws"))
    assert (fees(rig), status["error"] and status["error"]["code"]) == (
        bought,
        None if bought else "OverMaxTotal",
    )


def test_a_failed_payment_is_not_owed_and_the_next_offer_is_bought(rig, cloud):
    rig.sandbox.inject("fail_operation", operation=PURCHASE[cloud])
    assert (rig.apply(pretrain(cloud))["state"], fees(rig), len(rig.sandbox.blocks())) == ("ready", [FEE], 2)


@pytest.mark.sampled
def test_payments_that_keep_failing_end_the_attempt(rig, cloud):
    outage(rig, "fail_operation", operation=PURCHASE[cloud])
    assert (rig.apply(pretrain(cloud, hunt="1d"))["error"]["code"], fees(rig)) == ("PaymentFailed", [])
    assert (rig.destroy("shop")["state"], rig.is_empty()) == ("released", True)


@pytest.mark.slow
def test_a_block_is_not_ready_while_its_payment_is_pending(rig):
    rig.sandbox.behave(aws_payment_seconds=1800)
    rig.apply(pretrain("aws"), wait=False)
    rig.advance("25m")
    assert (gpus(rig)["state"], gpus(rig)["block"]["state"]) == ("working", "pending")
    assert (rig.wait("shop")["state"], fees(rig)) == ("ready", [FEE])


def test_a_denied_purchase_is_named_and_the_next_source_is_bought(rig):
    outage(rig, "denied", operation=PURCHASE["aws"])
    assert rig.apply(pretrain("aws", hunt="1d"))["error"]["kind"] == "denied"
    assert rig.apply(pretrain("aws", "gcp"))["state"] == "ready"
    assert ([each["cloud"] for each in rig.sandbox.blocks()], len(calls(rig, PURCHASE["aws"]))) == (
        ["gcp"],
        2,
    )


@pytest.mark.sampled
def test_a_passing_fault_in_the_search_does_not_end_the_attempt(rig, cloud):
    outage(rig, operation=SEARCH[cloud])
    rig.apply(pretrain(cloud), wait=False)
    outage_for(rig, "1m", operation=SEARCH[cloud])
    assert (rig.wait("shop")["state"], fees(rig)) == ("ready", [FEE])


@pytest.mark.parametrize(
    ("keys", "field", "advice"),
    [
        ({"max_total": None}, "max_total", "missing"),
        ({"starts_by": (STARTS - DAY).isoformat()}, "starts_by", "2027-01-14T00:00:00Z"),
        ({"duration": "15d"}, "duration", "14d or 21d"),
        ({"duration": "36h"}, "duration", "1d or 2d"),
        ({"duration": "200d"}, "duration", "182d"),
        ({"count": 520}, "count", "512"),
        ({"starts": "2026-06-01T00:00Z"}, "starts", "2027-01-04T12:31:00Z"),
    ],
)
def test_bad_input_names_its_place_and_the_nearest_valid_value(rig, keys, field, advice):
    response = rig.http("PUT", "/api/stacks/shop", pretrain("aws", **keys))
    [error] = response.json()["errors"]
    assert (error["field"], advice in error["message"], rig.sandbox.calls()) == (
        f"resources.gpus.{field}",
        True,
        [],
    )


def test_a_commitment_of_zero_allows_no_fee_however_small(rig, monkeypatch):
    monkeypatch.setenv("CAPKEEPER_MAX_COMMITMENT", "0")
    assert error_of(rig, pretrain(SOURCES["gcp"] | {"price": 1e-6}))["code"] == "OverCommitment"


def test_the_soonest_start_is_still_on_sale_when_the_purchase_is_sent(rig):
    rig.advance(START + timedelta(minutes=59, seconds=59.8))
    manifest = pretrain("gcp", starts=None, starts_by=STARTS.isoformat())
    assert (rig.apply(manifest)["state"], fees(rig)) == ("ready", [FEE])


def test_without_the_permission_to_search_even_a_hunt_fails_the_plan(rig, cloud):
    outage(rig, "denied", operation=SEARCH[cloud])
    assert error_of(rig, pretrain(cloud, hunt="1d"))["kind"] == "denied"


def test_without_the_permission_to_buy_an_apply_fails_within_seconds(rig, cloud):
    outage(rig, "denied", operation=PURCHASE[cloud])
    assert rig.apply(pretrain(cloud, hunt="1d"))["error"]["kind"] == "denied"
    assert rig.now - START < timedelta(seconds=10)


def test_a_hunt_outlasts_the_limit_on_searches(rig):
    supply(rig, "aws", 0)
    rig.apply(pretrain("aws", hunt="1h"), wait=False)
    rig.advance("1s")
    rig.sandbox.set_quota("aws", "us-east-1", "L-DA6814F2", 0)
    rig.advance("1m")
    assert (gpus(rig)["state"], gpus(rig)["error"]["code"]) == (
        "working",
        "CapacityBlockDescribeLimitExceeded",
    )


def test_a_cancel_during_the_payment_keeps_the_next_offer_from_being_bought(rig):
    rig.sandbox.behave(aws_payment_seconds=60)
    rig.sandbox.inject("fail_operation", operation=PURCHASE["aws"])
    rig.apply(pretrain("aws", hunt="1d"), wait=False)
    rig.advance("10s")
    assert (rig.cancel("shop")["state"], gpus(rig)["error"]["code"], fees(rig)) == ("failed", "Cancelled", [])


def test_a_cancel_before_the_plan_buys_no_block_and_keeps_the_revision(rig):
    rig.apply(stack(capacity(5, source("aws", zones=1))), wait=False)
    rig.advance("0s")
    manifest = pretrain("aws", hunt="1d")
    manifest["resources"]["web"] = capacity(1, source("aws", zones=1))
    rig.apply(manifest, wait=False)
    assert rig.cancel("shop")["resources"]["web"]["held"] == 1
    rig.advance("20m")
    assert (gpus(rig)["error"]["code"], calls(rig, PURCHASE["aws"])) == ("Cancelled", [])
