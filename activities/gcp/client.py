"""Make Compute Engine clients that send each request once."""

import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

import requests
from google.api_core.exceptions import from_http_response
from google.auth.credentials import Credentials
from google.auth.transport.requests import AuthorizedSession
from google.protobuf.json_format import MessageToDict

from activities.gcp import credentials
from activities.reuse import reused
from capkeeper.core.model import Json

SETTINGS = ("CAPKEEPER_GCP_ENDPOINT", *credentials.SETTINGS)
TIMEOUT = 60
ONCE: Json = {"retry": None, "timeout": TIMEOUT}
"""For every SDK call. By default a read retries for ten minutes."""


def _endpoint_of(service: str) -> str:
    return os.environ.get("CAPKEEPER_GCP_ENDPOINT", f"https://{service}.googleapis.com").rstrip("/")


def endpoint() -> str:
    return _endpoint_of("compute")


def billing_endpoint() -> str:
    return _endpoint_of("cloudbilling")


@reused(*SETTINGS)
def _credentials() -> Credentials:
    return credentials.credentials()


@reused(*SETTINGS)
def _client[C](make: Callable[..., C], _thread: int) -> C:
    return make(credentials=_credentials(), client_options={"api_endpoint": endpoint()})


def client[C](make: Callable[..., C]) -> C:
    """Return this thread's own client, since a client's pool of ten connections cannot be made larger."""
    return _client(make, threading.get_ident())


@reused(*SETTINGS)
def _session(_thread: int) -> AuthorizedSession:
    return AuthorizedSession(_credentials())


def beta(method: str, path: str, body: Json | None = None, **query: Any) -> Json:
    """Call the beta API with plain JSON. Its SDK would cost 100 MB and two seconds, for a few calls."""
    return _send(method, f"{endpoint()}/compute/beta/{path}", body, query)


def get(path: str, **query: Any) -> Json:
    """Read from the v1 API as plain JSON, which needs none of the SDK's types and is many times quicker."""
    return _send("GET", f"{endpoint()}/compute/v1/{path}", None, query)


def pages(path: str, **query: Any) -> Iterator[Json]:
    """Yield every page of a list, as plain JSON."""
    token = None
    while True:
        yield (page := get(path, pageToken=token, **query))
        if not (token := page.get("nextPageToken")):
            return


def items(path: str) -> Iterator[Json]:
    """Yield what is not deprecated, from every page."""
    for page in pages(path):
        for item in page.get("items", []):
            if item.get("deprecated", {}).get("state", "ACTIVE") == "ACTIVE":
                yield item


def _send(method: str, url: str, body: Json | None, query: Json) -> Json:
    response = _session(threading.get_ident()).request(method, url, params=query, json=body, timeout=TIMEOUT)
    if not response.ok:
        raise from_http_response(response)
    answer: Json = response.json()
    return answer


def billing(path: str, **query: Any) -> Json:
    """Read from the Cloud Billing API."""
    return _send("GET", f"{billing_endpoint()}/v1/{path}", None, query)


def resource_manager(path: str, body: Json | None = None) -> Json:
    """Read from the Cloud Resource Manager API, or post a body to it."""
    return _send(
        "GET" if body is None else "POST", f"{_endpoint_of('cloudresourcemanager')}/v3/{path}", body, {}
    )


def token_info() -> Json:
    """Ask whose token the last call used. It goes in the body, since an error may quote the URL."""
    url, form = f"{_endpoint_of('oauth2')}/tokeninfo", {"access_token": _credentials().token}
    response = requests.post(url, data=form, timeout=TIMEOUT)
    response.raise_for_status()
    answer: Json = response.json()
    return answer


def wire(message: Any) -> Json:
    """Convert an SDK message to its JSON, in which 64-bit numbers are strings."""
    body: Json = MessageToDict(type(message).pb(message))
    return body


def relative(link: str) -> str:
    """Strip a link of its host and API version, which may differ from the ones that were called."""
    return link[link.index("projects/") :]
