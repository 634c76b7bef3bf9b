"""Read from Microsoft.Compute as plain JSON, which needs none of the SDK's models and is far quicker."""

from collections.abc import Iterator
from urllib.parse import quote, urlencode

from azure.core.exceptions import DecodeError, HttpResponseError

from activities.azure import errors
from activities.azure.client import get_url
from capkeeper.core.model import Json

API_VERSION = "2026-04-01"
"""The one that the SDK writes with."""
WITH_USE = {"$expand": "instanceView"}


def resource(id: str, query: Json | None = None) -> Json | None:
    """Return a resource, or None if it is not there."""
    try:
        return _get(_url(id, query))
    except DecodeError:
        raise  # A 404 that is cut off may have said that the subscription is out of sight.
    except HttpResponseError as exception:
        if errors.means_gone(errors.translate(exception)):
            return None
        raise


def items(path: str, query: Json | None = None) -> Iterator[Json]:
    """Yield the items of every page of a list."""
    url = _url(path, query)
    while url:
        page = _get(url)
        yield from page["value"]
        url = page.get("nextLink", "")


def provider(subscription: str) -> str:
    return f"/subscriptions/{subscription}/providers/Microsoft.Compute"


def _url(path: str, query: Json | None) -> str:
    return f"{quote(path)}?{urlencode({'api-version': API_VERSION, **(query or {})})}"


def _get(url: str) -> Json:
    response = get_url(url)
    if response.status_code != 200:
        raise HttpResponseError(response=response)
    body: Json = response.json()
    return body
