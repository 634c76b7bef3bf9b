"""The workflow that checks a manifest's permissions. It only reads."""

from capkeeper.core.engine.permissions.checkup import Checkup, CheckupRequest
from capkeeper.core.model import Json
from capkeeper.core.model.checks import Access, AccessQuery
from orchestrators.catalogue import list_regions
from orchestrators.reading import read
from orchestrators.runtime import Context, Flow, together


def doctor(context: Context, payload: Json) -> Flow[Json]:
    checkup = Checkup(CheckupRequest.unpack(payload))
    lookups = checkup.lookups()
    for lookup, regions in zip(lookups, (yield from list_regions(context, lookups)), strict=True):
        checkup.absorb_regions(lookup.scope, regions)
    queries = checkup.queries()
    answers: dict[int, Access] = {}

    def ask(index: int, query: AccessQuery) -> Flow[None]:
        [answers[index]] = yield from read(context, "access", [query], Access)

    # Each place has a flow of its own, so that one that cannot be reached uses up no other's patience.
    yield from together(ask(index, query) for index, query in enumerate(queries))
    for index, query in enumerate(queries):
        checkup.absorb(query, answers[index])
    return checkup.result().model_dump(mode="json", exclude_defaults=True)
