"""An AWS source's zone ids, tenancy and placement group."""

import json

import pytest

from capkeeper.core.model import cloud_name
from capkeeper.core.spec.problems import BadInput
from capkeeper.core.state.manifest import load_manifest
from capkeeper.sandbox.aws import capacity as sandbox_capacity
from tests.support import blocks
from tests.support.aws import user_client
from tests.support.crashes import crash_everywhere
from tests.support.faults import most_ever_billed, outage
from tests.support.stacks import CREATE, calls, capacity, others, per_zone, source, stack

ID_OF_A, ID_OF_B = "use1-az2", "use1-az3"
GROUP_A, GROUP_B = (f"{cloud_name('shop', 'web')}-us-east-1{letter}" for letter in "ab")


def shop(count=2, zones=1, tags=None, **keys):
    return stack(capacity(count, source("aws", zones, **keys)), tags=tags)


@pytest.fixture(scope="module")
def ec2(cloud_server):
    return user_client(cloud_server)


def groups(rig):
    return sorted(each["GroupName"] for each in others(rig, "placementGroups"))


def live(ec2, *keys):
    found = ec2.describe_capacity_reservations(Filters=[{"Name": "state", "Values": ["active"]}])
    return sorted(tuple(each.get(key) for key in keys) for each in found["CapacityReservations"])


@pytest.mark.slow
@pytest.mark.parametrize("replies_have_ids", [True, False])
def test_a_zone_id_is_bought_once_pooled_and_shown(rig, monkeypatch, replies_have_ids):
    if not replies_have_ids:
        whole = sandbox_capacity.snapshot
        monkeypatch.setattr(sandbox_capacity, "snapshot", lambda r: whole(r) | {"availabilityZoneId": None})
    assert rig.apply(shop(zones=[ID_OF_A, ID_OF_B]))["state"] == "ready"
    rig.advance("6m")
    rig.lose_hub()
    web = rig.apply(shop(4, [ID_OF_A, ID_OF_B]), adopt=True)["resources"]["web"]
    assert [(each["zone"], each["held"]) for each in web["holdings"]] == [(ID_OF_A, 2), (ID_OF_B, 2)]
    assert (web["state"], per_zone(rig, "aws")) == ("ready", [2, 2, 0])
    bought = sorted(call["body"]["AvailabilityZoneId"] for call in calls(rig, CREATE["aws"]))
    assert bought == [ID_OF_A, ID_OF_B] and len(others(rig, "groups")[0]["Members"]) == 2


@pytest.mark.slow
@pytest.mark.parametrize("placement", [None, "cluster"])
def test_respelling_a_zone_keeps_its_reservation(rig, placement):
    for count, zone in enumerate(["us-east-1a", ID_OF_A, "us-east-1a", ID_OF_A], start=1):
        web = rig.apply(shop(count, [zone], placement=placement))["resources"]["web"]
        assert [(each["zone"], each["held"]) for each in web["holdings"]] == [(zone, count)]
    rig.advance("20m")
    assert (len(calls(rig, CREATE["aws"])), most_ever_billed(rig), per_zone(rig, "aws")) == (1, 4, [4, 0, 0])
    assert rig.status("shop")["resources"]["web"]["outputs"].get("placement_group") == (placement and GROUP_A)
    assert rig.destroy("shop")["state"] == "released" and rig.is_empty()


def test_the_plan_finds_a_zone_id_that_does_not_exist(rig):
    assert rig.plan(shop(zones=["use1-az9"]))["errors"]["web"]["code"] == "SizeNotOffered"


def test_dedicated_tenancy_is_another_reservation_at_its_own_price(rig, ec2):
    shared = rig.apply(shop())["cost"]["hourly"]
    assert rig.plan(shop(tenancy="default"))["changes"] == []
    assert rig.apply(shop(tenancy="Dedicated"))["cost"]["hourly"] == pytest.approx(shared * 1.1)
    rig.advance("20m")
    assert (live(ec2, "Tenancy", "TotalInstanceCount"), len(calls(rig, CREATE["aws"]))) == (
        [("dedicated", 2)],
        2,
    )


def test_a_need_is_priced_for_its_tenancy(rig):
    plans = [
        rig.plan(shop(zones=[], regions=["us-east-1"], tenancy=each)) for each in ("default", "dedicated")
    ]
    shared, dedicated = (plan["needs"]["web"]["candidates"][0]["hourly"] for plan in plans)
    assert dedicated == pytest.approx(shared * 1.1)


@pytest.mark.slow
def test_each_zone_has_its_own_group_for_as_long_as_it_is_listed(rig, ec2):
    outputs = rig.apply(shop(zones=2, placement="cluster"))["resources"]["web"]["outputs"]
    assert (outputs["placement_group"], outputs["placement_groups"]) == (GROUP_A, [GROUP_A, GROUP_B])
    placed = [
        (zone, arn.rpartition("/")[2]) for zone, arn in live(ec2, "AvailabilityZone", "PlacementGroupArn")
    ]
    assert placed == [("us-east-1a", GROUP_A), ("us-east-1b", GROUP_B)]

    assert rig.apply(shop(placement="cluster", tags={"team": "ml"}))["state"] == "ready"
    assert [(g["GroupName"], g["Tags"]["team"]) for g in others(rig, "placementGroups")] == [(GROUP_A, "ml")]
    assert rig.apply(shop())["state"] == "ready"
    rig.advance("20m")
    assert (groups(rig), live(ec2, "PlacementGroupArn")) == ([], [(None,)])
    assert {call["status"] for call in rig.writes()} == {200}


def test_a_group_outlasts_its_reservation_until_its_instances_end(rig, ec2):
    rig.apply(shop(placement="cluster", match="open"))
    launch = {"ImageId": "ami-0123456789abcdef0", "InstanceType": "m6i.large", "MinCount": 1, "MaxCount": 1}
    (outside,) = ec2.run_instances(**launch, Placement={"AvailabilityZone": "us-east-1a"})["Instances"]
    (inside,) = ec2.run_instances(**launch, Placement={"GroupName": GROUP_A})["Instances"]
    assert ["CapacityReservationId" in each for each in (outside, inside)] == [False, True]
    rig.destroy("shop", wait=False)
    rig.advance("3m")
    assert (rig.held(), groups(rig)) == ({}, [GROUP_A])
    assert "InvalidPlacementGroup.InUse" in json.dumps(rig.status("shop"))
    ec2.terminate_instances(InstanceIds=[outside["InstanceId"], inside["InstanceId"]])
    rig.advance("20m")
    assert rig.status("shop")["state"] == "released" and rig.is_empty()


def test_a_group_of_the_same_name_is_not_taken(rig, ec2):
    ec2.create_placement_group(GroupName=GROUP_A, Strategy="cluster")
    rig.advance("5s")
    assert rig.apply(shop(placement="cluster"))["state"] == "failed"
    rig.destroy("shop")
    assert (rig.sandbox.ledger(), groups(rig)) == ([], [GROUP_A])


@pytest.mark.slow
@pytest.mark.parametrize(("count", "placement"), [(0, "cluster"), (2, None)])
def test_an_adoption_finds_a_group_by_the_manifest_or_by_its_reservation(rig, count, placement):
    rig.apply(shop(count, placement="cluster"))
    rig.advance("10s")
    rig.lose_hub()
    assert rig.destroy("shop", shop(count, placement=placement), adopt=True)["state"] == "released"
    assert rig.is_empty()


@pytest.mark.slow
def test_without_the_permissions_only_what_uses_a_group_suffers(rig):
    rig.apply(shop())
    rig.advance("10s")
    rig.lose_hub()
    assert rig.apply(shop(), adopt=True)["warnings"] == []
    assert not [call for call in rig.sandbox.calls() if "PlacementGroup" in call["operation"]]

    rig.apply(shop(placement="cluster"))
    rig.advance("10s")
    rig.lose_hub()
    outage(rig, "denied", operation="*PlacementGroup*")
    status = rig.apply(shop(), adopt=True)
    assert status["state"] == "ready" and "Could not search aws.placement_group" in str(status["warnings"])


@pytest.mark.soak
@pytest.mark.parametrize("deed", ["create", "change", "delete"])
def test_every_mishap_at_every_write(rig, deed):
    first = shop(zones=[ID_OF_A], placement="cluster", tenancy="dedicated")
    second = shop(zones=[ID_OF_B], placement="cluster") if deed == "change" else first

    def act(rig):
        return rig.destroy("shop", wait=False) if deed == "delete" else rig.apply(second, wait=False)

    crash_everywhere(rig, "shop", act, None if deed == "create" else lambda rig: rig.apply(first))


def in_steps(*zones):
    steps = [{"cron": "0 0 * * *", "from": [source("aws", list(zones))]}]
    return stack(capacity(1, source("aws", 1), schedule={"steps": steps}))


def block(**keys):
    return blocks.pretrain(blocks.SOURCES["aws"] | keys)


@pytest.mark.parametrize(
    ("manifest", "key", "message"),
    [
        (shop(tenancy="host"), "tenancy", "dedicated"),
        (shop(placement="spread"), "placement", "cluster"),
        (shop(zones=["use1-4"]), "use1-4", "like us-east-1a or use1-az4"),
        (shop(zones=["usw1-az1"]), "usw1-az1", "is not in region us-east-1"),
        (shop(zones=[ID_OF_A, "us-east-1a"]), "zones", "all by id or all by name"),
        (in_steps(ID_OF_A), "zones", "all by id or all by name"),
        (shop(zones=[ID_OF_A], size=None, cpus=2), "zones", "a need takes zone names"),
        (block(tenancy="dedicated"), "tenancy", "cannot be set for a block"),
        (block(placement="cluster"), "placement", "cannot be set for a block"),
        (block(zones=[ID_OF_A]), "zones", "a block takes zone names"),
    ],
)
def test_a_bad_value_is_reported_with_its_line(manifest, key, message):
    text = json.dumps(manifest, indent=1)
    with pytest.raises(BadInput) as raised:
        load_manifest(text.encode())
    (problem,) = raised.value.problems
    assert message in problem.message and key in text.splitlines()[problem.line - 1]
