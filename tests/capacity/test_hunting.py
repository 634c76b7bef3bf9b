"""Hunts: scarce stock, taken as it turns up."""

import random
from datetime import timedelta

import pytest

from tests.support.faults import most_ever_billed
from tests.support.rig import example
from tests.support.stacks import (
    CLOUDS,
    CREATE,
    OTHER_SIZE,
    REGION,
    SIZE,
    STOCKOUT,
    calls,
    capacity,
    per_zone,
    set_stock,
    source,
    stack,
)


def test_a_hunt_takes_what_is_free_in_order_of_preference_and_never_too_much(rig):
    set_stock(rig, "aws", 3, 1, 0)
    manifest = stack(
        capacity(8, source("aws"), source("gcp", zones=1), source("azure"), layout="any", hunt="1h")
    )
    assert rig.apply(manifest)["state"] == "ready"
    assert [per_zone(rig, cloud) for cloud in ("aws", "gcp", "azure")] == [[3, 1, 0], [4, 0, 0], [0, 0, 0]]
    assert most_ever_billed(rig) == 8


@pytest.mark.sampled
def test_the_first_status_of_a_hunt_shows_the_code_the_attempts_and_the_next_try(rig, cloud):
    set_stock(rig, cloud, 0)
    rig.apply(stack(capacity(2, source(cloud, zones=1), hunt="1h")), wait=False)
    rig.advance("12s")
    status = rig.status("shop")
    [zone] = status["resources"]["web"]["sources"]
    assert (status["state"], zone["error"]["code"]) == ("working", STOCKOUT[cloud])
    assert zone["attempts"] == len(calls(rig, CREATE[cloud])) == 2
    assert zone["next_try"] > status["as_of"]


@pytest.mark.slow
@pytest.mark.sampled
def test_full_zones_are_usable_at_once_while_the_short_one_fills(rig, cloud):
    set_stock(rig, cloud, 6, 4, 6)
    rig.apply(stack(capacity(18, source(cloud), hunt="3h")), wait=False)
    rig.advance("1m")
    web = rig.status("shop")["resources"]["web"]
    assert [holding["held"] for holding in web["holdings"]] == per_zone(rig, cloud) == [6, 4, 6]
    assert web["outputs"]
    rig.advance("1h")
    set_stock(rig, cloud, 0, 2, 0)
    assert rig.wait("shop")["state"] == "ready"
    assert per_zone(rig, cloud) == [6, 6, 6]


@pytest.mark.slow
@pytest.mark.parametrize(("least", "state", "kept"), [(6, "failed", []), (4, "short", [2, 2])])
@pytest.mark.sampled
def test_at_the_deadline_a_hunt_keeps_min_or_nothing(rig, least, state, kept):
    set_stock(rig, "aws", 2, 0, 2)
    start = rig.now
    assert rig.apply(stack(capacity(6, source("aws"), hunt="20m", min=least)))["state"] == state
    assert list(rig.held().values()) == kept
    assert timedelta(minutes=20) <= rig.now - start < timedelta(minutes=21)


def test_weight_counts_units_and_rounds_up_to_whole_machines(rig):
    set_stock(rig, "aws", 1, 0, 0)
    sources = source("aws", weight=4), source("gcp", zones=1, weight=2)
    web = rig.apply(stack(capacity(9, *sources, layout="any")))["resources"]["web"]
    assert (per_zone(rig, "aws"), per_zone(rig, "gcp"), web["held"]) == ([1, 0, 0], [3, 0, 0], 10)


@pytest.mark.sampled
def test_single_puts_everything_in_the_one_zone_that_has_it(rig, cloud):
    set_stock(rig, cloud, 3, 8, 5)
    assert rig.apply(stack(capacity(8, source(cloud), layout="single")))["state"] == "ready"
    assert per_zone(rig, cloud) == [0, 8, 0]


@pytest.mark.sampled
def test_even_fills_a_share_from_a_later_source_in_the_same_zone(rig, cloud):
    set_stock(rig, cloud, 2, 1, 2)
    rig.apply(stack(capacity(6, source(cloud), source(cloud, size=OTHER_SIZE[cloud]))))
    assert (per_zone(rig, cloud), per_zone(rig, cloud, OTHER_SIZE[cloud])) == ([2, 1, 2], [0, 1, 0])


@pytest.mark.slow
def test_a_source_out_of_quota_is_skipped_and_said_to_be(rig):
    rig.sandbox.set_quota("aws", REGION["aws"], SIZE["aws"], 0)
    set_stock(rig, "gcp", 1)
    rig.apply(
        stack(capacity(2, source("aws", zones=1), source("gcp", zones=1), layout="any", hunt="1h")),
        wait=False,
    )
    rig.advance("5m")
    aws, gcp = rig.status("shop")["resources"]["web"]["sources"]
    assert (aws["skipped"], aws["error"]["kind"], aws["next_try"]) == (True, "quota", None)
    assert (gcp["skipped"], gcp["held"]) == (False, 1)
    assert calls(rig, CREATE["aws"]) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("end", "state", "kept"),
    [
        (lambda rig: rig.cancel("shop"), "failed", 0),
        (lambda rig: rig.destroy("shop"), "released", 0),
        (lambda rig: rig.apply(stack(capacity(3, source("aws", zones=1)))), "ready", 3),
        (lambda rig: rig.renew("shop", "1s"), "released", 0),
    ],
    ids=["cancel", "destroy", "newer revision", "expiry"],
)
@pytest.mark.sampled
def test_a_hunt_ends_promptly(rig, end, state, kept):
    set_stock(rig, "aws", 3)
    rig.apply(stack(capacity(8, source("aws", zones=1), hunt="7d")), wait=False)
    rig.advance("1h")
    start = rig.now
    assert end(rig)["state"] == state
    assert rig.now - start < timedelta(seconds=30)
    assert per_zone(rig, "aws")[0] == kept
    assert len(calls(rig, CREATE["aws"])) == 3  # 8, 4 and 2; a newer revision inherits what is held


@pytest.mark.slow
def test_cancel_keeps_what_has_met_min(rig):
    set_stock(rig, "aws", 3)
    rig.apply(stack(capacity(8, source("aws", zones=1), hunt="7d", min=2)), wait=False)
    rig.advance("5m")
    assert (rig.cancel("shop")["state"], per_zone(rig, "aws")[0]) == ("short", 3)


@pytest.mark.slow
def test_an_identical_apply_does_not_restart_a_hunt(rig):
    set_stock(rig, "aws", 0)
    manifest = stack(capacity(1, source("aws", zones=1), hunt="1h"))
    rig.apply(manifest, wait=False)
    rig.advance("30m")
    until = rig.status("shop")["resources"]["web"]["hunt"]["until"]
    rig.apply(manifest, wait=False)
    rig.advance("1m")
    assert rig.status("shop")["resources"]["web"]["hunt"]["until"] == until


@pytest.mark.soak
def test_no_history_of_a_seven_day_hunt_is_long(rig):
    set_stock(rig, "gcp", 0)
    start = rig.now
    rig.apply(stack(capacity(1, source("gcp", zones=1), hunt="7d")), wait=False)
    # Every pass is a run of its own, so the days between need not be lived through.
    for _ in range(7):
        rig.advance("2h")
        rig.restart(down_for="22h")
    assert rig.wait("shop")["state"] == "failed"
    assert rig.now - start >= timedelta(days=7)
    assert len(calls(rig, CREATE["gcp"])) > 60
    assert max(instance.events for instance in rig.host.instances()) < 100


@pytest.mark.slow
def test_the_gpu_example_gathers_its_count_from_three_clouds(rig):
    manifest = example("gpu-hunt")
    for each in manifest["resources"]["gpus"]["from"]:
        for zone in each["zones"]:
            rig.sandbox.set_stock(each["cloud"], str(zone), each["size"], 1)
    status = rig.apply(manifest)
    assert (status["state"], status["resources"]["gpus"]["held"]) == ("ready", 32)
    assert list(rig.held().values()) == [1] * 8


def random_world(seed):
    chance = random.Random(seed)
    layout, count = chance.choice(["even", "any", "single"]), chance.randint(1, 12)
    first = chance.choice(CLOUDS)
    second = first if layout == "even" else chance.choice(CLOUDS)
    sources = [
        source(first, zones=chance.randint(1, 3)),
        source(second, zones=chance.randint(1, 2), size=OTHER_SIZE[second]),
    ]
    stock = {
        (s["cloud"], zone, s["size"]): chance.choice([0, 0, 1, 2, 3, 5, 12])
        for s in sources
        for zone in s["zones"]
    }
    by_zone = {zone: sum(n for (_, z, _), n in stock.items() if z == zone) for _, zone, _ in stock}
    if layout == "even":
        zones = sources[0]["zones"]
        shares = [count // len(zones) + (index < count % len(zones)) for index in range(len(zones))]
        within_reach = sum(min(share, by_zone[zone]) for share, zone in zip(shares, zones, strict=True))
    else:
        within_reach = min(count, sum(by_zone.values()) if layout == "any" else max(by_zone.values()))
    keys = {"layout": layout, "min": chance.randint(1, count), "hunt": "1s"}
    return capacity(count, *sources, **keys), stock, within_reach


@pytest.mark.slow
@pytest.mark.parametrize("batch", range(20))
@pytest.mark.sampled
def test_in_200_random_worlds_a_hunt_gets_the_count_if_it_can_and_never_ends_below_min(rig, batch):
    rig.new_sandbox(operation_seconds=0, lag_seconds=0)
    for seed in range(batch * 10, batch * 10 + 10):
        web, stock, within_reach = random_world(seed)
        rig.reset()
        for (cloud, zone, size), available in stock.items():
            rig.sandbox.set_stock(cloud, zone, size, available)
        state, held = rig.apply(stack(web))["state"], sum(rig.held().values())
        if within_reach == web["count"]:
            assert (state, held) == ("ready", web["count"]), f"seed {seed}"
        elif within_reach >= web["min"]:
            assert state == "short" and web["min"] <= held <= within_reach, f"seed {seed}"
        else:
            assert (state, held) == ("failed", 0), f"seed {seed}"
        assert web["layout"] == "single" or most_ever_billed(rig) <= web["count"], f"seed {seed}"
