"""Reservations that are mended or changed where they are, since their zone has nothing more to sell."""

import pytest

from tests.support.stacks import CREATE, calls, capacity, per_zone, set_stock, source, stack


@pytest.mark.parametrize("assured", [6, 0])
def test_a_degraded_reservation_keeps_its_claim_and_is_repaired(rig, assured):
    rig.apply(stack(capacity(8, source("gcp", zones=1)), check_every="1h"))
    set_stock(rig, "gcp", 0)
    writes = len(rig.writes())
    rig.sandbox.degrade(rig.reservations()[0]["id"], assured)
    rig.advance("90m")
    web = rig.status("shop")["resources"]["web"]
    assert (web["state"], web["held"], web["error"]["code"]) == ("short", assured, "Degraded")

    set_stock(rig, "gcp", 8)
    rig.advance("4h")
    assert (rig.status("shop")["state"], per_zone(rig, "gcp")) == ("ready", [8, 0, 0])
    assert rig.writes()[writes:] == []


@pytest.mark.parametrize("assured", [6, 0])
@pytest.mark.sampled
def test_the_claim_is_given_up_once_the_machines_are_held_elsewhere(rig, assured):
    set_stock(rig, "gcp", 8, 0)
    rig.apply(stack(capacity(8, source("gcp", zones=2), layout="any"), check_every="1h"))
    rig.sandbox.degrade(rig.reservations()[0]["id"], assured)
    set_stock(rig, "gcp", 0, 8)
    rig.advance("90m")
    assert (rig.status("shop")["state"], per_zone(rig, "gcp")) == ("ready", [assured, 8 - assured, 0])

    set_stock(rig, "gcp", 8)
    billed = len(rig.sandbox.ledger())
    rig.advance("4h")
    assert rig.sandbox.ledger()[billed:] == []


def test_an_unused_aws_reservation_changes_its_match_in_a_sold_out_zone(rig):
    rig.apply(stack(capacity(4, source("aws", zones=1, match="open"))))
    before = rig.reservations()
    set_stock(rig, "aws", 0)
    targeted = stack(capacity(4, source("aws", zones=1, match="targeted")))
    assert rig.apply(targeted)["state"] == "ready"

    rig.advance("20m")
    assert (rig.reservations(), len(calls(rig, CREATE["aws"]))) == (before, 1)
    (change,) = calls(rig, "ModifyCapacityReservation")
    assert (change["status"], change["body"]["InstanceMatchCriteria"]) == (200, "targeted")
    assert rig.plan(targeted)["changes"] == []
