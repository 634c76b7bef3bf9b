"""Manifests that attach Azure VMs, and what the sandbox holds of them."""

from capkeeper.core.engine.planner import Planner
from tests.support.arm import arm_id, change_world
from tests.support.stacks import SUBSCRIPTION

SIZE = "Standard_D4s_v5"
VM = arm_id("rg-app", "Microsoft.Compute/virtualMachines/app1")
SET = arm_id("rg-app", "Microsoft.Compute/virtualMachineScaleSets/pool")


def manifest(target=VM, zones=(), count=1, source=None, **attachment):
    source = {"cloud": "azure", "size": SIZE, "zones": list(zones)} | (source or {})
    return {
        "stack": "shop",
        "azure": {"subscription": SUBSCRIPTION, "resource_group": "rg", "location": "eastus"},
        "resources": {
            "pool": {"type": "capacity", "count": count, "from": [source]},
            "vm": {"type": "azure.attachment", "capacity": "pool", "target": target, **attachment},
        },
    }


def without(stack, *names):
    return stack | {"resources": {k: v for k, v in stack["resources"].items() if k not in names}}


def add_vm(rig, id=VM, **more):
    change_world(rig.sandbox, **{"azure_scale_sets" if id == SET else "azure_vms": {"id": id, **more}})


def done_to_machines(rig):
    writes = (call for call in rig.writes() if call["operation"].startswith("virtualMachine"))
    return [call["operation"].partition(".")[2] for call in writes]


def used(rig):
    return sum(each["used"] for each in rig.reservations())


def planned(rig):
    """Return the attachment as the next run would see it, and the reservations that its capacity lists."""
    record = rig.stored("shop").open()
    planner = Planner(record.current, record.state, rig.now)
    return planner.resource("vm"), [option.reservation for option in planner.resource("pool").every_option]
