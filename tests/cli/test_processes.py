"""Real processes and real signals: kill -9, Ctrl-C, `serve` and `sandbox`."""

import json
import os
import pty
import re
import select
import signal
import stat

import pytest
import requests
from filelock import FileLock

from capkeeper.cli.provenance import NOTICE

pytestmark = pytest.mark.slow

FOUR = [("us-east-1a", 2), ("us-east-1b", 2)]


def kill_at(operation, process, clouds):
    """The cloud carries the call out, and its caller dies before it hears so."""

    def strike(call):
        if call["operation"] == operation:
            process.kill()
            process.wait()

    clouds.after_write = strike


def read(terminal):
    assert select.select([terminal], [], [], 60)[0], "the command has fallen silent"
    return os.read(terminal, 65536)


def bought(clouds):
    """Every reservation that was ever billed, at its largest."""
    ledger = sorted(clouds.ledger(), key=lambda row: row["count"])
    return sorted({row["id"]: (row["zone"], row["count"]) for row in ledger}.values())


def test_kill_9_in_mid_purchase_buys_nothing_twice_and_in_mid_release_leaks_nothing(
    capkeeper, clouds, manifest, spawn
):
    killed = spawn("apply", manifest(), *clouds.flags)
    kill_at("CreateCapacityReservation", killed, clouds)
    assert killed.wait(60) == -signal.SIGKILL
    assert clouds.held()
    assert capkeeper("apply", manifest(), *clouds.flags).status == 0
    assert clouds.held() == bought(clouds) == FOUR

    killed = spawn("destroy", "shop", *clouds.flags)
    kill_at("CancelCapacityReservation", killed, clouds)
    assert killed.wait(60) == -signal.SIGKILL
    capkeeper("status", *clouds.flags)
    assert clouds.state() == {"reservations": [], "others": []}


def test_ctrl_c_says_that_the_next_command_resumes_the_run_and_it_does(
    capkeeper, clouds, manifest, spawn, let_pass
):
    clouds.set_stock("aws", "us-east-1b", "m6i.large", 0)
    controller, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "140", "PYTHONUTF8": "1"}
    process = spawn("apply", manifest(hunt="1h"), *clouds.flags, stderr=terminal, env=environment)
    os.close(terminal)
    screen = b""
    while b"next try" not in screen or b"2 of 4" not in screen:
        screen += read(controller)
    process.send_signal(signal.SIGINT)
    while b"resumes it" not in screen:
        screen += read(controller)
    assert process.wait(60) == 130
    os.close(controller)
    shown = re.sub(r"\x1b\[[\d;]*m", "", screen.decode(errors="replace"))
    assert "━━━━━━━━━━──────────  working  2 of 4 held" in shown
    assert "us-east-1b  m6i.large  0  stockout: InsufficientInstanceCapacity" in shown
    assert "Traceback" not in shown

    clouds.set_stock("aws", "us-east-1b", "m6i.large", 2)
    let_pass(minutes=5)
    assert capkeeper("status", "shop", *clouds.flags).status == 0
    assert clouds.held() == bought(clouds) == FOUR


def test_serve_killed_in_mid_purchase_finishes_it_when_started_again(
    capkeeper, clouds, manifest, spawn, state
):
    os.environ["CAPKEEPER_KEY"] = "the key"
    killed = spawn("serve", "--port", "0", *clouds.flags)
    url = killed.stdout.readline().strip()
    kill_at("CreateCapacityReservation", killed, clouds)
    capkeeper("apply", manifest(), "--url", url, "--no-wait")
    assert killed.wait(60) == -signal.SIGKILL
    assert f"no answer from {url}: Connection refused" in capkeeper("status", "--url", url).err

    again = spawn("serve", "--port", "0", *clouds.flags)
    url = again.stdout.readline().strip()
    assert capkeeper("apply", manifest(), "--url", url).status == 0
    assert clouds.held() == bought(clouds) == FOUR

    other = capkeeper("status", "--sandbox-url", "http://127.0.0.1:1", "--state", state)
    assert other.status == 2
    assert f"another sandbox, at {clouds.url}" in other.err

    again.kill()
    again.wait()
    assert capkeeper("destroy", "shop", *clouds.flags).status == 0  # despite the address left behind
    assert clouds.held() == []


def test_a_stack_lives_its_whole_life_through_serve_which_stops_cleanly(capkeeper, manifest, spawn, state):
    here = ["--sandbox", "--state", state]
    server = spawn("serve", "--port", "0", *here)
    url = server.stdout.readline().strip()
    address = state / "sandbox" / "serve.json"
    key = json.loads(address.read_text())["key"]
    assert stat.S_IMODE(address.stat().st_mode) == 0o600

    file = manifest(top={"ttl": "1h"})
    applied = capkeeper("apply", file, *here, "--json")
    assert applied.json["state"] == "ready"
    assert "need a running host" not in applied.err
    assert "already holds" in capkeeper("serve", "--port", "0", *here).err

    os.environ["CAPKEEPER_KEY"] = "wrong"
    assert capkeeper("status", "--url", url)[::2] == (
        1,
        f"capkeeper: {url} refused the key; check CAPKEEPER_KEY\n",
    )

    os.environ["CAPKEEPER_KEY"] = key
    there = ["--url", url, "--json"]
    assert capkeeper("plan", file, *there).json["changes"] == []
    assert capkeeper("renew", "shop", "--ttl", "2d", *there).json["expires"] > applied.json["expires"]
    assert capkeeper("cancel", "shop", *there).json["state"] == "ready"
    assert capkeeper("status", *there).json["stacks"][0]["resources"]["web"]["held"] == 4
    assert capkeeper("destroy", "shop", *there).json["state"] == "released"

    server.terminate()
    out, err = server.communicate(timeout=60)
    assert server.returncode == 0
    assert key not in out + err
    assert not address.exists()


def test_a_command_waits_for_the_one_that_holds_the_folder(spawn, state):
    (state / "sandbox").mkdir(parents=True)
    with FileLock(state / "sandbox" / "lock"):
        process = spawn("status", "--sandbox", "--state", state)
        assert process.stderr.readline().startswith("Waiting for the command")
        assert not (state / "sandbox" / "hub.db").exists()
    assert process.communicate(timeout=60) == (f"There are no stacks.\n{NOTICE}\n", "")


def test_sandbox_prints_its_url_and_serves_its_world(capkeeper, manifest, spawn, state, write):
    world = write("stock: {cloud: aws, zone: us-east-1b, size: m6i.large, available: 1}")
    process = spawn(
        "sandbox",
        "--port=0",
        "--world",
        world,
        "--operation-seconds=0",
        "--lag-seconds=0",
        "--no-rate-limits",
    )
    url = process.stdout.readline().strip()
    assert capkeeper("apply", manifest(min=1), "--sandbox-url", url, "--state", state).status == 3
    reservations = requests.get(f"{url}/_sandbox/state", timeout=10).json()["reservations"]
    assert sorted(each["count"] for each in reservations) == [1, 2]

    taken = capkeeper("sandbox", "--port", url.rpartition(":")[2])
    assert taken.status == 1
    assert "cannot listen on port" in taken.err
    process.terminate()
    assert process.wait(60) == 0
