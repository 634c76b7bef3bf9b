"""What the app's callers send, and a socket to send it through."""

import asyncio
import json
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from itertools import count

from capkeeper.host import serve
from capkeeper.host.responses import Response
from capkeeper.sandbox import Sandbox
from capkeeper.sandbox.azure import capacity as azure_capacity
from tests.support.rig import as_bytes
from tests.support.stacks import SUBSCRIPTION

SIZE = "Standard_D4s_v5"
KEY = "a-function-key"
QUEUE = "capkeeper-requests"
EVENTS = "/runtime/webhooks/eventgrid?functionName=on_event"
DELETED = "Microsoft.Resources.ResourceDeleteSuccess"
WRITTEN = "Microsoft.Resources.ResourceWriteSuccess"

_ids = count()


def manifest(stack="shop", count=2, zones=(1,), location="eastus", resource=None, **top):
    source = {"cloud": "azure", "size": SIZE, "zones": list(zones)}
    return {
        "stack": stack,
        "azure": {"subscription": SUBSCRIPTION, "resource_group": "rg", "location": location},
        "resources": {"web": {"type": "capacity", "count": count, "from": [source], **(resource or {})}},
        **top,
    }


def empty(stack="shop", **top):
    """A stack that needs no cloud."""
    return {"stack": stack, "resources": {}, **top}


def lose_a_purchase(sandbox, monkeypatch):
    """Let the next purchase on AWS take effect with a 500, after which AWS denies every call."""
    sandbox.inject("error_after", operation="CreateCapacityReservation")
    handle = Sandbox.handle

    def handle_then_deny(self, request):
        response = handle(self, request)
        if response.status >= 500:
            self.inject("denied", cloud="aws", times=None)
        return response

    monkeypatch.setattr(Sandbox, "handle", handle_then_deny)


def hide_use(id, monkeypatch):
    """Have Azure leave out how much of one reservation is in use."""
    view = azure_capacity.instance_view

    def partial_view(sim, reservation):
        return {} if reservation.id.lower() == id.lower() else view(sim, reservation)

    monkeypatch.setattr(azure_capacity, "instance_view", partial_view)


def grid_event(type, subject="", data=None, id=None, time=None):
    id, time = id or f"event-{next(_ids)}", time or "2027-01-04T12:00:00.1234567Z"
    return [{"id": id, "eventType": type, "subject": subject, "eventTime": time, "data": data}]


def cloud_event(type, subject="", data=None, id=None, time=None):
    id, time = id or f"event-{next(_ids)}", time or "2027-01-04T12:00:00Z"
    event = {"id": id, "type": type, "subject": subject, "time": time, "data": data}
    return {"specversion": "1.0", "source": "/tests", **event}


def publish(rig, event):
    response = rig.http("POST", EVENTS, event)
    assert response.status == 202, response.body


def request_event(rig, schema=grid_event, event_id=None, time=None, **message):
    publish(rig, schema("capkeeper.request", data=message, id=event_id, time=time))


def enqueue(rig, message=None, **fields):
    rig.run(rig.host.deliver(QUEUE, json.dumps(fields) if message is None else message))


def logged(caplog, event):
    lines = [json.loads(record.getMessage()) for record in caplog.records if record.name == "capkeeper"]
    return [line for line in lines if line["event"] == event]


def record_text(rig, stack="shop"):
    return rig.host.entity_state(f"@stack@{stack}")


def overwrite_record(rig, stack, state):
    with rig.host._hub.transaction():
        rig.host._hub.save_entity(f"@stack@{stack}", json.dumps(state))


class Served:
    def __init__(self, rig, url):
        self.rig, self.url = rig, url

    def send(self, method, target, body=None, headers={"x-functions-key": KEY}):  # noqa: B006
        def call():
            with closing(HTTPConnection(self.url.removeprefix("http://"), timeout=60)) as connection:
                connection.request(method, target, as_bytes(body), headers)
                response = connection.getresponse()
                return Response(response.status, dict(response.getheaders()), response.read())

        return self.beside(call)

    def beside(self, function):
        """Call it in a thread, while the host goes on answering."""
        return self.rig.run(asyncio.to_thread(function))

    def until(self, condition):
        for _ in range(1200):
            if condition():
                return
            self.rig.run(asyncio.sleep(0.1))
        raise AssertionError("the condition never came true")


@contextmanager
def serving(rig, **options):
    async def start():
        ready = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(
            serve(rig.host, bind="127.0.0.1", port=0, key=KEY, on_ready=ready.set_result, **options)
        )
        return task, await ready

    async def stop():
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    task, url = rig.run(start())
    try:
        yield Served(rig, url)
    finally:
        rig.run(stop())
