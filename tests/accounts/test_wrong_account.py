"""A stack remembers its AWS account, and does nothing with another account's credentials."""

import asyncio
import json

import pytest

from tests.support.faults import after_first, billed, most_ever_billed, outage
from tests.support.stacks import CREATE, capacity, set_stock, source, stack

OURS, OTHER = "123456789012", "210987654321"
SHOP = stack(capacity(3, source("aws")), check_every="5m")

pytestmark = pytest.mark.usefixtures("quick_clouds")


def sign_in(rig, account):
    rig.sandbox.behave(aws_account=account)


def accounts(rig):
    return {each["account"] for each in rig.reservations() if each["cloud"] == "aws"}


def assert_names_both_accounts(status):
    assert (status["state"], status["error"]["code"]) == ("failed", "WrongAccount")
    assert OURS in status["error"]["message"] and OTHER in status["error"]["message"]


@pytest.mark.parametrize("request_", ["check", "apply", "renew", "destroy"])
@pytest.mark.sampled
def test_other_credentials_write_nothing_and_the_right_ones_go_on(rig, request_):
    rig.apply(SHOP)
    sign_in(rig, OTHER)
    written = len(rig.writes())
    match request_:
        case "apply":
            rig.apply(stack(capacity(6, source("aws"))))
        case "renew":
            rig.renew("shop", "1d")
        case "destroy":
            rig.destroy("shop")
    rig.advance("6m")
    assert_names_both_accounts(rig.stored_status("shop"))
    assert (len(rig.writes()), rig.stored_status("shop")["resources"]["web"]["held"]) == (written, 3)

    sign_in(rig, OURS)
    rig.advance("6m")
    end = {"apply": ("ready", 6), "destroy": ("released", 0)}.get(request_, ("ready", 3))
    assert (rig.stored_status("shop")["state"], billed(rig)) == end
    assert accounts(rig) <= {OURS}


@pytest.mark.parametrize("mishap", ["drop_before", "drop_after", "throttle"])
def test_a_purchase_is_not_repeated_in_the_account_that_the_credentials_change_to(rig, mishap):
    rig.sandbox.inject(mishap, operation=CREATE["aws"])
    after_first(rig, CREATE["aws"], lambda: sign_in(rig, OTHER))
    rig.apply(stack(capacity(2, source("aws", zones=1))), wait=False)
    rig.advance("8m")
    assert_names_both_accounts(rig.stored_status("shop"))
    assert accounts(rig) <= {OURS}
    sign_in(rig, OURS)
    rig.advance("6m")
    assert (rig.stored_status("shop")["state"], accounts(rig), most_ever_billed(rig)) == ("ready", {OURS}, 2)


def test_the_other_clouds_are_released_meanwhile(rig):
    resources = {cloud: capacity(1, source(cloud, zones=1)) for cloud in ("aws", "gcp")}
    rig.apply(stack(resources=resources))
    sign_in(rig, OTHER)
    assert_names_both_accounts(rig.destroy("shop"))
    assert (billed(rig, "aws"), billed(rig, "gcp")) == (1, 0)


@pytest.mark.slow
def test_adopting_does_not_lift_the_check(rig):
    rig.apply(SHOP)
    sign_in(rig, OTHER)
    assert_names_both_accounts(rig.destroy("shop", SHOP, adopt=True))


def test_a_released_stack_can_be_applied_in_another_account(rig):
    rig.apply(SHOP)
    rig.destroy("shop")
    sign_in(rig, OTHER)
    assert (rig.apply(SHOP)["state"], accounts(rig)) == ("ready", {OTHER})


@pytest.mark.slow
def test_a_region_that_is_read_late_does_not_move_a_stack_that_has_begun_to_buy(rig):
    west = source("aws", zones=["us-west-2a"], region="us-west-2")
    resources = {"east": capacity(1, source("aws", zones=1)), "west": capacity(1, west)}
    outage(rig, cloud="aws")
    rig.apply(stack(resources=resources), wait=False)
    rig.advance("40s")
    rig.sandbox.clear_faults()
    switched = asyncio.Event()

    async def read_west_after_the_first_purchase(name, payload, call):
        if name == "observe" and json.loads(payload)["scope"] == "us-west-2":
            await asyncio.wait_for(switched.wait(), 30)
        result = await call()
        if rig.reservations() and not switched.is_set():
            sign_in(rig, OTHER)
            switched.set()
        return result

    rig.intercept = read_west_after_the_first_purchase
    rig.advance("8m")
    assert accounts(rig) == {OURS}
    assert_names_both_accounts(rig.stored_status("shop"))


def test_a_purchase_that_sts_kept_from_being_sent_is_not_in_doubt(rig):
    set_stock(rig, "aws", 0)

    async def fail_sts_before_the_purchase(name, payload, call):
        if name == "start" and json.loads(payload)["thing"]["kind"] == "aws.reservation":
            rig.intercept = None
            outage(rig, operation="GetCallerIdentity")
        return await call()

    rig.intercept = fail_sts_before_the_purchase
    rig.apply(stack(capacity(1, source("aws", zones=1), source("gcp", zones=1), layout="any")), wait=False)
    rig.advance("2s")
    assert rig.intercept is None and billed(rig) == 0
    rig.sandbox.clear_faults()
    rig.advance("30s")
    assert (rig.stored_status("shop")["state"], billed(rig, "gcp")) == ("ready", 1)
