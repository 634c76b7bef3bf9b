"""A budget and the operator's ceiling, when a list price rises, cannot be read, or is absurd."""

import asyncio

import pytest

from tests.support.faults import billed
from tests.support.stacks import SIZE, capacity, source, stack

PRICE_LIST = {"azure": "retailPrices.list", "aws": "GetProducts"}

pytestmark = pytest.mark.usefixtures("quick_clouds")


@pytest.mark.parametrize(("cloud", "limit"), [("aws", "budget"), ("aws", "ceiling"), ("gcp", "budget")])
@pytest.mark.sampled
def test_a_list_price_that_triples_is_announced_once_and_releases_nothing(
    rig, webhook, monkeypatch, cloud, limit
):
    if limit == "ceiling":
        monkeypatch.setenv("CAPKEEPER_MAX_HOURLY", "10")
    budget = {"budget": {"hourly": 10}} if limit == "budget" else {}
    rig.sandbox.set_price(cloud, SIZE[cloud], 1)
    assert rig.apply(stack(capacity(9, source(cloud, 1)), check_every="12h", **budget))["warnings"] == []

    rig.sandbox.set_price(cloud, SIZE[cloud], 3)
    rig.advance("3d")

    status = rig.status("shop")
    assert (billed(rig), status["cost"]["hourly"]) == (9, 27)
    [warning] = status["warnings"]
    assert "$27" in warning and "$10" in warning
    [event] = [each for each in webhook.events if each["type"] == "capkeeper.stack.over_budget"]
    assert event["data"]["warnings"] == [warning]

    rig.sandbox.set_price(cloud, SIZE[cloud], 1)
    rig.advance("2d")
    assert rig.status("shop")["warnings"] == []


@pytest.mark.parametrize("cloud", PRICE_LIST)
@pytest.mark.parametrize("trouble", ["denied", "error_before", "not listed"])
def test_under_a_ceiling_nothing_is_bought_at_a_price_that_cannot_be_checked(
    rig, monkeypatch, cloud, trouble
):
    monkeypatch.setenv("CAPKEEPER_MAX_HOURLY", "10")
    rig.sandbox.set_price(cloud, SIZE[cloud], None if trouble == "not listed" else 1)
    if trouble != "not listed":
        rig.sandbox.inject(trouble, operation=PRICE_LIST[cloud], times=None)

    status = rig.apply(stack(capacity(30, source(cloud, 1, price=0.01))))

    assert (status["state"], status["error"]["code"], billed(rig)) == ("failed", "UnknownPrice", 0)


@pytest.mark.parametrize("trouble", ["not enabled", "denied", "error_before", "not listed"])
def test_without_googles_list_the_callers_price_stands_under_a_ceiling_with_a_warning(
    rig, monkeypatch, trouble
):
    monkeypatch.setenv("CAPKEEPER_MAX_HOURLY", "10")
    rig.sandbox.set_price("gcp", SIZE["gcp"], None if trouble == "not listed" else 100)
    rig.sandbox.behave(gcp_billing_api=trouble != "not enabled")
    if trouble in ("denied", "error_before"):
        rig.sandbox.inject(trouble, operation="skus.list", times=None)

    status = rig.apply(stack(capacity(2, source("gcp", 1, price=0.01))))

    assert (status["state"], billed(rig), status["cost"]["hourly"]) == ("ready", 2, 0.02)
    assert "goes by the manifest's 'price'" in status["warnings"][0]


def test_googles_list_price_binds_under_a_ceiling(rig, monkeypatch):
    monkeypatch.setenv("CAPKEEPER_MAX_HOURLY", "10")
    rig.sandbox.set_price("gcp", SIZE["gcp"], 6)

    status = rig.apply(stack(capacity(2, source("gcp", 1, price=0.01))))

    assert (status["state"], status["error"]["code"], billed(rig)) == ("failed", "OverBudget", 0)


def test_a_budget_on_google_counts_added_gpus_and_disks_with_no_price_given(rig):
    added = {"size": "n1-standard-8", "accelerators": {"type": "nvidia-tesla-t4"}, "local_ssds": 2}

    status = rig.apply(stack(capacity(2, source("gcp", 1) | added), budget={"hourly": 2}))

    assert (status["state"], status["warnings"]) == ("ready", [])
    assert status["cost"]["hourly"] == pytest.approx(2 * (0.38 + 0.35 + 0.0822), abs=0.001)


def test_a_catalogue_that_is_not_enabled_stops_only_a_budget_and_says_how_to_enable_it(rig):
    rig.sandbox.behave(gcp_billing_api=False)
    wanted, how = capacity(2, source("gcp", 1)), "gcloud services enable cloudbilling.googleapis.com"

    [error] = rig.plan(stack(wanted, budget={"hourly": 10}))["errors"].values()
    assert error["code"] == "UnknownPrice" and how in error["message"]
    [planned] = rig.plan(stack(wanted))["warnings"]
    status = rig.apply(stack(wanted, check_every="12h"))
    assert (status["state"], status["cost"]["hourly"], status["warnings"]) == ("ready", None, [planned])
    assert how in planned

    rig.sandbox.behave(gcp_billing_api=True)
    rig.advance("2d")
    status = rig.status("shop")
    assert status["warnings"] == [] and status["cost"]["hourly"] > 0


def test_without_a_budget_a_purchase_does_not_wait_for_prices(rig):
    bought = asyncio.Event()

    async def quote_last(name, payload, call):
        if name == "quote":
            await asyncio.wait_for(bought.wait(), 20)
        answer = await call()
        if name == "start":
            bought.set()
        return answer

    rig.intercept = quote_last
    status = rig.apply(stack(capacity(2, source("gcp", 1))))

    assert status["state"] == "ready" and status["cost"]["hourly"] > 0


def test_a_price_too_small_to_divide_by_is_no_crash(rig):
    status = rig.apply(stack(capacity(2, source("gcp", 1, price=1e-320)), budget={"hourly": 10}))

    assert (status["state"], billed(rig)) == ("ready", 2)
