"""What the dashboard says of stacks that live on virtual time."""

import pytest

from functions import fleet
from tests.support import gcp_vms
from tests.support.callers import empty, hide_use, lose_a_purchase
from tests.support.pages import Page
from tests.support.stacks import DELETE, capacity, set_stock, source, stack

AWS = source("aws", 1)
OTHER = source("aws", 1, size="m7i.xlarge")


@pytest.fixture
def page(rig):
    def page(query=""):
        fleet._cache.cache_clear()  # It takes the hub's clock to run at the speed of the real one.
        return Page(rig, query)

    return page


def test_totals_search_and_filters_cover_the_fleet_and_not_one_page(rig, page):
    rig.sandbox.set_stock("aws", "us-east-1a", "m7i.xlarge", 0)
    rig.apply(empty("alpha", tags={"team": "web"}))
    rig.apply(stack(capacity(100, AWS), "yonder", tags={"team": "ml"}))
    rig.apply(stack(capacity(1, OTHER), "zulu", tags={"team": "ml"}))
    rig.sandbox.set_usage(rig.reservations()[0]["id"], 25)
    rig.advance("20m")
    calls = len(rig.sandbox.calls())

    first = page("limit=1&sort=name")
    assert first.stacks == ["alpha"] and first["pages"] == "Page 1 of 3 Next page"
    assert first["totals"].startswith(
        "Need attention 1 of 3 stacks, 1 critical Fleet cost $9.60/h $230.40 a day Of which idle $7.20/h 75%"
    )
    assert first["attention"].startswith("Needs attention zulu web failed InsufficientInstanceCapacity")
    for query, found in {
        "": ["zulu", "alpha", "yonder"],
        "sort=cost&limit=1": ["yonder"],
        "limit=2&page=9": ["yonder"],
        "tag=team%3Dml&state=ready": ["yonder"],
        "state=attention": ["zulu"],
        "q=M7I+insufficient": ["zulu"],
        "cloud=gcp": [],
        "after=alpha&sort=name": ["yonder", "zulu"],
    }.items():
        assert page(query).stacks == found, query
    assert page("tag=team%3Dml")["matching"].startswith("2 of 3 match. Cost: $9.60/h. Idle: $7.20/h.")
    assert "25 used" in page("stack=yonder")["resource:web"] and len(rig.sandbox.calls()) == calls


def test_an_open_page_stores_nothing_in_the_hub(rig):
    rig.apply(empty())
    Page(rig)
    before = len(rig.host.instances())

    assert Page(rig).stacks == ["shop"] and Page(rig, "stack=shop").status == 200
    assert len(rig.host.instances()) == before


def test_an_empty_fleet_says_what_to_do_and_a_wrong_address_is_named(rig, page):
    assert "capkeeper apply FILE --url URL" in page()["empty"]
    rig.apply(empty())

    for query, status, words in (
        ("state=faild", 400, "state 'faild' is not one of"),
        ("period=1y&page=0", 400, "page must be a whole number"),
        ("tag=%3Dml", 400, "is not KEY or KEY=VALUE"),
        ("stack=%3Cb%3E", 400, "'<b>' is not a stack's name"),
        ("stack=shap", 404, "did you mean 'shop'"),
    ):
        refused = page(query)
        assert refused.status == status and words in refused["refusal"], refused["refusal"]
    assert rig.http("GET", "/api/dashboard?cloud=ibm").json()["errors"][0]["field"] == "cloud"


def test_what_has_no_price_or_is_not_counted_never_shows_as_nothing(rig, page):
    rig.sandbox.set_price("aws", "m7i.xlarge", None)
    set_stock(rig, "aws", 3)
    rig.apply(stack(capacity(4, AWS, OTHER, layout="any")))
    rig.apply(gcp_vms.stack(policy={}))

    whole, shop, hpc = page(), page("stack=shop"), page("stack=hpc")

    assert (
        "Fleet cost at least $0.29/h No price for part of 1 stack. Not counted: VMs, clusters or apps in 1"
    ) in whole["totals"]
    assert "not counted" in whole["row:hpc"] and "$0.00/h" not in whole["stacks"] + hpc["totals"]
    assert "m7i.xlarge aws · us-east-1a 1 0 no price" in shop["resource:web"]
    assert "Not counted: nodes." in hpc["totals"]
    assert hpc["resource:tight"] == "tight gcp.placement_policy ready Outputs " + hpc["outputs:tight"][8:]


@pytest.mark.slow
def test_a_hunt_needs_no_attention_until_a_resource_beside_it_fails(rig, page):
    set_stock(rig, "aws", 1)
    rig.sandbox.set_stock("aws", "us-east-1a", "m7i.xlarge", 0)
    hunted = capacity(4, AWS, hunt="6h", min=1)
    rig.apply(stack(hunted), wait=False)
    rig.advance("10m")

    calm, own = page(), page("stack=shop")
    assert (
        calm["row:shop"].startswith("shop hunting hunt ends in 5h50m 1 of 4 held") and not calm["attention"]
    )
    assert "InsufficientInstanceCapacity" in own["resource:web"]
    assert own["coming"].startswith("Coming web is asked for again.")
    assert own["coming"].endswith("The hunt for web ends. 18:00 UTC, in 5h50m")

    rig.apply(stack(hunted, resources={"db": capacity(1, OTHER)}), wait=False)
    rig.advance("2m")

    assert rig.stored_status("shop")["state"] == "working"
    assert page()["row:shop"].startswith("shop failed db failed")
    assert "It is not tried again. Remove the cause, and apply again." in page()["attention"]


def test_a_short_stack_says_when_it_tries_again_and_a_blocked_release_needs_attention(rig, page):
    set_stock(rig, "aws", 1)
    rig.apply(stack(capacity(4, AWS, min=1)))

    short = page()["attention"]
    assert "web is short" in short and "It holds 1 of 4, at a cost of $0.10/h. Next try at 12:15 UTC" in short

    rig.sandbox.inject("denied", operation=DELETE["aws"], message="<i>No</i> &amp;", times=None)
    rig.destroy("shop", wait=False)
    rig.advance("2m")

    blocked = page()["attention"]
    assert "Release of web is blocked" in blocked and "It holds 1, at a cost of $0.10/h. Next try" in blocked
    assert "<i>No</i> &amp;" in blocked


def test_a_refused_apply_needs_attention_once(rig, page):
    rig.apply(stack(capacity(1, AWS)))
    rig.sandbox.set_price("aws", "m7i.xlarge", None)
    rig.apply(stack(capacity(1, OTHER), budget={"hourly": 1}))

    assert page().texts(".//*[@id='attention']//h3") == ["shop Apply refused"]
    assert "1 of 1 held" in page()["row:shop"]


def test_a_stack_that_the_host_has_not_checked_is_overdue(rig, monkeypatch):
    rig.apply(empty(ttl="1d"))
    late = rig.now.replace(hour=13)

    async def an_hour_later(*_):
        return late

    monkeypatch.setattr(fleet, "now", an_hour_later)

    assert "Overdue Its check was due at 12:15 UTC (45m ago)." in Page(rig)["attention"]


def test_a_purchase_in_doubt_is_in_the_cost_and_needs_attention(rig, page, monkeypatch):
    lose_a_purchase(rig.sandbox, monkeypatch)
    rig.apply(stack(capacity(4, AWS)), wait=False)
    rig.advance("5m")

    shop = page("stack=shop")

    assert "web has 4 in doubt" in shop["attention"] and sum(rig.held().values()) == 4
    assert "Cost: $0.38/h" in shop["resource:web"] and "0 of 4 held" in shop["resource:web"]


def test_use_that_is_not_known_is_neither_used_nor_idle(rig, page, monkeypatch):
    rig.apply(stack(capacity(4, source("azure", 1)), check_every="1m"))
    hide_use(rig.reservations()[0]["id"], monkeypatch)
    rig.advance("3m")

    shop = page("stack=shop")

    assert "Idle: unknown 4 of 4 held · use unknown" in shop["resource:web"]
    assert shop.texts(".//rect/title")[-1].endswith("4 wanted, 4 held, use unknown")


def test_places_add_up_to_the_units_of_their_resource(rig, page):
    rig.apply(stack(capacity(8, AWS | {"weight": 4})))
    rig.sandbox.set_usage(rig.reservations()[0]["id"], 1)
    rig.sandbox.set_stock("aws", "us-east-1a", "m7i.xlarge", 1)
    alike = [OTHER | {"match": match} for match in ("open", "targeted")]
    rig.apply(stack(capacity(8, *alike, min=1, layout="any")))

    shop = page("stack=shop")

    assert "9 of 8 held · 4 used" in shop["resource:web"]
    assert shop.texts(".//table/tbody/tr/td[1]") == ["1", "0", "8"]
    assert shop.texts(".//table/tbody/tr/th")[2] == "m6i.large (no longer listed) aws · us-east-1a · weight 4"


@pytest.mark.slow
def test_a_stacks_page_tells_what_is_coming_and_afterwards_why_its_capacity_went(rig, page):
    schedule = {"steps": [{"at": "2027-01-04T14:00:00Z", "count": 3}]}
    web = capacity(2, AWS, idle={"after": "30m", "keep": 0}, schedule=schedule)
    rig.apply(stack(web, ttl="140m", check_every="30m"))
    assert page("stack=shop")["coming"].endswith(
        "The schedule sets web to 3. 14:00 UTC, in 2h The lease ends, and everything is released. "
        "14:20 UTC, in 2h20m"
    )
    assert not page()["attention"]

    rig.advance("95m")
    whole = page()
    assert "idle Lease ends in 45m 2 released as idle 1h5m ago" in whole["row:shop"]
    assert "capkeeper renew shop --ttl 8h" in whole["attention"]

    rig.advance("8h")
    shop = page("stack=shop")
    assert "released expired 7h15m ago" in page()["row:shop"] and rig.is_empty()
    assert [text[-5:] for text in shop.texts(".//g[@class='mark']/title")] == [" idle", "pired"]
    assert [text.split(": ")[1] for text in shop.texts(".//rect/title")] == [
        f"{units} wanted, {units} held, 0 used" for units in (2, 0, 3, 0)
    ]
    actions = shop.texts(".//*[@id='history']//b")
    assert actions[-1] == "apply" and actions.index("expiry") < actions.index("idle")
    assert page("stack=shop&period=6h")["history"].endswith("Nothing in this period.")


def test_a_jobs_lease_needs_attention_only_once_its_renewal_is_late(rig, page):
    rig.http("PUT", "/api/stacks/shop?holder=job", empty(ttl="15m"))
    rig.advance("10m")  # `run` renews by then at the latest.
    assert page()["row:shop"].endswith("ends in 5m") and not page()["attention"]

    rig.advance("2m")
    assert "Lease ends in 3m Its job has not renewed it in time." in page()["attention"]


def test_a_forgotten_stack_is_not_called_destroyed(rig, page):
    rig.apply(empty(ttl="1d"))
    rig.apply(empty("gone", ttl="1d"))
    rig.forget("shop")
    rig.destroy("gone")

    whole, own = page(), page("stack=shop")

    assert (whole["row:shop"], whole["row:gone"]) == ("shop forgotten none", "gone released destroyed")
    assert "destroyed" not in own["totals"] and "is billed" in own["left"]
