import json
from functools import partial

import pytest

from capkeeper.core.model import cloud_name
from capkeeper.core.spec.problems import BadInput
from capkeeper.core.state.manifest import load_manifest
from tests.support.aws import user_client
from tests.support.crashes import crash_everywhere
from tests.support.rig import example
from tests.support.stacks import others

IMAGE, NEW_IMAGE = "ami-0123456789abcdef0", "ami-00000000000000002"
NAME = cloud_name("shop", "template")


def source(size="m6i.large", **more):
    return {"cloud": "aws", "size": size, "zones": ["us-east-1a"]} | more


def shop(*sources, count=2, tags=None, **template):
    web = {"type": "capacity", "count": count, "from": list(sources or [source()])}
    template = {"type": "aws.launch_template", "capacity": "web", "image": IMAGE} | template
    resources = {"web": web, "template": template}
    return {"stack": "shop", "aws": {"region": "us-east-1"}, "tags": tags, "resources": resources}


@pytest.fixture(scope="module")
def aws(cloud_server):
    return partial(user_client, cloud_server)


def templates(rig):
    return others(rig, "launchTemplates")


def default(rig):
    (template,) = templates(rig)
    return template["LaunchTemplateData"]


def launch(aws, outputs, count=1):
    template = {"LaunchTemplateId": outputs["template_id"]}
    return aws().run_instances(LaunchTemplate=template, MinCount=count, MaxCount=count)["Instances"]


def written(rig, since=0):
    return [call["operation"] for call in rig.writes()[since:]]


def test_the_example_launches_into_its_reservations(rig, aws):
    manifest = example("consumers")
    manifest["resources"] = {name: manifest["resources"][name] for name in ("api", "api-template")}
    status = rig.apply(manifest)
    assert status["state"] == "ready"

    outputs = status["resources"]["api-template"]["outputs"]
    launch(aws, outputs, 2), launch(aws, outputs, 2)
    assert rig.status("consumers", fresh=True)["resources"]["api"]["used"] == 4


def test_launches_with_the_outputs_of_an_open_and_a_targeted_hold_consume_both(rig, aws):
    manifest = shop(source(match="targeted"), count=1)
    manifest["resources"] |= {
        "open": {"type": "capacity", "count": 1, "from": [source(match="open")]},
        "open-template": {"type": "aws.launch_template", "capacity": "open", "image": IMAGE},
    }
    resources = rig.apply(manifest)["resources"]
    for capacity, template in (("web", "template"), ("open", "open-template")):
        (instance,) = launch(aws, resources[template]["outputs"])
        assert instance["CapacityReservationId"] == resources[capacity]["holdings"][0]["id"]
    assert [each["used"] for each in rig.reservations()] == [1, 1]


def test_it_follows_the_tenancy_and_the_placement_group_of_its_capacity(rig, aws):
    rig.quicken()
    rig.apply(shop())
    status = rig.apply(shop(source(zones=["use1-az3"], tenancy="dedicated", placement="cluster")))
    web, template = status["resources"]["web"], status["resources"]["template"]
    assert default(rig)["Placement"] == {
        "Tenancy": "dedicated",
        "GroupName": web["outputs"]["placement_group"],
    }
    (instance,) = launch(aws, template["outputs"])
    assert [instance["CapacityReservationId"]] == [each["id"] for each in web["holdings"]]
    assert (instance["Placement"]["AvailabilityZoneId"], status["warnings"]) == ("use1-az3", [])


def test_of_several_placement_groups_it_names_only_that_of_its_own_zone(rig, aws):
    rig.quicken()
    clusters = source(zones=["us-east-1a", "us-east-1b"], placement="cluster")
    status = rig.apply(shop(clusters))
    assert "Placement" not in default(rig) and "names no placement group" in str(status["warnings"])
    assert "CapacityReservationId" in launch(aws, status["resources"]["template"]["outputs"])[0]

    status = rig.apply(shop(clusters, data={"Placement": {"AvailabilityZone": "us-east-1b"}}))
    assert default(rig)["Placement"]["GroupName"] == f"{cloud_name('shop', 'web')}-us-east-1b"
    (warning,) = status["warnings"]
    assert "us-east-1a on aws cannot be used" in warning and "launches into placement group" in warning


def test_it_warns_of_a_reservation_with_another_tenancy(rig):
    plan = rig.plan(shop(source(tenancy="dedicated"), data={"Placement": {"Tenancy": "default"}}))
    assert "it launches with default tenancy" in str(plan["warnings"])


def test_a_second_apply_and_later_checks_write_nothing(rig):
    manifest = shop(
        data={"SecurityGroupIds": ["sg-1"], "Monitoring": {"Enabled": True}}, user_data="#!/bin/sh"
    )
    rig.apply(manifest)
    writes = len(rig.writes())
    assert rig.plan(manifest)["changes"] == []
    assert rig.apply(manifest)["state"] == "ready"
    rig.advance("20m")
    assert written(rig, writes) == []


def test_a_change_makes_a_new_default_version_and_the_plan_says_so(rig):
    rig.apply(shop(data={"KeyName": "ops"}))
    changed = shop(image=NEW_IMAGE)
    summaries = [change["summary"] for change in rig.plan(changed)["changes"]]
    assert "changing ImageId, KeyName" in summaries[0]
    assert "make version 2 (m6i.large) the default" in summaries[1]

    assert rig.apply(changed)["resources"]["template"]["outputs"]["version"] == 2
    assert (default(rig)["ImageId"], "KeyName" in default(rig)) == (NEW_IMAGE, False)


@pytest.mark.slow
def test_a_rotation_acquires_then_joins_then_switches_the_default_then_releases(rig):
    rig.apply(shop())
    writes = len(rig.writes())
    assert rig.apply(shop(source("m7i.large")))["state"] == "ready"
    assert written(rig, writes)[:5] == [
        "CreateCapacityReservation",
        "GroupResources",
        "CreateLaunchTemplateVersion",
        "ModifyLaunchTemplate",
        "CancelCapacityReservation",
    ]


@pytest.mark.slow
def test_on_a_schedule_the_default_version_always_launches_a_size_that_is_held(rig):
    rig.apply(example("launch-template") | {"check_every": "1d"})
    sizes = []

    def look():
        size = default(rig)["InstanceType"]
        assert rig.held()["aws", "us-east-1a", size] == 2
        sizes.append((size, rig.now.strftime("%H:%M")))

    rig.advance("9h", look)
    assert sizes[0][0] == "c7i.2xlarge"
    assert next(time for size, time in sizes if size == "m6i.large") == "20:00"
    assert rig.held() == {("aws", "us-east-1a", "m6i.large"): 2}


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault",
    [
        {"kind": "fail_operation", "operation": "GroupResources"},
        {"kind": "denied", "operation": "CreateLaunchTemplateVersion"},
        {"kind": "denied", "operation": "ModifyLaunchTemplate"},
    ],
    ids=lambda fault: fault["operation"],
)
@pytest.mark.sampled
def test_the_old_size_is_kept_until_the_template_can_follow(rig, fault):
    rig.apply(shop())
    rig.sandbox.inject(**fault, times=None)
    assert rig.apply(shop(source("m7i.large")))["resources"]["template"]["state"] == "failed"
    assert default(rig)["InstanceType"] == "m6i.large"
    assert rig.held()["aws", "us-east-1a", "m6i.large"] == 2

    rig.sandbox.clear_faults()
    rig.advance("20m")
    assert (default(rig)["InstanceType"], templates(rig)[0]["LatestVersionNumber"]) == ("m7i.large", 2)
    assert rig.held() == {("aws", "us-east-1a", "m7i.large"): 2}


def test_it_launches_the_fallback_when_the_first_choice_is_sold_out(rig):
    rig.sandbox.set_stock("aws", "us-east-1a", "m7i.large", 0)
    rig.apply(shop(source("m7i.large"), source("m6i.large")))
    assert default(rig)["InstanceType"] == "m6i.large"


def test_with_nothing_held_it_names_the_first_source(rig):
    assert rig.apply(shop(source("m7i.large"), source("m6i.large"), count=0))["state"] == "ready"
    assert default(rig)["InstanceType"] == "m7i.large"


def test_no_template_is_made_for_capacity_that_could_not_be_had(rig):
    rig.sandbox.set_stock("aws", "us-east-1a", "m6i.large", 0)
    assert "Needs 'web'" in rig.apply(shop())["resources"]["template"]["error"]["message"]
    assert templates(rig) == []


def test_someone_elses_version_stays_the_default_while_it_keeps_what_the_manifest_sets(rig, aws):
    def by_hand(**data):
        named = {"LaunchTemplateName": NAME}
        (ours,) = aws().describe_launch_template_versions(**named, Versions=["1"])["LaunchTemplateVersions"]
        copied = {"SourceVersion": "1", "VersionDescription": ours["VersionDescription"]}
        made = aws().create_launch_template_version(**named, **copied, LaunchTemplateData=data)
        aws().modify_launch_template(
            **named, DefaultVersion=str(made["LaunchTemplateVersion"]["VersionNumber"])
        )
        rig.advance("20m")

    rig.apply(shop())
    by_hand(KeyName="debug")
    assert default(rig)["KeyName"] == "debug"
    by_hand(InstanceType="t3.micro")
    assert (default(rig)["InstanceType"], templates(rig)[0]["DefaultVersionNumber"]) == ("m6i.large", 4)


def test_a_template_deleted_by_hand_is_made_again(rig):
    id = rig.apply(shop())["resources"]["template"]["outputs"]["template_id"]
    rig.sandbox.remove(id)
    rig.advance("20m")
    assert (
        rig.status("shop")["resources"]["template"]["outputs"]["template_id"]
        == templates(rig)[0]["LaunchTemplateId"]
    )


def test_tags_change_in_place(rig):
    rig.apply(shop(tags={"team": "a", "old": "x"}))
    rig.apply(shop(tags={"team": "b"}))
    (template,) = templates(rig)
    tags = {tag["Key"]: tag["Value"] for tag in template["Tags"]}
    assert (tags["team"], "old" in tags, template["LatestVersionNumber"]) == ("b", False, 1)


def test_a_tag_query_group_of_the_right_name_is_refused_with_the_reason(rig, aws):
    query = json.dumps(
        {"ResourceTypeFilters": ["AWS::EC2::CapacityReservation"], "TagFilters": [{"Key": "a"}]}
    )
    name = cloud_name("shop", "web")
    aws("resource-groups").create_group(Name=name, ResourceQuery={"Type": "TAG_FILTERS_1_0", "Query": query})
    status = rig.apply(shop())
    assert status["state"] == "failed"
    assert "instances cannot be launched into it" in status["error"]["message"]
    assert written(rig) == ["CreateGroup"]


def test_a_strangers_template_of_the_same_name_is_left_alone(rig, aws):
    aws().create_launch_template(LaunchTemplateName=NAME, LaunchTemplateData={"KeyName": "theirs"})
    rig.advance("1m")
    assert rig.apply(shop())["error"]["code"] == "NotOurs"
    rig.destroy("shop", shop())
    assert written(rig) == ["CreateLaunchTemplate"]


def test_launch_data_that_aws_would_refuse_fails_the_plan_before_anything_is_bought(rig):
    status = rig.apply(shop(data={"Monitoring": {"Enable": True}}))
    assert 'Unknown parameter in Monitoring: "Enable"' in status["error"]["message"]
    assert rig.writes() == []


@pytest.mark.slow
def test_it_moves_to_another_region_with_its_capacity(rig):
    rig.apply(shop())
    assert rig.apply(shop(source(region="eu-west-1", zones=["eu-west-1a"])))["state"] == "ready"
    assert ":eu-west-1:" in json.dumps(default(rig))
    assert rig.held() == {("aws", "eu-west-1a", "m6i.large"): 2}


def test_destroy_deletes_the_template_first_even_after_the_hub_is_lost(rig):
    rig.apply(shop())
    rig.lose_hub()
    writes = len(rig.writes())
    elsewhere = shop(source(region="eu-west-1", zones=["eu-west-1a"]))
    assert rig.destroy("shop", elsewhere, adopt=True)["state"] == "released"
    assert written(rig, writes)[0] == "DeleteLaunchTemplate"
    assert rig.is_empty()


@pytest.mark.slow
@pytest.mark.parametrize("exists", [False, True], ids=["create", "change"])
@pytest.mark.sampled
def test_a_crash_at_any_write_makes_no_second_template_or_version(rig, exists):
    def prepare(rig):
        rig.sandbox.behave(aws_token_seconds=10)  # Forgotten by the time that the host is back.
        if exists:
            rig.apply(shop(count=0))

    def act(rig):
        rig.apply(shop(count=0, image=NEW_IMAGE), wait=False)

    crash_everywhere(rig, "shop", act, prepare, ("crash_after", "lost_reply"))


@pytest.mark.parametrize(
    ("manifest", "problem"),
    [
        (shop(image="debian"), "template.image: 'debian' is not an image"),
        (shop(data={"InstanceType": "m5.large"}), "data.InstanceType: cannot be set here"),
        (shop(data={"key_name": "a"}), "data.key_name: the keys are those of EC2's"),
        (shop(user_data="x" * 20_000), "user_data: AWS takes at most 16,384 bytes"),
        (shop(user_data="a", data={"UserData": "YQ=="}), "data.UserData: give this or 'user_data'"),
        (shop(region="eu-west-1"), "region: must be one of the regions of 'web': us-east-1"),
        (shop(source(), source(region="eu-west-1", zones=["eu-west-1a"])), "region: must be one of"),
        (
            shop({"cloud": "gcp", "project": "p", "size": "n2-standard-2", "zones": "us-east1-b"}),
            "no source on AWS",
        ),
    ],
)
def test_a_bad_template_is_refused_with_its_place(manifest, problem):
    with pytest.raises(BadInput, match=problem):
        load_manifest(json.dumps(manifest).encode())


LOCAL = source(region="us-west-2", zones=["us-west-2-lax-1a"])


def unusable(document):
    return [warning for warning in document["warnings"] if "cannot be used" in warning]


@pytest.mark.parametrize(
    ("sources", "keys", "reason"),
    [
        ([source(), source("m7i.large")], {}, "it launches m6i.large"),
        (
            [source(), source(region="us-west-2", zones=["us-west-2a"])],
            {"region": "us-east-1"},
            "in us-east-1",
        ),
        ([LOCAL], {}, "Local or Wavelength Zone"),
    ],
)
@pytest.mark.sampled
def test_the_plan_and_the_status_warn_of_a_reservation_that_launches_cannot_use(rig, sources, keys, reason):
    manifest = shop(*sources, **keys)
    manifest["resources"]["web"]["layout"] = "any"
    rig.sandbox.set_stock("aws", "us-east-1a", "m6i.large", 1)
    status = rig.apply(manifest)
    assert status["state"] == "ready"
    for document in (status, rig.plan(manifest)):
        (warning,) = unusable(document)
        assert reason in warning


def test_a_local_zone_is_warned_of_before_it_is_bought_and_does_not_decide_the_size(rig, aws):
    manifest = shop(LOCAL, source("m7i.large", region="us-west-2", zones=["us-west-2a"]))
    assert "us-west-2-lax-1a" in unusable(rig.plan(manifest))[0]
    assert rig.apply(manifest)["state"] == "ready"
    assert default(rig)["InstanceType"] == "m7i.large"


def test_an_image_of_another_platform_is_warned_of(rig):
    manifest = shop(source(platform="Red Hat Enterprise Linux"))
    for document in (rig.apply(manifest), rig.plan(manifest)):
        (warning,) = unusable(document)
        assert "its image is Linux/UNIX, and the reservation is for Red Hat Enterprise Linux" in warning

    rig.sandbox.behave(aws_image_platform="Red Hat Enterprise Linux")
    assert unusable(rig.plan(manifest)) == []


def test_a_role_that_cannot_read_images_still_keeps_the_template(rig):
    rig.sandbox.inject("denied", operation="DescribeImages", times=None)
    status = rig.apply(shop())
    assert (status["state"], status["warnings"], default(rig)["ImageId"]) == ("ready", [], IMAGE)
