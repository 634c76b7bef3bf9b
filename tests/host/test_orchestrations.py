import asyncio
import json
from datetime import timedelta

import pytest

from tests.host.driver import START, Toy


def completed(output):
    return {"status": "COMPLETED", "output": output, "error": None}


def test_an_activity_is_recorded_with_its_input_and_result(toy):
    assert toy.result_of("toy_call", {"name": "toy_double", "input": 21}) == completed(42)

    history = toy.host.history("it")
    assert [event.WhichOneof("eventType") for event in history] == [
        "orchestratorStarted",
        "executionStarted",
        "taskScheduled",
        "orchestratorStarted",
        "taskCompleted",
        "executionCompleted",
    ]
    assert history[2].taskScheduled.input.value == "21"
    assert toy.host.instances() == [("it", "toy_call", "COMPLETED", 6)]


@pytest.mark.parametrize("message", ["first line\nsecond line", ""])
def test_an_activity_exception_arrives_as_it_does_on_azure(toy, message):
    assert toy.result_of("toy_call", {"name": "toy_raise", "input": message})["status"] == "FAILED"

    [failure] = [e.taskFailed.failureDetails for e in toy.host.history("it") if e.HasField("taskFailed")]
    assert (failure.errorType, failure.errorMessage) == ("ValueError", message.partition("\n")[0])


def test_an_unknown_activity_fails_its_caller(toy):
    assert "no activity named 'missing'" in toy.result_of("toy_call", {"name": "missing"})["error"]


def test_sixteen_blocking_activities_run_at_once(toy):
    assert sorted(toy.result_of("toy_crowd")["output"]) == list(range(16))


def test_children_fan_out_and_their_results_reach_the_parent_in_batches(toy):
    assert toy.result_of("toy_fan_out", 30) == completed(870)

    assert toy.state("children") == 30
    assert sum(event.HasField("orchestratorStarted") for event in toy.host.history("it")) < 30


def test_a_failed_child_fails_its_parents_task(toy):
    order = {"name": "toy_call", "input": {"name": "toy_raise", "input": "oh"}, "id": "child"}
    assert toy.result_of("toy_parent", order)["output"].endswith("failed: oh")


def test_a_child_cannot_take_a_running_id(toy):
    toy.start("toy_sleep", 60, id="taken")
    toy.start("toy_parent", {"name": "toy_version", "id": "taken"})
    assert toy.outcome()["output"] == "caught The orchestration 'taken' is already running."


def test_terminating_a_child_tells_its_parent_and_drops_its_timer(toy):
    toy.start("toy_parent", {"name": "toy_sleep", "input": 60, "id": "child"})
    toy.client("terminate", id="child")

    assert toy.outcome("child")["status"] == "TERMINATED"
    assert toy.outcome()["output"] == "caught The orchestration 'child' was terminated."
    assert toy.host.next_due() is None


def test_an_event_wins_against_a_timer(toy):
    toy.start("toy_approval", 60)
    toy.client("answer", id="it", input="yes")
    assert toy.outcome() == completed("yes")


def test_a_timer_wins_when_no_event_comes(toy):
    assert toy.result_of("toy_approval", 60) == completed("timed out")


def test_an_orchestrator_sends_events_and_signals(toy):
    toy.start("toy_approval", 60)
    toy.start("toy_tell", "it", id="teller")
    toy.start("toy_tell", "nobody", id="unheard")

    assert toy.outcome() == completed("told")
    assert toy.outcome("unheard") == completed(None)
    assert toy.state("told") == 2


def test_a_timer_of_one_generation_does_not_fire_the_next(toy):
    toy.start("toy_generations", [])
    toy.client("answer", id="it", input="early")
    toy.run(toy.host.advance(START + timedelta(days=1)))

    assert toy.outcome() == completed(["early", 2, 5])
    assert json.loads(toy.host.history("it")[1].executionStarted.input.value) == ["early", 2]


def test_events_survive_continue_as_new_in_order(toy):
    toy.start("toy_generations", [])
    for answer in "abc":
        toy.client("answer", id="it", input=answer)
    assert toy.outcome() == completed(["a", "b", "c"])


def test_a_running_id_is_refused_and_a_finished_one_is_reused(toy):
    toy.start("toy_sleep", 60)
    assert toy.client("start", name="toy_version", id="it").startswith("ALREADY_EXISTS")

    toy.run(toy.host.skip())
    assert toy.result_of("toy_version") == completed("2")
    assert toy.host.instances() == [("it", "toy_version", "COMPLETED", 3)]


def test_only_a_running_orchestration_takes_an_event_or_a_termination(toy):
    toy.start("toy_version", id="done")

    assert toy.client("get", id="nobody") is None
    assert toy.client("answer", id="nobody", input=1).startswith("NOT_FOUND")
    assert toy.client("terminate", id="done").startswith("FAILED_PRECONDITION")


def test_what_a_client_or_an_entity_starts_gets_the_default_version(toy):
    toy.client("start", name="toy_version", id="by-client")
    toy.signal("a", "launch", "by-entity")
    toy.client("start", name="toy_version", id="older", version="1")

    assert [toy.outcome(id)["output"] for id in ("by-client", "by-entity", "older")] == ["2", "2", "1"]
    assert "newer than the app" in toy.client("start", name="toy_version", id="newer", version="10")


@pytest.mark.parametrize("passed", [None, "1", "2"])
def test_a_child_has_only_the_version_that_its_parent_passes(toy, passed):
    order = {"name": "toy_version", "id": "child", "version": passed}
    assert toy.result_of("toy_parent", order) == completed(passed)


def test_a_hub_reopens_with_work_of_an_older_version_or_of_none(hub):
    with Toy(hub) as toy:
        order = {"name": "toy_sleep", "input": 60, "id": "child"}
        toy.client("start", name="toy_parent", input=order, id="it", version="1")
        toy.settle()
    with Toy(hub) as toy:
        toy.run(toy.host.skip())
        assert toy.outcome() == completed("2030-01-01T00:01:00")


def test_instances_are_listed_across_pages_by_prefix_and_status(toy):
    for id in ("-1", "-2", "0", "a1", "a2"):
        toy.start("toy_version", id=id)
    toy.start("toy_sleep", 60, id="a3")

    assert toy.client("list") == ["-1", "-2", "0", "a1", "a2", "a3"]
    assert toy.client("list", prefix="a") == ["a1", "a2", "a3"]
    assert toy.client("list", statuses=["RUNNING"]) == ["a3"]


def test_purging_takes_only_finished_instances_that_match(toy):
    toy.start("toy_version", id="old")
    toy.start("toy_call", {"name": "missing"}, id="old-failed")
    toy.start("toy_sleep", 86400, id="running")
    toy.host.jump(START + timedelta(hours=2))
    toy.start("toy_version", id="new")
    cutoff = (START + timedelta(hours=1)).isoformat()

    assert toy.client("purge", time=cutoff, statuses=["COMPLETED", "RUNNING"]) == 1
    assert toy.client("purge", id="running").startswith("FAILED_PRECONDITION")
    assert [toy.client("purge", id="new") for _ in range(2)] == [1, 0]
    assert toy.client("list") == ["old-failed", "running"]
    assert toy.host.history("old") == []


def test_the_hub_stops_growing_when_histories_are_purged(hub):
    sizes = []
    for round in range(4):
        with Toy(hub) as toy:
            toy.start("toy_call", {"name": "toy_text", "input": 200_000}, id=f"run-{round}")
            assert toy.client("purge") == 1
        sizes.append(hub.stat().st_size)
    assert sizes[-1] == sizes[1]


def test_an_interceptor_sees_each_activity_and_decides_its_result():
    seen = []

    async def twice(name, payload, call):
        seen.append((name, payload, await call(), await call()))
        return '"replaced"'

    with Toy(intercept=twice) as toy:
        assert toy.result_of("toy_call", {"name": "toy_double", "input": 4}) == completed("replaced")
    assert seen == [("toy_double", "4", "8", "8")]


def test_children_that_end_together_cost_their_parent_one_replay(toy):
    assert toy.result_of("toy_fan_out", 12) == completed(132)
    episodes = [event for event in toy.host.history("it") if event.HasField("orchestratorStarted")]
    assert len(episodes) == 2


def test_a_caller_can_wait_for_the_next_work_to_be_over():
    with Toy(start=None) as toy:
        toy.start("toy_sleep", 0.3)
        if toy.host.next_due():  # On a slow machine it may have ended already.
            toy.run(asyncio.wait_for(toy.host.settle_after_work(), 30))
        assert [each.status for each in toy.host.instances()] == ["COMPLETED"]
        with pytest.raises(TimeoutError):
            toy.run(asyncio.wait_for(toy.host.settle_after_work(), 0.05))
