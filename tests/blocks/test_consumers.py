"""Launch templates and Google VMs that run in a block."""

from datetime import datetime

import pytest
from botocore.exceptions import ClientError

from tests.support.aws import user_client
from tests.support.blocks import FEE, SOURCES, STARTS, fees, gpus, pretrain, supply
from tests.support.crashes import MISHAPS, crash_everywhere
from tests.support.faults import outage
from tests.support.gcp_vms import IMAGE, by_hand, ids, live, problems, vms
from tests.support.stacks import calls, capacity, others

CONSUMERS = {
    "aws": {"type": "aws.launch_template", "image": "ami-0123456789abcdef0"},
    "gcp": {
        "type": "gcp.instances",
        "count": 2,
        "zone": "us-central1-a",
        "size": "a3-highgpu-8g",
        "image": IMAGE,
    },
}
OTHER = {"aws": "gcp", "gcp": "aws"}
WEST = SOURCES["aws"] | {"region": "us-west-2", "zones": ["us-west-2a"]}


def with_node(manifest, cloud, **keys):
    manifest["resources"]["node"] = CONSUMERS[cloud] | {"capacity": "gpus"} | keys
    return manifest


def consuming(cloud, **keys):
    return with_node(pretrain(cloud), cloud, **keys)


def node(rig):
    return rig.stored_status("shop")["resources"]["node"]


def go_to(rig, moment, then="3m"):
    rig.advance(datetime.fromisoformat(gpus(rig)["block"][moment]))
    rig.advance(then)


def templates(rig):
    return others(rig, "launchTemplates")


def made(rig):
    return [*templates(rig), *vms(rig), *live(rig, "disks")]


@pytest.fixture
def launch(rig, cloud_server):
    def run(region="us-east-1"):
        ec2 = user_client(cloud_server, region=region)
        template = {"LaunchTemplateId": node(rig)["outputs"]["template_id"]}
        return ec2.run_instances(LaunchTemplate=template, MinCount=1, MaxCount=1)["Instances"][0]

    return run


@pytest.mark.slow
def test_a_template_is_made_once_the_block_is_paid_and_launches_once_it_starts(rig, launch):
    rig.new_sandbox()
    rig.apply(consuming("aws", reserved_only=True), wait=False)
    rig.advance("2m")
    assert (gpus(rig)["block"]["state"], node(rig)["state"], templates(rig)) == ("pending", "working", [])
    assert rig.wait("shop")["state"] == "ready"
    with pytest.raises(ClientError, match="PendingActivation"):
        launch()
    go_to(rig, "starts")
    instance = launch()
    assert (instance["CapacityReservationId"], instance["InstanceType"]) == (
        gpus(rig)["block"]["id"],
        "p5.48xlarge",
    )
    go_to(rig, "ends")
    assert (rig.stored_status("shop")["state"], node(rig)["outputs"]["version"]) == ("ready", 1)
    assert (rig.destroy("shop")["state"], templates(rig)) == ("released", [])


@pytest.mark.slow
def test_a_template_follows_the_block_to_its_region(rig, launch):
    supply(rig, "aws", 0)
    assert rig.apply(with_node(pretrain("aws", WEST), "aws"))["state"] == "ready"
    go_to(rig, "starts")
    assert launch("us-west-2")["CapacityReservationId"] == gpus(rig)["block"]["id"]


@pytest.mark.parametrize("clouds", [["aws"], ["gcp", "aws"]])
def test_a_bad_template_fails_the_plan_of_a_block_that_is_only_hunted(rig, clouds):
    for cloud in clouds:
        supply(rig, cloud, 0)
    plan = rig.plan(with_node(pretrain(*clouds, hunt="1h"), "aws"))
    assert plan["changes"][-1]["kind"] == "aws.launch_template"
    assert not any(each.startswith("node:") for each in plan["warnings"])
    status = rig.apply(with_node(pretrain(*clouds, hunt="1h"), "aws", data={"KeyNam": "ops"}))
    assert (status["state"], rig.writes()) == ("failed", [])
    assert "KeyNam" in status["resources"]["node"]["error"]["message"]


def test_an_image_of_another_platform_is_warned_of(rig):
    rig.sandbox.behave(aws_image_platform="Red Hat Enterprise Linux")
    assert any("its image is Red Hat" in each for each in rig.plan(consuming("aws"))["warnings"])
    assert any("its image is Red Hat" in each for each in rig.apply(consuming("aws"))["warnings"])


def test_a_template_moves_from_a_capacity_to_a_block(rig):
    web = {"web": capacity(1, {"cloud": "aws", "size": "m6i.large", "zones": ["us-east-1a"]})}
    for name in ("web", "gpus"):
        manifest = consuming("aws", capacity=name)
        manifest["resources"] |= web
        assert rig.apply(manifest)["state"] == "ready"
    target = templates(rig)[0]["LaunchTemplateData"]["CapacityReservationSpecification"]
    assert target == {"CapacityReservationTarget": {"CapacityReservationId": gpus(rig)["block"]["id"]}}


@pytest.mark.slow
def test_vms_run_from_the_start_of_their_block_to_its_end(rig):
    assert any("wait for the block" in each for each in rig.plan(consuming("gcp"))["warnings"])
    status = rig.apply(consuming("gcp"))
    assert (status["state"], made(rig)) == ("ready", [])
    assert f"starts at {STARTS:%Y-%m-%d}" in node(rig)["warnings"][0]

    go_to(rig, "starts")
    assert (node(rig)["state"], node(rig)["used"], node(rig)["warnings"], gpus(rig)["used"]) == (
        "ready",
        2,
        [],
        16,
    )
    for vm in vms(rig):
        assert vm["reservationAffinity"]["values"] == [gpus(rig)["outputs"]["reservation_name"]]
        keys = ("provisioningModel", "instanceTerminationAction", "onHostMaintenance")
        assert [vm["scheduling"][key] for key in keys] == ["RESERVATION_BOUND", "STOP", "TERMINATE"]

    go_to(rig, "ends")
    by_hand(rig, vms(rig)[0]["selfLink"], method="DELETE")
    writes = len(rig.writes())
    rig.advance("2d")
    assert (rig.apply(consuming("gcp"))["state"], len(rig.writes())) == ("ready", writes)
    assert ([vm["status"] for vm in vms(rig)], len(ids(rig, "disks"))) == (["TERMINATED"], 2)
    assert "ended at" in node(rig)["warnings"][0]
    assert (rig.destroy("shop")["state"], rig.is_empty()) == ("released", True)


@pytest.mark.slow
def test_a_vm_that_a_change_left_stopped_is_not_started_after_the_end(rig):
    rig.apply(consuming("gcp", count=1))
    go_to(rig, "starts", "2870m")
    outage(rig, "denied", operation="instances.start")
    assert (
        rig.apply(consuming("gcp", count=1, automatic_restart=False, disruption="restart"))["state"]
        == "failed"
    )
    go_to(rig, "ends")
    starts = len(calls(rig, "instances.start"))
    rig.advance("2d")
    assert (rig.stored_status("shop")["state"], len(calls(rig, "instances.start"))) == ("ready", starts)


@pytest.mark.slow
def test_running_vms_move_into_a_block_at_its_start_with_consent_given_now(rig):
    rig.apply(consuming("gcp", capacity=None))
    before, disks = ids(rig, "instances"), ids(rig, "disks")
    assert rig.plan(consuming("gcp"))["errors"]["node"]["code"] == "NeedsDisruption"
    assert (rig.apply(consuming("gcp", disruption="replace"))["state"], ids(rig, "instances")) == (
        "ready",
        before,
    )
    go_to(rig, "starts", "10m")
    assert (node(rig)["state"], rig.reservations()[0]["used"], ids(rig, "disks")) == ("ready", 2, disks)


def test_a_consumer_works_while_its_block_is_hunted(rig, cloud):
    supply(rig, cloud, 0)
    rig.apply(with_node(pretrain(cloud, hunt="1h"), cloud), wait=False)
    rig.advance("2m")
    assert (node(rig)["state"], made(rig)) == ("working", [])
    supply(rig, cloud)
    assert rig.wait("shop")["state"] == "ready"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cloud", "sources", "keys"),
    [
        ("aws", ["gcp", "aws"], {}),
        ("aws", ["aws", WEST], {"region": "us-west-2"}),
        ("aws", ["aws", WEST], {"data": {"Placement": {"AvailabilityZone": "us-west-2a"}}}),
        ("gcp", ["aws", "gcp"], {}),
        ("gcp", [SOURCES["gcp"] | {"zones": ["us-central1-b"]}, "gcp"], {}),
        ("gcp", [SOURCES["gcp"] | {"size": "a3-megagpu-8g"}, "gcp"], {}),
    ],
    ids=["google", "region", "aws-zone", "aws", "google-zone", "size"],
)
@pytest.mark.sampled
def test_a_consumer_of_a_block_that_it_cannot_use_makes_nothing_and_says_so(rig, cloud, sources, keys):
    manifest = with_node(pretrain(*sources), cloud, **keys)
    assert any("node: makes nothing" in each for each in rig.plan(manifest)["warnings"])
    assert rig.apply(manifest)["state"] == "ready"
    go_to(rig, "starts")
    assert (rig.stored_status("shop")["state"], made(rig)) == ("ready", [])
    assert "makes nothing" in node(rig)["warnings"][0]
    assert rig.destroy("shop")["state"] == "committed"


def test_an_outage_of_the_cloud_that_lost_does_not_fail_its_consumer(rig, cloud):
    manifest = with_node(pretrain(OTHER[cloud], cloud), cloud)
    rig.apply(manifest)
    outage(rig, "denied", cloud=cloud)
    assert rig.apply(manifest)["state"] == "ready"


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["destroy", "removal", "lost hub"])
@pytest.mark.sampled
def test_a_consumer_goes_while_its_block_is_still_owed(rig, cloud, ending):
    rig.apply(consuming(cloud))
    go_to(rig, "starts")
    assert made(rig)
    if ending == "lost hub":
        rig.lose_hub()
        status = rig.destroy("shop", consuming(cloud), adopt=True)
    else:
        status = (
            rig.destroy("shop") if ending == "destroy" else rig.apply(pretrain(cloud) | {"resources": {}})
        )
    assert (gpus(rig)["state"], made(rig)) == ("committed", [])
    assert status["state"] == ("ready" if ending == "removal" else "committed")
    assert rig.status("shop", fresh=True)["error"] is None
    rig.advance("1d")
    assert rig.stored_status("shop")["state"] == status["state"]
    rig.advance("2d")
    assert (rig.stored_status("shop")["state"], rig.is_empty()) == (
        "ready" if ending == "removal" else "released",
        True,
    )


@pytest.mark.parametrize(
    ("cloud", "keys", "field", "text"),
    [
        (
            "aws",
            {"data": {"Placement": {"GroupName": "tight"}}},
            "data.Placement.GroupName",
            "placement group",
        ),
        ("aws", {"data": {"Placement": {"GroupId": "pg-1"}}}, "data.Placement.GroupId", "placement group"),
        (
            "aws",
            {"data": {"Placement": {"AvailabilityZone": "us-east-1c"}}},
            "data.Placement.AvailabilityZone",
            "a zone of",
        ),
        ("aws", {"data": {"InstanceMarketOptions": {}}}, "data.InstanceMarketOptions", "targets the block"),
        ("aws", {"region": "us-west-2"}, "region", "us-east-1"),
        ("gcp", {"count": 3}, "count", "at most 2"),
        ("gcp", {"size": "a3-megagpu-8g"}, "capacity", "no source"),
        ("gcp", {"zone": "us-central1-b"}, "capacity", "no source"),
        ("gcp", {"project": "another"}, "capacity", "no source"),
        ("gcp", {"on_host_maintenance": "migrate"}, "on_host_maintenance", "in a block"),
    ],
)
def test_what_could_never_run_in_the_block_is_refused(cloud, keys, field, text):
    found = problems(consuming(cloud, **keys))
    assert list(found) == [f"node.{field}"] and text in found[f"node.{field}"]


def test_a_block_needs_a_source_on_its_consumers_cloud(cloud):
    assert "no source" in problems(with_node(pretrain(OTHER[cloud]), cloud))["node.capacity"]


SWEEPS = [each if each == "crash_after" else pytest.param(each, marks=pytest.mark.soak) for each in MISHAPS]


@pytest.mark.slow
@pytest.mark.parametrize("mishap", SWEEPS)
def test_a_mishap_at_any_write_makes_one_template(rig, mishap):
    def prepare(rig):
        supply(rig, "aws")
        rig.apply(pretrain("aws"))

    crash_everywhere(rig, "shop", lambda rig: rig.apply(consuming("aws"), wait=False), prepare, [mishap])
    assert (len(templates(rig)), fees(rig)) == (1, [FEE])


@pytest.mark.slow
@pytest.mark.parametrize("mishap", SWEEPS)
def test_a_mishap_at_any_write_at_the_start_of_the_block_makes_each_vm_once(rig, mishap):
    def prepare(rig):
        supply(rig, "gcp")
        rig.apply(consuming("gcp", count=1))
        rig.restart(down_for=f"{(STARTS - rig.now).total_seconds() - 60:.0f}s")

    crash_everywhere(rig, "shop", lambda rig: rig.advance("5m"), prepare, [mishap])
    assert ([vm["status"] for vm in vms(rig)], fees(rig)) == (["RUNNING"], [FEE])


@pytest.mark.soak
def test_a_mishap_at_any_write_of_a_destroy_leaves_only_the_block(rig, cloud):
    def prepare(rig):
        rig.apply(consuming(cloud))
        go_to(rig, "starts")

    crash_everywhere(rig, "shop", lambda rig: rig.destroy("shop", wait=False), prepare, expected="committed")
    assert made(rig) == []
