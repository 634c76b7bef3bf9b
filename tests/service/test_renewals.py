"""A renewal for `never` removes the expiry, by whichever way it comes."""

from datetime import timedelta

import pytest

from tests.support.callers import empty, enqueue, request_event
from tests.support.faults import billed
from tests.support.stacks import CLOUDS, capacity, source, stack

DOORS = {
    "http": lambda rig, ttl: rig.renew("shop", ttl, wait=False),
    "queue": lambda rig, ttl: enqueue(rig, id=ttl, action="renew", stack="shop", ttl=ttl),
    "event": lambda rig, ttl: request_event(rig, action="renew", stack="shop", ttl=ttl),
}
LEASES = [{"ttl": "1h"}, {"expires": "2027-01-04T13:00:00Z"}]


def test_never_removes_the_end_that_the_clouds_keep_themselves(rig):
    rig.quicken()
    resources = {cloud: capacity(1, source(cloud, zones=1)) for cloud in CLOUDS}
    rig.apply(stack(resources=resources, ttl="1h", check_every="1d"))

    status = rig.renew("shop", "never")

    assert (status["state"], status["expires"]) == ("ready", None)
    rig.restart(down_for="2h")
    assert billed(rig) == 3
    rig.advance("1m")
    assert (rig.status("shop", fresh=True)["state"], billed(rig)) == ("ready", 3)


@pytest.mark.parametrize("door", DOORS)
def test_never_takes_back_the_expiry_that_a_renewal_gave(rig, door):
    rig.apply(empty(check_every="1d"))
    DOORS[door](rig, "1h")
    assert rig.wait("shop")["expires"] == "2027-01-04T13:00:00Z"

    DOORS[door](rig, "Never")
    rig.advance("2h")

    assert [rig.status("shop")[key] for key in ("state", "expires")] == ["ready", None]


@pytest.mark.parametrize("lease", LEASES)
def test_never_outlasts_applies_that_leave_the_lease_as_it_was_written(rig, lease):
    rig.apply(empty(check_every="1d", **lease))
    rig.renew("shop", "never")
    rig.advance("2h")

    for manifest in empty(check_every="1d", **lease), empty(check_every="12h", **lease):
        assert rig.plan(manifest)["expires"] is None
        assert [rig.apply(manifest)[key] for key in ("state", "expires")] == ["ready", None]


def test_a_changed_lease_or_a_new_life_of_the_stack_ends_never(rig):
    def expiry_after_never(**lease):
        rig.renew("shop", "never")
        return rig.apply(empty(check_every="1d", **lease))["expires"]

    rig.apply(empty(check_every="1d", ttl="1h"))
    rig.renew("shop", "never")
    rig.advance("3h")

    run_out = rig.http("PUT", "/api/stacks/shop", empty(ttl="2h"))
    assert run_out.status == 400 and "has already run out" in run_out.json()["detail"]
    assert expiry_after_never(ttl="5h") == "2027-01-04T17:00:00Z"
    assert expiry_after_never(expires="2027-01-05T00:00:00Z") == "2027-01-05T00:00:00Z"

    expiry_after_never(ttl="5h")
    rig.renew("shop", "never")
    rig.destroy("shop")
    end = rig.now + timedelta(hours=5)
    assert rig.apply(empty(ttl="5h"))["expires"] == f"{end:%Y-%m-%dT%H:%M:%SZ}"


def test_never_does_not_revive_a_stack_and_is_in_the_api_document(rig):
    rig.apply(empty(ttl="1m"))
    rig.advance("2m")

    assert rig.http("POST", "/api/stacks/shop/renew", {"ttl": "never"}).status == 409
    schemas = rig.http("GET", "/api/openapi.json").json()["components"]["schemas"]
    assert "never" in schemas["Renewal"]["properties"]["ttl"]["examples"]


@pytest.mark.parametrize("ttl", [None, "", "forever", "0s", False])
def test_nothing_but_never_removes_an_expiry(rig, ttl):
    expires = rig.apply(empty(ttl="1h"))["expires"]

    assert rig.http("POST", "/api/stacks/shop/renew", {"ttl": ttl}).status == 400
    assert rig.status("shop")["expires"] == expires
