"""Capacity Blocks in the sandbox, through boto3."""

from datetime import UTC, datetime, timedelta

import pytest
import requests

from capkeeper.sandbox import Sandbox
from capkeeper.sandbox.world import World
from tests.support.aws import refusal

ZONE, SIZE = "us-east-1a", "p5.48xlarge"
START, DAY = datetime(2027, 1, 10, 11, 30, tzinfo=UTC), timedelta(days=1)
SUPPLY = {"cloud": "aws", "zone": ZONE, "size": SIZE, "available": 2, "hourly": 10}
EXPIRED = "InvalidCapacityBlockOfferingIdExpired"


@pytest.fixture
def ec2(aws, sandbox):
    sandbox.set_blocks(**SUPPLY)
    return aws("ec2")


def search(ec2, **more):
    asked = {"InstanceType": SIZE, "InstanceCount": 2, "CapacityDurationHours": 24, "StartDateRange": START}
    return ec2.describe_capacity_block_offerings(**asked | more)["CapacityBlockOfferings"]


def offering(ec2):
    return next(each for each in search(ec2) if each["AvailabilityZone"] == ZONE)


def buy(ec2, offered):
    return ec2.purchase_capacity_block(
        CapacityBlockOfferingId=offered["CapacityBlockOfferingId"],
        InstancePlatform="Linux/UNIX",
        TagSpecifications=[{"ResourceType": "capacity-reservation", "Tags": [{"Key": "k", "Value": "v"}]}],
    )["CapacityReservation"]["CapacityReservationId"]


def shown(ec2, clock, seconds=10):
    clock.skip(seconds)
    tagged = [{"Name": "tag:k", "Values": ["v"]}]
    [block] = ec2.describe_capacity_reservations(Filters=tagged)["CapacityReservations"]
    return block


def test_a_block_lives_from_payment_to_its_end_without_on_demand_stock(ec2, sandbox, clock, billed):
    sandbox.set_stock("aws", ZONE, SIZE, 0)
    id = buy(ec2, offering(ec2))
    assert shown(ec2, clock)["State"] == "payment-pending"
    block = shown(ec2, clock, 300)
    assert (block["State"], block["ReservationType"]) == ("scheduled", "capacity-block")
    assert (block["StartDate"], block["TotalInstanceCount"], billed()) == (START, 0, [0])
    for change in (ec2.cancel_capacity_reservation, ec2.modify_capacity_reservation):
        assert refusal(change, CapacityReservationId=id) == "UnsupportedOperation"

    data = {
        "ImageId": "ami-0123456789abcdef0",
        "InstanceType": SIZE,
        "CapacityReservationSpecification": {"CapacityReservationTarget": {"CapacityReservationId": id}},
    }
    market = {"InstanceMarketOptions": {"MarketType": "capacity-block"}}
    ec2.create_launch_template(LaunchTemplateName="node", LaunchTemplateData=data | market)
    launch = {"LaunchTemplate": {"LaunchTemplateName": "node"}, "MinCount": 2, "MaxCount": 2}
    assert refusal(ec2.run_instances, **launch) == "InvalidCapacityReservationState.PendingActivation"
    clock.now = START
    assert refusal(ec2.run_instances, MinCount=1, MaxCount=1, **data) == "InvalidParameterValue"
    ec2.run_instances(**launch)
    assert refusal(ec2.run_instances, **launch) == "ReservationCapacityExceeded"
    assert shown(ec2, clock)["AvailableInstanceCount"] == 0

    clock.now = START + DAY - timedelta(minutes=30)
    assert shown(ec2, clock)["AvailableInstanceCount"] == 2
    assert shown(ec2, clock, 1800)["State"] == "expired"
    assert [(row["time"], row["count"]) for row in sandbox.ledger()] == [
        ("2027-01-10T11:30:00Z", 2),
        ("2027-01-11T11:30:00Z", 0),
    ]


def test_one_offering_bought_twice_is_charged_twice_and_others_lose_it(ec2, sandbox, sandbox_server):
    first, second = offering(ec2), offering(ec2)
    ids = [buy(ec2, first), buy(ec2, first)]
    dates = {"starts": "2027-01-10T11:30:00Z", "ends": "2027-01-11T11:30:00Z"}
    assert requests.get(f"{sandbox_server.url}/_sandbox/blocks").json() == [
        {"cloud": "aws", "id": id, "zone": ZONE, "size": SIZE, "count": 2, "fee": 480} | dates for id in ids
    ]
    assert refusal(buy, ec2, second) == EXPIRED
    assert offering(ec2)["StartDate"] == START + DAY
    sandbox.behave(aws_second_purchase="refused")
    assert refusal(buy, ec2, first) == EXPIRED


def test_an_offering_is_one_accounts_and_expires_with_its_price(ec2, sandbox, sandbox_server):
    old = offering(ec2)
    requests.put(f"{sandbox_server.url}/_sandbox/blocks", json=[SUPPLY | {"hourly": 11}]).raise_for_status()
    assert refusal(buy, ec2, old) == EXPIRED
    new = offering(ec2)
    assert (old["UpfrontFee"], new["UpfrontFee"]) == ("480.00", "528.00")
    sandbox.behave(aws_account="210987654321")
    assert refusal(buy, ec2, new) == "InvalidCapacityBlockOfferingIdNotFound"


@pytest.mark.parametrize(("fault", "seconds"), [("fail_operation", 300), ("hang_operation", 12 * 3600)])
def test_an_unpaid_block_costs_nothing(ec2, sandbox, clock, fault, seconds):
    sandbox.inject(fault, operation="PurchaseCapacityBlock", zone=ZONE)
    buy(ec2, offering(ec2))
    assert shown(ec2, clock, seconds - 5)["State"] == "payment-pending"
    assert shown(ec2, clock)["State"] == "payment-failed"
    assert ([each["fee"] for each in sandbox.blocks()], offering(ec2)["StartDate"]) == ([0], START)


@pytest.mark.parametrize(
    "asked",
    [
        {"CapacityDurationHours": 25},
        {"CapacityDurationHours": 15 * 24},
        {"CapacityDurationHours": 189 * 24},
        {"InstanceCount": 65},
        {"InstanceType": "m6i.large"},
        {"StartDateRange": START + 51 * DAY},
    ],
)
def test_a_search_for_what_is_not_sold_is_refused(ec2, asked):
    assert refusal(search, ec2, **asked) == "InvalidParameterValue"


def test_blocks_have_their_own_quota(ec2, sandbox):
    sandbox.set_quota("aws", None, "L-DA6814F2", 0)
    assert refusal(search, ec2) == "CapacityBlockDescribeLimitExceeded"


def test_every_zone_is_on_offer_and_a_block_from_today_is_short_or_long(aws, clock):
    assert len({each["AvailabilityZone"] for each in search(aws("ec2"))}) == 6
    today = search(aws("ec2", "us-east-2"), StartDateRange=clock.now)
    assert {(each["StartDate"] - clock.now, each["CapacityBlockDurationHours"]) for each in today} == {
        (timedelta(minutes=30), 23),
        (timedelta(minutes=30), 47),
    }


def test_an_extension_moves_the_end_once_it_is_paid_and_survives_a_restart(
    aws, sandbox_server, clock, billed, tmp_path
):
    world = World.model_validate({"changes": [{"after": "1s", "blocks": SUPPLY}]})

    def restart():
        sandbox_server.sandbox = Sandbox(clock, world, store=tmp_path / "store")

    restart()
    clock.skip()
    ec2 = aws("ec2")
    block = {"CapacityReservationId": buy(ec2, offering(ec2))}
    clock.skip(300)
    found = ec2.describe_capacity_block_extension_offerings(**block, CapacityBlockExtensionDurationHours=48)
    [extension] = found["CapacityBlockExtensionOfferings"]
    order = block | {"CapacityBlockExtensionOfferingId": extension["CapacityBlockExtensionOfferingId"]}
    restart()
    ec2.purchase_capacity_block_extension(**order)
    assert refusal(ec2.purchase_capacity_block_extension, **order) == "IncorrectCapacityReservationState"
    restart()
    assert shown(ec2, clock)["EndDate"] == START + DAY
    assert shown(ec2, clock, 300)["EndDate"] == START + 3 * DAY
    [past] = ec2.describe_capacity_block_extension_history()["CapacityBlockExtensions"]
    assert past["CapacityBlockExtensionStatus"] == "payment-succeeded"
    assert [each["fee"] for each in sandbox_server.sandbox.blocks()] == [480, 960]
    clock.now = START + 2 * DAY
    assert billed() == [2]
    clock.now = START + 3 * DAY
    assert billed() == []


def test_an_account_holds_at_most_256_instances_in_blocks(aws):
    ec2 = aws("ec2")
    *four, fifth = search(ec2, InstanceCount=64)[:5]
    for each in four:
        buy(ec2, each)
    assert refusal(buy, ec2, fifth) == "InstanceLimitExceeded"
