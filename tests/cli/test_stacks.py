"""Apply, status and destroy on the embedded host."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

FOUR = [("us-east-1a", 2), ("us-east-1b", 2)]


def stock(available, *changes):
    one = {"cloud": "aws", "zone": "us-east-1b", "size": "m6i.large"}
    later = [{"after": after, "add_stock": one | {"count": count}} for after, count in changes]
    return {"stock": [one | {"available": available}], "changes": later}


@pytest.mark.slow
def test_the_built_in_sandbox_holds_a_stack_from_one_command_to_the_next(capkeeper, examples, state):
    file, flags = examples / "three-clouds.yaml", ["--sandbox", "--state", state]
    applied = capkeeper("apply", file, *flags, "--json")
    assert (applied.status, applied.json["state"]) == (0, "ready")
    assert [h["held"] for r in applied.json["resources"].values() for h in r["holdings"]] == [2] * 9

    status = capkeeper("status", "shop", *flags)
    assert status.status == 0
    assert "shop is ready: 18 wanted, 18 held, 0 used; $4.23/h, of which $4.23/h idle." in status.out
    assert applied.json["resources"]["api"]["outputs"]["pool_arn"] in status.out
    assert "\x1b" not in status.out + applied.err

    assert capkeeper("destroy", file, *flags)[:2] == (0, "shop is released.\n")
    assert capkeeper("status", *flags, "--json").json["stacks"][0]["state"] == "released"


def test_a_plan_shows_changes_and_cost_and_writes_nothing(capkeeper, clouds, manifest):
    clouds.set_price("aws", "m6i.large", 0.5)
    result = capkeeper("plan", manifest(top={"ttl": "10h"}), *clouds.flags)
    assert result.status == 0
    assert "+ reserve 2 x m6i.large in us-east-1b" in result.out
    assert "from $0.00/h to $2.00/h (+$2.00/h)" in result.out
    assert "UTC: $20.00" in result.out
    assert clouds.writes() == []

    refused = capkeeper("plan", manifest(top={"budget": {"hourly": 1}}), *clouds.flags)
    assert refused.status == 1
    assert "[quota: OverBudget]" in refused.out


@pytest.mark.slow
def test_an_unknown_price_is_never_shown_as_zero(capkeeper, clouds, manifest):
    clouds.set_price("aws", "m6i.large", None)
    assert "to unknown" in capkeeper("plan", manifest(), *clouds.flags).out
    for result in capkeeper("apply", manifest(), *clouds.flags), capkeeper("status", *clouds.flags):
        assert "unknown" in result.out
        assert "$0" not in result.out


@pytest.mark.slow
def test_a_cost_that_is_partly_unknown_names_the_resource(capkeeper, clouds, examples):
    clouds.behave(gcp_billing_api=False)
    out = capkeeper("apply", examples / "three-clouds.yaml", *clouds.flags).out
    assert "$1.73/h, plus an unknown cost for batch." in out and "SERVICE_DISABLED" in out


@pytest.mark.slow
def test_a_stockout_rolls_back_and_exits_1_and_refused_growth_exits_3(capkeeper, clouds, manifest):
    clouds.set_stock("aws", "us-east-1b", "m6i.large", 0)
    failed = capkeeper("apply", manifest(), *clouds.flags)
    assert (failed.status, clouds.held()) == (1, [])
    assert "m6i.large in us-east-1b" in failed.out
    assert "InsufficientInstanceCapacity" in failed.out

    clouds.set_stock("aws", "us-east-1b", "m6i.large", 2)
    assert capkeeper("apply", manifest(), *clouds.flags).status == 0
    assert capkeeper("apply", manifest(count=6), *clouds.flags).status == 3
    assert clouds.held() == [("us-east-1a", 3), ("us-east-1b", 2)]
    assert capkeeper("status", "shop", *clouds.flags).status == 3


@pytest.mark.slow
def test_with_the_state_lost_apply_buys_nothing_and_adopt_releases_all(capkeeper, clouds, manifest, state):
    capkeeper("apply", manifest(), *clouds.flags)
    writes = clouds.writes()
    shutil.rmtree(state)

    unknown = capkeeper("destroy", "shop", *clouds.flags)
    assert unknown.status == 2
    assert "destroy FILE --adopt" in unknown.err
    refused = capkeeper("apply", manifest(), *clouds.flags)
    assert (refused.status, clouds.writes()) == (1, writes)
    assert "--adopt" in refused.out

    assert capkeeper("destroy", manifest(), "--adopt", *clouds.flags).status == 0
    assert clouds.state() == {"reservations": [], "others": []}


@pytest.mark.slow
def test_the_sandbox_skips_through_a_hunt_and_logs_each_change_once(capkeeper, manifest, state, write):
    world = write(stock(0, ("1m", 1), ("2m", 1)))
    file = manifest(hunt="1h", top={"ttl": "10m"})
    result = capkeeper("apply", file, "--sandbox", "--world", world, "--state", state, "--json")
    assert (result.status, result.json["state"]) == (0, "ready")
    assert "`capkeeper serve`" in result.err.splitlines()[0]
    assert result.err.count("us-east-1b: 0 held (stockout: InsufficientInstanceCapacity)") == 1
    assert "web: working, 3 of 4 held" in result.err


def test_a_hunt_left_running_can_be_renewed_and_cancelled(capkeeper, manifest, state, write):
    flags = ["--sandbox", "--state", state, "--json"]
    file = manifest(hunt="5h", min=2, top={"ttl": "6h"})
    left = capkeeper("apply", file, "--no-wait", "--world", write(stock(0)), *flags)
    assert (left.status, left.json["state"]) == (0, "working")
    assert "resumes it" in left.err

    renewed = capkeeper("renew", "shop", "--ttl", "2d", *flags).json
    assert renewed["expires"] > left.json["expires"]
    assert renewed["resources"]["web"]["hunt"]

    cancelled = capkeeper("cancel", "shop", *flags)
    assert (cancelled.status, cancelled.json["resources"]["web"]["held"]) == (3, 2)


@pytest.mark.slow
def test_any_later_command_releases_what_has_expired(capkeeper, clouds, manifest, let_pass):
    azure = {"subscription": "0" * 8 + "-0000" * 3 + "-" + "0" * 12, "resource_group": "rg"}
    source = {"cloud": "azure", "size": "Standard_D4s_v5", "location": "eastus"}  # Azure has no backstop.
    file = manifest(top={"ttl": "1h", "azure": azure}, **{"from": [source]})
    assert capkeeper("apply", file, *clouds.flags).status == 0
    let_pass(minutes=61)

    assert capkeeper("status", "another", *clouds.flags).status == 2
    assert clouds.state() == {"reservations": [], "others": []}


@pytest.mark.slow
def test_sandbox_and_real_state_never_mix(capkeeper, clouds, manifest, state):
    capkeeper("apply", manifest(), *clouds.flags)
    for flags in ["--sandbox"], []:
        assert capkeeper("status", "--state", state, *flags).out == "There are no stacks.\n"
    assert clouds.held() == FOUR


def test_the_users_cloud_settings_cannot_lead_out_of_the_sandbox(capkeeper, clouds, manifest, state):
    os.environ.update(
        AWS_PROFILE="production",
        AWS_ENDPOINT_URL=clouds.url,
        CAPKEEPER_AWS_ENDPOINT=clouds.url,
        CAPKEEPER_AWS_ROLE_ARN="arn:aws:iam::123456789012:role/production",
        http_proxy=clouds.url,
        no_proxy="example.com",
    )
    assert capkeeper("apply", manifest(), "--sandbox", "--state", state).status == 0
    assert clouds.calls() == []


def test_a_clouds_words_cannot_drive_the_terminal(capkeeper, clouds, manifest):
    clouds.inject("denied", write=True, times=None, message="[bold]no[/x] \u009b2J\nshop is ready")
    result = capkeeper("apply", manifest(), *clouds.flags)
    assert result.status == 1
    assert "[bold]no[/x]  2J shop is ready" in result.out


@pytest.mark.parametrize(("harm", "remedy"), [("newer", "Upgrade"), ("damaged", "restore a copy")])
def test_a_hub_that_cannot_be_used_gets_one_line_and_is_left_alone(
    capkeeper, clouds, manifest, state, harm, remedy
):
    capkeeper("status", *clouds.flags)
    hub = state / "sandbox-url" / "hub.db"
    if harm == "newer":
        with closing(sqlite3.connect(hub)) as database:
            database.execute("PRAGMA user_version = 99")
    else:
        hub.write_bytes(b"\xff" * 200 + hub.read_bytes()[200:])
    before = hub.read_bytes()

    result = capkeeper("apply", manifest(), *clouds.flags)
    [message] = result.err.splitlines()
    assert result.status == 1
    assert str(hub) in message
    assert remedy in message
    assert (hub.read_bytes(), clouds.calls()) == (before, [])


def test_a_state_folder_that_cannot_be_used_gets_one_line(capkeeper, state, write):
    result = capkeeper("status", "--sandbox", "--state", write("a file"))
    assert result.status == 1
    assert result.err.startswith("capkeeper: cannot use the state folder")

    (state / "sandbox").mkdir(parents=True)
    (state / "sandbox" / "clouds.db").write_text("not a database" * 100)
    result = capkeeper("status", "--sandbox", "--state", state)
    assert result.status == 1
    assert "cannot be read as a sandbox store" in result.err
