"""A purchase cannot be undone, so no mishap may make it twice."""

import asyncio
from datetime import timedelta

import pytest

from activities.gcp import block as gcp_block
from capkeeper.host import Crash
from tests.support.blocks import DAY, FEE, PURCHASE, STARTS, fees, gpus, pretrain
from tests.support.faults import after_first, outage
from tests.support.stacks import calls, capacity, source, stack


def at_the_purchase(rig, mishap):
    """Run `mishap(call)` in place of the first activity that starts a purchase."""

    async def intercept(name, payload, call):
        if name == "start" and '"once"' in payload.replace("\\", ""):
            rig.intercept = None
            return await mishap(call)
        return await call()

    rig.intercept = intercept


async def crash_before(call):
    raise Crash


async def crash_after(call):
    await call()
    raise Crash


async def twice_in_turn(call):
    await call()
    return await call()


async def twice_at_once(call):
    return (await asyncio.gather(call(), call()))[1]


def apply_through(rig, mishap, manifest):
    at_the_purchase(rig, mishap)
    try:
        rig.apply(manifest, wait=False)
        rig.run(rig.host.settle())
        while rig.intercept:
            assert rig.run(rig.host.skip())
    except Crash:
        rig.restart()


@pytest.mark.parametrize("mishap", [crash_before, crash_after, twice_in_turn, twice_at_once])
@pytest.mark.sampled
def test_a_crash_or_a_repeated_activity_buys_once_however_long_reads_lag(rig, cloud, mishap):
    rig.new_sandbox(operation_seconds=0.5, lag_seconds=200)
    apply_through(rig, mishap, pretrain(cloud))
    assert (rig.wait("shop")["state"], len(rig.sandbox.blocks())) == ("ready", 1)
    assert cloud == "gcp" or len(calls(rig, PURCHASE[cloud])) == 1


@pytest.mark.parametrize("fault", ["drop_after", "error_after"])
def test_a_purchase_whose_answer_is_lost_is_found_and_not_sent_again(rig, cloud, fault):
    rig.sandbox.inject(fault, operation=PURCHASE[cloud])
    assert rig.apply(pretrain(cloud, "gcp" if cloud == "aws" else "aws"))["state"] == "ready"
    assert (fees(rig), len(calls(rig, PURCHASE[cloud]))) == ([FEE], 1)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["drop_before", "error_before"])
@pytest.mark.sampled
def test_a_purchase_that_is_never_found_waits_for_a_new_apply(rig, cloud, fault):
    rig.sandbox.inject(fault, operation=PURCHASE[cloud])
    manifest = pretrain(cloud, "gcp" if cloud == "aws" else "aws", hunt="2d")
    assert rig.apply(manifest)["error"]["code"] == "PurchaseInDoubt"
    rig.renew("shop", "30d")
    rig.advance("1d")
    assert (gpus(rig)["error"]["code"], fees(rig), len(calls(rig, PURCHASE[cloud]))) == (
        "PurchaseInDoubt",
        [],
        1,
    )
    assert (rig.apply(manifest)["state"], fees(rig)) == ("ready", [FEE])


@pytest.mark.parametrize("kind", ["denied", "throttle", "error_before"])
@pytest.mark.sampled
def test_a_crash_and_then_a_refusal_does_not_buy_the_fallback(rig, cloud, kind):
    async def crash_into_an_outage(call):
        await call()
        outage(rig, kind, cloud=cloud)
        raise Crash

    manifest = pretrain(cloud, "gcp" if cloud == "aws" else "aws", hunt="1d")
    apply_through(rig, crash_into_an_outage, manifest)
    rig.advance("8m")
    rig.apply(manifest, wait=False)
    rig.advance("8m")
    assert gpus(rig)["in_doubt"] == 16
    rig.sandbox.clear_faults()
    rig.advance("11m")
    assert (gpus(rig)["state"], fees(rig)) == ("ready", [FEE])


@pytest.mark.slow
def test_a_stack_is_not_released_while_its_purchase_is_in_doubt(rig):
    rig.new_sandbox(operation_seconds=0.5, lag_seconds=200)
    rig.sandbox.inject("drop_after", operation=PURCHASE["aws"])
    rig.apply(pretrain("aws"), wait=False)
    rig.advance("10s")
    assert rig.destroy("shop")["state"] == "committed"


def test_a_repeated_apply_buys_nothing_more(rig, cloud):
    for _ in range(3):
        rig.apply(pretrain(cloud), wait=False)
        rig.advance("1s")
    assert (rig.apply(pretrain(cloud))["state"], fees(rig)) == ("ready", [FEE])


def test_a_lost_hub_finds_a_purchase_that_reads_do_not_show_yet(rig, cloud):
    rig.new_sandbox(operation_seconds=0.5, lag_seconds=200)
    rig.apply(pretrain(cloud), wait=False)
    rig.advance("3s")
    rig.lose_hub()
    assert rig.apply(pretrain(cloud))["error"]["code"] == "OwnedByAnother"
    assert rig.apply(pretrain(cloud), adopt=True)["state"] == "ready"
    assert (len(calls(rig, "CreateGroup")), calls(rig, "DeleteGroup")) == (2 * (cloud == "aws"), [])
    assert (len(rig.sandbox.blocks()), gpus(rig)["block"]["id"]) == (1, rig.sandbox.blocks()[0]["id"])


@pytest.mark.slow
def test_a_lost_hub_buys_nothing_while_the_cloud_that_has_the_block_is_down(rig):
    rig.sandbox.inject("denied", operation=PURCHASE["aws"])
    manifest = pretrain("aws", "gcp", hunt="1h")
    rig.apply(manifest)
    rig.lose_hub()
    outage(rig, cloud="gcp")
    rig.apply(manifest, adopt=True, wait=False)
    rig.advance("10m")
    rig.sandbox.clear_faults()
    assert (rig.wait("shop")["state"], fees(rig), gpus(rig)["block"]["cloud"]) == ("ready", [FEE], "gcp")


@pytest.mark.slow
@pytest.mark.parametrize("second", ["aws", "gcp"])
def test_of_two_hosts_that_have_both_planned_only_one_buys(rig, cloud, second):
    """The first host dies between its plan and its first write, and returns once the second has bought."""
    manifest = pretrain(cloud, "gcp" if cloud == "aws" else "aws")

    async def crash_at_the_first_write(name, payload, call):
        if name == "start":
            raise Crash
        return await call()

    rig.intercept = crash_at_the_first_write
    with pytest.raises(Crash):
        rig.apply(manifest)
    rig.intercept, first = None, rig.hub_path
    rig.lose_hub()
    if second != cloud:
        rig.sandbox.inject("denied", operation=PURCHASE[cloud])
    assert rig.apply(manifest)["state"] == "ready"
    rig.return_to_hub(first)
    assert (rig.wait("shop")["state"], fees(rig)) == ("failed", [FEE])


def test_a_purchase_is_not_sent_with_another_accounts_credentials(rig):
    after_first(rig, "CreateGroup", lambda: rig.sandbox.behave(aws_account="210987654321"))
    assert (rig.apply(pretrain("aws"))["error"]["code"], fees(rig)) == ("WrongAccount", [])
    rig.sandbox.behave(aws_account="123456789012")
    rig.advance("11m")
    assert len(fees(rig)) <= 1


def test_a_block_that_has_ended_while_the_host_was_down_is_not_bought_again(rig, cloud):
    at_the_purchase(rig, crash_after)
    with pytest.raises(Crash):
        rig.apply(pretrain(cloud, starts_by=(STARTS + 30 * DAY).isoformat()))
    rig.restart(down_for="12d")
    rig.advance("1h")
    assert (fees(rig), gpus(rig)["block"]["state"], gpus(rig)["block"]["fee"]) == ([FEE], "ended", FEE)


@pytest.mark.slow
def test_a_new_stack_does_not_take_its_namesakes_ended_block_for_its_own(rig):
    rig.apply(pretrain("aws"))
    rig.destroy("shop")
    rig.advance(STARTS + 3 * DAY)
    assert rig.apply(pretrain("aws", starts=(STARTS + 9 * DAY).isoformat()))["state"] == "ready"
    assert (fees(rig), gpus(rig)["block"]["state"]) == ([FEE, FEE], "scheduled")


@pytest.mark.parametrize("kind", ["denied", "throttle"])
def test_the_refusal_of_a_repeat_does_not_buy_the_fallback_before_google_shows_the_first(
    rig, monkeypatch, kind
):
    shown_from, seen = rig.now + timedelta(minutes=3), gcp_block.to_object

    def lagging(body, query):
        return seen(body, query) if rig.now >= shown_from else seen(body, query).gone()

    async def repeat_into_an_outage(call):
        await call()
        outage(rig, kind, operation=PURCHASE["gcp"])
        return await call()

    monkeypatch.setattr(gcp_block, "to_object", lagging)  # The sandbox's Google shows a request at once.
    apply_through(rig, repeat_into_an_outage, pretrain("gcp", "aws"))
    assert (rig.wait("shop")["state"], fees(rig), gpus(rig)["block"]["cloud"]) == ("ready", [FEE], "gcp")


def test_an_adoption_that_sees_only_the_lock_searches_on_until_it_finds_the_block(rig, cloud):
    rig.apply(pretrain(cloud))
    rig.lose_hub()
    listing = {"aws": "DescribeCapacityReservations", "gcp": "futureReservations.aggregatedList"}[cloud]
    outage(rig, operation=listing)
    rig.apply(stack(capacity(0, source(cloud))), adopt=True, wait=False)
    rig.advance("5s")
    rig.sandbox.clear_faults()
    rig.advance("2m")
    # Google's can still be cancelled.
    ending = {"aws": ("committed", [FEE]), "gcp": ("released", [])}[cloud]
    assert (rig.destroy("shop")["state"], fees(rig)) == ending
