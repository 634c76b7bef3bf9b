"""The summaries of all stacks, as a function of the app reads them."""

import time
from types import SimpleNamespace

import pytest

from functions import fleet, hub
from tests.support.callers import empty
from tests.support.stacks import capacity, source, stack


@pytest.fixture
def read(rig, monkeypatch):
    """Read the fleet inside a request, which is the only place where there is a client."""
    found, page = [], hub.page

    async def read_too(client, *arguments):
        found[:] = await fleet.read(client)
        return await page(client, *arguments)

    def read():
        assert rig.http("GET", "/api/stacks").status == 200
        return {each.name: each for each in found}

    monkeypatch.setattr(hub, "page", read_too)
    return read


def test_it_sees_every_change_even_at_the_same_instant_and_opens_only_what_changed(rig, read, monkeypatch):
    for name in ("old", "shop"):
        rig.advance("1s")
        rig.apply(empty(name, tags={"team": "web"}))
    assert read()["shop"].tags == {"team": "web"}
    opened, open_stack = [], fleet.open_stack
    monkeypatch.setattr(
        fleet, "open_stack", lambda entity: opened.append(entity.id.key) or open_stack(entity)
    )

    rig.apply(empty("shop", tags={"team": "ml"}))
    rig.advance("1s")
    rig.apply(empty("new"))

    assert {name: each.tags for name, each in read().items()} == {
        "new": {},
        "old": {"team": "web"},
        "shop": {"team": "ml"},
    }
    assert opened == ["new", "shop"]


def test_the_priced_sources_still_count_beside_one_that_has_no_price(rig, read):
    priced, unpriced = ({**source("aws", 1), "size": size} for size in ("m6i.large", "m7i.xlarge"))
    rig.sandbox.set_price("aws", "m7i.xlarge", None)
    rig.sandbox.set_stock("aws", priced["zones"][0], "m6i.large", 3)
    status = rig.apply(stack(capacity(4, priced, unpriced, layout="any")))

    (summary,) = read().values()

    assert status["cost"]["hourly"] is None
    assert (summary.hourly, summary.resources[0].held) == ((0.288, False), 4)


def test_a_write_by_a_slow_clock_is_seen_at_once_or_at_the_next_whole_listing(rig, read, monkeypatch):
    rig.advance("5m")
    rig.apply(empty("shop"))
    assert read().keys() == {"shop"}

    for name, seconds_behind in (("near", 20), ("far", 200)):
        rig.apply(empty(name))
        backdate = "UPDATE entities SET modified = modified - ? WHERE id = ?"
        rig.host._hub._sql(backdate, seconds_behind * 10**6, f"@stack@{name}")

    assert read().keys() == {"near", "shop"}
    later = time.monotonic() + fleet.WHOLE_LISTING_SECONDS
    monkeypatch.setattr(fleet, "time", SimpleNamespace(monotonic=lambda: later))
    assert read().keys() == {"far", "near", "shop"}
