"""The command that lists what the clouds offer for a need."""

from collections.abc import Mapping

from capkeeper.cli.commands import searches
from capkeeper.cli.connection import connect
from capkeeper.cli.environment import label_cache_by
from capkeeper.cli.exits import DONE, FAILED, UNFINISHED
from capkeeper.cli.streams import note, print_json
from capkeeper.cli.target import Target
from capkeeper.cli.views.layout import show
from capkeeper.cli.views.offers_view import offer_lines

TABLE_ROWS = 25
SANDBOX_ACCOUNTS = {"subscription": "00000000-0000-0000-0000-000000000000", "project": "sandbox"}


async def offers(flags: Mapping[str, object], target: Target, *, as_json: bool) -> int:
    """List the offers. `flags` are named as the route's parameters are."""
    query = searches.parameters(flags)
    if target.sandbox and not query.keys() & SANDBOX_ACCOUNTS.keys():
        query |= SANDBOX_ACCOUNTS
    if not as_json:
        query.setdefault("limit", str(TABLE_ROWS))
    async with connect(target, before_embedding=lambda: label_cache_by(target.sandbox_url)) as api:
        found = await searches.follow(api, "offers", api.offers, query, "Reading the catalogues")
        if as_json:
            print_json(found.model_dump(mode="json"))
        else:
            show(offer_lines(found, per_gpu="gpu" in query))
    if found.unmet:
        note(f"capkeeper: nothing meets the need: {found.unmet}")
    return UNFINISHED if found.errors else DONE if found.offers else FAILED
