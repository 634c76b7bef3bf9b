"""A scope that is slow or down holds up only what depends on it."""

from datetime import timedelta

import pytest

from tests.support.faults import billed, outage
from tests.support.rig import START
from tests.support.stacks import CLOUDS, SIZE, ZONES, capacity, set_stock, source, stack

SLOW = {"aws": {}, "azure": {"retry_after": 600}}

pytestmark = pytest.mark.usefixtures("quick_clouds")


def three_clouds(together, **keys):
    """One machine on each cloud, as one resource or as three."""
    sources = [source(cloud, zones=1) for cloud in CLOUDS]
    if together:
        return stack(capacity(3, *sources, layout="any"), **keys)
    return stack(resources={each["cloud"]: capacity(1, each) for each in sources}, **keys)


def hold_three(rig, together, **keys):
    for cloud in CLOUDS:
        set_stock(rig, cloud, 1)
    assert rig.apply(three_clouds(together, **keys))["state"] == "ready"


@pytest.mark.slow
@pytest.mark.parametrize("together", [True, False])
@pytest.mark.sampled
def test_a_throttled_cloud_does_not_hold_up_the_renewal_of_another(rig, together):
    hold_three(rig, together, ttl="1h")
    rig.advance(START + timedelta(minutes=59, seconds=50))
    outage(rig, "throttle", cloud="aws")
    rig.renew("shop", "1h", wait=False)
    rig.advance("3m")
    assert billed(rig, "gcp") == 1
    assert [call["operation"] for call in rig.writes()].count("reservations.insert") == 1


@pytest.mark.slow
@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("slow", SLOW)
@pytest.mark.sampled
def test_a_throttled_cloud_does_not_hold_up_the_release_of_the_others(rig, slow, together):
    hold_three(rig, together)
    outage(rig, "throttle", cloud=slow, **SLOW[slow])
    rig.destroy("shop", wait=False)
    rig.advance("5s")
    assert billed(rig) == billed(rig, slow) == 1
    assert rig.stored_status("shop")["state"] != "released"
    rig.sandbox.clear_faults()
    rig.advance("11m")
    assert (rig.stored_status("shop")["state"], rig.is_empty()) == ("released", True)


CONSUMERS = {
    "aws": ("DeleteLaunchTemplate", {"type": "aws.launch_template"}),
    "gcp": (
        "disks.delete",
        {
            "type": "gcp.instances",
            "count": 1,
            "zone": ZONES["gcp"][0],
            "size": SIZE["gcp"],
            "image": "projects/debian-cloud/global/images/family/debian-12",
        },
    ),
}


@pytest.mark.parametrize("cloud", CONSUMERS)
def test_what_is_billed_does_not_wait_for_a_consumer_that_will_not_go(rig, cloud):
    operation, consumer = CONSUMERS[cloud]
    manifest = stack(capacity(2, source(cloud, zones=1)), resources={"user": consumer | {"capacity": "web"}})
    assert rig.apply(manifest)["state"] == "ready"
    outage(rig, operation=operation)
    rig.destroy("shop", wait=False)
    rig.advance("1m")
    assert (billed(rig), rig.stored_status("shop")["state"]) == (0, "working")
    rig.sandbox.clear_faults()
    assert (rig.wait("shop")["state"], rig.is_empty()) == ("released", True)


@pytest.mark.parametrize("cloud", ["aws", "gcp"])
def test_a_renamed_resource_that_is_kept_follows_the_lease(rig, cloud):
    set_stock(rig, cloud, 2)
    held = capacity(2, source(cloud, zones=1))
    rig.apply(stack(resources={"a": held}, ttl="10m"))
    [bought] = rig.reservations()
    rig.apply(stack(resources={"b": held}, ttl="10m"))
    rig.renew("shop", "1h")
    rig.advance("14m")
    assert rig.reservations() == [bought]


@pytest.mark.parametrize("left", CLOUDS)
@pytest.mark.sampled
def test_a_cloud_that_the_stack_has_left_cannot_hold_up_its_release(rig, left):
    rig.apply(stack(capacity(1, source(left, zones=1))))
    rig.apply(stack(capacity(1, source("gcp" if left == "aws" else "aws", zones=1))))
    rig.advance("6m")
    outage(rig, "denied", cloud=left)
    assert (rig.destroy("shop")["state"], rig.is_empty()) == ("released", True)
