"""Answers that AWS can give, and that are easy to misread."""

import json

import pytest
from botocore.exceptions import LoginRefreshRequired, MissingDependencyException
from botocore.model import ShapeResolver, StructureShape
from botocore.utils import parse_timestamp

from activities.aws import credentials
from activities.aws.errors import translate
from capkeeper.core.model.attrs import AwsReservation
from tests.activities.steps import carry_out, observed
from tests.support.stacks import CREATE, calls, capacity, per_zone, set_stock, source, stack


def shop(count=1, **keys):
    return stack(capacity(count, source("aws", zones=1)), **keys)


@pytest.mark.slow
def test_a_reservation_in_an_undocumented_state_is_neither_bought_again_nor_left_behind(rig):
    rig.apply(shop())
    rig.sandbox.behave(aws_active_state="unavailable")
    rig.advance("20m")
    assert len(calls(rig, CREATE["aws"])) == 1
    assert rig.destroy("shop")["state"] == "released"
    assert rig.is_empty()


def test_a_new_end_that_is_only_requested_is_waited_for_and_not_asked_again(rig):
    rig.new_sandbox(operation_seconds=0, lag_seconds=10).behave(aws_modify_answers="adjustment")
    rig.apply(shop(ttl="1h"))
    rig.advance("6m")
    assert rig.renew("shop", "3h")["state"] == "ready"
    assert len(calls(rig, "ModifyCapacityReservation")) == 1


def test_a_policy_that_cannot_see_the_tags_of_a_new_reservation_yet_is_no_denial(rig):
    rig.new_sandbox(operation_seconds=0, lag_seconds=20).behave(aws_create_answers="active")
    rig.apply(shop(), wait=False)
    rig.advance("1s")
    rig.sandbox.inject("denied", operation="CancelCapacityReservation")
    assert per_zone(rig, "aws") == [1, 0, 0]
    assert rig.destroy("shop")["state"] == "released"
    assert rig.held() == {}


def test_a_change_that_is_rejected_later_does_not_wait_out_its_deadline(rig):
    set_stock(rig, "aws", 1)
    rig.apply(shop())
    rig.sandbox.behave(aws_modify_answers="later")
    rig.apply(stack(capacity(2, source("aws", zones=2), layout="any")), wait=False)
    rig.advance("8m")
    assert (rig.status("shop")["state"], per_zone(rig, "aws")) == ("ready", [1, 1, 0])


@pytest.mark.parametrize("answers", ["done", "adjustment"])
def test_the_match_of_a_reservation_changes_in_place_while_it_is_unused(rig, answers):
    def set_match(before, match):
        outcome = carry_out(rig, "set_match", before, before.with_attrs(AwsReservation(match=match)))
        rig.advance("5s")
        return outcome.state, observed("aws.reservation", "us-east-1").attrs.match

    rig.new_sandbox(operation_seconds=0, lag_seconds=2).behave(aws_modify_answers=answers)
    rig.apply(shop())
    rig.advance("5s")
    targeted = observed("aws.reservation", "us-east-1")
    assert set_match(targeted, "open") == ("done", "open")
    rig.sandbox.set_usage(targeted.id, 1)
    assert set_match(targeted, "open") == ("done", "open")
    assert set_match(targeted.with_attrs(AwsReservation(match="open")), "targeted") == ("failed", "open")
    assert [each["id"] for each in rig.reservations()] == [targeted.id]


@pytest.mark.slow
def test_an_opt_in_region_is_bought_in_and_found_again(rig):
    manifest = stack(capacity(1, source("aws", ["ap-east-1a"], region="ap-east-1")))
    assert rig.apply(manifest)["resources"]["web"]["held"] == 1
    rig.lose_hub()
    assert rig.destroy("shop", shop(), adopt=True)["state"] == "released"
    assert rig.is_empty()


@pytest.mark.parametrize("zone", ["us-east-1-bos-1a", "us-east-1-wl1-bos-wlz-1"])
def test_a_local_or_wavelength_zone_can_be_planned_unless_it_lacks_the_size(rig, zone):
    manifest = stack(capacity(1, source("aws", [zone])))
    assert rig.plan(manifest)["errors"] == {}
    rig.sandbox.set_stock("aws", zone, "m6i.large", 0, offered=False)
    assert rig.plan(manifest)["errors"]["web"]["code"] == "SizeNotOffered"


@pytest.mark.parametrize("exception", [LoginRefreshRequired(), MissingDependencyException(msg="awscrt")])
def test_a_login_that_cannot_be_used_is_a_denial_that_says_why(exception):
    error = translate(exception).error
    assert (error.kind, error.code) == ("denied", "NoCredentials")
    assert str(exception) in error.message


def test_the_first_plan_that_names_an_image_warns_once_if_it_is_of_another_platform(rig):
    def manifest(image, **keys):
        template = {"type": "aws.launch_template", "capacity": "web", "image": image, **keys}
        return shop(resources={"template": template})

    first, second = "ami-0123456789abcdef0", "ami-0123456789abcdef1"
    assert rig.plan(manifest(first))["warnings"] == []
    rig.sandbox.behave(aws_image_platform="Windows")
    [warning] = rig.plan(manifest(first))["warnings"]
    assert warning.startswith("template: its image is Windows") and warning.endswith("for Linux/UNIX")

    assert rig.apply(manifest(first))["state"] == "ready"
    assert rig.plan(manifest(second))["warnings"] == [warning]
    assert len(rig.plan(manifest(first, user_data="changed"))["warnings"]) == 1

    rig.sandbox.inject("denied", operation="DescribeImages", times=None)
    assert rig.plan(manifest(second))["warnings"] == []


@pytest.mark.parametrize(
    "written",
    ["2027-03-01T08:30:00Z", "2027-03-01T08:30:00.250Z", "2027-03-01T09:30:00+01:00", 1803889800.25],
)
def test_a_time_is_read_as_the_sdk_would_read_it(written):
    factory = credentials.session()._session.get_component("response_parser_factory")
    shape = StructureShape(
        "Reply",
        {"type": "structure", "members": {"At": {"shape": "At"}}},
        ShapeResolver({"At": {"type": "timestamp"}}),
    )
    answer = {"status_code": 200, "headers": {}, "body": json.dumps({"At": written}).encode()}
    assert factory.create_parser("json").parse(answer, shape)["At"] == parse_timestamp(written)
