"""A plan checks quotas and sizes, and what it cannot see is left for the cloud to refuse."""

import pytest

from capkeeper.sandbox import holds
from tests.support.arm import arm_id
from tests.support.aws import user_client
from tests.support.faults import billed, outage
from tests.support.stacks import CREATE, REGION, SIZE, ZONES, calls, capacity, per_zone, source, stack

PREFLIGHT = {"azure": "resourceSkus.list", "aws": "DescribeInstanceTypeOfferings", "gcp": "regions.get"}
CPUS = {"azure": 4, "aws": 2, "gcp": 8}


def shop(cloud, size, count=8, weight=1, **keys):
    return stack(capacity(count, source(cloud, zones=1, size=size, weight=weight), **keys))


def run_instances(server, count, size, zone):
    user_client(server).run_instances(
        ImageId="ami-0123456789abcdef0",
        InstanceType=size,
        Placement={"AvailabilityZone": zone},
        MinCount=count,
        MaxCount=count,
    )


@pytest.mark.parametrize(
    ("cloud", "size", "quota", "limit"),
    [
        ("gcp", "g2-standard-48", "NVIDIA_L4_GPUS", 24),
        ("gcp", "a2-highgpu-4g", "NVIDIA_A100_GPUS", 24),
        ("gcp", "custom-8-32768", "CPUS", 48),
        ("aws", "inf2.xlarge", "L-1945791B", 24),
    ],
)
def test_a_known_quota_is_filled_with_one_purchase(rig, cloud, size, quota, limit):
    rig.sandbox.set_quota(cloud, None, quota, limit)
    web = rig.apply(shop(cloud, size, 32, weight=4, min=16))["resources"]["web"]
    assert (web["state"], web["held"], sum(rig.held().values())) == ("short", 24, 6)
    assert quota in web["error"]["message"]
    assert len(calls(rig, CREATE[cloud])) == 1


@pytest.mark.parametrize(
    ("cloud", "size"),
    [("gcp", "a3-highgpu-8g"), ("gcp", "c4-standard-4"), ("aws", "mac2.metal")],
)
def test_the_plan_warns_of_a_quota_that_it_cannot_check(rig, cloud, size):
    plan = rig.plan(shop(cloud, size, 1))
    assert not plan["errors"]
    assert any("The quota was not checked" in warning for warning in plan["warnings"])


def test_running_instances_count_against_the_quota(rig, cloud_server):
    rig.sandbox.set_quota("aws", None, "m6i.large", 16)
    run_instances(cloud_server, 1, "c5.xlarge", "us-east-1b")
    run_instances(cloud_server, 1, "g6.xlarge", "us-east-1b")
    assert "limit 16, in use 4" in rig.apply(shop("aws", "m6i.large"))["error"]["message"]
    assert rig.writes()[2:] == []


def test_instances_that_the_reservation_could_take_in_do_not_fail_the_plan(rig, cloud_server):
    rig.sandbox.set_quota("aws", None, "m6i.large", 16)
    run_instances(cloud_server, 8, "m6i.large", "us-east-1a")
    assert not rig.plan(shop("aws", "m6i.large"))["errors"]


def test_a_role_that_cannot_list_instances_still_checks_the_quota(rig):
    rig.sandbox.set_quota("aws", None, "m6i.large", 16)
    rig.sandbox.inject("denied", operation="DescribeInstances", times=None)
    assert any("were not counted" in each for each in rig.plan(shop("aws", "m6i.large"))["warnings"])
    assert rig.plan(shop("aws", "m6i.large", 9))["errors"]
    assert rig.apply(shop("aws", "m6i.large"))["state"] == "ready"


def test_the_plan_names_a_quota_that_is_too_low(rig, cloud):
    rig.sandbox.set_quota(cloud, REGION[cloud], SIZE[cloud], 10)
    status = rig.apply(stack(capacity(6, source(cloud))))
    assert (status["state"], status["error"]["kind"]) == ("failed", "quota")
    assert f"in {REGION[cloud]}: limit 10, in use 0, needed" in status["error"]["message"]
    assert rig.writes() == []


def test_the_plan_names_a_size_that_a_zone_does_not_offer(rig, cloud):
    rig.sandbox.set_stock(cloud, ZONES[cloud][2], SIZE[cloud], 0, offered=False)
    error = rig.plan(stack(capacity(6, source(cloud))))["errors"]["web"]
    assert error["code"] == "SizeNotOffered" and ZONES[cloud][2] in error["message"]


def test_a_preflight_that_cannot_be_made_warns_and_the_cloud_has_the_last_word(rig, cloud):
    rig.sandbox.inject("denied", operation=PREFLIGHT[cloud], times=None)
    rig.sandbox.set_quota(cloud, REGION[cloud], SIZE[cloud], 1)
    manifest = stack(capacity(4, source(cloud, zones=1), hunt="1h"))
    plan = rig.plan(manifest)
    assert plan["errors"] == {} and "were not checked" in plan["warnings"][0]
    status = rig.apply(manifest)
    assert (status["state"], status["error"]["kind"]) == ("failed", "quota")
    assert len(calls(rig, CREATE[cloud])) == 3  # for 4, 2 and 1


@pytest.mark.sampled
def test_a_refusal_for_quota_halves_the_ask(rig, cloud):
    outage(rig, "denied", operation=PREFLIGHT[cloud])
    rig.sandbox.set_quota(cloud, REGION[cloud], SIZE[cloud], 24 * CPUS[cloud])
    status = rig.apply(stack(capacity(32, source(cloud, zones=1), min=16, hunt="24h")))
    assert (status["state"], status["error"]["kind"], billed(rig)) == ("short", "quota", 24)


def test_vms_that_already_run_beyond_a_reservation_need_no_more_quota(rig):
    rig.apply(stack(capacity(1, source("azure", zones=1))))
    with rig.sandbox.simulation() as sim:
        hold = holds.get(sim, rig.reservations()[0]["id"])
        for n in range(3):
            holds.start_machine(
                sim, arm_id("rg", f"Microsoft.Compute/virtualMachines/v{n}"), hold.place, hold
            )
    rig.sandbox.set_quota("azure", "eastus", SIZE["azure"], 12)
    assert rig.apply(stack(capacity(3, source("azure", zones=1))))["state"] == "ready"
    assert per_zone(rig, "azure") == [3, 0, 0]
