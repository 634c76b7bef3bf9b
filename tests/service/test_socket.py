"""What only shows through a socket: which key opens which route."""

import re

from capkeeper.cli.commands.servers import READ_FUNCTIONS
from functions import openapi
from tests.support.callers import EVENTS, KEY, empty, grid_event, record_text, serving

OPERATIONS = [(method.upper(), path) for path, item in openapi.document()["paths"].items() for method in item]
OPERATIONS.remove(("GET", "/api/dashboard/view"))  # It holds no data, and asks for the key.


def test_every_route_needs_the_key(rig):
    apply = grid_event("capkeeper.request", data={"action": "apply", "manifest": empty()})
    calls = [(method, re.sub(r"\{\w+\}", "shop", path), empty()) for method, path in OPERATIONS]

    with serving(rig) as served:
        for method, target, body in [*calls, ("POST", EVENTS, apply), ("OPTIONS", EVENTS, None)]:
            for headers in ({}, {"x-functions-key": KEY + "x"}):
                assert served.send(method, target, body, headers).status == 401, (method, target)
        assert not rig.host.instances()
        assert served.send("PUT", f"/api/stacks/shop?code={KEY}", empty(), {}).status == 202
        assert served.send("GET", "/api/stacks/shop").status == 200


def test_the_read_key_opens_the_dashboard_and_the_metrics_and_changes_nothing(rig):
    rig.apply(empty(tags={"team": "hush"}, ttl="1h"))
    before = record_text(rig), len(rig.host.instances())
    destroy = grid_event("capkeeper.request", data={"action": "destroy", "stack": "shop"})
    calls = [(method, re.sub(r"\{\w+\}", "shop", path), empty()) for method, path in OPERATIONS]
    reads = {("GET", "/api/dashboard"), ("GET", "/api/metrics")}
    assert reads < set(OPERATIONS)

    with serving(rig, function_keys=dict.fromkeys(READ_FUNCTIONS, "read")) as served:

        def both_ways(method, target, body=None):
            yield served.send(method, target, body, {"x-functions-key": "read"})
            yield served.send(method, f"{target}{'&' if '?' in target else '?'}code=read", body, {})

        for method, target, body in [*calls, ("POST", EVENTS, destroy), ("OPTIONS", EVENTS, None)]:
            for response in [] if (method, target) in reads else both_ways(method, target, body):
                assert response.status == 401, (method, target)
                assert response.json()["detail"] == "This key opens other routes, but not this one."
        assert (record_text(rig), len(rig.host.instances())) == before
        for read in reads:
            assert [(each.status, b"hush" in each.body) for each in both_ways(*read)] == [(200, True)] * 2
    assert record_text(rig) == before[0]
