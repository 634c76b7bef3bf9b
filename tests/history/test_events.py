"""What a stack's history says of requests, and of what capkeeper did by itself."""

from datetime import timedelta

import pytest

from capkeeper.core.stack.history import recorder
from tests.support.blocks import STARTS, pretrain, supply
from tests.support.callers import enqueue
from tests.support.existing import importing, make
from tests.support.history import actions, cost, events, said
from tests.support.rig import START
from tests.support.stacks import CREATE, OTHER_SIZE, calls, capacity, set_stock, source, stack

PLACE = "m6i.large in us-east-1a on aws"


def web(count=4, top=None, **keys):
    return stack(capacity(count, source("aws", 1), **keys), **(top or {}))


def send(rig, actor, method, path, body=None):
    response = rig.http(method, f"/api/{path}", body, {"Capkeeper-Actor": actor})
    rig.wait("shop")
    return response.json()


def test_requests_say_who_asked_and_what_changed_and_outlive_the_stack(rig):
    send(rig, "ana", "PUT", "stacks/shop", web(top={"ttl": "1d"}))
    send(
        rig, "Zo%C3%AB", "PUT", "stacks/shop", web(6, {"ttl": "1d", "tags": {"team": "ml"}, "protect": True})
    )
    send(rig, "ana", "POST", "stacks/shop/renew", {"ttl": "never"})
    assert send(rig, "bo", "DELETE", "stacks/shop")["status"] == 409
    send(rig, "bo", "DELETE", "stacks/shop?force=true")
    rig.restart(down_for="8d")
    for timer in ("sweep", "prune_history"):
        rig.run(rig.host.fire_timer(timer))

    told = [(e["action"], e["actor"], e["revision"], e["summary"]) for e in events(rig)]
    assert told == [
        ("apply", "ana", 1, "created with web (capacity, count 4), until 2027-01-05T12:00:00Z"),
        ("change", "capkeeper", 1, f"web: got 4 x {PLACE}; holds 4 of 4"),
        ("ready", "capkeeper", 1, "web holds 4 of 4"),
        ("apply", "Zoë", 2, "tags.team from none to ml; protect from false to true; web.count from 4 to 6"),
        ("change", "capkeeper", 2, f"web: got 2 x {PLACE}; holds 6 of 6"),
        ("ready", "capkeeper", 2, "web holds 6 of 6"),
        ("renew", "ana", 2, "moved the expiry from 2027-01-05T12:00:00Z to never"),
        ("destroy", "bo", 3, "asked to release everything (with force)"),
        ("change", "capkeeper", 3, f"web: released 6 x {PLACE}; holds 0"),
        ("released", "capkeeper", 3, "nothing is left"),
    ]


def test_a_plan_and_an_apply_name_the_other_actor_whose_revision_they_go_over(rig):
    send(rig, "ana", "PUT", "stacks/shop", web())
    author = {"revision": 1, "actor": "ana", "time": "2027-01-04T12:00:00Z"}

    assert send(rig, "ana", "POST", "plan", web(5))["replaces"] is None
    assert send(rig, "bo", "POST", "plan", web(5))["replaces"] == author
    assert send(rig, "bo", "PUT", "stacks/shop?strict=true", web(5))["replaces"] == author
    assert send(rig, "bo", "PUT", "stacks/shop", web(6))["replaces"] is None
    assert rig.status("shop")["replaces"] is None


@pytest.mark.slow
def test_a_hunt_is_told_once_for_each_gain_and_checks_not_at_all(rig):
    set_stock(rig, "aws", 1)
    rig.apply(web(min=1, hunt="1h"), wait=False)
    rig.advance("2m")
    set_stock(rig, "aws", 9)
    rig.advance("40m")

    assert len(calls(rig, CREATE["aws"])) > 2
    assert actions(rig) == ["apply", "change", "hunt", "ready"]
    assert said(rig, "hunt") == [f"web: got 3 x {PLACE}; holds 4 of 4"]


def test_a_schedule_an_idle_release_and_the_expiry_each_say_why(rig):
    schedule = {"steps": [{"at": (START + timedelta(hours=1)).isoformat(), "count": 6}]}
    top = {"ttl": "5h", "check_every": "2h"}
    rig.apply(web(top=top, schedule=schedule, idle={"after": "2h", "keep": 1}))
    rig.advance("6h")

    assert actions(rig) == ["apply", "change", "ready", "schedule", "idle", "expiry", "expiry", "released"]
    assert [event["summary"] for event in events(rig)[3:7]] == [
        f"web: got 2 x {PLACE}, for steps[0] (at 2027-01-04 13:00+00:00), due at 2027-01-04T13:00:00Z; "
        "holds 6 of 6",
        f"web: released 5 x {PLACE}, since all but 1 were unused for 2h; holds 1 of 1",
        "the lease ran out at 2027-01-04T17:00:00Z",
        f"web: released 1 x {PLACE}, since the lease ran out; holds 0",
    ]


def test_a_loss_is_told_though_the_same_run_wins_it_back(rig):
    rig.apply(web())
    rig.advance("10m")
    rig.sandbox.shrink(rig.reservations()[0]["id"], 1)
    rig.advance("10m")

    assert [(event["action"], event["summary"]) for event in events(rig)[3:]] == [
        ("loss", f"web: lost 3 x {PLACE}, outside capkeeper"),
        ("win-back", f"web: got 3 x {PLACE}, to replace what was lost; holds 4 of 4"),
    ]


@pytest.mark.soak
def test_a_rebalance_says_what_moved(rig):
    set_stock(rig, "aws", 0)
    sources = source("aws", 1), source("aws", 1, size=OTHER_SIZE["aws"])
    rig.apply(stack(capacity(2, *sources, rebalance=True)))
    set_stock(rig, "aws", 9)
    rig.advance("20m")

    assert actions(rig) == ["apply", "change", "ready", "rebalance"]
    assert f"got 2 x {PLACE}, released 2 x m7i.xlarge" in said(rig, "rebalance")[0]


def test_a_rollback_and_a_refusal_give_the_clouds_reason(rig):
    set_stock(rig, "aws", 2)
    rig.apply(web())
    rig.apply(stack(capacity(1, source("aws", 1, size="m7i.xlarge")), budget={"hourly": 0.01}))
    rig.advance("20m")

    assert actions(rig) == ["apply", "rollback", "failed", "apply", "refused"]
    assert "since 'min' was not met (Got 0 of the 4" in said(rig, "rollback")[0]
    assert (
        said(rig, "apply")[1]
        == "budget added; web.count from 4 to 1; web.from[0].size from m6i.large to m7i.xlarge"
    )
    assert "the limit is $0.01 an hour" in said(rig, "refused")[0]


@pytest.mark.soak
def test_a_block_is_told_with_its_fee_as_it_is_bought_starts_and_ends(rig):
    supply(rig, "aws")
    rig.apply(pretrain("aws"))
    rig.advance(STARTS + timedelta(days=3))

    phases = [summary.rpartition(" for ")[2] for summary in said(rig, "block")]
    assert phases[-3:] == ["$960.00, is scheduled", "$960.00, is active", "$960.00, has ended"]
    assert set(actions(rig)) == {"apply", "block", "ready"}


def test_a_message_names_its_actor_or_else_has_its_channels(rig):
    for index, extra in enumerate([{"actor": "ci"}, {}, {}]):
        enqueue(rig, id=str(min(index, 1)), action="apply", manifest=web(), **extra)
        rig.wait("shop")

    applies = [(event["actor"], event["summary"]) for event in events(rig) if event["action"] == "apply"]
    assert applies[0][0] == "ci"
    assert applies[1:] == [("queue", "applied again, with no change to the manifest")]


def test_a_fault_in_the_history_does_not_stop_the_stack(rig, monkeypatch, caplog):
    monkeypatch.setattr(recorder.Recorder, "additions", lambda *_: 1 / 0)

    assert rig.apply(web())["state"] == "ready"
    assert "history failed" in caplog.text


def test_bad_input_is_named_and_changes_nothing(rig):
    for target, field in {
        "cost?from=yesterday": "from",
        "cost?to=2027-02-30": "to",
        "cost?from=2027-01-03&to=2027-01-02": "from",
        "cost?from=2028-01-01": "from",
        "cost?by=team": "by",
        "cost?by=tag:": "by",
        "cost?group=stack": "group",
        "stacks/shop/history?from=": "from",
    }.items():
        response = rig.http("GET", f"/api/{target}")
        assert (response.status, response.json()["errors"][0]["field"]) == (400, field), target
    for actor in ("a%0Ab", "x" * 201, "%20"):
        response = rig.http("PUT", "/api/stacks/shop", web(), {"Capkeeper-Actor": actor})
        assert (response.status, response.json()["errors"][0]["field"]) == (400, "Capkeeper-Actor")
    assert [rig.http("GET", f"/api/stacks/shop/{part}").status for part in ("history", "manifest")] == [
        404
    ] * 2


def test_an_import_is_no_purchase_and_a_forget_is_no_release(rig):
    id = make(rig, "aws", 3)
    rig.apply(stack(importing("aws", 5, id)))
    send(rig, "ana", "POST", "stacks/shop/forget")
    rig.advance("9h")

    assert [(event["action"], event["summary"]) for event in events(rig)[1:]] == [
        ("import", f"web: took over 3 x {PLACE} ({id})"),
        ("change", f"web: got 2 x {PLACE}; holds 5 of 5"),
        ("ready", "web holds 5 of 5"),
        ("forget", "asked to end the stack and leave everything in the clouds"),
        ("forgotten", f"left in the clouds, and still billed: {id}"),
    ]
    assert cost(rig, rig.now - timedelta(hours=8))["rows"] == []


def test_a_job_is_named_and_its_renewals_are_left_out(rig):
    send(rig, "ci", "PUT", "stacks/shop?holder=job", web(top={"ttl": "15m"}))
    send(rig, "ci", "POST", "stacks/shop/renew?holder=job", {"ttl": "15m"})
    send(rig, "ci", "DELETE", "stacks/shop?holder=job")

    assert actions(rig) == ["apply", "change", "ready", "destroy", "change", "released"]
    assert said(rig, "apply")[0].endswith("for a job that renews its lease")
