"""What someone else does in the sandbox's Azure, behind the stack's back."""

import json

from capkeeper.sandbox.wire import Request
from capkeeper.sandbox.world import Conditions
from tests.support.stacks import SUBSCRIPTION


def arm_id(resource_group, path, subscription=SUBSCRIPTION):
    return f"/subscriptions/{subscription}/resourceGroups/{resource_group}/providers/{path}"


def send(sandbox, method, path, body=None, headers=None):
    """The status and the JSON body of the answer."""
    target = f"{path}{'&' if '?' in path else '?'}api-version=2026-04-01"
    content = b"" if body is None else json.dumps(body).encode()
    response = sandbox.handle(
        Request(method, target, {"Authorization": "Bearer x", **(headers or {})}, content)
    )
    return response.status, json.loads(response.body or b"null")


def get(sandbox, path):
    status, body = send(sandbox, "GET", path)
    assert status == 200, body
    return body


def change_world(sandbox, **sections):
    with sandbox.simulation() as sim:
        Conditions.model_validate(sections).apply(sim)


def power(sandbox, id):
    """That of each instance."""
    body = get(sandbox, f"{id}{'/virtualMachines' if 'ScaleSets' in id else ''}?$expand=instanceView")
    views = (each["properties"]["instanceView"] for each in body.get("value", [body]))
    return [view["statuses"][-1]["code"].removeprefix("PowerState/") for view in views]


def group_of(sandbox, id):
    properties = get(sandbox, id)["properties"]
    reservation = properties.get("virtualMachineProfile", properties).get("capacityReservation")
    return reservation and reservation["capacityReservationGroup"]["id"].lower()
