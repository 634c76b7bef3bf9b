"""Read the clouds' catalogues: find the regions that patterns select, then each region's sizes."""

from capkeeper.core.model.catalogue import Lookup, Regions, Sizes, is_glob, matching_regions
from orchestrators.reading import read
from orchestrators.runtime import Context, Flow, now

type Ask = tuple[Lookup, list[str]]
"""A lookup without a region, and the names or globs of the regions to make it in."""


def look_up(context: Context, asks: list[Ask]) -> Flow[list[dict[str, Sizes]]]:
    """Return each ask's answers by region. If the regions cannot be listed, the error is under each glob."""
    globbed = {lookup.scope: lookup for lookup, patterns in asks if any(map(is_glob, patterns))}
    listed = yield from list_regions(context, list(globbed.values()))
    known = dict(zip(globbed, listed, strict=True))
    lookups: list[tuple[int, Lookup]] = []
    answers: list[dict[str, Sizes]] = [{} for _ in asks]
    for index, (lookup, patterns) in enumerate(asks):
        found = known.get(lookup.scope, Regions())
        answers[index] |= {
            glob: Sizes(error=found.error) for glob in filter(is_glob, patterns) if found.error
        }
        regions = matching_regions(
            patterns, {*found.regions, *(name for name in patterns if not is_glob(name))}
        )
        lookups += [(index, lookup.but(region=region)) for region in regions]
    sizes = yield from read_sizes(context, [lookup for _, lookup in lookups])
    for (index, lookup), answer in zip(lookups, sizes, strict=True):
        answers[index][lookup.region] = answer
    return answers


def list_regions(context: Context, lookups: list[Lookup]) -> Flow[list[Regions]]:
    return (yield from read(context, "regions", [each.but(asked=now(context)) for each in lookups], Regions))


def read_sizes(context: Context, lookups: list[Lookup]) -> Flow[list[Sizes]]:
    """Answer each lookup. Prices that are throttled or down get a few tries, and are then done without."""
    lookups = [each.but(asked=now(context)) for each in lookups]
    insisting = [each.but(wait_for_prices=True) for each in lookups]
    answers = yield from read(context, "catalogue", insisting, Sizes)
    unpriced = [index for index, answer in enumerate(answers) if answer.error and answer.warnings]
    again = yield from read(context, "catalogue", [lookups[index] for index in unpriced], Sizes)
    for index, answer in zip(unpriced, again, strict=True):
        answers[index] = answer
    return answers
