"""Schedules, and changes of size, zone or cloud."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.rig import example
from tests.support.stacks import OTHER_SIZE, capacity, per_zone, set_stock, source, stack

BERLIN = ZoneInfo("Europe/Berlin")


def least_after_first_full(rig, full):
    billed, totals = Counter(), []
    for change in rig.sandbox.ledger():
        billed[change["id"]] = change["count"]
        totals.append(billed.total())
    return min(totals[totals.index(full) :])


def by_size(rig):
    sizes = Counter()
    for (_, _, size), count in rig.held().items():
        sizes[size] += count
    return dict(sizes)


@pytest.mark.slow
@pytest.mark.parametrize(
    "friday", [datetime(2027, 3, 26, tzinfo=BERLIN), datetime(2027, 10, 29, tzinfo=BERLIN)]
)
@pytest.mark.sampled
def test_office_hours_follow_berlin_time_when_the_clocks_change(rig, friday):
    rig.reset(friday.astimezone(UTC))
    rig.apply(example("rotation") | {"check_every": "1d"})
    expected = [
        (0, "06:29", {"m6i.large": 3}),
        (0, "06:31", {"m6i.large": 3, "m7i.xlarge": 30}),
        (0, "07:01", {"m7i.xlarge": 30}),
        (0, "18:59", {"m6i.large": 3, "m7i.xlarge": 30}),
        (0, "19:01", {"m6i.large": 3}),
        (2, "12:00", {"m6i.large": 3}),
        (3, "06:29", {"m6i.large": 3}),
        (3, "06:31", {"m6i.large": 3, "m7i.xlarge": 30}),
        (3, "07:01", {"m7i.xlarge": 30}),
    ]
    for days, time, sizes in expected:
        rig.advance(
            (friday + timedelta(days=days, hours=int(time[:2]), minutes=int(time[3:]))).astimezone(UTC)
        )
        assert by_size(rig) == sizes, (days, time)


def test_a_host_that_was_down_goes_straight_to_the_step_in_force(rig):
    steps = [{"at": f"2027-01-0{day}T00:00:00Z", "count": count} for day, count in ((5, 50), (6, 0), (7, 4))]
    rig.apply(stack(capacity(2, source("aws", zones=1), schedule={"steps": steps})))
    assert rig.status("shop")["resources"]["web"]["next_step"] == {"at": "2027-01-05T00:00:00Z", "count": 50}
    rig.restart(down_for="4d")
    rig.advance("1m")
    assert [change["count"] for change in rig.sandbox.ledger() if change["count"]] == [2, 4]


@pytest.mark.parametrize(("old", "new"), [("azure", "aws"), ("aws", "gcp"), ("gcp", "azure")])
@pytest.mark.sampled
def test_a_change_of_cloud_acquires_before_it_releases(rig, old, new):
    rig.apply(stack(capacity(6, source(old))))
    assert rig.apply(stack(capacity(6, source(new))))["state"] == "ready"
    assert (
        {cloud for cloud, _, _ in rig.held()}
        == {each["cloud"] for each in rig.sandbox.state()["others"]} | {new}
        == {new}
    )
    assert least_after_first_full(rig, 6) == 6


@pytest.mark.slow
@pytest.mark.sampled
def test_a_stockout_in_mid_swap_never_takes_the_holding_below_the_count(rig, cloud):
    new = OTHER_SIZE[cloud]
    rig.apply(stack(capacity(6, source(cloud))))
    set_stock(rig, cloud, 2, 0, 1, size=new)
    assert rig.apply(stack(capacity(6, source(cloud, size=new))))["state"] == "short"
    assert (per_zone(rig, cloud, new), per_zone(rig, cloud)) == ([2, 0, 1], [0, 2, 1])
    set_stock(rig, cloud, 9, 9, 9, size=new)
    rig.advance("17m")
    assert by_size(rig) == {new: 6}
    assert least_after_first_full(rig, 6) == 6


def test_a_step_up_from_nothing_is_all_or_nothing_and_the_next_step_tries_again(rig):
    steps = [{"cron": "0 13 * * *", "count": 6}, {"cron": "0 14 * * *", "count": 0}]
    set_stock(rig, "aws", 2, 0, 2)
    rig.apply(stack(capacity(0, source("aws"), schedule={"steps": steps}), check_every="1d"))
    rig.advance("90m")
    assert (rig.status("shop")["state"], rig.held()) == ("failed", {})
    set_stock(rig, "aws", 2, 2, 2)
    rig.advance("1d")
    assert (rig.status("shop")["state"], per_zone(rig, "aws")) == ("ready", [2, 2, 2])
