"""The workflow that lists every reservation in some accounts, and prices it. It only reads."""

from itertools import batched

from capkeeper.core.engine.inventory import MOST_ROUNDS, Census, InventoryRequest
from capkeeper.core.engine.inventory_pages import Pages
from capkeeper.core.model import Json, Quote, Scope
from capkeeper.core.model.catalogue import Regions
from capkeeper.core.model.lists import Listed
from orchestrators.catalogue import list_regions
from orchestrators.reading import READS_AT_ONCE, read
from orchestrators.runtime import Context, Flow, Progress, now, together

READS_PER_REPORT = 5 * READS_AT_ONCE


def inventory(context: Context, payload: Json) -> Flow[Json]:
    request = InventoryRequest.unpack(payload)
    census, progress = Census(request, now(context)), Progress(context)

    def read_place(place: Scope) -> Flow[None]:
        regions = yield from list_regions(context, census.region_lookups(place))
        requests = census.first_requests(place, regions[0] if regions else Regions())
        for _ in range(MOST_ROUNDS):
            progress.add(len(requests))
            asked, requests = requests, []
            for batch in batched(asked, READS_PER_REPORT):
                answers = yield from read(context, "reservations", batch, Listed)
                for each, answer in zip(batch, answers, strict=True):
                    requests += census.absorb(each, answer)
                progress.finish(len(batch))
            if not requests:
                return
        census.give_up(requests)

    # Each place has a flow of its own, so that one that is slow or throttled holds up no other.
    yield from together(map(read_place, request.area.places))
    keys = census.price_keys()
    progress.add(len(keys))
    for batch in map(list, batched(keys, READS_PER_REPORT)):
        census.absorb_prices(batch, (yield from read(context, "quote", batch, Quote)))
        progress.finish(len(batch))
    return Pages.of(census.result()).model_dump(mode="json")
