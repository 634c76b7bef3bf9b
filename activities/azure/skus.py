"""Read a location's resource SKUs, and keep only what is needed of them."""

import json
import threading
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlencode, urlsplit

from activities.azure.client import get_url
from activities.azure.reads import provider
from capkeeper.core.model import Json

_parsing = threading.Lock()
"""Parsing copies the text, and two threads are no quicker at it than one."""


def listed[T](subscription: str, location: str, keep: Callable[[Json], T | None]) -> Iterator[T]:
    """Yield what `keep` makes of each SKU as it is parsed, since the whole list is several megabytes."""

    def reduce(node: Json) -> Any:
        return keep(node) if "resourceType" in node else node

    query = urlencode({"api-version": "2021-07-01", "$filter": f"location eq '{location}'"})
    while query:
        response = get_url(f"{provider(subscription)}/skus?{query}", stream=True)
        body = response.read()
        response.raise_for_status()
        with _parsing:
            page = json.loads(body, object_hook=reduce)
        yield from filter(None, page["value"])
        query = urlsplit(page.get("nextLink") or "").query
