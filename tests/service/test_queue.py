import base64
import json
from dataclasses import replace
from datetime import timedelta

import pytest
from azure.storage.queue import QueueServiceClient

from capkeeper.host.errors import FunctionFailed
from tests.support.azurite import azurite  # noqa: F401 (a fixture)
from tests.support.callers import QUEUE, empty, enqueue, logged, manifest, record_text, serving
from tests.support.faults import billed


def test_every_action_works_from_the_queue_in_json_yaml_or_base64(rig):
    enqueue(rig, id="1", action="apply", stack="shop", manifest=json.dumps(manifest()))
    assert rig.wait("shop")["state"] == "ready"

    enqueue(rig, "id: 2\naction: renew\nstack: shop\nttl: 3h")
    assert rig.wait("shop")["expires"].startswith("2027-01-04T15:00")

    rig.sandbox.remove(rig.reservations()[0]["id"])
    enqueue(rig, base64.b64encode(b'{"id": 3, "action": "check", "stack": "shop"}').decode())
    assert rig.wait("shop")["state"] == "ready" and billed(rig) == 2

    enqueue(rig, id="4", action="destroy", stack="shop", manifest=None, ttl=None)
    assert rig.wait("shop")["state"] == "released" and rig.is_empty()


def test_a_repeated_id_has_no_effect_whatever_it_asks(rig):
    enqueue(rig, id="a", action="apply", manifest=empty())
    enqueue(rig, id="b", action="renew", stack="shop", ttl="1h")
    rig.advance("10m")
    before = record_text(rig)

    enqueue(rig, id="b", action="renew", stack="shop", ttl="1h")
    enqueue(rig, id="a", action="destroy", stack="shop")

    assert record_text(rig) == before


def test_a_message_that_overtakes_its_apply_succeeds_when_it_is_tried_again(rig):
    with pytest.raises(FunctionFailed):
        enqueue(rig, id="2", action="destroy", stack="shop")
    enqueue(rig, id="1", action="apply", manifest=empty())
    enqueue(rig, id="2", action="destroy", stack="shop")

    assert rig.wait("shop")["state"] == "released"


def test_a_message_that_can_never_succeed_fails_with_its_reason(rig, caplog):
    reasons = {
        "": "expected a mapping",
        "{": "not valid YAML or JSON",
        "abcd": "not UTF-8",
        "{action: check, stack: shop}": "id: missing",
        "{id: 1, action: buy, stack: shop}": "action: must be",
        "{id: 1, action: check}": "stack: missing",
        "{id: 1, action: apply, stack: shop}": "manifest: missing",
        "{id: 1, action: renew, stack: shop}": "ttl: missing",
        "{id: 1, action: check, stack: shop, ttl: 1h}": "ttl: goes only with 'renew'",
        "{id: 1, action: check, stack: shop, adopt: true}": "adopt: unknown key",
        "{id: 1, action: check, stack: shop}": "there is no stack named 'shop'",
        "{id: 1, action: apply, manifest: [a]}": "manifest: expected",
        "{id: 1, action: apply, manifest: {stack: shop}}": "manifest.resources: missing",
        "{id: 1, action: apply, stack: a, manifest: {stack: shop, resources: {}}}": "stack: the manifest",
    }
    for message, reason in reasons.items():
        with pytest.raises(FunctionFailed, match="Unfit"):
            enqueue(rig, message)
        assert reason in logged(caplog, "request refused")[-1]["reason"]
    assert record_text(rig) is None


@pytest.mark.slow
def test_on_azurite_a_bad_message_is_poisoned_and_blocks_no_other(rig, azurite, monkeypatch, caplog):  # noqa: F811
    monkeypatch.setenv("AzureWebJobsStorage", azurite)
    settings = rig.host.app.settings
    at_once = replace(settings.queues, visibility_timeout=timedelta())
    monkeypatch.setattr(rig.host.app, "settings", replace(settings, queues=at_once))
    apply = json.dumps({"id": "1", "action": "apply", "manifest": manifest(tags={"a": "<é & ü>"})})
    bad = json.dumps({"id": "2", "action": "apply", "manifest": manifest("other", count=-1)})

    with QueueServiceClient.from_connection_string(azurite) as service, serving(rig) as served:
        queue = service.get_queue_client(QUEUE)
        served.until(lambda: list(service.list_queues()))

        def send(*messages):
            ids = [queue.send_message(message).id for message in messages]
            served.until(lambda: queue.get_queue_properties().approximate_message_count == 0)
            return ids[0], rig.wait("shop")["state"]

        bad_id, state = send(bad, apply, apply)
        assert (state, billed(rig), len(rig.writes())) == ("ready", 2, 2)
        assert rig.sandbox.state()["others"][0]["body"]["tags"]["a"] == "<é & ü>"
        assert send('{"id": "3", "action": "destroy", "stack": "shop"}')[1] == "released"
        assert send(apply)[1] == "released" and rig.is_empty()
        poisoned = service.get_queue_client(f"{QUEUE}-poison").peek_messages(10)

    assert [message.content for message in poisoned] == [bad]
    refusal = logged(caplog, "request refused")[-1]
    assert refusal["origin"] == f"queue message {bad_id}" and "resources.web.count" in refusal["reason"]
