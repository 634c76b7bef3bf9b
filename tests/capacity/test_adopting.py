"""Whose a reservation is, and how a new hub takes over what a lost one has left."""

import pytest

from tests.support import arm
from tests.support.existing import quick_on
from tests.support.faults import outage
from tests.support.rig import example
from tests.support.stacks import capacity, per_zone, source, stack


@pytest.mark.slow
def test_after_a_lost_hub_apply_buys_nothing_and_destroy_adopts_everything(rig):
    manifest = example("three-clouds")
    rig.apply(manifest)
    rig.lose_hub()
    writes = len(rig.writes())
    status = rig.apply(manifest)
    assert (status["state"], status["error"]["kind"]) == ("failed", "conflict")
    assert "--adopt" in status["error"]["message"]
    assert rig.destroy("shop", manifest)["state"] == "failed"
    assert len(rig.writes()) == writes

    assert rig.destroy("shop", manifest, adopt=True)["state"] == "released"
    assert rig.is_empty()


@pytest.mark.sampled
def test_an_adopted_stack_goes_on_with_the_same_reservations(rig, cloud):
    rig.apply(stack(capacity(3, source(cloud))))
    ids = {each["id"] for each in rig.reservations()}
    rig.advance("1m")
    rig.lose_hub()
    assert rig.apply(stack(capacity(6, source(cloud))), adopt=True)["state"] == "ready"
    assert ({each["id"] for each in rig.reservations()}, per_zone(rig, cloud)) == (ids, [2, 2, 2])
    rig.advance("1h")
    assert rig.destroy("shop")["state"] == "released"
    assert rig.is_empty()


@pytest.mark.slow
def test_adoption_finds_what_the_manifest_no_longer_names(rig):
    far = {"far": capacity(1, source("aws", zones=["eu-central-1a"], region="eu-central-1"))}
    rig.apply(stack(capacity(1, source("aws", zones=1)), resources=far))
    rig.lose_hub()
    assert rig.destroy("shop", stack(capacity(1, source("aws", zones=1))), adopt=True)["state"] == "released"
    assert rig.is_empty()


@pytest.mark.parametrize(("action", "state"), [("apply", "ready"), ("destroy", "released")])
@quick_on("azure")
def test_an_owner_that_only_a_repeated_search_finds_takes_a_second_adoption(rig, cloud, action, state):
    manifest = stack(capacity(2, source(cloud, zones=1)))

    def adopt(wait):
        if action == "apply":
            return rig.apply(manifest, adopt=True, wait=wait)
        return rig.destroy("shop", manifest, adopt=True, wait=wait)

    rig.apply(manifest)
    rig.advance("6m")
    rig.lose_hub()
    before, writes = rig.sandbox.state(), rig.writes()

    outage(rig, cloud=cloud)
    adopt(wait=False)
    rig.advance("5s")
    rig.sandbox.clear_faults()
    for wait in ("3m", "20m"):  # A later check must not take it over either.
        rig.advance(wait)
        status = rig.status("shop")
        assert (status["state"], status["error"]["code"]) == ("failed", "OwnedByAnother")
        assert (rig.sandbox.state(), rig.writes()) == (before, writes)

    assert adopt(wait=True)["state"] == state
    if action == "apply":
        assert rig.reservations() == before["reservations"]
    else:
        assert rig.is_empty()


@pytest.mark.slow
@pytest.mark.sampled
def test_another_stack_is_never_touched(rig, cloud):
    rig.apply(stack(capacity(3, source(cloud)), name="shop-eu"))
    theirs = rig.sandbox.state()
    rig.apply(stack(capacity(3, source(cloud))))
    rig.destroy("shop", stack(capacity(3, source(cloud))), adopt=True)
    assert rig.sandbox.state() == theirs


def test_a_step_left_open_is_dropped_once_another_owner_has_the_thing(rig):
    rig.apply(stack(capacity(5, source("azure", zones=1))))
    id = rig.reservations()[0]["id"]
    rig.sandbox.inject("error_before", write=True, times=None)
    rig.apply(stack(capacity(2, source("azure", zones=1))), wait=False)
    rig.advance("3m")
    rig.sandbox.clear_faults()
    arm.send(
        rig.sandbox, "PATCH", id, {"tags": arm.get(rig.sandbox, id)["tags"] | {"capkeeper-owner": "another"}}
    )
    rig.restart(down_for="1d")
    rig.advance("5m")
    assert per_zone(rig, "azure") == [5, 0, 0]
