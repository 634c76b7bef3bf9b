"""Google VMs: their life, their disks, and the capacity that they run in."""

import pytest

from capkeeper.core.model import CloudObject, Scope
from capkeeper.core.model.attrs import GcpVm
from capkeeper.core.resources.instances.changes import differences
from tests.support.crashes import crash_everywhere
from tests.support.gcp_vms import (
    IMAGE,
    SIZE,
    STOCKOUT,
    ZONE,
    by_hand,
    ids,
    live,
    placements,
    pool,
    problems,
    reserved,
    stack,
    vms,
)
from tests.support.rig import EXAMPLES, example

OTHER_IMAGE = "projects/debian-cloud/global/images/family/debian-13"
EVERY_KEY = {
    "disk_gb": 50,
    "disk_type": "pd-ssd",
    "network": "lab",
    "subnetwork": "nodes",
    "external_ip": True,
    "service_account": "solver@lab.iam.gserviceaccount.com",
    "metadata": {"startup-script": "echo 'ready'"},
    "on_host_maintenance": "terminate",
    "automatic_restart": False,
}


@pytest.fixture
def rig(rig):
    rig.new_sandbox(operation_seconds=0)  # Far fewer polls. A test that needs the real durations asks again.
    return rig


def writes_of(rig, act):
    before = len(rig.writes())
    act()
    return [call["operation"] for call in rig.writes()[before:]]


@pytest.mark.slow
def test_the_example_applies_once_and_is_destroyed_dependents_first(rig):
    status = rig.apply(EXAMPLES / "hpc-cluster.yaml")

    workers = status["resources"]["workers"]
    assert (status["state"], workers["wanted"], workers["held"], workers["used"]) == ("ready", 8, 8, 8)
    assert (reserved(rig), status["resources"]["cores"]["used"]) == ([(8, 8)], 8)
    assert [f"https://www.googleapis.com/compute/v1/{id}" for id in workers["outputs"]["instances"]] == [
        vm["selfLink"] for vm in vms(rig)[2:]
    ]
    assert writes_of(rig, lambda: rig.apply(EXAMPLES / "hpc-cluster.yaml")) == []

    assert rig.destroy("hpc")["state"] == "released"
    assert rig.is_empty()
    assert {call["status"] for call in rig.writes()} == {200}


def test_the_google_part_of_the_consumers_example_works_as_written(rig):
    manifest = example("consumers")
    manifest["resources"] = {name: manifest["resources"][name] for name in ("tight", "nodes")}

    assert rig.apply(manifest)["state"] == "ready"
    assert placements(rig) == [("RUNNING", 2)] * 4


def test_every_key_reaches_the_vm_and_reads_back_unchanged(rig):
    manifest = stack(count=1, tags={"team": "cfd"}, **EVERY_KEY)
    rig.apply(manifest)

    (vm,), (disk,) = vms(rig), live(rig, "disks")
    nic = vm["networkInterfaces"][0]
    assert (disk["sizeGb"], disk["type"].rpartition("/")[2], disk["labels"]["team"]) == (
        "50",
        "pd-ssd",
        "cfd",
    )
    assert nic["network"].endswith("/projects/lab/global/networks/lab")
    assert nic["subnetwork"].endswith("/projects/lab/regions/us-central1/subnetworks/nodes")
    assert (len(nic["accessConfigs"]), vm["serviceAccounts"][0]["email"]) == (1, EVERY_KEY["service_account"])
    assert vm["metadata"]["items"] == [{"key": "startup-script", "value": "echo 'ready'"}]
    assert (vm["scheduling"]["onHostMaintenance"], vm["scheduling"]["automaticRestart"]) == (
        "TERMINATE",
        False,
    )
    assert rig.plan(manifest)["changes"] == []
    assert rig.plan(stack(count=1, tags={"team": "cfd"}))["changes"] == []


def test_what_others_have_set_is_no_drift_and_survives_a_change(rig):
    rig.apply(stack(count=1, tags={"old": "x"}, metadata={"role": "a"}))
    (vm,) = vms(rig)
    link, labels = vm["selfLink"], vm["labels"] | {"theirs": "y"}
    items = [*vm["metadata"]["items"], {"key": "ssh-keys", "value": "k"}]
    by_hand(rig, link, "setLabels", {"labels": labels, "labelFingerprint": vm["labelFingerprint"]})
    by_hand(rig, link, "setMetadata", vm["metadata"] | {"items": items})
    by_hand(rig, link, "stop")
    by_hand(rig, link, "setScheduling", {"automaticRestart": False})
    by_hand(rig, link, "start")
    assert rig.plan(stack(count=1, tags={"old": "x"}, metadata={"role": "a"}))["changes"] == []

    changed = {"tags": {"new": "z"}, "metadata": {"role": "b"}, "disk_gb": 20, "disruption": "restart"}
    assert rig.apply(stack({"max_distance": 1}, count=1, **changed))["state"] == "ready"

    (vm,), (disk,) = vms(rig), live(rig, "disks")
    assert {key for key in vm["labels"] if not key.startswith("capkeeper-")} == {"theirs", "new"}
    assert {item["key"]: item["value"] for item in vm["metadata"]["items"]} == {"role": "b", "ssh-keys": "k"}
    assert (vm["scheduling"]["automaticRestart"], disk["sizeGb"], disk["labels"]["new"]) == (False, "20", "z")


def test_a_crash_at_any_step_of_the_first_apply_makes_no_duplicate(rig):
    def prepare(rig):
        rig.new_sandbox(operation_seconds=0).behave(gcp_request_id_seconds=0)

    def apply(rig):
        rig.apply(stack({}, count=1), wait=False)

    crash_everywhere(rig, "hpc", apply, prepare, mishaps=["crash_after"])
    assert (placements(rig), len(live(rig, "disks"))) == ([("RUNNING", None)], 1)


def test_the_count_changes_without_touching_the_vms_that_stay(rig):
    rig.apply(stack(count=1))
    first = ids(rig, "instances"), ids(rig, "disks")
    rig.apply(stack(count=3))
    assert placements(rig) == [("RUNNING",)] * 3

    assert rig.apply(stack(count=1))["state"] == "ready"
    assert (ids(rig, "instances"), ids(rig, "disks")) == first


def test_a_check_brings_a_deleted_vm_back_on_its_disk_and_leaves_a_stopped_one(rig):
    rig.apply(stack())
    disks, (deleted, stopped) = ids(rig, "disks"), vms(rig)
    rig.sandbox.remove(deleted["selfLink"])
    by_hand(rig, stopped["selfLink"], "stop")

    rig.advance("20m")

    assert (placements(rig), ids(rig, "disks")) == ([("RUNNING",), ("TERMINATED",)], disks)


def test_a_stock_out_leaves_no_empty_disk_and_is_tried_again(rig):
    rig.sandbox.set_stock("gcp", ZONE, SIZE, 1)
    status = rig.apply(stack())
    assert (status["error"]["kind"], len(vms(rig)), len(live(rig, "disks"))) == ("stockout", 1, 1)

    rig.sandbox.set_stock("gcp", ZONE, SIZE, 1)
    rig.advance("20m")
    assert (rig.status("hpc")["state"], placements(rig)) == ("ready", [("RUNNING",)] * 2)


def test_a_deleted_vm_that_cannot_come_back_keeps_its_disk(rig):
    rig.apply(stack(count=1))
    disks = ids(rig, "disks")
    rig.sandbox.remove(vms(rig)[0]["selfLink"])
    rig.sandbox.set_stock("gcp", ZONE, SIZE, 0)

    rig.advance("20m")

    assert (rig.status("hpc")["state"], ids(rig, "disks")) == ("failed", disks)


def test_quota_is_checked_before_any_write_and_counts_what_a_resize_frees(rig):
    rig.sandbox.set_quota("gcp", "us-central1", "C2_CPUS", 32)
    assert "C2_CPUS" in rig.apply(stack(count=5))["error"]["message"]
    assert rig.writes() == []

    rig.apply(stack())
    assert writes_of(rig, lambda: rig.apply(stack(size="c2-standard-30", disruption="restart"))) == []
    assert rig.apply(stack(size="c2-standard-16", disruption="restart"))["state"] == "ready"
    assert [(vm["status"], vm["machineType"][-2:]) for vm in vms(rig)] == [("RUNNING", "16")] * 2


@pytest.mark.parametrize(
    "keys", [{"image": OTHER_IMAGE}, {"zone": "us-central1-b"}, {"network": "lab"}, {"capacity": "pool"}]
)
def test_restart_is_no_consent_to_a_replacement(rig, keys):
    rig.apply(stack(count=1))

    error = rig.plan(stack(None, pool(), count=1, disruption="restart", **keys))["errors"]["nodes"]

    assert f"changing {next(iter(keys))} would replace" in error["message"]
    assert "'disruption: replace'" in error["message"]


@pytest.mark.parametrize("keys", [{"image": OTHER_IMAGE}, {"zone": "us-central1-b"}])
def test_an_old_disk_goes_only_once_the_vm_runs_on_the_new_one(rig, keys):
    rig.apply(stack(count=1))
    old = ids(rig, "disks")
    rig.sandbox.inject("fail_operation", operation="instances.insert", **STOCKOUT)
    manifest = stack(count=1, disruption="replace", **keys)

    assert rig.apply(manifest)["state"] == "failed"
    assert (placements(rig), ids(rig, "disks")) == ([("RUNNING",)], old)

    assert "with its data" in rig.plan(manifest)["changes"][-1]["summary"]
    assert rig.apply(manifest)["state"] == "ready"
    (disk,) = live(rig, "disks")
    assert ([disk["id"]] != old, disk["users"]) == (True, [vm["selfLink"] for vm in vms(rig)])


def test_a_replacement_keeps_a_disk_set_to_auto_delete_and_a_stopped_vm_stopped(rig):
    rig.apply(stack())
    disks, (first, second) = ids(rig, "disks"), vms(rig)
    by_hand(rig, first["selfLink"], "setDiskAutoDelete?autoDelete=true&deviceName=persistent-disk-0")
    by_hand(rig, second["selfLink"], "stop")

    assert rig.apply(stack(external_ip=True, disruption="replace"))["state"] == "ready"

    assert (placements(rig), ids(rig, "disks")) == ([("RUNNING",), ("TERMINATED",)], disks)
    assert all(vm["networkInterfaces"][0]["accessConfigs"] for vm in vms(rig))


def test_a_disk_type_does_not_change_under_a_vm(rig):
    rig.apply(stack(count=1))
    error = rig.plan(stack(count=1, disk_type="pd-ssd", disruption="replace"))["errors"]["nodes"]
    assert "disk_type can change only with the image" in error["message"]


@pytest.mark.parametrize("match", ["open", "targeted"])
def test_vms_consume_their_capacity_with_its_accelerators_and_local_ssds(rig, match):
    size, gpu = "n1-standard-8", {"type": "nvidia-tesla-t4"}
    capacity = pool(size=size, match=match, accelerators=gpu, local_ssds=1)
    rig.sandbox.set_stock("gcp", ZONE, size, 2)

    assert rig.apply(stack(None, capacity, capacity="pool", size=size))["state"] == "ready"
    assert reserved(rig) == [(2, 2)]

    restarted = stack(
        None, capacity, capacity="pool", size=size, automatic_restart=False, disruption="restart"
    )
    assert (rig.apply(restarted)["state"], reserved(rig)) == ("ready", [(2, 2)])


def test_an_open_and_a_targeted_hold_are_both_consumed_through_their_outputs(rig):
    resources = {match: pool(1, match=match)["pool"] for match in ("open", "targeted")}
    status = rig.apply({"stack": "hpc", "gcp": {"project": "lab"}, "resources": resources})
    naming = {
        "consumeReservationType": "SPECIFIC_RESERVATION",
        "key": "compute.googleapis.com/reservation-name",
        "values": status["resources"]["targeted"]["outputs"]["reservation_names"],
    }
    for name, affinity in (("open", None), ("targeted", naming)):
        vm = {
            "name": name,
            "machineType": f"zones/{ZONE}/machineTypes/{SIZE}",
            "disks": [{"boot": True, "initializeParams": {"sourceImage": IMAGE}}],
            "networkInterfaces": [{}],
            "reservationAffinity": affinity,
        }
        by_hand(rig, f"projects/lab/zones/{ZONE}/instances", body=vm)

    assert reserved(rig) == [(1, 1), (1, 1)]


def test_vms_wait_for_their_capacity_and_shrink_with_it(rig):
    rig.sandbox.set_stock("gcp", ZONE, SIZE, 1)
    nodes = rig.apply(stack(None, pool(min=1), capacity="pool"))["resources"]["nodes"]
    assert (nodes["state"], nodes["held"], nodes["error"]["code"]) == ("short", 1, "CapacityShort")

    rig.sandbox.set_stock("gcp", ZONE, SIZE, 1)
    rig.advance("20m")
    assert (rig.status("hpc")["state"], reserved(rig)) == ("ready", [(2, 2)])

    rig.apply(stack(None, pool(1), capacity="pool", count=1))
    assert reserved(rig) == [(1, 1)]


def test_a_disk_that_has_our_name_and_not_our_mark_is_left_alone(rig):
    name = rig.plan(stack(count=1))["changes"][0]["summary"].split()[2]
    by_hand(rig, f"projects/lab/zones/{ZONE}/disks", body={"name": name})

    assert writes_of(rig, lambda: rig.apply(stack(count=1))) == []
    assert rig.status("hpc")["error"]["code"] == "NotOurs"


def test_after_a_lost_hub_adoption_takes_everything_over_without_a_restart(rig):
    manifest = stack({"max_distance": 2}, pool(placement="tight"), capacity="pool")
    rig.apply(manifest)
    rig.lose_hub()
    assert rig.apply(manifest)["error"]["kind"] == "conflict"

    assert set(writes_of(rig, lambda: rig.apply(manifest, adopt=True))) == {
        "instances.setLabels",
        "disks.setLabels",
    }
    assert rig.status("hpc")["state"] == "ready"

    rig.lose_hub()
    bare = {"stack": "hpc", "gcp": {"project": "lab"}, "resources": {"other": pool(0)["pool"]}}
    assert rig.destroy("hpc", bare, adopt=True)["state"] == "released"
    assert rig.is_empty()


def test_a_protected_vm_blocks_the_destroy_and_keeps_its_disk(rig):
    rig.apply(stack())
    by_hand(rig, vms(rig)[0]["selfLink"], "setDeletionProtection")

    status = rig.destroy("hpc")

    assert (status["state"], len(vms(rig)), len(live(rig, "disks"))) == ("failed", 1, 1)
    assert "protected against deletion" in status["error"]["message"]


@pytest.mark.parametrize(
    ("manifest", "field", "message"),
    [
        (stack(None, pool(size="c2-standard-4"), capacity="pool"), "nodes.capacity", "has no source of"),
        (stack(None, pool(1), capacity="pool"), "nodes.count", "holds at most 1"),
        (stack(size="g2-standard-4", on_host_maintenance="migrate"), "nodes.on_host_maintenance", "cannot"),
        (stack(size="c3-standard-4", disk_type="pd-standard"), "nodes.disk_type", "cannot boot"),
        (stack(image="debian-12"), "nodes.image", "is not an image like"),
        (stack(metadata={"a b": "c"}), "nodes.metadata", "not a metadata key"),
        (stack(tags={"Team": "a"}), "tags.Team", "a Google label"),
    ],
)
def test_vms_that_google_would_refuse_are_refused_in_the_manifest(manifest, field, message):
    (found,) = problems(manifest).items()
    assert found[0] == field
    assert message in found[1]


def test_bare_metal_boots_from_hyperdisk(rig):
    assert rig.apply(stack(count=1, size="c3-standard-192-metal"))["state"] == "ready"
    assert live(rig, "disks")[0]["type"].endswith("/hyperdisk-balanced")


@pytest.mark.parametrize("disruption", ["restart", "replace"])
@pytest.mark.sampled
def test_a_size_that_cannot_boot_from_the_disk_is_refused_before_the_vm_is_touched(rig, disruption):
    rig.apply(stack(count=1, size="n2-standard-4"))
    writes, newer = len(rig.writes()), {"count": 1, "size": "c4-standard-4", "disruption": disruption}
    assert "cannot boot from" in rig.apply(stack(**newer))["error"]["message"]
    assert rig.writes()[writes:] == []
    assert rig.apply(stack(**newer | {"disruption": "replace", "image": OTHER_IMAGE}))["state"] == "ready"


def test_the_plan_and_the_status_warn_of_a_reservation_that_the_vms_cannot_use(rig):
    manifest = stack(count=1, capacity="pool", others=pool(zones=[ZONE, "us-central1-b"]))
    for document in (rig.plan(manifest), rig.apply(manifest)):
        (warning,) = (each for each in document["warnings"] if "cannot be used" in each)
        assert "in us-central1-b" in warning
        assert f"its VMs are {SIZE} in {ZONE}" in warning


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["denied", "error_before"])
@pytest.mark.parametrize("write", [None, True], ids=["every call", "writes"])
@pytest.mark.sampled
def test_a_vm_whose_stop_was_never_confirmed_runs_again_after_an_outage(rig, fault, write):
    rig.apply(stack(count=1))
    rig.sandbox.inject("drop_after", operation="instances.stop")

    async def break_down_after_the_stop(name, payload, call):
        output = await call()
        if rig.writes()[-1]["operation"] == "instances.stop":
            rig.sandbox.inject(fault, cloud="gcp", write=write, times=None)
            rig.intercept = None
        return output

    rig.intercept = break_down_after_the_stop
    rig.apply(stack(count=1, size="c2-standard-16", disruption="restart"), wait=False)
    rig.advance("40m")
    assert placements(rig) == [("TERMINATED",)]

    rig.sandbox.clear_faults()
    rig.advance("20m")
    assert placements(rig) == [("RUNNING",)]


def test_no_service_account_means_any_in_the_manifest_and_none_on_the_way_back():
    wanted = CloudObject(kind="gcp.instance", id="vm-0", scope=Scope("gcp", "lab"))
    was = CloudObject.unpack(wanted.but(resource="nodes").pack())
    now = was.with_attrs(GcpVm(service_account=EVERY_KEY["service_account"]))

    assert (differences(now, wanted), differences(now, was)) == ([], ["service_account"])
