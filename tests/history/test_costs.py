"""What a period cost, against what the sandbox has billed."""

import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from capkeeper.core.stack.history import recorder
from tests.support.blocks import FEE, STARTS, pretrain, supply
from tests.support.callers import hide_use
from tests.support.history import HOUR, actions, billed, cost, events, totals
from tests.support.rig import START
from tests.support.stacks import CLOUDS, SIZE, capacity, set_stock, source, stack

PRICES = {SIZE["aws"]: 0.5, SIZE["azure"]: 1.25, SIZE["gcp"]: 2}
FEBRUARY = datetime(2027, 2, 1, tzinfo=UTC)


def priced(rig):
    for cloud, size in SIZE.items():
        rig.sandbox.set_price(cloud, size, PRICES[size])
    return rig


def web(count, name="shop", cloud="aws", top=None, **keys):
    return stack(capacity(count, source(cloud, 1), **keys), name, check_every="1d", **(top or {}))


def live_a_month(rig, chance, clouds, acts):
    """Resize, hunt, use, leave idle, destroy and restart at random, with one stack on each cloud."""

    def apply(cloud, count):
        keys = {"min": 0, "hunt": "20m", "idle": {"after": "2d", "keep": 1}}
        rig.apply(web(count, cloud, cloud, **keys), wait=False)

    def resize(cloud):
        set_stock(rig, cloud, 50)
        apply(cloud, chance.randint(2, 20))

    def hunt(cloud):
        set_stock(rig, cloud, chance.randint(0, 2))
        apply(cloud, chance.randint(25, 30))
        rig.advance(f"{chance.randint(1, 4)}m")
        set_stock(rig, cloud, 50)

    def use(cloud):
        for each in (each for each in rig.reservations() if each["cloud"] == cloud):
            rig.sandbox.set_usage(each["id"], chance.randint(0, each["count"]))

    def destroy(cloud):
        for each in (each for each in rig.reservations() if each["cloud"] == cloud):
            rig.sandbox.set_usage(each["id"], 0)
        rig.destroy(cloud, wait=False)

    def restart(_):
        rig.restart(down_for=f"{chance.randint(1, 30)}h")

    choices = [resize, hunt, use, restart, resize, destroy]
    script = [*chance.choices(choices, k=acts - 2), hunt, resize]
    times = sorted(START + timedelta(days=chance.uniform(0, 27)) for _ in script)
    for cloud in clouds:
        resize(cloud)
    for time, act in zip(times, script, strict=True):
        rig.advance(max(time, rig.now + HOUR))
        act(chance.choice(clouds))
    rig.advance(max(START + timedelta(days=31), rig.now + 72 * HOUR))


def assert_agrees_with_the_ledger(rig, chance, clouds):
    assert {"change", "hunt", "idle"} <= {action for cloud in clouds for action in actions(rig, cloud)}
    cut = START + timedelta(seconds=chance.randrange(86400, 20 * 86400))
    for since, until in [(START, rig.now), (START, FEBRUARY), (cut, cut + 100 * HOUR), (FEBRUARY, rig.now)]:
        expected = billed(rig, PRICES, since, until)
        assert totals(cost(rig, since, until, "size")) == pytest.approx(expected, rel=0.01), (since, until)


@pytest.mark.slow
def test_a_random_month_is_within_a_hundredth_of_the_ledger(rig):
    chance = random.Random(1)
    live_a_month(priced(rig), chance, ["aws"], acts=4)
    assert_agrees_with_the_ledger(rig, chance, ["aws"])


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(6))
def test_a_month_agrees_with_the_ledger_despite_slow_clouds_small_pages_and_disorder(rig, seed, monkeypatch):
    monkeypatch.setattr(recorder, "PAGE_BYTES", 3000)
    chance, rig.disorder_seed = random.Random(seed), seed
    rig.restart()
    rig.new_sandbox()
    live_a_month(priced(rig), chance, CLOUDS, acts=24)
    assert_agrees_with_the_ledger(rig, chance, CLOUDS)
    for cloud in CLOUDS:
        told = events(rig, cloud)
        assert [event["time"] for event in told] == sorted(event["time"] for event in told)
        assert all(one != other for one, other in pairwise(told))


@pytest.mark.slow
def test_cost_is_grouped_by_the_tags_of_its_time_and_counts_released_stacks(rig):
    priced(rig).apply(web(4, top={"tags": {"team": "ml"}}))
    rig.sandbox.set_usage(rig.reservations()[0]["id"], 3)
    rig.apply(web(4, top={"tags": {"team": "ml"}}))
    rig.apply(web(2, "lab"))
    rig.advance("10h")
    rig.destroy("lab")
    rig.apply(web(4, top={"tags": {"team": "ops"}}))
    rig.advance("5h")

    report = cost(rig, by="tag:team")
    rows = {row["key"]: (round(row["total"], 1), round(row["idle"], 1)) for row in report["rows"]}
    assert rows == {"ml": (20, 5), "ops": (10, 2.5), "(none)": (10, 10)}
    assert (round(report["total"], 1), round(report["idle"], 1), report["warnings"]) == (40, 17.5, [])
    assert totals(cost(rig)) == pytest.approx({"shop": 30, "lab": 10}, abs=0.05)
    assert totals(cost(rig, START + HOUR, START + 3 * HOUR, "cloud")) == {"aws": 6}


def test_an_unknown_price_is_counted_in_hours_and_not_as_nothing(rig):
    rig.sandbox.set_price("aws", SIZE["aws"], None)
    rig.apply(web(4))
    rig.advance("3h")

    report = cost(rig, START + HOUR, START + 3 * HOUR)
    assert (report["unpriced_hours"], report["rows"][0]["unpriced_hours"], report["total"]) == (8, 8, 0)


def test_use_that_the_cloud_does_not_report_is_neither_idle_nor_hidden(rig, monkeypatch):
    priced(rig).apply(web(4, cloud="azure"))
    hide_use(rig.reservations()[0]["id"], monkeypatch)
    rig.apply(web(4, cloud="azure"))
    rig.advance("3h")

    report = cost(rig, START + HOUR, START + 3 * HOUR)
    assert (report["total"], report["idle"], report["use_unknown"]) == (10, 0, 10)


def test_a_lease_that_runs_out_while_no_host_runs_stops_costing_then(rig):
    priced(rig).apply(web(4, top={"ttl": "10h"}))
    rig.restart(down_for="70d")

    assert totals(cost(rig, by="size")) == pytest.approx(billed(rig, PRICES, START, rig.now), rel=0.01)


def test_a_block_that_is_still_owed_costs_its_fee_though_its_stack_sleeps_for_months(rig):
    supply(rig, "aws")
    starts = STARTS + timedelta(days=40)
    rig.apply(pretrain("aws", starts=starts.isoformat(), duration="14d", max_total=9000))
    assert rig.destroy("shop")["state"] == "committed"
    [block] = rig.sandbox.blocks()
    rig.restart(down_for="58d")

    march = datetime(2027, 3, 1, tzinfo=UTC)
    expected = billed(rig, {}, march, rig.now)
    assert expected and totals(cost(rig, march, by="size")) == pytest.approx(expected, rel=0.001)
    rig.restart(down_for="20d")
    assert cost(rig)["total"] == pytest.approx(block["fee"]) == 7 * FEE


def test_thirteen_whole_months_are_kept(rig):
    priced(rig).apply(web(2, "lab", top={"ttl": "1h"}))
    rig.apply(web(4))

    def prune_in(month):
        rig.restart(down_for=f"{(datetime(2028, month, 2, tzinfo=UTC) - rig.now).days}d")
        rig.run(rig.host.settle())
        rig.run(rig.host.fire_timer("prune_history"))

    prune_in(2)
    assert actions(rig, "lab")[0] == "apply"
    assert totals(cost(rig))["lab"] == pytest.approx(1, rel=0.02)

    prune_in(3)
    report = cost(rig, START)
    assert "apply" not in actions(rig, "lab") + actions(rig)
    assert totals(report) == pytest.approx({"shop": 2 * (rig.now - FEBRUARY) / HOUR})
    assert "before 2027-02-01 are not counted" in report["warnings"][0]
    assert rig.host.entity_state("@costs@2027-01:lab:0") is None
    assert '"levels\\"' in rig.host.entity_state("@journal@shop:2027-02:1")
