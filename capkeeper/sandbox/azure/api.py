"""Azure Resource Manager's conventions: tokens, errors, rate limits, names, tags and lists."""

import re
from collections.abc import Callable, Iterable
from typing import Annotated
from urllib.parse import urlencode

from pydantic import AfterValidator, BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from capkeeper.sandbox import catalog, market, paging
from capkeeper.sandbox.limits import Bucket
from capkeeper.sandbox.routing import Api, Call
from capkeeper.sandbox.simulation import Simulation
from capkeeper.sandbox.wire import CloudError, Json, Response, json_response, present

SUBSCRIPTION = "/subscriptions/{subscription}"
RESOURCE_GROUP = SUBSCRIPTION + "/resourceGroups/{resource_group}"


class Body(BaseModel):
    """A request body, or a part of one, in which an unknown member is refused."""

    model_config = ConfigDict(extra="forbid", alias_generator=to_camel, defer_build=True)


class ResourceManager(Api):
    cloud = "azure"

    def admit(self, sim: Simulation, call: Call) -> None:
        if not re.fullmatch(r"Bearer \S+", call.request.headers.get("authorization", "")):
            message = "Authentication failed. The 'Authorization' header is missing."
            raise CloudError(401, "AuthenticationFailed", message)
        if "api-version" not in call.query:
            message = "The api-version query parameter (?api-version=) is required for all requests."
            raise CloudError(400, "MissingApiVersionParameter", message)
        call.account = call.params.get("subscription", "").lower()
        super().admit(sim, call)

    def buckets(self, call: Call) -> list[Bucket]:
        kind = {"GET": "reads", "DELETE": "deletes"}.get(call.request.method, "writes")
        shared = Bucket(kind, call.account, *((250, 25) if kind == "reads" else (200, 10)))
        return [shared, *_compute_buckets(call)]

    def limit_headers(self, remaining: dict[str, int]) -> dict[str, str]:
        headers = {
            f"x-ms-ratelimit-remaining-subscription-{n}": str(left)
            for n, left in remaining.items()
            if "/" not in n
        }
        if compute := [f"{name};{left}" for name, left in remaining.items() if "/" in name]:
            headers["x-ms-ratelimit-remaining-resource"] = ",".join(compute)
        return headers

    def refuse(self, call: Call, error: CloudError) -> Response:
        headers = {"Retry-After": str(error.retry_after)} if error.retry_after else {}
        body = {"error": {"code": error.code, "message": error.message, **error.extra}}
        return json_response(body, error.status, headers)

    def invalid(self, message: str) -> CloudError:
        return CloudError(400, "InvalidParameter", message)

    def unknown(self, call: Call) -> CloudError:
        # Not 404, which a client would take to mean that the resource is gone.
        message = f"The sandbox does not serve {call.request.method} {call.path}."
        return CloudError(400, "InvalidResourceType", message)

    def throttled(self, call: Call, retry_after: int, bucket: Bucket | None) -> CloudError:
        if bucket and "/" not in bucket.name:
            message = (
                f"Number of '{bucket.name}' requests for subscription '{call.account}' exceeded the limit."
            )
            return CloudError(429, "SubscriptionRequestsThrottled", message, retry_after=retry_after)
        message = "The server rejected the request because too many requests have been received."
        detail = {
            "code": "TooManyRequests",
            "target": bucket.name if bucket else call.operation,
            "message": message,
        }
        return CloudError(429, "OperationNotAllowed", message, retry_after=retry_after, details=[detail])

    def denied(self, call: Call) -> CloudError:
        message = (
            f"The client 'sandbox' does not have authorization to perform action '{call.operation}' "
            f"over scope '{call.path}' or the scope is invalid."
        )
        return CloudError(403, "AuthorizationFailed", message)

    def broken(self) -> CloudError:
        return CloudError(
            500, "InternalServerError", "An internal execution error occurred. Please retry later."
        )


class Public(ResourceManager):
    def admit(self, sim: Simulation, call: Call) -> None:
        """Anyone may call."""

    def buckets(self, call: Call) -> list[Bucket]:
        return []


ARM = ResourceManager()
PUBLIC = Public()


def _compute_buckets(call: Call) -> list[Bucket]:
    def bucket(name: str, size: int, owner: str = call.account) -> Bucket:
        return Bucket(f"Microsoft.Compute/{name}", owner, size, refill=size / 60)

    if call.operation == "operations.get":
        return [
            bucket("GetOperationResource", 45, call.path),
            bucket("GetOperationSubscriptionMaximum", 15_000),
        ]
    if not call.operation.startswith("capacityReservation"):
        return []
    if call.write:
        return [bucket("PutDeleteCapacityReservationSubscriptionMaximum", 120)]
    if "resource_group" not in call.params:
        return [bucket("HighCostCapacityReservationSubscriptionMaximum", 150)]
    return [bucket("GetCapacityReservationSubscriptionMaximum", 270)]


def not_found(id: str) -> CloudError:
    scope, _, resource = id.partition("/providers/")
    message = f"The Resource '{resource}' under resource group '{scope.rpartition('/')[2]}' was not found."
    return CloudError(404, "ResourceNotFound", message)


def immutable(member: str) -> CloudError:
    return CloudError(
        409, "PropertyChangeNotAllowed", f"Changing property '{member}' is not allowed.", target=member
    )


def shortage(error: market.OverQuota | market.OutOfStock, location: str) -> CloudError:
    if isinstance(error, market.OutOfStock):
        message = (
            "Allocation failed. We do not have sufficient capacity for the requested VM size in this zone."
        )
        return CloudError(409, "AllocationFailed", message)
    name = "Total Regional" if error.name == market.AZURE_TOTAL else error.name
    message = (
        f"Operation could not be completed as it results in exceeding approved {name} Cores quota. "
        f"Additional details - Deployment Model: Resource Manager, Location: {location}, "
        f"Current Limit: {error.limit}, Current Usage: {error.used}, Additional Required: {error.needed}, "
        f"(Minimum) New Limit Required: {error.used + error.needed}."
    )
    return CloudError(409, "OperationNotAllowed", message)


def _check_region(name: str) -> str:
    if name not in catalog.REGIONS["azure"]:
        raise ValueError(f"{name!r} is not a region of azure")
    return name


Region = Annotated[str, AfterValidator(_check_region)]  # as a world file names it


def known_location(text: str) -> str:
    location = text.replace(" ", "").lower()
    if location not in catalog.REGIONS["azure"]:
        message = f"The provided location '{text}' is not available for this resource type."
        raise CloudError(400, "LocationNotAvailableForResourceType", message)
    return location


def check_name(name: str, longest: int) -> None:
    if len(name) > longest or not re.fullmatch(r"[A-Za-z0-9]([\w.-]*\w)?", name, re.ASCII):
        raise ARM.invalid(f"The entity name '{name}' is invalid according to its validation rule.")


def check_tags(tags: dict[str, str] | None) -> None:
    tags = tags or {}
    if len(tags) > 50:
        raise CloudError(400, "InvalidTag", "A resource can have at most 50 tags.")
    if len({name.lower() for name in tags}) < len(tags):
        raise CloudError(400, "InvalidTag", "Tag names are case-insensitive, and must be unique.")
    for name, value in tags.items():
        if not re.fullmatch(r"[^<>%&\\?/]{1,512}", name):
            raise CloudError(400, "InvalidTagNameCharacters", f"The tag name '{name}' is not valid.")
        if len(value) > 256:
            raise CloudError(400, "InvalidTagValueLength", f"The value of tag '{name}' is too long.")


def expansion(call: Call, *allowed: str) -> str | None:
    value = call.query.get("$expand")
    if value is not None and value.lower() not in map(str.lower, allowed):
        raise ARM.invalid(f"The value '{value}' of parameter '$expand' is not allowed.")
    return value


def shout_resource_group(id: str) -> str:
    """The id as some answers spell it, with the resource group in upper case."""
    return re.sub(r"(?<=/resourceGroups/)[^/]+", lambda match: match[0].upper(), id, count=1)


def listing[T](
    sim: Simulation,
    call: Call,
    items: Iterable[T],
    key: Callable[[T], str],
    view: Callable[[T], Json],
    size: int = 50,
    least: int = 1,
) -> Json:
    found, token = paging.page(sim, call, items, key, call.query.get("$skiptoken"), size, least)
    link = token and f"{call.request.origin}{call.path}?{urlencode(call.query | {'$skiptoken': token})}"
    return {"value": [view(item) for item in found], **present(nextLink=link)}
