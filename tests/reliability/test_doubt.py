"""A write whose outcome is unknown counts as made until a read settles it."""

import pytest

from tests.support.faults import after_first, billed, most_ever_billed, outage
from tests.support.stacks import CLOUDS, CREATE, capacity, source, stack

FALLBACK = {"azure": "gcp", "aws": "gcp", "gcp": "aws"}


def nine(cloud, *others, **keys):
    sources = (source(each, zones=1, price=1) for each in (cloud, *others))
    return stack(capacity(9, *sources), **keys)


def lose_the_reply(rig, cloud, fault="drop_after", then="denied"):
    rig.sandbox.inject(fault, operation=CREATE[cloud])
    after_first(rig, CREATE[cloud], lambda: outage(rig, then, cloud=cloud))


@pytest.mark.slow
@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize("mishap", ["a lost reply, then denials", "accepted, then errors"])
@pytest.mark.sampled
def test_a_purchase_in_doubt_is_not_made_again_elsewhere(rig, cloud, mishap):
    rig.quicken()
    if "lost" in mishap:
        lose_the_reply(rig, cloud)
    else:
        after_first(rig, CREATE[cloud], lambda: outage(rig, cloud=cloud))
    rig.apply(nine(cloud, FALLBACK[cloud], budget={"hourly": 10}), wait=False)
    rig.advance("40m")
    status = rig.stored_status("shop")
    web = status["resources"]["web"]
    assert status["state"] not in ("ready", "released")
    assert (web["held"], web["in_doubt"], status["cost"]["hourly"]) == (0, 9, 9)
    assert any("in doubt" in warning for warning in status["warnings"])

    rig.sandbox.clear_faults()
    rig.advance("6m")
    status = rig.stored_status("shop")
    assert (status["state"], status["resources"]["web"]["in_doubt"]) == ("ready", 0)
    assert (billed(rig, cloud), most_ever_billed(rig)) == (9, 9)


@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.sampled
def test_a_purchase_that_never_arrived_is_made_once_a_read_has_shown_that(rig, cloud):
    rig.quicken()
    lose_the_reply(rig, cloud, "drop_before")
    rig.apply(nine(cloud, FALLBACK[cloud]), wait=False)
    rig.advance("10m")
    assert billed(rig) == 0
    rig.sandbox.clear_faults()
    rig.advance("6m")
    assert (rig.stored_status("shop")["state"], most_ever_billed(rig)) == ("ready", 9)


def test_what_is_in_doubt_counts_against_the_budget_of_other_resources(rig):
    rig.quicken()
    manifest = nine("aws", budget={"hourly": 10})
    lose_the_reply(rig, "aws")
    rig.apply(manifest, wait=False)
    rig.advance("5m")
    manifest["resources"]["more"] = capacity(5, source("gcp", zones=1, price=1), min=0)
    rig.apply(manifest, wait=False)
    rig.advance("5m")
    assert most_ever_billed(rig) <= 10


@pytest.mark.parametrize("denied", [{}, {"write": True}], ids=["every call", "writes"])
def test_a_stack_is_not_released_while_a_purchase_is_in_doubt(rig, denied):
    rig.new_sandbox(operation_seconds=0, lag_seconds=120)
    rig.sandbox.inject("drop_after", operation=CREATE["aws"])
    after_first(rig, CREATE["aws"], lambda: outage(rig, "denied", **denied))

    def is_truthful():
        status = rig.stored_status("shop")
        assert not billed(rig) or (status["state"] != "released" and "nothing is kept" not in str(status))

    rig.apply(nine("aws"), wait=False)
    rig.advance("20s", each=is_truthful)
    rig.sandbox.clear_faults()
    rig.destroy("shop", wait=False)
    rig.advance("7m", each=is_truthful)
    assert (rig.stored_status("shop")["state"], rig.is_empty(), most_ever_billed(rig)) == (
        "released",
        True,
        9,
    )


@pytest.mark.slow
@pytest.mark.parametrize("cloud", CLOUDS)
def test_growth_in_doubt_is_not_made_again_elsewhere(rig, cloud):
    rig.quicken()
    sources = source(cloud, zones=1), source(FALLBACK[cloud], zones=1)
    rig.apply(stack(capacity(2, *sources)))
    sent = len(rig.writes())

    async def deny_after_the_write(name, payload, call):
        result = await call()
        if len(rig.writes()) > sent:
            rig.intercept = None
            outage(rig, "denied", cloud=cloud)
        return result

    rig.intercept = deny_after_the_write
    rig.sandbox.inject("error_after", cloud=cloud, write=True)
    rig.apply(stack(capacity(5, *sources)), wait=False)
    rig.advance("10m")
    rig.sandbox.clear_faults()
    rig.advance("6m")
    assert (rig.stored_status("shop")["state"], billed(rig, cloud), most_ever_billed(rig)) == ("ready", 5, 5)


def test_a_destroy_with_a_need_in_its_file_waits_for_a_purchase_that_is_all_that_is_known(rig):
    rig.new_sandbox(operation_seconds=0, lag_seconds=120)
    rig.sandbox.inject("drop_after", operation=CREATE["aws"])
    after_first(rig, CREATE["aws"], lambda: outage(rig, "denied", write=True))
    manifest = stack(capacity(1, {"cloud": "aws", "gpu": "L4", "regions": ["us-east-1"]}, layout="any"))
    rig.apply(manifest, wait=False)
    rig.advance("5s")
    [pool] = rig.sandbox.state()["others"]
    rig.sandbox.remove(pool["id"])
    rig.advance("20s")
    rig.sandbox.clear_faults()
    assert billed(rig) == 1
    assert (rig.destroy("shop", manifest, adopt=True)["state"], billed(rig)) == ("released", 0)
