"""Changes of mind, and requests that arrive while something else is under way."""

import pytest

from tests.support.stacks import CREATE, calls, capacity, per_zone, set_stock, source, stack

ONE_ZONE = source("aws", zones=1)
POLICY = {"type": "gcp.placement_policy", "region": "us-central1"}


def unaffordable(manifest):
    """A revision that the plan refuses on account of another resource."""
    extra = capacity(1, source("gcp", zones=1, size="e2-micro"))  # It has no list price.
    return manifest | {"resources": manifest["resources"] | {"extra": extra}, "budget": {"hourly": 99}}


def hold_six_of_eight(rig):
    set_stock(rig, "aws", 6)
    rig.apply(stack(capacity(6, ONE_ZONE)))
    manifest = stack(capacity(8, ONE_ZONE))
    assert rig.apply(manifest)["state"] == "short"
    return manifest


def test_a_renamed_resource_acquires_before_it_releases(rig):
    rig.apply(stack(capacity(2, source("gcp", zones=1))))
    status = rig.apply(stack(resources={"shop": capacity(2, source("gcp", zones=1))}))
    assert (status["state"], list(status["resources"])) == ("ready", ["shop"])
    old, new, released = rig.sandbox.ledger()
    assert (new["count"], released["id"], released["count"]) == (2, old["id"], 0)
    assert new["time"] < released["time"]


def test_a_rename_that_finds_no_stock_leaves_what_was_held(rig):
    set_stock(rig, "aws", 2, 4)
    web = capacity(4, source("aws", zones=2))
    rig.apply(stack(web))
    before = rig.reservations()
    status = rig.apply(stack(resources={"shop": web}))
    assert (status["state"], status["resources"]["web"]["error"]["code"]) == ("failed", "NotYetReplaced")
    rig.advance("16m")
    assert rig.reservations() == before
    assert rig.apply(stack(web))["state"] == "ready"
    assert rig.reservations() == before


def test_a_removed_resource_does_not_wait_for_one_that_was_there_before(rig):
    set_stock(rig, "aws", 2)
    rig.apply(stack(capacity(2, ONE_ZONE)))
    batch = {"batch": capacity(2, ONE_ZONE, hunt="1h")}
    rig.apply(stack(capacity(2, ONE_ZONE), resources=batch), wait=False)
    rig.advance("5s")
    status = rig.apply(stack(resources=batch))
    assert (status["state"], list(status["resources"])) == ("ready", ["batch"])


def test_a_destroy_that_is_taken_back_in_time_leaves_holdings_as_they_were(rig):
    manifest = hold_six_of_eight(rig)
    rig.sandbox.inject("throttle", write=False)  # The destroy takes a moment to begin.
    rig.destroy("shop", wait=False)
    assert rig.apply(manifest)["state"] == "short"
    assert per_zone(rig, "aws")[0] == 6


@pytest.mark.slow
def test_adopted_holdings_are_not_provisional_even_after_an_apply_that_failed(rig):
    manifest = hold_six_of_eight(rig)
    rig.lose_hub()
    rig.sandbox.inject("denied", times=None)
    assert rig.apply(manifest)["state"] == "failed"
    rig.sandbox.clear_faults()
    assert rig.apply(manifest, adopt=True)["state"] == "short"
    assert per_zone(rig, "aws")[0] == 6


def test_a_revision_refused_during_a_hunt_fails_at_once_and_the_hunt_goes_on(rig):
    set_stock(rig, "aws", 0)
    manifest = stack(capacity(2, ONE_ZONE, hunt="10m"))
    rig.apply(manifest, wait=False)
    rig.advance("5s")
    start = rig.now
    assert rig.apply(unaffordable(manifest))["error"]["code"] == "UnknownPrice"
    assert (rig.now - start).total_seconds() < 10
    set_stock(rig, "aws", 2)
    rig.advance("1m")
    assert per_zone(rig, "aws")[0] == 2


def test_a_revision_refused_during_a_destroy_is_reported_and_the_destroy_goes_on(rig):
    manifest = stack(capacity(2, ONE_ZONE))
    rig.apply(manifest)
    rig.destroy("shop", wait=False)
    rig.apply(unaffordable(manifest), wait=False)
    rig.advance("1m")
    assert rig.is_empty()
    assert rig.status("shop")["state"] == "failed"


def test_a_renewal_outlives_a_revision_that_is_overtaken_by_a_refused_one(rig):
    rig.apply(stack(capacity(1, ONE_ZONE), ttl="10m"))
    second = stack(capacity(2, ONE_ZONE), ttl="10m")
    rig.sandbox.inject("throttle", write=False)  # The plan takes a moment.
    rig.apply(second, wait=False)
    rig.renew("shop", "5h", wait=False)
    rig.apply(unaffordable(second))
    rig.advance("11m")
    assert per_zone(rig, "aws")[0] == 2


def test_a_renewal_moves_the_backstop_while_another_zone_hangs(rig):
    def manifest(zones):
        return stack(capacity(zones, source("gcp", zones=zones)), ttl="3m")

    rig.apply(manifest(1))
    rig.sandbox.inject("hang_operation", operation=CREATE["gcp"])
    rig.apply(manifest(2), wait=False)
    rig.advance("5s")
    rig.renew("shop", "5h", wait=False)
    rig.advance("4m")
    assert per_zone(rig, "gcp")[0] == 1


def test_nothing_more_is_asked_for_when_an_open_ask_is_refused_after_cancel(rig):
    rig.new_sandbox(operation_seconds=100, lag_seconds=0)
    set_stock(rig, "gcp", 4)
    rig.apply(stack(capacity(8, source("gcp", zones=1), min=2, hunt="1h")), wait=False)
    rig.advance("5s")
    assert rig.cancel("shop")["state"] == "failed"
    assert len(calls(rig, CREATE["gcp"])) == 1


@pytest.mark.parametrize("before_the_plan", [True, False])
def test_a_cancel_ends_the_hunt_of_a_new_revision_and_keeps_its_other_changes(rig, before_the_plan):
    set_stock(rig, "gcp", 0)
    rig.apply(stack(capacity(5, ONE_ZONE)), wait=False)
    rig.advance("0s" if before_the_plan else "1m")  # A revision is planned only after the run in progress.
    gpus = capacity(2, source("gcp", zones=1), hunt="1h")
    rig.apply(stack(capacity(1, ONE_ZONE), resources={"gpus": gpus}), wait=False)
    rig.advance("0s" if before_the_plan else "1m")
    set_stock(rig, "gcp", 2 if before_the_plan else 0)
    status = rig.cancel("shop")
    assert (status["resources"]["web"]["state"], status["resources"]["gpus"]["state"]) == ("ready", "failed")
    assert "was refused" not in status["error"]["message"]
    set_stock(rig, "gcp", 2)
    rig.advance("20m")
    assert (per_zone(rig, "aws"), per_zone(rig, "gcp")) == ([1, 0, 0], [0, 0, 0])


def test_a_resource_cannot_change_its_type(rig):
    rig.apply(stack(capacity(1, source("gcp", zones=1))))
    assert rig.apply(stack(POLICY))["error"]["code"] == "TypeChanged"
    assert per_zone(rig, "gcp")[0] == 1


@pytest.mark.slow
def test_a_read_that_lags_behind_several_writes_gives_nothing_back(rig):
    rig.new_sandbox(operation_seconds=0, lag_seconds=120)
    rig.apply(stack(capacity(1, ONE_ZONE)))
    rig.advance("6m")
    set_stock(rig, "aws", 7)
    rig.apply(stack(capacity(9, ONE_ZONE, hunt="1m")))
    assert [change["count"] for change in rig.sandbox.ledger()] == [1, 5, 7, 8]


def test_what_went_idle_is_not_bought_back_for_the_lead_of_a_step_down(rig):
    schedule = {"lead": "30m", "steps": [{"at": "2027-01-04T14:00:00Z", "count": 2}]}
    rig.apply(stack(capacity(8, ONE_ZONE, schedule=schedule, idle={"after": "1h"}), check_every="1h"))
    rig.advance("80m")
    assert rig.held() == {}
    rig.advance("20m")
    assert per_zone(rig, "aws")[0] == 2


def test_a_short_resource_that_waits_for_its_policy_does_not_run_without_pause(rig):
    def manifest(**settings):
        web = capacity(2, source("gcp", zones=1, placement="tight"), min=1)
        return stack(web, resources={"tight": POLICY | settings}, check_every="1m")

    set_stock(rig, "gcp", 1)
    rig.apply(manifest())
    rig.sandbox.inject("hang_operation", operation="resourcePolicies.insert")
    rig.apply(manifest(max_distance=2), wait=False)
    rig.advance("50s")
    # Runs with no pause would stop the virtual clock, so the clouds turn slow if they come.
    rig.sandbox.inject("throttle", operation="reservations.*", skip=20, times=None)
    rig.advance("2m")
    assert rig.stored("shop").open().last_run < 10
