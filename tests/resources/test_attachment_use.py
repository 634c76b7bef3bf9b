"""An attachment tells its capacity which reservations it can use, and how much it does."""

import pytest

from tests.support.azure_vms import SET, SIZE, VM, add_vm, manifest, planned, used, without

pytestmark = pytest.mark.usefixtures("instant_clouds")


@pytest.mark.parametrize(
    ("vm", "count"),
    [({"zone": 1}, 1), ({}, 1), ({"id": SET, "zones": [1, 2, 3], "instances": 5}, 6)],
)
@pytest.mark.sampled
def test_an_apply_ends_with_the_use_that_it_has_caused(rig, vm, count):
    add_vm(rig, **vm)
    zones = vm.get("zones", [1] if vm else [])
    stack = manifest(vm.get("id", VM), zones, count, disruption="restart")
    assert rig.apply(stack)["resources"]["pool"]["used"] == used(rig) == vm.get("instances", 1)
    assert rig.apply(without(stack, "vm"))["resources"]["pool"]["used"] == used(rig) == 0


@pytest.mark.slow
def test_an_attach_that_outlasts_its_run_is_counted_once(rig):
    rig.new_sandbox(operation_seconds=100, lag_seconds=0)
    add_vm(rig, zone=1)
    assert rig.apply(manifest(zones=[1], count=2))["resources"]["pool"]["used"] == 1


@pytest.mark.parametrize(
    ("vm", "zones", "running"),
    [
        ({"zone": 2}, [1, 2], [0, 1]),
        ({"zone": 1, "power": "stopped"}, [1], [1]),
        ({"zone": 1, "power": "deallocated"}, [1], [0]),
        ({}, [], [0]),
        ({"id": SET, "zones": [1, 2, 3], "instances": 4}, [1, 2, 3], [2, 1, 1]),
        ({"id": SET, "zones": [1, 2, 3], "outdated": True}, [1, 2, 3], [0, 0, 0]),
    ],
)
def test_only_what_can_join_without_a_restart_is_offered_to_an_empty_reservation(rig, vm, zones, running):
    add_vm(rig, **vm)
    rig.apply(manifest(vm.get("id", VM), zones, 0, disruption="restart"))
    attachment, reservations = planned(rig)
    assert [attachment.running_in(each) for each in reservations] == running


@pytest.mark.parametrize("fault", [None, "denied"])
def test_a_vm_that_has_joined_or_may_not_is_not_offered(rig, fault):
    add_vm(rig, zone=1)
    if fault:
        rig.sandbox.inject(fault, operation="virtualMachines.createOrUpdate", times=None)
    rig.apply(manifest(zones=[1]))
    attachment, [reservation] = planned(rig)
    assert attachment.running_in(reservation) == 0


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ({"size": "Standard_E8s_v5"}, f"VM app1 has the size {SIZE}"),
        ({"location": "westeurope"}, "VM app1 is in eastus"),
        ({"zones": [2]}, "VM app1 is in zone 1"),
        ({"zones": []}, "VM app1 is in zone 1"),
        ({"match": "open"}, "VM app1 joins only a group with match: targeted"),
        (
            {"cloud": "aws", "region": "us-east-1", "size": "m6i.large", "zones": ["us-east-1a"]},
            "VM app1 is on Azure",
        ),
    ],
)
def test_an_attachment_says_why_it_cannot_use_a_reservation(rig, other, reason):
    add_vm(rig, zone=1)
    stack = manifest(zones=[1], count=0)
    sources = stack["resources"]["pool"]["from"]
    sources.append(sources[0] | other)
    rig.apply(stack)
    attachment, reservations = planned(rig)
    assert [attachment.cannot_use(each) for each in reservations] == [None, reason]


def test_the_plan_and_the_status_warn_of_capacity_that_the_vm_cannot_use(rig):
    add_vm(rig, zone=1)
    stack = manifest(zones=[1, 2], count=2)
    plan, status = rig.plan(stack), rig.apply(stack)
    assert (plan["errors"], status["state"]) == ({}, "ready")
    for [warning] in (plan["warnings"], status["warnings"]):
        assert "cannot be used" in warning
        assert "VM app1 is in zone 1" in warning
