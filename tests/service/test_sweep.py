import asyncio
import json
import logging
import tracemalloc

import pytest

from capkeeper.host.limits import MAX_PAYLOAD_BYTES
from functions import hub
from tests.support.callers import empty, logged, manifest, overwrite_record, record_text
from tests.support.faults import billed


def sweep(rig):
    rig.run(rig.host.fire_timer("sweep"))
    rig.run(rig.host.settle())


def terminate_run(rig):
    instance = rig.http("GET", "/api/stacks/shop/runs").json()["runs"][0]["instance"]
    with rig.host._hub.transaction():
        rig.host._engine.mail.terminate(instance, None)
    rig.run(rig.host.settle())
    return instance


def lose_wake_up(rig, stack):
    with rig.host._hub.transaction():
        rig.host._hub.drain_inbox(f"@stack@{stack}")


def statuses(rig):
    return {each.id: each.status for each in rig.host.instances()}


def test_a_stack_whose_wake_up_was_lost_still_expires(rig, caplog):
    caplog.set_level(logging.INFO, "capkeeper")
    rig.apply(manifest(ttl="10m"))
    lose_wake_up(rig, "shop")
    rig.advance("15m")
    assert billed(rig) == 2

    sweep(rig)

    assert rig.wait("shop")["state"] == "released" and rig.is_empty()
    assert [line["stack"] for line in logged(caplog, "stack overdue")] == ["shop"]


def test_a_terminated_run_is_taken_up_again_and_buys_once(rig, caplog):
    rig.apply(manifest(), wait=False)
    rig.advance("1s")
    assert len(rig.writes()) >= 2
    terminate_run(rig)

    rig.advance("1m")
    sweep(rig)
    assert not logged(caplog, "run died")  # its lanes may still be at work
    rig.advance("2m")
    sweep(rig)

    assert rig.wait("shop")["state"] == "ready" and [each["count"] for each in rig.sandbox.ledger()] == [2]
    runs = rig.http("GET", "/api/stacks/shop/runs").json()["runs"]
    assert [(run["state"], run["error"] and run["error"]["code"]) for run in runs] == [
        ("ready", None),
        ("crashed", "RunDied"),
    ]


def test_a_destroy_behind_a_run_that_is_lost_goes_ahead(rig):
    rig.apply(manifest(), wait=False)
    rig.advance("1s")
    assert len(rig.writes()) >= 2
    instance = terminate_run(rig)
    with rig.host._hub.transaction():
        rig.host._hub.delete_instance(instance)
    rig.destroy("shop", wait=False)
    rig.advance("5m")
    assert billed(rig) == 2

    sweep(rig)

    assert rig.wait("shop")["state"] == "released" and rig.is_empty()


def test_a_stack_whose_runs_keep_dying_says_so_and_recovers(rig):
    rig.apply(manifest(), wait=False)
    rig.advance("1s")
    assert len(rig.writes()) >= 2
    rig.sandbox.inject("throttle", times=None)
    for _ in range(2):
        terminate_run(rig)
        rig.advance("3m")
        sweep(rig)
        rig.advance("6s")
    status = rig.status("shop")
    assert (status["state"], status["error"]["code"]) == ("failed", "RunDied")

    rig.sandbox.clear_faults()
    rig.advance("16m")
    assert rig.status("shop")["state"] == "ready" and billed(rig) == 2


def test_the_sweep_leaves_healthy_stacks_alone(rig, caplog):
    rig.apply(empty())
    rig.destroy("gone", empty("gone"))
    rig.advance("10m")
    before = record_text(rig), record_text(rig, "gone")

    sweep(rig)

    assert (record_text(rig), record_text(rig, "gone")) == before
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def add_copies(rig, names, size):
    """Store copies of the stack `shop` under other names, each padded to the given size."""
    state = json.loads(record_text(rig))
    state["record"]["padding"] = ""
    state["record"]["padding"] = "x" * (size - len(json.dumps(state)))
    for name in names:
        overwrite_record(rig, name, state)


def test_a_full_batch_of_the_largest_records_fits_in_one_answer(rig):
    assert rig.host.app.settings.max_grpc_message_bytes > hub.RECORDS_AT_ONCE * (MAX_PAYLOAD_BYTES + 1000)


@pytest.mark.parametrize("count", [6, pytest.param(hub.RECORDS_AT_ONCE, marks=pytest.mark.soak)])
def test_the_sweep_and_the_list_read_the_largest_records(rig, count):
    rig.apply(empty())
    rig.apply(manifest("zoo", ttl="10m"))
    lose_wake_up(rig, "zoo")
    rig.advance("15m")
    add_copies(rig, [f"big-{number:02}" for number in range(count)], MAX_PAYLOAD_BYTES)
    assert len(record_text(rig, "big-00")) == MAX_PAYLOAD_BYTES

    listed = rig.http("GET", "/api/stacks?limit=200").json()
    sweep(rig)

    assert len(listed["stacks"]) == count + 2
    assert rig.wait("zoo")["state"] == "released" and rig.is_empty()


def list_a_page(rig):
    assert len(rig.http("GET", "/api/stacks?after=sho&limit=5").json()["stacks"]) == 5


@pytest.mark.parametrize("reader", [sweep, list_a_page])
def test_memory_does_not_grow_with_the_number_of_stacks(rig, monkeypatch, reader):
    monkeypatch.setattr(hub, "RECORDS_AT_ONCE", 10)
    rig.apply(empty())
    add_copies(rig, [f"shop-{number:03}" for number in range(200)], 100_000)

    tracemalloc.start()
    try:
        reader(rig)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert peak < 200 * 100_000 / 2


def test_the_sweep_reaches_each_stack_once_even_if_its_name_begins_others(rig, monkeypatch, caplog):
    monkeypatch.setattr(hub, "RECORDS_AT_ONCE", 3)
    names = ["a", "a1", "a10", "a11", "a12", "a2", "ab", "b", "b-1", "c"]
    for name in names:
        overwrite_record(rig, name, {"format": 99})

    sweep(rig)

    assert [line["stack"] for line in logged(caplog, "record unreadable")] == names


def test_the_purge_keeps_the_hub_from_growing(rig):
    rig.apply(empty(check_every="20m"))
    sizes = []
    for _ in range(6):
        rig.advance("1h")
        sweep(rig)
        sizes.append((len(rig.host.instances()), len(record_text(rig)) // 100))

    assert sizes[-1] == sizes[-2] == sizes[-3] and sizes[-1][0] <= 5
    assert [run["reasons"] for run in rig.http("GET", "/api/stacks/shop/runs").json()["runs"]][-1] == [
        "apply"
    ]


def test_the_purge_never_touches_a_run_however_old(rig, caplog):
    reached, go_on = asyncio.Event(), asyncio.Event()

    async def hang(name, payload, call):
        if name == "start":
            reached.set()
            await go_on.wait()
        return await call()

    rig.intercept = hang
    rig.apply(manifest(), wait=False)
    rig.run(reached.wait())
    before = statuses(rig)
    running = {id: rig.host.history(id) for id, status in before.items() if status == "RUNNING"}

    rig.host.jump(rig.now.replace(month=2))
    rig.run(rig.host.fire_timer("sweep"))

    assert len(running) == 2 and statuses(rig).keys() & before.keys() == running.keys() != before.keys()
    assert all(rig.host.history(id) == history for id, history in running.items())
    go_on.set()
    assert rig.wait("shop")["state"] == "ready" and billed(rig) == 2 and not logged(caplog, "run died")
