"""A passing fault is retried from seconds upwards, and before the deadline that the retry serves."""

from datetime import timedelta

import pytest

from tests.support.faults import billed, outage, outage_for
from tests.support.rig import START
from tests.support.stacks import CLOUDS, capacity, set_stock, source, stack

pytestmark = pytest.mark.usefixtures("quick_clouds")


@pytest.mark.slow
@pytest.mark.parametrize("cloud", ["aws", "gcp"])
@pytest.mark.parametrize(
    ("kind", "matching", "lasts"),
    [("error_before", {}, "10s"), ("error_before", {"write": True}, "590s"), ("denied", {}, "590s")],
)
@pytest.mark.sampled
def test_a_renewal_reaches_the_cloud_before_the_old_end(rig, cloud, kind, matching, lasts):
    rig.apply(stack(capacity(3, source(cloud, zones=1)), ttl="1h"))
    [bought] = rig.reservations()
    rig.advance(START + timedelta(minutes=50))
    outage(rig, kind, **matching)
    rig.renew("shop", "1h", wait=False)
    rig.advance(lasts)
    assert any("the cloud still ends" in warning for warning in rig.stored_status("shop")["warnings"])
    rig.sandbox.clear_faults()
    rig.advance("20m")
    status = rig.stored_status("shop")
    assert (status["state"], status["warnings"], rig.reservations()) == ("ready", [], [bought])


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["expiry", "destroy"])
@pytest.mark.parametrize(("kind", "lasts"), [("error_before", "10s"), ("denied", "10s"), ("throttle", "45m")])
@pytest.mark.sampled
def test_a_release_follows_the_clouds_return_within_minutes(rig, ending, kind, lasts):
    rig.apply(stack(capacity(3, source("azure", zones=1)), ttl="1h", check_every="1d"))
    rig.advance(START + timedelta(minutes=59, seconds=59))
    outage(rig, kind)
    if ending == "destroy":
        rig.destroy("shop", wait=False)
    rig.advance(lasts)
    rig.sandbox.clear_faults()
    assert billed(rig) == 3
    rig.advance("3m")
    assert (rig.stored_status("shop")["state"], rig.is_empty()) == ("released", True)


@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.sampled
def test_a_fault_at_a_step_of_the_schedule_does_not_fail_min(rig, cloud):
    at = START + timedelta(minutes=10)
    schedule = {"steps": [{"at": at.isoformat(), "count": 9}]}
    rig.apply(stack(capacity(0, source(cloud), schedule=schedule), check_every="1d"))
    rig.advance(at - timedelta(seconds=1))
    outage_for(rig, "11s")
    rig.advance("1m")
    assert (rig.stored_status("shop")["state"], billed(rig)) == ("ready", 9)


@pytest.mark.slow
def test_an_expired_token_does_not_end_a_hunt(rig):
    set_stock(rig, "aws", 5)
    rig.apply(stack(capacity(8, source("aws", zones=1), hunt="24h")), wait=False)
    rig.advance("10m")
    rig.sandbox.inject("denied", operation="DescribeCapacityReservations", code="ExpiredToken", status=400)
    rig.advance("5m", each=lambda: billed(rig) == 5 or pytest.fail("the hunt let go"))
    assert rig.stored_status("shop")["state"] == "working"
    set_stock(rig, "aws", 3)
    assert (rig.wait("shop")["state"], billed(rig)) == ("ready", 8)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["error_before", "throttle"])
@pytest.mark.parametrize("cloud", ["azure", "gcp"])
def test_a_fault_in_creating_a_reservations_group_or_policy_does_not_fail_min(rig, cloud, fault):
    policy = {"tight": {"type": "gcp.placement_policy", "region": "us-central1"}}
    keys = {"placement": "tight"} if cloud == "gcp" else {}
    rig.apply(stack(resources=policy))
    outage(rig, fault, write=True)
    rig.apply(stack(capacity(2, source(cloud, zones=1, **keys)), resources=policy), wait=False)
    rig.advance("40s")
    assert "nothing is kept" not in str(rig.stored_status("shop"))
    rig.sandbox.clear_faults()
    rig.advance("2m")
    assert (rig.stored_status("shop")["state"], billed(rig)) == ("ready", 2)
