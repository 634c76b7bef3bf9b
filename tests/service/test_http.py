import asyncio
import io
import json

import pytest
from ruamel.yaml import YAML

from capkeeper.host import Crash
from tests.support.callers import (
    SIZE,
    empty,
    enqueue,
    logged,
    manifest,
    overwrite_record,
    record_text,
    request_event,
)
from tests.support.crashes import end_state
from tests.support.faults import billed, most_ever_billed

SHOP = "/api/stacks/shop"


def as_yaml(data):
    text, yaml = io.StringIO(), YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.dump(data, text)
    return text.getvalue()


def as_json(data):
    return json.dumps(data, indent="\t") + "\n"


@pytest.mark.parametrize(("write", "type"), [(as_yaml, "application/yaml"), (as_json, "application/json")])
@pytest.mark.sampled
def test_a_stack_lives_its_whole_life_over_http(rig, write, type):
    def send(method, target, body=None):
        return rig.http(method, target, body and write(body), {"Content-Type": type})

    plan = send("POST", "/api/plan", manifest()).json()
    assert [change["action"] for change in plan["changes"]] == ["create", "create"]
    assert not rig.writes() and send("GET", SHOP).status == 404

    accepted = send("PUT", SHOP, manifest())
    assert (accepted.status, accepted.json()["state"]) == (202, "working")
    assert {"location": SHOP, "retry-after": "1", "etag": '"1"'}.items() <= accepted.headers.items()
    rig.wait("shop")
    status = send("GET", accepted.headers["location"])
    assert (status.json()["state"], status.headers["etag"], billed(rig)) == ("ready", '"1"', 2)
    assert send("GET", "/api/stacks").json() == {"stacks": [status.json()], "next": None}
    assert b"shop" in send("GET", "/api/dashboard").body

    assert send("POST", f"{SHOP}/renew", {"ttl": "2h"}).json()["expires"].startswith("2027-01-04T14:00")
    rig.wait("shop")
    assert send("POST", f"{SHOP}/cancel").status == 202
    assert rig.wait("shop")["state"] == "ready"
    assert send("DELETE", SHOP, manifest()).status == 202
    assert rig.wait("shop")["state"] == "released" and rig.is_empty()

    runs = send("GET", f"{SHOP}/runs").json()["runs"]
    assert [(run["reasons"], run["state"], run["writes"]) for run in runs] == [
        (["destroy"], "released", 2),
        (["cancel"], "ready", 0),
        (["renew"], "ready", 0),
        (["apply"], "ready", 2),
    ]
    assert send("GET", f"{SHOP}/runs/{runs[-1]['id']}").json() == runs[-1]


def test_only_a_fresh_status_reads_the_clouds_and_it_writes_nothing(rig):
    rig.apply(manifest())
    rig.sandbox.shrink(rig.reservations()[0]["id"], 1)
    calls, writes = len(rig.sandbox.calls()), rig.writes()

    assert rig.status("shop")["resources"]["web"]["held"] == 2 and len(rig.sandbox.calls()) == calls
    assert rig.status("shop", fresh=True)["resources"]["web"]["held"] == 1 and rig.writes() == writes


def test_checks_that_find_nothing_do_not_push_out_the_history(rig):
    rig.apply(empty(check_every="1m"))
    rig.advance("25m")

    runs = rig.http("GET", f"{SHOP}/runs").json()["runs"]
    assert [(run["id"], run["reasons"]) for run in runs] == [("26", ["due"]), ("1", ["apply"])]


def test_pages_list_every_stack_once_and_in_order(rig):
    rig.apply(empty("a"))
    names = sorted({"a", "a-b", "ab", "z", *(f"team-{n}" for n in range(115)), "team", "teams"})
    for name in names[1:]:
        overwrite_record(rig, name, json.loads(record_text(rig, "a").replace('\\"a\\"', f'\\"{name}\\"')))

    for query, size in (("", 50), ("limit=7&", 7), ("limit=121&", 121)):
        pages = [rig.http("GET", f"/api/stacks?{query}").json()]
        while pages[-1]["next"]:
            pages.append(rig.http("GET", f"/api/stacks?{query}after={pages[-1]['next']}").json())
        assert [each["stack"] for page in pages for each in page["stacks"]] == names
        assert len(pages) == -(-len(names) // size)
    assert rig.http("GET", "/api/stacks?after=b&limit=1").json()["next"] == "team"
    assert rig.http("GET", "/api/stacks?after=zz").json() == {"stacks": [], "next": None}


def test_if_match_lets_through_only_the_current_revision(rig):
    def put(tag, ttl):
        return rig.http("PUT", SHOP, empty(ttl=ttl), {"If-Match": tag}).status

    assert [put("*", "1h"), put('"0"', "1h")] == [412, 412] and record_text(rig) is None
    rig.apply(empty(ttl="1h"))
    assert [put('"1"', "2h"), put('"1"', "3h"), put('"7", W/"2"', "4h"), put("*", "5h")] == [
        202,
        412,
        202,
        202,
    ]
    rig.wait("shop")

    before = record_text(rig)
    for method, target in (("DELETE", SHOP), ("POST", f"{SHOP}/cancel"), ("POST", f"{SHOP}/renew")):
        refused = rig.http(method, target, {"ttl": "1h"} if "renew" in target else None, {"If-Match": '"3"'})
        assert (refused.status, refused.json()["detail"]) == (412, "the stack is at revision 4")
    assert record_text(rig) == before


BAD_INPUT = [
    # method, target, body, headers, status, field
    ("PUT", SHOP, "", {}, 400, ""),
    ("PUT", SHOP, "stack: [shop", {}, 400, ""),
    ("PUT", SHOP, b"\xff\x00\xfe", {}, 400, ""),
    ("PUT", SHOP, '{"stack": "\\ud800"}', {}, 400, ""),
    ("PUT", SHOP, "[" * 5000, {}, 400, ""),
    ("PUT", SHOP, "stack: !!python/name:os.getcwd", {}, 400, ""),
    ("PUT", SHOP, manifest(count=-1), {}, 400, "resources.web.count"),
    ("PUT", SHOP, manifest(zones=["x"]), {}, 400, "resources.web.from[0].zones[0]"),
    ("PUT", SHOP, manifest(webhook="http://127.0.0.1/"), {}, 400, "webhook"),
    ("PUT", SHOP, manifest("other"), {}, 400, "stack"),
    ("PUT", SHOP, manifest(expires="2020-01-01T00:00:00Z"), {}, 400, "expires"),
    ("PUT", SHOP, manifest(ttl="1m"), {}, 400, "ttl"),
    ("PUT", "/api/stacks/new", manifest("new", expires="2020-01-01T00:00:00Z"), {}, 400, "expires"),
    ("PUT", "/api/stacks/Shop", manifest(), {}, 400, "name"),
    ("PUT", "/api/stacks/a%2Fb%40c", manifest(), {}, 400, "name"),
    ("PUT", f"{SHOP}?adopt=yes", manifest(), {}, 400, "adopt"),
    ("PUT", f"{SHOP}?dry_run=true", manifest(), {}, 400, "dry_run"),
    ("PUT", SHOP, manifest(), {"If-Match": "latest"}, 400, "If-Match"),
    ("PUT", SHOP, manifest(), {"If-Match": '"9"'}, 412, "If-Match"),
    ("PUT", SHOP, "stack: shop\nresources: {}\n" + "#" * 256 * 1024, {}, 413, None),
    ("DELETE", SHOP, manifest("other"), {}, 400, "stack"),
    ("DELETE", SHOP, "42", {}, 400, ""),
    ("DELETE", f"{SHOP}?dry_run=true", None, {}, 400, "dry_run"),
    ("DELETE", "/api/stacks/new", None, {}, 404, None),
    ("POST", f"{SHOP}/renew", "", {}, 400, ""),
    ("POST", f"{SHOP}/renew", {}, {}, 400, "ttl"),
    ("POST", f"{SHOP}/renew", {"ttl": 5}, {}, 400, "ttl"),
    ("POST", f"{SHOP}/renew", {"ttl": "0s"}, {}, 400, "ttl"),
    ("POST", f"{SHOP}/renew", {"ttl": "1h", "for": "me"}, {}, 400, "for"),
    ("POST", f"{SHOP}/renew", "ttl: 1h\nttl: 2h", {}, 400, "ttl"),
    ("POST", "/api/stacks/new/renew", {"ttl": "1h"}, {}, 404, None),
    ("POST", "/api/stacks/gone/renew", {"ttl": "1h"}, {}, 409, None),
    ("POST", "/api/stacks/new/cancel", None, {}, 404, None),
    ("POST", "/api/plan", manifest(count="many"), {}, 400, "resources.web.count"),
    ("POST", "/api/plan", manifest(ttl="1m"), {}, 400, "ttl"),
    ("POST", "/api/plan", "#" * 300_000, {}, 413, None),
    ("GET", f"{SHOP}?fresh=2", None, {}, 400, "fresh"),
    ("GET", "/api/stacks?limit=0", None, {}, 400, "limit"),
    ("GET", "/api/stacks?limit=201", None, {}, 400, "limit"),
    ("GET", "/api/dashboard?limit=%D9%A1", None, {}, 400, "limit"),
    ("GET", "/api/stacks/new", None, {}, 404, None),
    ("GET", "/api/stacks/new/runs", None, {}, 404, None),
    ("GET", f"{SHOP}/runs/99", None, {}, 404, None),
]


@pytest.mark.slow
def test_bad_input_gets_a_problem_document_with_its_field_and_changes_nothing(rig):
    rig.apply(empty(ttl="1h"))
    rig.destroy("gone", empty("gone"))
    rig.advance("5m")
    before = [record_text(rig, name) for name in ("shop", "gone", "new")]

    for method, target, body, headers, status, field in BAD_INPUT:
        response, case = rig.http(method, target, body, headers), (method, target, str(body)[:200])
        problem = response.json()
        assert (response.status, problem["status"]) == (status, status), case
        assert response.headers["content-type"] == "application/problem+json" and problem["detail"], case
        assert [error["field"] for error in problem["errors"]] == ([] if field is None else [field]), case

    rig.run(rig.host.settle())
    assert [record_text(rig, name) for name in ("shop", "gone", "new")] == before
    assert not rig.sandbox.calls()


def test_every_fault_of_a_manifest_comes_at_once_with_its_line(rig):
    errors = rig.http("PUT", SHOP, "stack: shop\nttl: soon\nresources: {}\nbudgt: 3\n").json()["errors"]

    assert [(error["field"], error["line"]) for error in errors] == [("ttl", 2), ("budgt", 4)]


def test_an_accepted_request_survives_a_crash_just_after_the_202(rig):
    answered = asyncio.Event()

    async def crash(name, payload, call):
        await answered.wait()
        raise Crash

    rig.intercept = crash
    rig.apply(manifest(), wait=False)
    answered.set()
    with pytest.raises(Crash):
        rig.wait("shop")
    assert not rig.sandbox.calls()

    rig.intercept = None
    rig.restart(down_for="1m")
    assert rig.wait("shop")["state"] == "ready" and billed(rig) == 2


def test_a_slow_task_hub_is_a_504(rig, monkeypatch):
    async def never(name, payload, call):
        await answered.wait()
        return await call()

    monkeypatch.setattr("functions.hub.PATIENCE", 0.05)
    answered, rig.intercept = asyncio.Event(), never
    response = rig.http("POST", "/api/plan", manifest())
    answered.set()

    assert (response.status, response.json()["title"]) == (504, "Gateway Timeout")


@pytest.mark.slow
def test_fifty_concurrent_puts_end_at_the_last_revision_with_nothing_bought_twice(rig):
    async def put_all():
        bodies = [json.dumps(manifest(count=n)).encode() for n in range(1, 51)]
        return await asyncio.gather(*(rig.host.http("PUT", SHOP, {}, body) for body in bodies))

    revisions = [response.json()["revision"] for response in rig.run(put_all())]
    status, last = rig.wait("shop"), revisions.index(50) + 1

    assert sorted(revisions) == list(range(1, 51))
    assert (status["state"], status["revision"]) == ("ready", 50)
    assert rig.held() == {("azure", "1", SIZE): last} and len(rig.reservations()) == 1
    ran = [run["revision"] for run in rig.http("GET", f"{SHOP}/runs").json()["runs"]]
    assert len(ran) < 20 and most_ever_billed(rig) <= max(revisions.index(each) + 1 for each in ran)


def test_the_same_stack_ends_the_same_by_http_queue_and_event(rig):
    wanted, ends = manifest(count=3, ttl="1d", tags={"team": "é 🙂"}), []
    for send in (
        lambda: rig.apply(wanted, wait=False),
        lambda: enqueue(rig, id="1", action="apply", stack="shop", manifest=wanted),
        lambda: request_event(rig, id="1", action="apply", stack="shop", manifest=wanted),
    ):
        rig.reset()
        send()
        status = rig.wait("shop")
        ends.append((status["state"], status["expires"], status["resources"], end_state(rig.sandbox)))

    assert ends[0] == ends[1] == ends[2] and billed(rig) == 3


def test_a_record_of_a_newer_format_is_refused_and_unchanged(rig, caplog):
    rig.apply(empty("other"))
    rig.apply(empty())
    readable = json.loads(record_text(rig))
    overwrite_record(rig, "shop", readable | {"format": 3, "novelty": 1})
    before = record_text(rig)

    for method, target, body in (
        ("GET", SHOP, None),
        ("GET", f"{SHOP}/runs", None),
        ("PUT", SHOP, manifest()),
        ("DELETE", SHOP, None),
        ("POST", f"{SHOP}/renew", {"ttl": "1h"}),
        ("POST", "/api/plan", manifest()),
    ):
        response = rig.http(method, target, body)
        assert response.status == 409 and "Upgrade capkeeper" in response.json()["detail"]
    request_event(rig, action="destroy", stack="shop")
    rig.advance("20m")  # past its alarm
    rig.run(rig.host.fire_timer("sweep"))

    listed = rig.http("GET", "/api/stacks").json()["stacks"]
    assert [(each["stack"], each["state"]) for each in listed] == [("other", "ready"), ("shop", "failed")]
    assert listed[1]["error"]["code"] == "NewerFormat" and rig.http("GET", "/api/dashboard").status == 200
    assert [line["stack"] for line in logged(caplog, "record unreadable")] == ["shop"]
    assert record_text(rig) == before and not rig.sandbox.calls()

    overwrite_record(rig, "shop", readable)  # as if upgraded again
    rig.run(rig.host.fire_timer("sweep"))
    assert rig.wait("shop")["next_check"] == "2027-01-04T12:35:00Z"


def test_a_record_with_a_resource_type_of_a_later_release_is_refused_and_unchanged(rig):
    rig.apply(empty())
    state = json.loads(record_text(rig))
    state["record"]["goal"]["manifest"]["resources"] = {"db": {"type": "aws.novelty"}}
    overwrite_record(rig, "shop", state)

    response = rig.http("DELETE", SHOP)
    assert response.status == 409 and "goal.manifest.resources.db" in response.json()["detail"]
    assert json.loads(record_text(rig)) == state


def test_a_rejection_has_its_line_whether_planned_applied_or_strict(rig):
    body = b"stack: shop\nresources: {}\n\nexpires: 2020-01-01T00:00Z\n"
    for method, path in (("POST", "plan"), ("PUT", "stacks/shop"), ("PUT", "stacks/shop?strict=true")):
        response = rig.http(method, f"/api/{path}", body)
        [error] = response.json()["errors"]
        assert (response.status, error["field"], error["line"]) == (400, "expires", 4)
