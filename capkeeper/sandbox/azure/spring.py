"""Spring Apps services, apps and deployments, as they are stored and shown, and their operations."""

import base64
import json
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from capkeeper.sandbox import operations
from capkeeper.sandbox.azure import api
from capkeeper.sandbox.azure.api import RESOURCE_GROUP
from capkeeper.sandbox.azure.capacity import name_of
from capkeeper.sandbox.conditions import Section
from capkeeper.sandbox.operations import Operation
from capkeeper.sandbox.routing import Call
from capkeeper.sandbox.simulation import Simulation, digest
from capkeeper.sandbox.store import Collection
from capkeeper.sandbox.wire import CloudError, Json, Response, json_response

TYPE = "Microsoft.AppPlatform/Spring"
SERVICE_PATH = f"{RESOURCE_GROUP}/providers/{TYPE}/{{service}}"
APP_PATH = SERVICE_PATH + "/apps/{app}"
DEPLOYMENT_PATH = APP_PATH + "/deployments/{deployment}"
_LOCATION = RESOURCE_GROUP + "/providers/Microsoft.AppPlatform/locations/{location}"
STATUS_PATH = _LOCATION + "/operationStatus/{name}/operationId/{id}"
RESULT_PATH = _LOCATION + "/operationResults/{id}/Spring/{name}"


@dataclass(frozen=True)
class Tier:
    sku: str
    cpus: int  # of one instance
    gibibytes: int
    instances: int  # in the whole service
    deployments: int  # of one app


TIERS = {
    "Basic": Tier("B0", 1, 2, 25, 1),
    "Standard": Tier("S0", 4, 8, 500, 2),
    "Enterprise": Tier("E0", 8, 32, 1000, 2),
}


@dataclass
class SpringService:
    id: str
    location: str
    tier: str
    broken_jars: list[str]


@dataclass
class App:
    id: str
    properties: Json
    active: str | None = None  # a deployment's name, in lower case
    state: str = "Creating"

    @property
    def service_id(self) -> str:
        return self.id.rsplit("/", 2)[0]


@dataclass
class Deployment:
    id: str
    source: Json
    settings: Json  # without the variables
    variables: str  # encoded, so that a secret among them is not legible in the store
    capacity: int
    started: str = ""
    state: str = "Creating"
    reason: str | None = None

    @property
    def app_id(self) -> str:
        return self.id.rsplit("/", 2)[0]


# All are keyed by lower-case id. Apps are filed under their service, deployments under their app.
SPRING_SERVICES = Collection("azure.spring_services", SpringService)
APPS = Collection("azure.spring_apps", App)
DEPLOYMENTS = Collection("azure.spring_deployments", Deployment)


class ExistingSpringService(Section):
    id: str = Field(
        pattern=r"(?i)^/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.AppPlatform/Spring/[^/]+$"
    )
    location: api.Region = "eastus"
    tier: Literal["Basic", "Standard", "Enterprise"] = "Standard"
    broken_jars: list[str] = Field(default=[])  # the `relativePath` of each jar that does not start

    def apply(self, sim: Simulation) -> None:
        service = SpringService(self.id, self.location, self.tier, [*self.broken_jars])
        sim[SPRING_SERVICES].put(self.id.lower(), service)


def encode(variables: dict[str, str] | None) -> str:
    return base64.b64encode(json.dumps(variables or None, sort_keys=True).encode()).decode()


def find_service(sim: Simulation, call: Call) -> SpringService:
    id = SERVICE_PATH.format_map(call.params)
    if service := sim[SPRING_SERVICES].get(id.lower()):
        return service
    if "app" in call.params:
        message = f"The parent resource '{call.params['service']}' could not be found."
        raise CloudError(404, "ParentResourceNotFound", message)
    raise api.not_found(id)


def find_app(sim: Simulation, call: Call) -> App:
    find_service(sim, call)
    if not (app := sim[APPS].get(APP_PATH.format_map(call.params).lower())):
        raise not_found("App", APP_PATH.format_map(call.params))
    return app


def not_found(what: str, id: str) -> CloudError:
    return CloudError(404, "NotFound", f"{what} was not found", target=id, details=None)


def bad_argument(message: str) -> CloudError:
    return CloudError(400, "BadArgument", message)


def check_idle(sim: Simulation, record: App | Deployment) -> None:
    if record.state not in ("Succeeded", "Failed"):
        message = f"Another operation is in progress on '{name_of(record.id)}'."
        if sim.behaviours.spring_concurrent_write == "conflict":
            raise CloudError(409, "Conflict", message)
        raise CloudError(400, "BadRequest", message)


def accepted(sim: Simulation, call: Call, operation: Operation, status: int, body: Json | None) -> Response:
    location = find_service(sim, call).location
    names = call.params | {"location": location, "name": name_of(operation.target), "id": operation.id}
    status_url, result_url = (
        f"{call.request.origin}{path.format_map(names)}?api-version={call.query['api-version']}"
        for path in (STATUS_PATH, RESULT_PATH)
    )
    headers = {"Azure-AsyncOperation": status_url, "Location": result_url}
    return Response(status, headers) if body is None else json_response(body, status, headers)


def find_operation(sim: Simulation, call: Call) -> Operation:
    if not (operation := operations.find(sim, call.params["id"])):
        raise not_found("Operation", call.path)
    return operation


def service_view(service: SpringService) -> Json:
    return {
        "properties": {"provisioningState": "Succeeded", "powerState": "Running", "fqdn": _fqdn(service)},
        "type": TYPE,
        "sku": {"name": TIERS[service.tier].sku, "tier": service.tier},
        "location": service.location,
        "tags": None,
        "id": service.id,
        "name": name_of(service.id),
    }


def app_view(sim: Simulation, app: App) -> Json:
    service = sim[SPRING_SERVICES][app.service_id.lower()]
    properties = {"public": False, "httpsOnly": False, "enableEndToEndTLS": False} | app.properties
    if app.state != "Creating":
        properties["fqdn"] = _fqdn(service)
    return {
        "properties": properties | {"provisioningState": app.state},
        "type": f"{TYPE}/apps",
        "identity": None,
        "location": service.location,
        "id": app.id,
        "name": name_of(app.id),
    }


def deployment_view(sim: Simulation, deployment: Deployment) -> Json:
    """`status` says Running whatever has happened, and a failed deployment shows its new settings."""
    app = sim[APPS][deployment.app_id.lower()]
    tier = sim[SPRING_SERVICES][app.service_id.lower()].tier
    settled = deployment.state in ("Succeeded", "Failed")
    added = {"livenessProbe": _probe(300, 10), "readinessProbe": _probe(0, 5)} if settled else {}
    variables = json.loads(base64.b64decode(deployment.variables))
    settings = {"terminationGracePeriodSeconds": 90, **added, "environmentVariables": variables}
    return {
        "properties": {
            "deploymentSettings": settings | deployment.settings,
            "provisioningState": deployment.state,
            "status": "Running",
            "active": app.active == name_of(deployment.id).lower(),
            "instances": [_instance(deployment, n) for n in range(deployment.capacity)] if settled else None,
            "source": deployment.source,
        },
        "type": f"{TYPE}/apps/deployments",
        "sku": {"name": TIERS[tier].sku, "tier": tier, "capacity": deployment.capacity},
        "id": deployment.id,
        "name": name_of(deployment.id),
    }


def _fqdn(service: SpringService) -> str:
    return f"{name_of(service.id)}.azuremicroservices.io"


def _probe(delay: int, period: int) -> Json:
    return {
        "disableProbe": False,
        "failureThreshold": 3,
        "initialDelaySeconds": delay,
        "periodSeconds": period,
        "successThreshold": 1,
        "timeoutSeconds": 3,
        "probeAction": {"type": "TCPSocketAction"},
    }


def _instance(deployment: Deployment, n: int) -> Json:
    suffix = digest(f"{deployment.started} {n}", 10)
    return {
        "name": f"{name_of(deployment.app_id)}-{name_of(deployment.id)}-{suffix}",
        "discoveryStatus": "UNREGISTERED",
        "startTime": deployment.started,
        **({"status": "Failed", "reason": deployment.reason} if deployment.reason else {"status": "Running"}),
    }
