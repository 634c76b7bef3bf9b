"""The workflow that searches the clouds' catalogues for a need. It only reads."""

from itertools import batched

from capkeeper.core.engine.offers import Inquiry, Survey
from capkeeper.core.model import Json
from capkeeper.core.model.catalogue import Lookup
from capkeeper.core.model.reads import Matches
from orchestrators.catalogue import list_regions, read_sizes
from orchestrators.reading import READS_AT_ONCE, read
from orchestrators.runtime import Context, Flow, Progress, now, together


def offers(context: Context, payload: Json) -> Flow[Json]:
    survey, progress = Survey(Inquiry.unpack(payload), now(context)), Progress(context)

    def read_place(place: Lookup) -> Flow[None]:
        [regions] = yield from list_regions(context, [place])
        lookups = survey.in_regions(place, regions)
        progress.add(len(lookups))
        # In batches, which bounds the memory that catalogues take while they are read.
        for batch in map(list, batched(lookups, READS_AT_ONCE)):
            for lookup, answer in zip(batch, (yield from read_sizes(context, batch)), strict=True):
                survey.absorb(lookup, answer)
            progress.finish(len(batch))

    # Each place has a flow of its own, so that one that is slow or throttled holds up no other.
    yield from together(map(read_place, survey.lookups()))
    searches = survey.searches()
    progress.add(len(searches))
    found = yield from read(context, "search", [search for _, search in searches], Matches)
    for (candidate, search), matches in zip(searches, found, strict=True):
        survey.absorb_blocks(candidate, search, matches)
    progress.finish(len(searches))
    return survey.result().model_dump(mode="json")
