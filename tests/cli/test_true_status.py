"""What the command prints agrees with itself, and with what is billed."""

import json
import re
import shutil

import pytest

from capkeeper.cli.embedded import Embedded
from tests.support import gcp_vms
from tests.support.callers import hide_use, lose_a_purchase
from tests.support.stacks import OTHER_SIZE, SIZE, ZONES, capacity, source, stack

NEWER_KEYS = {"slot", "weight", "label", "in_doubt", "use_known", "expires_from"}
LOOK_ALIKES = {
    "project": [source("gcp", 1, project="one"), source("gcp", 1, project="two")],
    "match": [source("aws", 1, match="open"), source("aws", 1, match="targeted")],
}


def rows(out):
    """Return the held and used of every row of a status."""
    return [
        (int(held), int(used))
        for held, used in re.findall(r"^  (?:aws|azure|gcp) .* (\d+) held +(\d+) used", out, re.MULTILINE)
    ]


def sold_out(cloud, size=None, available=0):
    return {"cloud": cloud, "zone": ZONES[cloud][0], "size": size or SIZE[cloud], "available": available}


@pytest.fixture
def answers(monkeypatch):
    """Returns a function that has every object of the app's answers passed through a change."""

    def change_with(change):
        send = Embedded.send

        async def changed(*arguments):
            status, body = await send(*arguments)
            return status, json.dumps(json.loads(body, object_hook=change)).encode()

        monkeypatch.setattr(Embedded, "send", changed)

    return change_with


@pytest.fixture
def older_app(answers):
    answers(lambda entry: {key: value for key, value in entry.items() if key not in NEWER_KEYS})


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--no-wait"]])
@pytest.mark.parametrize("hasty", [False, True])
@pytest.mark.sampled
def test_another_owners_stack_is_never_called_released(
    capkeeper, clouds, manifest, state, answers, flags, hasty
):
    capkeeper("apply", manifest(), *clouds.flags)
    shutil.rmtree(state)
    if hasty:  # An older app calls a resource released until it finds something of its own.
        answers(lambda entry: entry | {"state": "released"} if "holdings" in entry else entry)

    results = (
        capkeeper("destroy", manifest(), *flags, *clouds.flags),
        capkeeper("status", "shop", *clouds.flags),
    )

    for result in results:
        assert not re.search(r"[Rr]eleased|0 held", result.out + result.err)
    assert (results[1].status, len(clouds.held())) == (1, 2)
    assert "OwnedByAnother" in results[1].out


@pytest.mark.parametrize("difference", LOOK_ALIKES)
def test_sources_of_one_size_and_zone_have_a_row_each(capkeeper, built_in, write, difference):
    file = write(stack(capacity(4, *LOOK_ALIKES[difference], layout="any")))

    result = capkeeper("apply", file, *built_in.flags)

    assert "4 wanted, 4 held" in result.out and built_in.billed() == 4
    assert rows(result.out) == [(4, 0), (0, 0)]
    for each in LOOK_ALIKES[difference]:
        assert f"({difference} {each[difference]})" in result.out


@pytest.mark.slow
def test_rows_count_units_and_keep_what_is_no_longer_listed(capkeeper, built_in, write):
    capkeeper("apply", write(stack(capacity(8, source("aws", 1, weight=4)))), *built_in.flags)
    clouds = built_in.open()
    clouds.set_usage(clouds.state()["reservations"][0]["id"], 1)
    clouds.set_stock("aws", "us-east-1a", OTHER_SIZE["aws"], 1)
    moved = capacity(8, source("aws", 1, size=OTHER_SIZE["aws"], weight=2), min=2, hunt="1m")

    result = capkeeper("apply", write(stack(moved)), *built_in.flags)

    assert "8 wanted, 10 held, 4 used" in result.out and built_in.billed() == 3
    assert rows(result.out) == [(2, 0), (8, 4)]
    assert "web: m7i.xlarge (weight 2) in us-east-1a: 2 held" in result.err
    assert "web: m6i.large (no longer listed, weight 4) in us-east-1a: 8 held" in result.err
    assert "10 of 8 held" in result.err
    releasing = capkeeper("destroy", "shop", *built_in.flags).err
    assert "web: m6i.large (weight 4) in us-east-1a: 8 held" in releasing


@pytest.mark.slow
def test_a_placement_change_that_waits_for_stock_shows_the_old_hold_apart(capkeeper, built_in, write):
    def placed(distance):
        pool = gcp_vms.pool(placement="tight")
        pool["pool"]["hunt"] = "1h"
        return write(gcp_vms.stack({"max_distance": distance}, pool, capacity="pool", disruption="replace"))

    world = write({"stock": sold_out("gcp", available=2)}, "world.yaml")
    assert capkeeper("apply", placed(2), "--world", world, *built_in.flags).status == 0

    capkeeper("apply", placed(3), "--no-wait", *built_in.flags)
    capkeeper("status", *built_in.flags)  # It stays for the run that is under way.
    out = capkeeper("status", "hpc", *built_in.flags).out

    assert "2 wanted, 2 held, 2 used" in out and built_in.billed() == 2
    assert rows(out) == [(0, 0), (2, 2)]
    assert re.search(r"\(no longer listed\) +2 held", out)


def test_an_older_apps_rows_add_up_or_say_why_not(capkeeper, built_in, write, older_app):
    alike = capacity(4, *LOOK_ALIKES["match"], layout="any")
    weighed = capacity(8, source("aws", ["us-east-1b"], weight=4))
    file = write(stack(alike, resources={"gpus": weighed}, ttl="1h"))

    assert "Until it expires" in capkeeper("plan", file, *built_in.flags).out
    result = capkeeper("apply", file, *built_in.flags)

    assert (result.status, sorted(rows(result.out))) == (0, [(2, 0), (4, 0)])
    assert result.out.count("the rows count machines, and the total counts units") == 1


def test_a_purchase_in_doubt_is_shown_with_its_cost(capkeeper, built_in, write, monkeypatch):
    built_in.open().set_price("aws", SIZE["aws"], 1)
    lose_a_purchase(built_in.open(), monkeypatch)

    result = capkeeper("apply", write(stack(capacity(6, source("aws", 1, weight=2)))), *built_in.flags)

    assert built_in.billed() == 3
    assert "6 wanted, 0 held, 0 used, 6 in doubt; $3.00/h" in result.out
    assert re.search(r"us-east-1a .* 0 held +0 used +6 in doubt", result.out)
    assert "0 of 6 held, 6 in doubt" in result.err
    assert "6 in doubt" in capkeeper("status", *built_in.flags).out


def test_status_reads_use_afresh_and_shows_no_number_for_what_is_not_known(
    capkeeper, built_in, write, monkeypatch
):
    file = write(stack(capacity(4, source("azure", 2))))
    applied = capkeeper("apply", file, *built_in.flags, "--json")
    unread, read = (holding["id"] for holding in applied.json["resources"]["web"]["holdings"])
    hide_use(unread, monkeypatch)

    out = capkeeper("status", "shop", *built_in.flags).out
    assert out.count("4 held, use unknown") == out.count("of which unknown idle") == 2
    assert re.search(r"1 .* 2 held +use unknown\n.*2 .* 2 held +0 used", out)
    assert re.search(r"ready +4 +4 +unknown", capkeeper("status", *built_in.flags).out)

    built_in.open().set_usage(read, 1)
    assert "4 held, at least 1 used" in capkeeper("status", file, *built_in.flags).out


@pytest.fixture
def one_fails_and_one_hunts(write):
    resources = {"gpus": capacity(1, source("aws", 1, size=OTHER_SIZE["aws"]), hunt="5m")}
    world = {"stock": [sold_out("gcp"), sold_out("aws", OTHER_SIZE["aws"])]}
    file = write(stack(capacity(1, source("gcp", 1)), resources=resources))
    return file, "--world", write(world, "world.yaml")


@pytest.mark.slow
def test_progress_tells_a_failure_once_while_another_resource_hunts(
    capkeeper, built_in, one_fails_and_one_hunts
):
    result = capkeeper("apply", *one_fails_and_one_hunts, *built_in.flags)

    [minutes] = re.findall(r"\[ *(\d+m)?\w*\] web: error: .*ZONE_RESOURCE_POOL_EXHAUSTED", result.err)
    assert (result.status, minutes) == (1, "")


@pytest.mark.slow
def test_status_and_list_show_a_failure_while_another_resource_hunts(
    capkeeper, built_in, one_fails_and_one_hunts
):
    capkeeper("apply", *one_fails_and_one_hunts, "--no-wait", *built_in.flags)
    capkeeper("status", *built_in.flags)  # It stays for the run that is under way.

    out = capkeeper("status", "shop", *built_in.flags).out
    assert re.search(r"shop is working.*\nFailed: web\.", out) and "ZONE_RESOURCE_POOL_EXHAUSTED" in out
    listed = capkeeper("status", *built_in.flags).out
    assert re.search(r"shop +working .* web failed: ZONE_RESOURCE_POOL_EXHAUSTED", listed)


@pytest.mark.slow
@pytest.mark.parametrize(("length", "state", "told"), [("3m", "is working", 1), ("10m", "has failed", 2)])
def test_simulate_tells_each_resources_failure_once(capkeeper, one_fails_and_one_hunts, length, state, told):
    out = capkeeper("simulate", *one_fails_and_one_hunts, "--start", "2027-03-22T00:00Z", "--for", length).out

    assert re.search(r"00:00  failed: web: .*ZONE_RESOURCE_POOL_EXHAUSTED", out)
    assert f"shop {state}." in out and out.count("  failed: ") == told


@pytest.mark.slow
def test_the_plan_says_where_an_expiry_comes_from_and_how_to_remove_it(capkeeper, clouds, manifest):
    def last_line(**top):
        return capkeeper("plan", manifest(top=top), *clouds.flags).out.splitlines()[-1]

    assert "comes from `ttl` in the manifest" in last_line(ttl="1h")
    assert "comes from `expires` in the manifest" in last_line(expires="2199-01-01T00:00Z")
    capkeeper("apply", manifest(), *clouds.flags)
    capkeeper("renew", "shop", "--ttl", "2h", *clouds.flags)
    assert last_line().endswith("To remove it, run `capkeeper renew shop --ttl never`.")

    removed = capkeeper("renew", "shop", "--ttl", "never", *clouds.flags, "--json")
    assert (removed.status, removed.json["expires"]) == (0, None)
    assert "expir" not in last_line()

    capkeeper("apply", manifest(top={"ttl": "1h"}), *clouds.flags)
    capkeeper("renew", "shop", "--ttl", "never", *clouds.flags)
    assert last_line(ttl="1h").startswith("It never expires")
