"""Operations that outlast a run, so that the next one sees machines which are only on their way."""

import pytest

from tests.support.stacks import CREATE, OTHER_SIZE, capacity, per_zone, set_stock, source, stack


@pytest.mark.slow
def test_machines_on_their_way_do_not_meet_min(rig):
    rig.new_sandbox(operation_seconds=100, lag_seconds=0)
    set_stock(rig, "gcp", 1, 0)
    assert rig.apply(stack(capacity(2, source("gcp", zones=2))))["state"] == "failed"
    assert rig.is_empty()


def swap(rig, cloud, before):
    rig.apply(stack(capacity(1, source(cloud, zones=1))))
    before()
    return rig.apply(stack(capacity(1, source(cloud, zones=1, size=OTHER_SIZE[cloud]))))


@pytest.mark.slow
def test_a_swap_keeps_the_old_size_when_the_new_is_refused_late(rig):
    rig.new_sandbox(operation_seconds=100, lag_seconds=0)
    status = swap(rig, "gcp", lambda: set_stock(rig, "gcp", 0, size=OTHER_SIZE["gcp"]))
    assert (status["state"], per_zone(rig, "gcp")[0]) == ("short", 1)


@pytest.mark.slow
@pytest.mark.parametrize("cloud", ["azure", "aws"])
def test_a_swap_keeps_the_old_size_when_the_new_never_arrives(rig, cloud):
    status = swap(rig, cloud, lambda: rig.sandbox.inject("hang_operation", operation=CREATE[cloud]))
    assert (status["state"], status["error"]["code"], per_zone(rig, cloud)[0]) == ("short", "Timeout", 1)


@pytest.mark.slow
def test_a_purchase_that_succeeds_after_its_deadline_is_not_made_again(rig):
    rig.new_sandbox(operation_seconds=40 * 60, lag_seconds=0)
    rig.apply(stack(capacity(2, source("gcp", zones=1), min=0), check_every="1h"), wait=False)
    rig.advance("35m")
    assert rig.status("shop")["resources"]["web"]["held"] == 0
    rig.advance("26m")
    assert (rig.status("shop")["state"], len(rig.writes()), per_zone(rig, "gcp")[0]) == ("ready", 1, 2)


@pytest.mark.slow
def test_growth_that_is_refused_late_keeps_and_reports_what_was_held(rig):
    rig.new_sandbox(operation_seconds=100, lag_seconds=0)
    rig.sandbox.behave(azure_capacity_after_failed_increase="asked")
    set_stock(rig, "azure", 1)
    rig.apply(stack(capacity(1, source("azure", zones=1))))
    status = rig.apply(stack(capacity(2, source("azure", zones=1))))
    assert (status["state"], status["resources"]["web"]["held"], per_zone(rig, "azure")[0]) == ("short", 1, 1)


def test_a_reservation_that_aws_does_not_know_yet_is_not_taken_for_released(rig):
    rig.new_sandbox(operation_seconds=0, lag_seconds=280)
    rig.sandbox.behave(aws_create_answers="active", aws_writes_lag=True)
    rig.apply(stack(capacity(2, source("aws", zones=1))))
    assert rig.destroy("shop")["state"] == "released"
    assert rig.is_empty()
