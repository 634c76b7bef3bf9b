"""Make management clients that send each request once."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import requests
from azure.core import PipelineClient
from azure.core.credentials import TokenCredential
from azure.core.exceptions import ResourceNotFoundError
from azure.core.pipeline import PipelineRequest, policies
from azure.core.pipeline.transport import RequestsTransport
from azure.core.rest import HttpRequest, HttpResponse

from activities.azure import credentials, errors
from activities.registry import load
from activities.reuse import reused
from capkeeper.core.model import Json

if TYPE_CHECKING:
    from azure.mgmt.compute import ComputeManagementClient

SETTINGS = ("CAPKEEPER_AZURE_ENDPOINT", *credentials.SETTINGS)
CONNECTIONS = 32


class _Authorize(policies.BearerTokenCredentialPolicy[Any, Any]):
    def on_request(self, request: PipelineRequest[Any]) -> None:
        # The endpoint's scheme is the operator's choice, which the SDK takes only per call.
        request.context.options["enforce_https"] = endpoint().startswith("https:")
        super().on_request(request)


def endpoint() -> str:
    return os.environ.get("CAPKEEPER_AZURE_ENDPOINT", "https://management.azure.com").rstrip("/")


@reused(*SETTINGS)
def _credential() -> TokenCredential:
    return credentials.credential()


def token() -> str:
    return _credential().get_token(f"{endpoint()}/.default").token


@reused(*SETTINGS)
def _pipeline() -> Json:
    """Return the arguments by which all clients share their policies and their connections."""
    session = requests.Session()
    session.mount(endpoint(), requests.adapters.HTTPAdapter(pool_maxsize=CONNECTIONS))
    # The default policies would sleep: between retries, and without limit on an unregistered provider.
    pipeline = [
        policies.RequestIdPolicy(),
        policies.UserAgentPolicy(user_agent="capkeeper"),
        policies.ContentDecodePolicy(),
        _Authorize(_credential(), f"{endpoint()}/.default"),
    ]
    transport = RequestsTransport(session=session, connection_timeout=10, read_timeout=60)
    return {"base_url": endpoint(), "policies": pipeline, "transport": transport}


@reused(*SETTINGS)
def client[C](make: Callable[..., C], subscription: str) -> C:
    return make(_credential(), subscription, **_pipeline())


def compute(subscription: str) -> "ComputeManagementClient":
    """Load the SDK on first use, since a run that only reads capacity does without it."""
    make: type[ComputeManagementClient] = load("azure.mgmt.compute").ComputeManagementClient
    return client(make, subscription)


@reused(*SETTINGS)
def _plain() -> PipelineClient[HttpRequest, HttpResponse]:
    return PipelineClient(**_pipeline())


def get_url(url: str, **options: Any) -> HttpResponse:
    """Get a URL's path and query from our own endpoint, so that the token goes to no other host."""
    parts = urlsplit(url)
    request = HttpRequest("GET", f"{endpoint()}/{parts.path.lstrip('/')}?{parts.query}")
    return _plain().send_request(request, **options)


def names(id: str) -> list[str]:
    """Split an id into its resource group and each name below that, as the SDK's methods take them."""
    parts = id.split("/")
    return [parts[4], *parts[8::2]]


def fetch(get: Callable[..., Any], id: str, **options: Any) -> Json | None:
    """Return a resource's JSON, or None if it is not there."""
    try:
        body: Json = get(*names(id), **options).as_dict()
    except ResourceNotFoundError as exception:
        if errors.means_gone(errors.translate(exception)):
            return None
        raise
    return body
