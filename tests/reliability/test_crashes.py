"""Capacity under a mishap at every write."""

from functools import partial

import pytest

from tests.support.crashes import MISHAPS, crash_everywhere
from tests.support.stacks import (
    CLOUDS,
    CREATE,
    OTHER_SIZE,
    calls,
    capacity,
    per_zone,
    set_stock,
    source,
    stack,
)

pytestmark = pytest.mark.parametrize("cloud", CLOUDS)


@pytest.fixture(autouse=True)
def brief_operations(rig):
    rig.new_sandbox(operation_seconds=0.3, lag_seconds=0.3)


@pytest.fixture(
    params=[
        ["crash_after"],
        pytest.param([m for m in MISHAPS if m != "crash_after"], marks=pytest.mark.soak),
    ],
    ids=["crash after the call", "every other mishap"],
)
def disturb(request, rig):
    return partial(crash_everywhere, rig, "shop", mishaps=request.param)


def one(cloud, count, **keys):
    return stack(capacity(count, source(cloud, zones=1), **keys))


@pytest.mark.sampled
def test_a_create(rig, cloud, disturb):
    disturb(lambda rig: rig.apply(one(cloud, 2), wait=False))
    assert per_zone(rig, cloud) == [2, 0, 0]


@pytest.mark.sampled
def test_a_change(rig, cloud, disturb):
    changed = one(cloud, 3) | {"ttl": "9h"}
    disturb(lambda rig: rig.apply(changed, wait=False), lambda rig: rig.apply(one(cloud, 2)))
    assert per_zone(rig, cloud) == [3, 0, 0]


@pytest.mark.slow
@pytest.mark.sampled
def test_a_delete(rig, cloud, disturb):
    disturb(lambda rig: rig.destroy("shop", wait=False), lambda rig: rig.apply(one(cloud, 2)))
    assert rig.is_empty()


@pytest.mark.slow
@pytest.mark.sampled
def test_a_hunt(rig, cloud, disturb):
    def hunt(rig):
        rig.apply(one(cloud, 2, min=1, hunt="1s"), wait=False)

    disturb(hunt, lambda rig: set_stock(rig, cloud, 1), expected="short")
    assert per_zone(rig, cloud) == [1, 0, 0]


@pytest.mark.sampled
def test_a_rotation(rig, cloud, disturb):
    step = {"at": "2027-01-04T12:01:00Z", "from": [source(cloud, zones=1, size=OTHER_SIZE[cloud])]}
    manifest = one(cloud, 2, schedule={"steps": [step]})
    disturb(lambda rig: rig.advance("61s"), lambda rig: rig.apply(manifest))
    assert (per_zone(rig, cloud), per_zone(rig, cloud, OTHER_SIZE[cloud])) == ([0, 0, 0], [2, 0, 0])


def test_a_lost_reply_buys_nothing_more_even_after_the_cloud_has_forgotten_the_token(rig, cloud):
    rig.sandbox.behave(aws_token_seconds=60, gcp_request_id_seconds=60, operations_expire=True)
    rig.sandbox.inject("drop_after", operation=CREATE[cloud])
    rig.apply(one(cloud, 2), wait=False)
    rig.advance("0s")
    assert len(calls(rig, CREATE[cloud])) == 1
    rig.restart(down_for="3d")
    assert rig.wait("shop")["state"] == "ready"
    assert [each["count"] for each in rig.reservations()] == [2]
