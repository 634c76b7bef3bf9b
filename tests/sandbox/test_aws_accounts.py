"""Several AWS accounts in one sandbox."""

import lzma
from pathlib import Path

import boto3
import pytest
import requests
from botocore.config import Config

from capkeeper.sandbox import Sandbox
from tests.sandbox.test_aws_reservations import POOL, SIZE, ZONE, active, create, describe, resize, tagged
from tests.support.aws import refusal

HOME, OTHER = "123456789012", "210987654321"
ROLE = {"RoleArn": f"arn:aws:iam::{OTHER}:role/team/buyer", "RoleSessionName": "test"}
LAUNCH = {"ImageId": "ami-0123456789abcdef0", "InstanceType": SIZE}
ONE = {"MinCount": 1, "MaxCount": 1, "Placement": {"AvailabilityZone": ZONE}}


@pytest.fixture(scope="module")
def signed_with(sandbox_server):
    """Return a function that makes a client from what STS answered."""
    session = boto3.Session(aws_access_key_id="dummy", aws_secret_access_key="dummy")
    config = Config(retries={"total_max_attempts": 1})

    def client(assumed, service):
        keys = assumed["Credentials"]
        return session.client(
            service,
            "us-east-1",
            endpoint_url=sandbox_server.url,
            config=config,
            aws_access_key_id=keys["AccessKeyId"],
            aws_secret_access_key=keys["SecretAccessKey"],
            aws_session_token=keys["SessionToken"],
        )

    return client


@pytest.fixture
def other(aws, signed_with):
    """Return a function that makes a client in the other account."""
    assumed = aws("sts").assume_role(**ROLE)
    return lambda service: signed_with(assumed, service)


def reservations(ec2):
    return ec2.describe_capacity_reservations()["CapacityReservations"]


def accounts(sandbox):
    return [each["account"] for each in sandbox.state()["reservations"]]


def test_the_switch_moves_plain_credentials_but_not_an_assumed_role(aws, other, sandbox):
    sts, role = aws("sts", "eu-west-1"), other("sts")
    assert sts.get_caller_identity()["Account"] == HOME
    sandbox.behave(aws_account="000000000007")
    assert sts.get_caller_identity()["Arn"] == "arn:aws:iam::000000000007:user/sandbox"
    assert create(aws("ec2"))["OwnerId"] == "000000000007"
    who = role.get_caller_identity()
    assert (who["Account"], who["Arn"]) == (OTHER, f"arn:aws:sts::{OTHER}:assumed-role/buyer/test")
    with pytest.raises(ValueError, match="aws_account"):
        sandbox.behave(aws_account="7")


def test_a_federated_role_is_in_its_account_and_assumes_another_for_an_hour(aws, signed_with, sandbox_server):
    url = f"{sandbox_server.url}/msi/token?api-version=2019-08-01&resource=api://capkeeper"
    token = requests.get(url, headers={"X-IDENTITY-HEADER": "dummy"}).json()["access_token"]
    sts = signed_with(aws("sts").assume_role_with_web_identity(**ROLE, WebIdentityToken=token), "sts")
    assert sts.get_caller_identity()["Account"] == OTHER

    third = ROLE | {"RoleArn": "arn:aws:iam::333333333333:role/buyer", "ExternalId": "capkeeper"}
    assert signed_with(sts.assume_role(**third), "sts").get_caller_identity()["Account"] == "333333333333"
    assert refusal(sts.assume_role, **third, DurationSeconds=3601) == "ValidationError"
    aws("sts").assume_role(**third, DurationSeconds=3601)


def test_asking_who_calls_needs_credentials_but_no_permission(aws, sandbox):
    sts = aws("sts")
    sandbox.inject("denied", cloud="aws")
    assert sts.get_caller_identity()["Account"] == HOME
    assert refusal(sts.assume_role, **ROLE) == "AccessDenied"
    sandbox.inject("denied", cloud="aws", code="ExpiredToken")
    assert refusal(sts.get_caller_identity) == "ExpiredToken"
    assert refusal(aws("sts", "nowhere").get_caller_identity) == "InvalidClientTokenId"


def test_a_reservation_and_its_token_belong_to_one_account(aws, other, sandbox, clock, billed):
    mine, theirs = aws("ec2"), other("ec2")
    own, id = active(mine, clock, 1, ClientToken="t"), active(theirs, clock, 2, ClientToken="t")
    assert create(theirs, 2, ClientToken="t")["CapacityReservationId"] == id
    assert [each["CapacityReservationId"] for each in reservations(mine)] == [own]
    [shown] = reservations(theirs)
    assert shown["OwnerId"] == OTHER
    assert shown["CapacityReservationArn"] == f"arn:aws:ec2:us-east-1:{OTHER}:capacity-reservation/{id}"
    assert {
        refusal(describe, mine, id),
        refusal(resize, mine, id, 3),
        refusal(mine.cancel_capacity_reservation, CapacityReservationId=id),
        refusal(mine.create_tags, Resources=[id], Tags=[{"Key": "a", "Value": "b"}]),
    } == {"InvalidCapacityReservationId.NotFound"}
    assert (accounts(sandbox), billed()) == ([HOME, OTHER], [1, 2])


def test_the_levers_reach_any_account(other, sandbox, clock):
    ec2 = other("ec2")
    id = active(ec2, clock, 3)
    sandbox.set_usage(id, 1)
    sandbox.shrink(id, 2)
    clock.skip()
    shown = describe(ec2, id)
    assert (shown["TotalInstanceCount"], shown["AvailableInstanceCount"]) == (2, 1)
    sandbox.remove(shown["CapacityReservationArn"])
    clock.skip()
    assert describe(ec2, id)["State"] == "cancelled"


def test_accounts_share_stock_but_not_quota(aws, other, sandbox):
    mine, theirs = aws("ec2"), other("ec2")
    sandbox.set_stock("aws", ZONE, SIZE, 3)
    sandbox.set_quota("aws", "us-east-1", SIZE, 4)
    create(mine, 2)
    assert refusal(create, mine, 1) == "InstanceLimitExceeded"
    assert refusal(create, theirs, 2) == "InsufficientInstanceCapacity"
    create(theirs, 1)
    quota = other("service-quotas").get_service_quota(ServiceCode="ec2", QuotaCode="L-1216C47A")["Quota"]
    assert (quota["Value"], quota["QuotaArn"].split(":")[4]) == (4, OTHER)


def test_a_group_holds_only_its_accounts_reservations(aws, other, clock):
    mine, theirs = aws("resource-groups"), other("resource-groups")
    own, foreign = (
        create(ec2, TagSpecifications=tagged(team="a"))["CapacityReservationArn"]
        for ec2 in (aws("ec2"), other("ec2"))
    )
    pool = theirs.create_group(Name="pool", Configuration=POOL)["Group"]["GroupArn"]
    assert pool == f"arn:aws:resource-groups:us-east-1:{OTHER}:group/pool"
    assert mine.list_groups()["Groups"] == []
    assert {
        refusal(mine.get_group, Group="pool"),
        refusal(mine.delete_group, Group=pool),
        refusal(mine.get_tags, Arn=pool),
    } == {"NotFoundException"}
    mine.create_group(Name="pool", Configuration=POOL)

    query = {"Type": "TAG_FILTERS_1_0", "Query": '{"TagFilters": [{"Key": "team"}]}'}
    theirs.create_group(Name="tagged", ResourceQuery=query)
    clock.skip()
    failed = theirs.group_resources(Group="pool", ResourceArns=[own, foreign])["Failed"]
    assert [each["ResourceArn"] for each in failed] == [own]
    clock.skip()
    for groups, name, members in (
        (theirs, "pool", [foreign]),
        (theirs, "tagged", [foreign]),
        (mine, "pool", []),
    ):
        listed = groups.list_group_resources(Group=name)["ResourceIdentifiers"]
        assert [each["ResourceArn"] for each in listed] == members


def test_a_launch_template_belongs_to_one_account(aws, other, clock):
    mine, web = aws("ec2"), {"LaunchTemplateName": "web", "LaunchTemplateData": LAUNCH}
    made = other("ec2").create_launch_template(**web)["LaunchTemplate"]
    clock.skip()
    assert made["CreatedBy"].split(":")[4] == OTHER
    assert mine.describe_launch_templates()["LaunchTemplates"] == []
    id = made["LaunchTemplateId"]
    assert refusal(mine.delete_launch_template, LaunchTemplateId=id) == "InvalidLaunchTemplateId.NotFound"
    assert mine.create_launch_template(**web)["LaunchTemplate"]["LaunchTemplateId"] != id


def test_an_instance_uses_only_its_accounts_reservations(aws, other, clock):
    mine, theirs = aws("ec2"), other("ec2")
    id = active(theirs, clock, InstanceMatchCriteria="open")
    pool = other("resource-groups").create_group(Name="pool", Configuration=POOL)["Group"]["GroupArn"]
    into_pool = {"CapacityReservationTarget": {"CapacityReservationResourceGroupArn": pool}}
    code = refusal(mine.run_instances, **LAUNCH, **ONE, CapacityReservationSpecification=into_pool)
    assert code == "InvalidParameterValue"

    own, foreign = (ec2.run_instances(**LAUNCH, **ONE) for ec2 in (mine, theirs))
    [outside], [inside] = own["Instances"], foreign["Instances"]
    assert (outside.get("CapacityReservationId"), inside["CapacityReservationId"]) == (None, id)
    assert [each["OwnerId"] for each in theirs.describe_instances()["Reservations"]] == [OTHER]
    assert (
        refusal(mine.terminate_instances, InstanceIds=[inside["InstanceId"]]) == "InvalidInstanceID.NotFound"
    )


def test_each_account_has_its_own_rate_limit(aws, other):
    for _ in range(5):
        aws("ec2").run_instances(**LAUNCH, **ONE)
    assert refusal(aws("ec2").run_instances, **LAUNCH, **ONE) == "RequestLimitExceeded"
    assert other("ec2").run_instances(**LAUNCH, **ONE)["OwnerId"] == OTHER


def test_a_reopened_store_keeps_the_accounts(aws, other, sandbox_server, clock, tmp_path):
    theirs = other("ec2")
    sandbox_server.sandbox = Sandbox(clock, store=tmp_path / "clouds.db")
    id = active(theirs, clock)
    sandbox_server.sandbox = Sandbox(clock, store=tmp_path / "clouds.db")
    assert (describe(theirs, id)["OwnerId"], reservations(aws("ec2"))) == (OTHER, [])


def test_a_store_that_names_no_accounts_has_everything_in_the_default_one(
    aws, sandbox_server, clock, tmp_path
):
    recording = Path(__file__).parents[1] / "upgrades" / "a17c35f" / "at_rest.clouds.xz"
    (tmp_path / "clouds.db").write_bytes(lzma.decompress(recording.read_bytes()))
    sandbox = sandbox_server.sandbox = Sandbox(clock, store=tmp_path / "clouds.db")
    ec2, groups = aws("ec2"), aws("resource-groups")

    def counts():
        templates = ec2.describe_launch_templates()["LaunchTemplates"]
        return len(reservations(ec2)), len(groups.list_groups()["Groups"]), len(templates)

    held = sandbox.state()["reservations"]
    assert {each["account"] for each in held if each["cloud"] == "aws"} == {HOME}
    assert all(each["id"].split("/")[2] == each["account"] for each in held if each["cloud"] == "azure")
    assert counts() == (6, 3, 2)
    used_token = "1d131de8-fc09-54f6-891d-b2f230cc2097"
    assert refusal(create, ec2, ClientToken=used_token) == "IdempotentParameterMismatch"
    sandbox.behave(aws_account=OTHER)
    assert counts() == (0, 0, 0)
