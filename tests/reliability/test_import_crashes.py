"""Import and forget under a mishap at every write. Part of `make soak`."""

import json

import pytest

from capkeeper.host import Crash
from tests.support import existing
from tests.support.crashes import crash_everywhere, end_state, resume
from tests.support.existing import counts, importing, make, quick_on
from tests.support.stacks import capacity, source, stack

RIVALS = ("shop", "rival")


@pytest.fixture(autouse=True)
def brief_operations(rig):
    rig.new_sandbox(operation_seconds=0.3, lag_seconds=0.3)


def clouds(sandbox):
    """The end state, with the names of each reservation's tags and whether it has an end."""
    ids = [each["id"] for each in sandbox.state()["reservations"]]
    return end_state(sandbox), sorted((sorted(existing.tags(id) or {}), bool(existing.end(id))) for id in ids)


def growing(rig, cloud, count=3, **top):
    return stack(importing(cloud, count, *counts(rig)), ttl="9h", **top)


@quick_on()
def test_an_import(rig, cloud):
    def act(rig):
        rig.apply(growing(rig, cloud), wait=False)

    crash_everywhere(rig, "shop", act, lambda rig: make(rig, cloud, 2), state=clouds)
    assert list(counts(rig).values()) == [3]


@quick_on()
def test_two_stacks_that_race_for_one_reservation(rig, cloud):
    """Either may win, so the sweep follows a third stack, and the race is judged here."""

    def prepare(rig):
        make(rig, cloud, 2)
        rig.apply(stack(name="onlooker"))

    def act(rig):
        for name in RIVALS:
            while not rig.host.entity_state(f"@stack@{name}"):
                try:
                    rig.apply(growing(rig, cloud, name=name), wait=False)
                except Crash:
                    rig.restart(down_for="20s")
        loser, winner = sorted((resume(rig, name) for name in RIVALS), key=lambda status: status["state"])
        assert (loser["state"], winner["state"]) == ("failed", "ready")
        assert f"belongs to the stack '{winner['stack']}'" in loser["error"]["message"]
        (id,) = counts(rig)
        assert cloud == "gcp" or existing.tags(id)["capkeeper-stack"] == winner["stack"]

    crash_everywhere(rig, "onlooker", act, prepare, state=lambda _: list(counts(rig).values()))
    assert list(counts(rig).values()) == [3]


@quick_on()
@pytest.mark.parametrize("imported", [False, True])
def test_a_forget(rig, cloud, imported):
    def prepare(rig):
        if imported:
            make(rig, cloud, 2)
        bought = stack(capacity(2, source(cloud, zones=1)), ttl="9h")
        assert rig.apply(growing(rig, cloud, 2) if imported else bought)["state"] == "ready"

    def act(rig):
        rig.forget("shop", wait=False)

    crash_everywhere(rig, "shop", act, prepare, state=clouds, expected="forgotten")
    (id,) = counts(rig)
    assert (existing.end(id), "capkeeper" in json.dumps(existing.tags(id))) == (None, False)
