"""Reserving for Azure VMs that already run, in a zone that has nothing left."""

import pytest

from tests.support.arm import group_of, power
from tests.support.azure_vms import SET, SIZE, VM, add_vm, done_to_machines, manifest

pytestmark = pytest.mark.usefixtures("quick_clouds")


def sell_out(rig):
    for zone in (1, 2, 3, None):
        rig.sandbox.set_stock("azure", zone, SIZE, 0)


def holdings(rig):
    return sorted((each["zone"], each["count"], each["used"]) for each in rig.reservations())


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [0, 2, 100])
@pytest.mark.sampled
def test_a_running_vm_is_covered_without_a_restart(rig, seconds):
    rig.new_sandbox(operation_seconds=seconds)
    add_vm(rig, zone=1)
    sell_out(rig)
    status = rig.apply(manifest(zones=[1]))
    pool = status["resources"]["pool"]
    assert (status["state"], pool["held"], pool["used"], status["warnings"]) == ("ready", 1, 1, [])
    assert (holdings(rig), done_to_machines(rig)) == ([("1", 1, 1)], ["createOrUpdate"])
    assert (rig.destroy("shop")["state"], rig.is_empty()) == ("released", True)
    assert (power(rig.sandbox, VM), done_to_machines(rig)) == (["running"], ["createOrUpdate"] * 2)


def test_a_scale_set_is_covered_in_each_of_its_zones(rig):
    add_vm(rig, SET, zones=[1, 2], instances=4)
    sell_out(rig)
    assert rig.apply(manifest(SET, [1, 2], 4))["state"] == "ready"
    assert (holdings(rig), power(rig.sandbox, SET)) == ([("1", 2, 2), ("2", 2, 2)], ["running"] * 4)


def test_what_runs_is_covered_while_the_rest_is_short(rig):
    add_vm(rig, zone=1)
    sell_out(rig)
    stack = manifest(zones=[1], count=3)
    stack["resources"]["pool"]["min"] = 1
    assert (rig.apply(stack)["state"], holdings(rig)) == ("short", [("1", 1, 1)])


@pytest.mark.parametrize(
    ("vm", "count"),
    [({"zone": 1}, 2), ({"zone": 1, "power": "deallocated"}, 1), ({}, 1)],
    ids=["too few", "deallocated", "regional"],
)
def test_a_vm_that_cannot_make_up_the_min_is_left_alone(rig, vm, count):
    add_vm(rig, **vm)
    sell_out(rig)
    status = rig.apply(manifest(zones=[1] if vm else [], count=count, disruption="restart"))
    assert (status["state"], status["resources"]["pool"]["error"]["kind"]) == ("failed", "stockout")
    assert (rig.reservations(), done_to_machines(rig)) == ([], [])


def test_a_refused_attach_leaves_nothing_reserved(rig):
    add_vm(rig, zone=1)
    sell_out(rig)
    rig.sandbox.inject("denied", operation="virtualMachines.createOrUpdate", times=None)
    assert (rig.apply(manifest(zones=[1]))["state"], rig.held()) == ("failed", {})
    assert (group_of(rig.sandbox, VM), power(rig.sandbox, VM)) == (None, ["running"])
