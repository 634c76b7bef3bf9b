"""An Azure VM joins and leaves the group of a capacity, and is stopped only with consent."""

import json

import pytest

from capkeeper.core.spec.problems import BadInput
from capkeeper.core.state.manifest import load_manifest
from tests.support.arm import get, group_of, power
from tests.support.azure_vms import SET, VM, add_vm, done_to_machines, manifest, used, without
from tests.support.rig import example
from tests.support.stacks import SUBSCRIPTION

OTHER_SUBSCRIPTION = "22222222-2222-2222-2222-222222222222"

pytestmark = pytest.mark.usefixtures("instant_clouds")


@pytest.mark.slow
def test_a_zonal_vm_joins_and_leaves_without_being_stopped(rig):
    rig.new_sandbox()
    stack = without(example("consumers"), "api", "api-template", "tight", "nodes")
    db1 = stack["resources"]["db-vm"]["target"]
    assert [c["disruption"] for c in rig.plan(stack)["changes"] if c["resource"] == "db-vm"] == [None]

    status = rig.apply(stack)
    assert (status["state"], used(rig)) == ("ready", 1)
    assert group_of(rig.sandbox, db1) == status["resources"]["db-vm"]["outputs"]["group_id"].lower()
    writes = len(rig.writes())
    assert (rig.apply(stack)["state"], len(rig.writes())) == ("ready", writes)

    assert rig.destroy("consumers")["state"] == "released"
    assert (rig.is_empty(), group_of(rig.sandbox, db1), power(rig.sandbox, db1)) == (True, None, ["running"])
    assert done_to_machines(rig) == ["createOrUpdate", "createOrUpdate"]
    detach = [call for call in rig.writes() if call["target"] == db1][-1]
    assert detach["body"]["properties"]["capacityReservation"] == {"capacityReservationGroup": {"id": None}}


@pytest.mark.slow
def test_the_example_attaches_a_regional_vm_and_a_scale_set_and_expiry_stops_neither(rig):
    stack = example("azure-attachments") | {"ttl": "5m"}
    targets = [stack["resources"][name]["target"] for name in ("ledger-vm", "front-set")]
    restarts = [change for change in rig.plan(stack)["changes"] if change["disruption"]]
    assert [(change["resource"], change["action"]) for change in restarts] == [("ledger-vm", "deallocate")]
    assert (rig.apply(stack)["state"], used(rig)) == ("ready", 4)

    rig.advance("6m")
    assert (rig.status("erp")["state"], rig.is_empty()) == ("released", True)
    assert done_to_machines(rig).count("deallocate") == 1
    for target in targets:
        assert (group_of(rig.sandbox, target), set(power(rig.sandbox, target))) == (None, {"running"})


def test_the_rest_of_the_vm_is_left_as_it_was(rig):
    add_vm(rig, zone=1, tags={"team": "db"})
    before = get(rig.sandbox, VM)
    rig.apply(manifest(zones=[1]) | {"tags": {"cost": "42"}})
    rig.destroy("shop")
    assert get(rig.sandbox, VM) | {"etag": ""} == before | {"etag": ""}


@pytest.mark.parametrize(
    ("vm", "code", "words"),
    [
        ({}, "NeedsDisruption", "disruption: restart"),
        (None, "TargetNotFound", VM),
        ({"size": "Standard_E8s_v5"}, "NoMatchingSource", "Standard_E8s_v5 in eastus"),
        ({"zone": 2}, "NoMatchingSource", "zone 2"),
        ({"features": ["spot"]}, "TargetUnfit", "Spot"),
        ({"id": SET, "single_placement_group": True}, "TargetUnfit", "singlePlacementGroup"),
        ({"id": SET, "fault_domains": 5}, "TargetUnfit", "fault domains"),
    ],
)
def test_what_cannot_be_attached_fails_before_anything_is_bought(rig, vm, code, words):
    if vm is not None:
        add_vm(rig, **vm)
    error = rig.apply(manifest((vm or {}).get("id", VM)))["resources"]["vm"]["error"]
    assert (error["code"], rig.writes()) == (code, [])
    assert words in error["message"]


def test_a_vm_in_another_stacks_group_is_not_taken(rig):
    add_vm(rig, zone=1)
    rig.apply(manifest(zones=[1]))
    group, second = group_of(rig.sandbox, VM), manifest(zones=[1]) | {"stack": "other"}
    assert rig.apply(second)["error"]["code"] == "AttachedElsewhere"
    rig.destroy("other", second)
    assert group_of(rig.sandbox, VM) == group


def test_a_deallocated_vm_needs_no_consent_and_is_not_started(rig):
    add_vm(rig, power="deallocated")
    assert rig.apply(manifest())["state"] == "ready"
    assert (done_to_machines(rig), power(rig.sandbox, VM)) == (["createOrUpdate"], ["deallocated"])


def test_leaving_a_reservation_that_is_kept_takes_consent_and_never_lets_it_go(rig):
    add_vm(rig, zone=1)
    rig.apply(manifest(zones=[1]))
    alone = without(manifest(zones=[1]), "vm")
    assert rig.plan(alone)["errors"]["vm"]["code"] == "NeedsDisruption"

    rig.apply(manifest(zones=[1], disruption="restart"))
    assert [change["action"] for change in rig.plan(alone)["changes"]] == ["deallocate", "detach", "start"]
    assert list(rig.apply(alone)["resources"]) == ["pool"]
    assert (group_of(rig.sandbox, VM), power(rig.sandbox, VM)) == (None, ["running"])
    assert [row["count"] for row in rig.sandbox.ledger()] == [1]


def test_a_running_vm_moves_to_a_capacity_that_replaces_its_own(rig):
    add_vm(rig, zone=1)
    stack = manifest(zones=[1])
    rig.apply(stack)
    stack["resources"] = {
        "new": stack["resources"]["pool"],
        "vm": stack["resources"]["vm"] | {"capacity": "new"},
    }
    status = rig.apply(stack)
    assert group_of(rig.sandbox, VM) == status["resources"]["new"]["outputs"]["group_id"].lower()
    assert (status["state"], len(rig.reservations()), used(rig)) == ("ready", 1, 1)
    assert "deallocate" not in done_to_machines(rig)


@pytest.mark.slow
def test_a_new_target_is_attached_and_the_old_one_detached(rig):
    add_vm(rig)
    add_vm(rig, VM + "b")
    rig.apply(manifest(disruption="restart"))
    assert rig.apply(manifest(VM + "b", disruption="restart"))["state"] == "ready"
    assert [bool(group_of(rig.sandbox, id)) for id in (VM, VM + "b")] == [False, True]
    assert power(rig.sandbox, VM) + power(rig.sandbox, VM + "b") == ["running", "running"]


def test_renaming_an_attachment_or_losing_the_hub_changes_nothing(rig):
    add_vm(rig, zone=1)
    stack = manifest(zones=[1])
    rig.apply(stack)
    stack["resources"]["renamed"] = stack["resources"].pop("vm")
    status = rig.apply(stack)
    assert (status["state"], list(status["resources"])) == ("ready", ["pool", "renamed"])
    rig.lose_hub()
    assert (rig.apply(stack, adopt=True)["state"], done_to_machines(rig)) == ("ready", ["createOrUpdate"])
    rig.lose_hub()
    assert (rig.destroy("shop", stack, adopt=True)["state"], rig.is_empty()) == ("released", True)


def test_two_vms_leave_one_reservation_together(rig):
    stack = manifest(zones=[1], count=2)
    stack["resources"]["second"] = stack["resources"]["vm"] | {"target": VM + "b"}
    add_vm(rig, zone=1)
    add_vm(rig, VM + "b", zone=1)
    assert (rig.apply(stack)["state"], used(rig)) == ("ready", 2)
    assert (rig.destroy("shop")["state"], rig.is_empty()) == ("released", True)
    assert done_to_machines(rig) == ["createOrUpdate"] * 4


def test_a_vm_waits_for_a_reservation_that_the_schedule_brings_later(rig):
    add_vm(rig, zone=1)
    stack = manifest(zones=[1], count=0)
    stack["resources"]["pool"]["schedule"] = {"steps": [{"at": "2027-01-04T12:10:00Z", "count": 1}]}
    status = rig.apply(stack)
    assert (status["state"], status["resources"]["vm"]["error"]["code"]) == ("short", "NoReservation")
    rig.advance("12m")
    assert (rig.status("shop")["state"], used(rig)) == ("ready", 1)


def test_a_vm_of_another_subscription_uses_a_shared_group(rig):
    guest = VM.replace(SUBSCRIPTION, OTHER_SUBSCRIPTION)
    add_vm(rig, guest, zone=1)
    status = rig.apply(manifest(guest, [1], source={"share_with": OTHER_SUBSCRIPTION}))
    assert (status["state"], used(rig)) == ("ready", 1)
    assert (rig.destroy("shop")["state"], rig.is_empty()) == ("released", True)


def twice():
    stack = manifest()
    stack["resources"]["again"] = stack["resources"]["vm"] | {"target": VM.upper()}
    return stack


@pytest.mark.parametrize(
    ("stack", "problem"),
    [
        (manifest("app1"), "vm.target: 'app1' is not the id of a VM or scale set"),
        (manifest(VM + "/../../x"), "is not the id of a VM or scale set"),
        (manifest(VM.replace(SUBSCRIPTION, OTHER_SUBSCRIPTION)), "vm.target: its subscription must be in"),
        (manifest(source={"match": "open"}), "vm.capacity: 'pool' has no Azure source with match: targeted"),
        (twice(), "again.target: 'vm' has the same target"),
    ],
)
def test_a_bad_attachment_is_refused_with_its_place(stack, problem):
    with pytest.raises(BadInput) as caught:
        load_manifest(json.dumps(stack).encode())
    assert problem in str(caught.value)
