"""No fault or crash in an attach or a detach leaves a VM stopped or a reservation billed."""

import pytest

from tests.support.arm import group_of, power
from tests.support.azure_vms import SIZE, VM, add_vm, done_to_machines, manifest, used, without
from tests.support.crashes import crash_everywhere, end_state

pytestmark = pytest.mark.usefixtures("instant_clouds")


@pytest.mark.parametrize(
    ("fault", "model"), [("denied", "shows"), ("fail_operation", "shows"), ("fail_operation", "reverts")]
)
@pytest.mark.sampled
def test_a_vm_runs_after_a_failed_attach_and_no_check_stops_it_again(rig, fault, model):
    add_vm(rig)
    rig.sandbox.behave(azure_failed_vm_update=model)
    rig.sandbox.inject(fault, operation="virtualMachines.createOrUpdate", times=None)
    status = rig.apply(manifest(disruption="restart"))
    rig.advance("20m")
    assert (power(rig.sandbox, VM), done_to_machines(rig).count("deallocate")) == (["running"], 1)
    assert status["state"] == "failed" or used(rig)  # The start can finish what the model shows.
    assert rig.status("shop")["state"] == ("ready" if used(rig) else "failed")

    rig.sandbox.clear_faults()
    assert (rig.apply(manifest(disruption="restart"))["state"], used(rig)) == ("ready", 1)


def test_a_failed_attach_that_the_model_shows_is_not_taken_for_done(rig):
    add_vm(rig, zone=1)
    rig.sandbox.inject("fail_operation", operation="virtualMachines.*", code="BadRequest")
    assert (rig.apply(manifest(zones=[1]))["state"], used(rig)) == ("failed", 0)
    rig.advance("20m")
    assert (rig.status("shop")["state"], used(rig)) == ("ready", 1)


def test_a_vm_that_will_not_start_in_the_group_is_started_outside_it(rig):
    add_vm(rig)
    rig.sandbox.inject("fail_operation", operation="virtualMachines.start", code="AllocationFailed")
    status = rig.apply(manifest(disruption="restart"))
    assert (status["state"], status["error"]["code"]) == ("failed", "AllocationFailed")
    assert (group_of(rig.sandbox, VM), power(rig.sandbox, VM)) == (None, ["running"])


@pytest.mark.slow
@pytest.mark.parametrize("change", [{}, {"tags": {"try": "2"}}], ids=["same", "changed"])
@pytest.mark.parametrize("failures", [2, 3])
@pytest.mark.sampled
def test_another_apply_after_failed_starts_leaves_the_vm_running_and_at_rest(rig, change, failures):
    add_vm(rig)
    rig.sandbox.inject(
        "fail_operation", operation="virtualMachines.start", code="AllocationFailed", times=failures
    )
    stack = manifest(disruption="restart")
    assert (rig.apply(stack)["state"], power(rig.sandbox, VM)) == ("failed", ["deallocated"])
    rig.apply(stack | change, wait=False)
    rig.advance("1m")
    done = done_to_machines(rig)
    assert (power(rig.sandbox, VM), used(rig)) == (["running"], 1 if failures == 2 else 0)
    rig.advance("20m")
    assert (rig.status("shop")["state"], done_to_machines(rig)) == ("ready" if used(rig) else "failed", done)


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "seconds"), [("denied", 0), ("error_before", 30)])
@pytest.mark.sampled
def test_a_vm_that_went_down_while_it_could_not_be_read_is_started_again(rig, fault, seconds):
    rig.new_sandbox(operation_seconds=seconds, lag_seconds=0)
    add_vm(rig)
    rig.sandbox.inject("error_after", operation="virtualMachines.deallocate")
    rig.sandbox.inject(fault, operation="virtualMachines.get", skip=1, times=None)
    rig.sandbox.inject(fault, operation="virtualMachines.deallocate", skip=1, times=None)
    rig.apply(manifest(disruption="restart"), wait=False)
    rig.advance("40m")
    rig.sandbox.clear_faults()
    assert power(rig.sandbox, VM) == ["deallocated"]
    rig.advance("20m")
    assert power(rig.sandbox, VM) == ["running"]


def test_a_start_that_keeps_failing_is_tried_at_every_check(rig):
    add_vm(rig)
    rig.sandbox.inject("denied", operation="virtualMachines.start", times=None)
    assert rig.apply(manifest(disruption="restart"))["state"] == "failed"
    assert rig.destroy("shop")["state"] == "failed"
    assert (power(rig.sandbox, VM), rig.held()) == (["deallocated"], {})
    rig.sandbox.clear_faults()
    rig.advance("20m")
    assert (power(rig.sandbox, VM), rig.status("shop")["state"]) == (["running"], "released")


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [30, 70])
@pytest.mark.sampled
def test_a_destroy_in_the_middle_of_a_restart_leaves_the_vm_running(rig, seconds):
    rig.new_sandbox(lag_seconds=0)
    add_vm(rig)
    rig.apply(manifest(disruption="restart"), wait=False)
    rig.advance(f"{seconds}s")
    assert power(rig.sandbox, VM) != ["running"]
    assert (rig.destroy("shop")["state"], rig.is_empty()) == ("released", True)
    assert (group_of(rig.sandbox, VM), power(rig.sandbox, VM)) == (None, ["running"])


def test_a_vm_that_finds_no_stock_outside_goes_back_into_its_reservation(rig):
    add_vm(rig, zone=1)
    stack = manifest(zones=[1], disruption="restart")
    rig.apply(stack)
    rig.sandbox.set_stock("azure", 1, SIZE, 0)
    assert rig.apply(without(stack, "vm"))["error"]["kind"] == "stockout"
    rig.advance("20m")
    assert (power(rig.sandbox, VM), used(rig)) == (["running"], 1)
    assert done_to_machines(rig).count("deallocate") == 1


def test_a_deleted_vm_fails_its_attachment_and_does_not_block_destroy(rig):
    add_vm(rig, zone=1)
    rig.apply(manifest(zones=[1]))
    rig.sandbox.remove(VM)
    assert rig.status("shop", fresh=True)["error"]["code"] == "TargetNotFound"
    assert (rig.destroy("shop")["state"], rig.is_empty()) == ("released", True)


def test_the_bill_ends_even_if_the_vm_may_not_be_detached(rig):
    add_vm(rig, zone=1)
    rig.apply(manifest(zones=[1]))
    rig.sandbox.inject("denied", operation="virtualMachines.createOrUpdate", times=None)
    rig.destroy("shop", wait=False)
    rig.advance("1m")
    assert (rig.held(), power(rig.sandbox, VM)) == ({}, ["running"])
    errors = []  # It shows none while a retry is under way.
    rig.advance("1m", each=lambda: errors.append(rig.stored_status("shop")["resources"]["vm"]["error"]))
    assert {error["kind"] for error in errors if error} == {"denied"}


def with_the_vm(sandbox):
    return end_state(sandbox), group_of(sandbox, VM), power(sandbox, VM)


@pytest.mark.slow
def test_a_crash_anywhere_in_a_restart_leaves_the_vm_attached_and_running(rig):
    def prepare(rig):
        rig.new_sandbox(operation_seconds=0)
        add_vm(rig)

    def apply(rig):
        rig.apply(manifest(disruption="restart"), wait=False)

    assert crash_everywhere(rig, "shop", apply, prepare, ("crash_after",), with_the_vm)
    assert (power(rig.sandbox, VM), used(rig)) == (["running"], 1)


@pytest.mark.slow
def test_a_crash_anywhere_in_a_destroy_leaves_the_vm_detached_and_running(rig):
    def prepare(rig):
        rig.new_sandbox(operation_seconds=0, lag_seconds=0)
        add_vm(rig, zone=1)
        rig.apply(manifest(zones=[1]))

    def destroy(rig):
        rig.destroy("shop", wait=False)

    assert crash_everywhere(rig, "shop", destroy, prepare, ("crash_after",), with_the_vm)
    assert with_the_vm(rig.sandbox) == ([], None, ["running"])
