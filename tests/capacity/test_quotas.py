"""What the preflight knows of AWS's and Google's quotas, and what is held when they cover part of an ask."""

import pytest

from tests.support.aws import user_client
from tests.support.stacks import CREATE, calls, capacity, source, stack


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
