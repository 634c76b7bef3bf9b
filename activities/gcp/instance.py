"""Manage Compute Engine VMs."""

import json

from activities.adapter import Handlers
from activities.gcp.client import relative
from activities.gcp.labelled import Labelled, new_labels
from activities.gcp.sdk import compute_v1
from capkeeper.core.model import CloudObject, Json, Outcome, Query, Step, marks
from capkeeper.core.model.actions import Contents
from capkeeper.core.model.attrs import GcpVm

_STOPPED = ("TERMINATED", "STOPPED")
# A suspended VM holds memory that a stop would lose, so it counts as running.
_AT_REST = ("RUNNING", "SUSPENDED", *_STOPPED)
_STOPPING = ("PENDING_STOP", "STOPPING", "DEPROVISIONING")
# At the end of its block, the VM is stopped and not deleted.
_BOUND = {"provisioning_model": "RESERVATION_BOUND", "instance_termination_action": "STOP"}


class Instances(Labelled):
    noun = "instance"
    sdk = compute_v1.InstancesClient

    def handlers(self) -> Handlers:
        return {
            **super().handlers(),
            "create": self.create,
            "start": self.start,
            "stop": self.stop,
            "add_policy": self.add_policy,
            "remove_policy": self.remove_policy,
            "set_size": self.set_size,
            "set_scheduling": self.set_scheduling,
            "set_metadata": self.set_metadata,
            "keep_disk": self.keep_disk,
            "retag": self.retag,
            "delete": self.delete,
        }

    def describe(self, obj: CloudObject, body: Json, query: Query) -> CloudObject:
        boot, nic, scheduling = _boot(body), body["networkInterfaces"][0], body.get("scheduling", {})
        # The list may also hold policies that others have added, such as a schedule.
        prefix = marks.name_prefix(query.stack)
        policies = [link for link in body.get("resourcePolicies", []) if _name(link).startswith(prefix)]
        state = "ok" if body["status"] in _AT_REST else "busy"
        local_ssds = [disk for disk in body.get("disks", []) if disk.get("type") == "SCRATCH"]
        attrs = GcpVm(
            running=body["status"] not in (*_STOPPED, *_STOPPING),
            disk=relative(boot["source"]) if "source" in boot else None,
            auto_delete=boot.get("autoDelete", False),
            policy=next(map(relative, policies), None),
            reservation=next(map(_name, body.get("reservationAffinity", {}).get("values", [])), None),
            bound=scheduling.get("provisioningModel") == _BOUND["provisioning_model"],
            accelerators=[
                {"type": _name(each["acceleratorType"]), "count": each["acceleratorCount"]}
                for each in body.get("guestAccelerators", [])
            ],
            local_ssds=len(local_ssds),
            local_ssd_interface=next((disk.get("interface", "NVME") for disk in local_ssds), "NVME").lower(),
            min_cpu_platform=body.get("minCpuPlatform"),
            network=relative(nic["network"]) if "network" in nic else None,
            subnetwork=relative(nic["subnetwork"]) if "subnetwork" in nic else None,
            external_ip=bool(nic.get("accessConfigs")),
            service_account=next((account["email"] for account in body.get("serviceAccounts", [])), None),
            metadata={key: marks.digest(value) for key, value in _metadata(body).items()},
            on_host_maintenance=scheduling.get("onHostMaintenance", "MIGRATE").lower(),
            automatic_restart=scheduling.get("automaticRestart", True),
        )
        return obj.but(size=_name(body["machineType"]), state=state, attrs=attrs)

    def achieved(self, step: Step, obj: CloudObject) -> bool:
        seen, wanted = GcpVm.of(obj), GcpVm.of(step.obj)
        match step.action:
            case "start" | "stop":
                return seen.running == wanted.running
            case "add_policy" | "remove_policy":
                return seen.policy == wanted.policy
            case "set_scheduling":
                return _scheduling(obj) == _scheduling(step.obj)
            case "keep_disk":
                return seen.auto_delete == wanted.auto_delete
            case "set_metadata":
                return wanted.metadata.items() <= seen.metadata.items()
            case "set_size":
                return obj.size == step.obj.size
        return super().achieved(step, obj)

    def create(self, step: Step) -> Outcome:
        return self.send(step, lambda: self.call(step, "insert", instance_resource=_instance(step)))

    def start(self, step: Step) -> Outcome:
        return self.write(step, "start")

    def stop(self, step: Step) -> Outcome:
        return self.write(step, "stop", discard_local_ssd=bool(GcpVm.of(step.obj).local_ssds) or None)

    def add_policy(self, step: Step) -> Outcome:
        policies = {"resource_policies": [GcpVm.of(step.obj).policy]}
        return self.write(
            step, "add_resource_policies", instances_add_resource_policies_request_resource=policies
        )

    def remove_policy(self, step: Step) -> Outcome:
        assert step.before
        policies = {"resource_policies": [GcpVm.of(step.before).policy]}
        return self.write(
            step, "remove_resource_policies", instances_remove_resource_policies_request_resource=policies
        )

    def set_size(self, step: Step) -> Outcome:
        size = {"machine_type": _machine_type(step.obj)}
        return self.write(step, "set_machine_type", instances_set_machine_type_request_resource=size)

    def set_scheduling(self, step: Step) -> Outcome:
        def fields(body: Json) -> Json:
            ours = _scheduling(step.obj)
            scheduling = compute_v1.Scheduling.from_json(json.dumps(body.get("scheduling", {})))
            return {
                "instance": body["name"],
                "scheduling_resource": compute_v1.Scheduling(scheduling, **ours),
            }

        return self.amend(step, "set_scheduling", fields)

    def set_metadata(self, step: Step) -> Outcome:
        def fields(body: Json) -> Json:
            items = _items(_metadata(body) | Contents.of(step).metadata)
            metadata = {"items": items, "fingerprint": body["metadata"]["fingerprint"]}
            return {"instance": body["name"], "metadata_resource": metadata}

        return self.amend(step, "set_metadata", fields)

    def keep_disk(self, step: Step) -> Outcome:
        def fields(body: Json) -> Json:
            return {
                "instance": body["name"],
                "auto_delete": False,
                "device_name": _boot(body).get("deviceName"),
            }

        return self.amend(step, "set_disk_auto_delete", fields)

    def retag(self, step: Step) -> Outcome:
        def fields(body: Json) -> Json:
            return {"instance": body["name"], "instances_set_labels_request_resource": new_labels(step, body)}

        return self.amend(step, "set_labels", fields)


def _instance(step: Step) -> Json:
    vm, attrs = step.obj, GcpVm.of(step.obj)
    zone = f"zones/{vm.zone}"
    local_ssd = {
        "type_": "SCRATCH",
        "interface": attrs.local_ssd_interface.upper(),
        "auto_delete": True,
        "initialize_params": {"disk_type": f"{zone}/diskTypes/local-ssd"},
    }
    nic = {
        "network": attrs.network or (None if attrs.subnetwork else "global/networks/default"),
        "subnetwork": attrs.subnetwork,
        "access_configs": [{"type_": "ONE_TO_ONE_NAT"}] if attrs.external_ip else [],
    }
    # With this scope, the account's roles alone decide what the VM may do.
    account = {
        "email": attrs.service_account,
        "scopes": ["https://www.googleapis.com/auth/cloud-platform"],
    }
    affinity = {
        "consume_reservation_type": "SPECIFIC_RESERVATION",
        "key": "compute.googleapis.com/reservation-name",
        "values": [attrs.reservation],
    }
    return {
        "name": vm.name,
        "machine_type": _machine_type(vm),
        "min_cpu_platform": attrs.min_cpu_platform,
        "disks": [
            {"boot": True, "source": attrs.disk, "auto_delete": False},
            *[local_ssd] * (attrs.local_ssds or 0),
        ],
        "guest_accelerators": [
            {
                "accelerator_type": f"{zone}/acceleratorTypes/{each['type']}",
                "accelerator_count": each["count"],
            }
            for each in attrs.accelerators or []
        ],
        "network_interfaces": [nic],
        "service_accounts": [account] if attrs.service_account else [],
        "scheduling": _scheduling(vm) | (_BOUND if attrs.bound else {}),
        "resource_policies": [attrs.policy] if attrs.policy else [],
        "reservation_affinity": affinity if attrs.reservation else None,
        "metadata": {"items": _items(Contents.of(step).metadata)},
        "labels": step.tags,
    }


def _scheduling(vm: CloudObject) -> Json:
    maintenance = GcpVm.of(vm).on_host_maintenance
    return {
        "on_host_maintenance": maintenance and maintenance.upper(),
        "automatic_restart": GcpVm.of(vm).automatic_restart,
    }


def _machine_type(vm: CloudObject) -> str:
    return f"zones/{vm.zone}/machineTypes/{vm.size}"


def _boot(body: Json) -> Json:
    """Return the boot disk, or an empty mapping while someone has detached it."""
    return next((disk for disk in body.get("disks", []) if disk.get("boot")), {})


def _metadata(body: Json) -> dict[str, str]:
    return {item["key"]: item.get("value", "") for item in body.get("metadata", {}).get("items", [])}


def _items(metadata: dict[str, str]) -> list[Json]:
    return [{"key": key, "value": value} for key, value in metadata.items()]


def _name(link: str) -> str:
    return link.rpartition("/")[2]


adapter = Instances()
