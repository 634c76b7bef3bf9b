"""A scale set joins a group instance by instance, and only if their zones agree."""

import pytest

from capkeeper.sandbox.azure.fleets import FLEETS
from tests.support.arm import get, power, send
from tests.support.azure_vms import SET, SIZE, add_vm, done_to_machines, manifest, planned, used, without

pytestmark = pytest.mark.usefixtures("instant_clouds")


def test_only_the_instances_that_ran_are_started_again(rig):
    add_vm(rig, SET, instances=3)
    send(rig.sandbox, "POST", f"{SET}/deallocate", {"instanceIds": ["1"]})
    rig.sandbox.behave(page_size=2)
    assert rig.apply(manifest(SET, count=3, disruption="restart"))["state"] == "ready"
    rig.sandbox.behave(page_size=None)
    assert (power(rig.sandbox, SET), used(rig)) == (["running", "deallocated", "running"], 2)


def test_a_scale_set_that_upgrades_itself_is_left_to(rig):
    add_vm(rig, SET, zones=[1, 2, 3], instances=3, upgrade="Rolling")
    assert (rig.apply(manifest(SET, [1, 2, 3], 3))["state"], used(rig)) == ("ready", 3)
    assert done_to_machines(rig) == ["createOrUpdate"]


def test_instances_that_are_behind_their_model_are_upgraded_only_with_consent(rig):
    add_vm(rig, SET, zones=[1, 2, 3], instances=3, outdated=True)
    assert rig.plan(manifest(SET, [1, 2, 3], 3))["errors"]["vm"]["code"] == "NeedsDisruption"
    stack = manifest(SET, [1, 2, 3], 3, disruption="restart")
    assert "restart" in [change["disruption"] for change in rig.plan(stack)["changes"]]
    assert (rig.apply(stack)["state"], used(rig)) == ("ready", 3)


@pytest.mark.slow
def test_destroy_ends_the_bill_but_upgrades_no_instance_that_could_restart(rig):
    add_vm(rig, SET, zones=[1, 2, 3], instances=3)
    rig.apply(manifest(SET, [1, 2, 3], 3, disruption="restart"))
    with rig.sandbox.simulation() as sim:
        sim[FLEETS][SET.lower()].members[1].outdated = True
    rig.destroy("shop", wait=False)
    rig.advance("10s")
    upgrade = [call for call in rig.writes() if call["operation"].endswith("updateInstances")][-1]
    assert (upgrade["body"], rig.held(), used(rig)) == ({"instanceIds": ["0", "2"]}, {}, 1)


def group_zones(rig):
    return [
        get(rig.sandbox, group["id"])["zones"]
        for group in rig.sandbox.state()["others"]
        if "Groups/" in group["id"].partition("/providers/")[2]
    ]


@pytest.mark.slow
def test_the_group_of_a_scale_set_gets_the_zones_of_all_its_sources_and_no_others(rig):
    add_vm(rig, SET, zones=[1, 3])
    stack = manifest(SET, [1], 2)
    stack["resources"]["pool"] |= {"layout": "any", "count": 0}
    stack["resources"]["pool"]["from"].append({"cloud": "azure", "size": SIZE, "zones": [3]})
    rig.apply(stack)
    assert group_zones(rig) == [["1", "3"]]
    assert (rig.apply(manifest(SET, [1, 3], 2))["state"], used(rig)) == ("ready", 2)
    assert (rig.destroy("shop")["state"], rig.is_empty()) == ("released", True)


def test_the_group_of_a_vm_has_room_for_a_zone_that_is_added_later(rig):
    add_vm(rig, zone=1)
    rig.apply(manifest(zones=[1]))
    assert (rig.apply(manifest(zones=[1, 2], count=2))["state"], group_zones(rig)) == (
        "ready",
        [["1", "2", "3"]],
    )


@pytest.mark.parametrize(("rule", "state"), [("equal", "failed"), ("subset", "ready")])
def test_a_scale_set_in_fewer_zones_than_the_sources_is_for_azure_to_judge(rig, rule, state):
    rig.sandbox.behave(azure_scale_set_zones=rule)
    add_vm(rig, SET, zones=[1])
    assert rig.apply(manifest(SET, [1, 2], 4))["state"] == state
    assert power(rig.sandbox, SET) == ["running", "running"]
    assert (rig.destroy("shop")["state"], rig.is_empty()) == ("released", True)


def test_a_group_with_other_zones_is_named_and_a_new_name_is_the_way_out(rig):
    add_vm(rig, SET, zones=[1])
    stack = manifest(SET, [1], 2)
    rig.apply(without(stack, "vm"))
    assert rig.apply(stack)["state"] == "failed"
    attachment, [reservation] = planned(rig)
    assert "rename the capacity" in attachment.cannot_use(reservation)

    stack["resources"] = {
        "new": stack["resources"]["pool"],
        "vm": stack["resources"]["vm"] | {"capacity": "new"},
    }
    assert (rig.apply(stack)["state"], used(rig), group_zones(rig)) == ("ready", 2, [["1"]])


def test_a_scale_set_that_is_in_a_wider_group_stays_there(rig):
    rig.sandbox.behave(azure_scale_set_zones="subset")
    add_vm(rig, SET, zones=[1], upgrade="Automatic")
    stack = manifest(SET, [1], 2)
    rig.apply(without(stack, "vm"))
    group = rig.reservations()[0]["id"].rsplit("/", 2)[0]
    profile = {"capacityReservation": {"capacityReservationGroup": {"id": group}}}
    send(rig.sandbox, "PUT", SET, {"location": "eastus", "properties": {"virtualMachineProfile": profile}})
    assert (rig.apply(stack)["state"], used(rig), group_zones(rig)) == ("ready", 2, [["1", "2", "3"]])


def test_a_zone_that_the_group_of_a_scale_set_lacks_fails_the_plan(rig):
    add_vm(rig, SET, zones=[1])
    rig.apply(manifest(SET, [1], 2))
    writes = len(rig.writes())
    error = rig.apply(manifest(SET, [1, 2], 4))["error"]
    assert (error["code"], len(rig.writes())) == ("ZoneNotInGroup", writes)
    assert "zone 2" in error["message"]


def test_a_scale_set_is_not_deallocated_for_a_size_that_supports_no_fault_domains(rig):
    gpu = {"size": "Standard_NC4as_T4_v3"}
    add_vm(rig, SET, fault_domains=2, **gpu)
    stack = manifest(SET, count=2, source=gpu, disruption="restart")
    error = rig.apply(stack)["resources"]["vm"]["error"]
    assert (error["code"], rig.writes()) == ("TargetUnfit", [])
    assert "fault domains" in error["message"]

    send(rig.sandbox, "POST", f"{SET}/deallocate")
    assert rig.apply(stack)["error"]["code"] == "OperationNotAllowed"
    attachment, [reservation] = planned(rig)
    assert "fault domains" in attachment.cannot_use(reservation)
