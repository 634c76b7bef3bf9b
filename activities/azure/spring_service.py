"""Read Spring Apps services, and provide the calls that apps and deployments share."""

import json
from collections.abc import Callable
from typing import Any

from azure.core.exceptions import ResourceNotFoundError
from azure.mgmt.appplatform import AppPlatformManagementClient

from activities.adapter import PENDING, Adapter, query_for
from activities.azure import errors
from activities.azure.client import client, names
from activities.azure.operations import ArmAdapter
from activities.failure import Failure
from capkeeper.core.model import CloudObject, Json, Outcome, Query, Step
from capkeeper.core.model.attrs import SpringService
from capkeeper.core.model.clouds import azure_location


def spring(subscription: str) -> AppPlatformManagementClient:
    return client(AppPlatformManagementClient, subscription)


def fetch_raw(get: Callable[..., Any], id: str) -> Json | None:
    """Return a resource's JSON as it was sent, or None. This SDK's models drop what they do not know."""
    try:
        body: Json = get(*names(id), cls=lambda response, *_: json.loads(response.http_response.text()))
    except ResourceNotFoundError as exception:
        if errors.means_gone(errors.translate(exception)):
            return None
        raise
    return body


def encoded(body: Json) -> bytes:
    """Encode a body so that the SDK sends it as it is. Its models would add defaults, such as a tier."""
    return json.dumps(body).encode()


def deployments_of(subscription: str, app_id: str) -> dict[str, bool]:
    """Map the name of each of an app's deployments to whether it is active."""
    resource_group, service, app = names(app_id)
    listed = spring(subscription).deployments.list(resource_group, service, app)
    return {str(each.name).lower(): bool(each.properties and each.properties.active) for each in listed}


class SpringAdapter(ArmAdapter):
    def turned_down(self, step: Step, failure: Failure) -> Outcome:
        # How the service refuses a write during another is not documented.
        if failure.status == 400 and self.read(step.obj, query_for(step)).state == "busy":
            return PENDING
        return super().turned_down(step, failure)


class Services(Adapter):
    def read(self, obj: CloudObject, query: Query) -> CloudObject:
        body = fetch_raw(spring(obj.scope.account).services.get, obj.id)
        if body is None:
            return obj.gone()
        return obj.but(
            state="ok", region=azure_location(body["location"]), attrs=SpringService(tier=body["sku"]["tier"])
        )


adapter = Services()
