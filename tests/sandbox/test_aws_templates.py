import json

import pytest
from botocore.exceptions import ClientError

from capkeeper.sandbox import Sandbox
from capkeeper.sandbox.aws.groups import POOL_CONFIGURATION
from tests.support.aws import refusal

SIZE, IMAGE = "m6i.large", "ami-0123456789abcdef0"
NAMED = {"LaunchTemplateName": "web"}


@pytest.fixture
def ec2(aws):
    return aws("ec2")


@pytest.fixture
def reserve(ec2, clock):
    def reserve(count, zone="us-east-1a", match="targeted"):
        made = ec2.create_capacity_reservation(
            InstanceType=SIZE,
            InstancePlatform="Linux/UNIX",
            AvailabilityZone=zone,
            InstanceCount=count,
            InstanceMatchCriteria=match,
        )
        clock.skip()
        return made["CapacityReservation"]

    return reserve


@pytest.fixture
def pool(aws, clock):
    def pool(*reservations):
        groups = aws("resource-groups")
        arn = groups.create_group(Name="pool", Configuration=POOL_CONFIGURATION)["Group"]["GroupArn"]
        groups.group_resources(Group=arn, ResourceArns=[r["CapacityReservationArn"] for r in reservations])
        clock.skip()
        return arn

    return pool


def create(ec2, data=None, **more):
    data = {"ImageId": IMAGE, "InstanceType": SIZE} | (data or {})
    return ec2.create_launch_template(**NAMED, LaunchTemplateData=data, **more)["LaunchTemplate"]


def into(arn, **more):
    target = {"CapacityReservationTarget": {"CapacityReservationResourceGroupArn": arn}}
    return {"CapacityReservationSpecification": target | more}


def launch(ec2, count=1, **more):
    return ec2.run_instances(LaunchTemplate=NAMED, MinCount=count, MaxCount=count, **more)["Instances"]


def versions(ec2, **more):
    return ec2.describe_launch_template_versions(**NAMED, **more)["LaunchTemplateVersions"]


def used(sandbox):
    return [reservation["used"] for reservation in sandbox.state()["reservations"]]


def test_launch_data_comes_back_as_it_was_sent(ec2, clock):
    data = {
        "ImageId": IMAGE,
        "InstanceType": SIZE,
        "SecurityGroupIds": ["sg-1", "sg-2"],
        "BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 80, "Encrypted": True}}],
        "NetworkInterfaces": [{"DeviceIndex": 0, "Groups": ["sg-3"]}],
        "TagSpecifications": [{"ResourceType": "instance", "Tags": [{"Key": "a<b", "Value": "7"}]}],
    }
    create(ec2, data)
    clock.skip()
    assert versions(ec2)[0]["LaunchTemplateData"] == data


def test_a_new_version_holds_only_what_is_sent_and_is_not_the_default(ec2, clock):
    create(ec2)
    ec2.create_launch_template_version(**NAMED, LaunchTemplateData={"KeyName": "a"})
    ec2.create_launch_template_version(**NAMED, LaunchTemplateData={"KeyName": "b"}, SourceVersion="1")
    clock.skip()
    assert [
        (v["VersionNumber"], v["DefaultVersion"], sorted(v["LaunchTemplateData"])) for v in versions(ec2)
    ] == [
        (3, False, ["ImageId", "InstanceType", "KeyName"]),
        (2, False, ["KeyName"]),
        (1, True, ["ImageId", "InstanceType"]),
    ]
    ec2.modify_launch_template(**NAMED, DefaultVersion="2")
    clock.skip()
    assert [v["VersionNumber"] for v in versions(ec2, Versions=["$Default", "$Latest"])] == [3, 2]


def test_reads_lag_behind_every_write(ec2, clock):
    create(ec2)
    assert refusal(versions, ec2) == "InvalidLaunchTemplateName.NotFoundException"
    clock.skip()
    ec2.create_launch_template_version(**NAMED, LaunchTemplateData={"KeyName": "a"})
    ec2.delete_launch_template(**NAMED)
    assert len(versions(ec2)) == 1
    clock.skip()
    assert ec2.describe_launch_templates()["LaunchTemplates"] == []


def test_a_token_makes_a_repeat_harmless_and_a_name_is_taken_once(ec2):
    assert create(ec2, ClientToken="t") == create(ec2, ClientToken="t")
    assert refusal(create, ec2, {"KeyName": "a"}, ClientToken="t") == "IdempotentParameterMismatch"
    assert refusal(create, ec2) == "InvalidLaunchTemplateName.AlreadyExistsException"
    again = {**NAMED, "LaunchTemplateData": {"KeyName": "a"}, "ClientToken": "v"}
    made = [ec2.create_launch_template_version(**again)["LaunchTemplateVersion"] for _ in range(2)]
    assert [each["VersionNumber"] for each in made] == [2, 2]


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (into("arn", CapacityReservationPreference="open"), "InvalidParameterCombination"),
        ({"UserData": "#!/bin/sh"}, "InvalidUserData.Malformed"),
        ({"UserData": "AAAA" * 6000}, "InvalidUserData.Malformed"),
    ],
)
def test_bad_launch_data_is_refused(ec2, sandbox, data, code):
    assert refusal(create, ec2, data) == code
    assert sandbox.state()["others"] == []


def test_a_template_is_named_once_and_a_version_must_exist(ec2):
    id = create(ec2)["LaunchTemplateId"]
    assert refusal(ec2.delete_launch_template, LaunchTemplateId=id, **NAMED) == "InvalidParameterCombination"
    missing = refusal(ec2.modify_launch_template, **NAMED, DefaultVersion="2")
    assert missing == "InvalidLaunchTemplateId.VersionNotFound"


def test_a_launch_fills_the_pool_then_runs_on_demand_without_a_word(ec2, sandbox, reserve, pool):
    member, _ = reserve(2, "us-east-1b"), reserve(2, "us-east-1b")
    create(ec2, into(pool(member)))
    instances = launch(ec2, 3)
    assert [i.get("CapacityReservationId") for i in instances] == [
        *[member["CapacityReservationId"]] * 2,
        None,
    ]
    assert used(sandbox) == [2, 0]

    ec2.terminate_instances(InstanceIds=[instances[0]["InstanceId"]])
    assert used(sandbox) == [1, 0]
    running = ec2.describe_instances(Filters=[{"Name": "instance-state-name", "Values": ["running"]}])
    assert len(running["Reservations"][0]["Instances"]) == 2


def test_reservations_only_fails_instead_of_falling_back(ec2, sandbox, reserve, pool):
    create(ec2, into(pool(reserve(1)), CapacityReservationPreference="capacity-reservations-only"))
    assert refusal(launch, ec2, 2) == "ReservationCapacityExceeded"
    assert used(sandbox) == [0]


def test_a_launch_of_another_size_or_zone_misses_the_pool(ec2, sandbox, reserve, pool):
    create(ec2, into(pool(reserve(2))))
    launch(ec2, InstanceType="m6i.xlarge")
    launch(ec2, Placement={"AvailabilityZone": "us-east-1c"})
    assert used(sandbox) == [0]


def test_a_launch_with_no_target_takes_open_reservations_only(ec2, sandbox, reserve):
    reserve(1), reserve(2, match="open")
    create(ec2)
    launch(ec2, CapacityReservationSpecification={"CapacityReservationPreference": "none"})
    launch(ec2)
    assert used(sandbox) == [0, 1]


def test_a_tag_query_group_is_accepted_in_a_template_and_fails_at_launch(ec2, aws):
    query = json.dumps(
        {"ResourceTypeFilters": ["AWS::EC2::CapacityReservation"], "TagFilters": [{"Key": "a"}]}
    )
    group = aws("resource-groups").create_group(
        Name="q", ResourceQuery={"Type": "TAG_FILTERS_1_0", "Query": query}
    )
    create(ec2, into(group["Group"]["GroupArn"]))
    with pytest.raises(ClientError, match=r"InvalidParameterValue.*resource group arn .* does not exist"):
        launch(ec2)


def test_on_demand_launches_take_stock(ec2, sandbox):
    sandbox.set_stock("aws", "us-east-1a", SIZE, 2)
    create(ec2)
    assert len(ec2.run_instances(LaunchTemplate=NAMED, MinCount=1, MaxCount=5)["Instances"]) == 2
    assert refusal(launch, ec2) == "InsufficientInstanceCapacity"


def test_templates_and_instances_outlive_the_process(ec2, sandbox_server, clock, tmp_path):
    sandbox_server.sandbox = Sandbox(clock, store=tmp_path / "clouds.db")
    create(ec2)
    launch(ec2)
    before = sandbox_server.sandbox.state()
    sandbox_server.sandbox = Sandbox(clock, store=tmp_path / "clouds.db")
    clock.skip()
    assert sandbox_server.sandbox.state() == before
    assert len(before["others"]) == 2
    assert len(versions(ec2)) == 1


def test_templates_are_described_as_in_recorded_traffic(recording, ec2, clock):
    listed, described, missing = (call["response"] for call in recording("aws-ec2-launch-templates")["calls"])
    first, *later = reversed(described["LaunchTemplateVersions"])
    named = {"LaunchTemplateName": first["LaunchTemplateName"]}
    ec2.create_launch_template(**named, LaunchTemplateData=first["LaunchTemplateData"])
    for version in later:
        ec2.create_launch_template_version(**named, LaunchTemplateData=version["LaunchTemplateData"])
    ec2.modify_launch_template(**named, DefaultVersion="3")
    clock.skip()

    ours = ec2.describe_launch_templates()["LaunchTemplates"]
    ours += ec2.describe_launch_template_versions(**named)["LaunchTemplateVersions"]
    for mine, theirs in zip(
        ours, [listed["LaunchTemplates"][0], *described["LaunchTemplateVersions"]], strict=True
    ):
        differing = {key for key in {*mine, *theirs} if mine[key] != theirs[key]}
        assert differing == {"LaunchTemplateId", "CreateTime", "CreatedBy"}
    with pytest.raises(ClientError) as caught:
        ec2.describe_launch_template_versions(LaunchTemplateId="lt-0a49586208137d8de")
    assert caught.value.response["Error"] == missing["Error"]
