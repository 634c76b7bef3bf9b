import json
import subprocess
import sys

import pytest
from ruamel.yaml import YAML

from capkeeper.core.model.outputs import Outputs
from functions.outputs import as_env, as_tfvars
from tests.support import blocks
from tests.support.stacks import SUBSCRIPTION, capacity, source, stack

HOSTILE = "a'b\"c $(touch ran) `touch ran` \\ \n; ${x} $${y} %{ if z }"


def get(rig, query="", name="shop"):
    return rig.http("GET", f"/api/stacks/{name}/outputs?{query}")


def document(rig, query, name="shop"):
    yaml = YAML(typ="safe", pure=True)
    yaml.version = (1, 1)  # as Kubernetes reads it
    return yaml.load(get(rig, query, name).body.decode())


def arguments(rig, format, tool, name):
    """What the tool is called with when a shell runs the output."""
    script = f'{tool}() {{ printf "%s\\n" "$@"; }}\n' + get(rig, f"format={format}", name).body.decode()
    settings = {"CLUSTER": "prod", "LOCATION": "us-central1", "RESOURCE_GROUP": "my rg"}
    return subprocess.check_output(["/bin/sh", "-e", "-c", script], env=settings, text=True).splitlines()


@pytest.mark.slow
def test_every_format_names_what_the_clouds_hold(rig):
    rig.new_sandbox(operation_seconds=0, lag_seconds=0)
    gpus = source("gcp", 1, size="n1-standard-8", accelerators={"type": "nvidia-tesla-t4", "count": 2})
    resources = {
        "on-aws": capacity(2, source("aws", ["use1-az1"], placement="cluster")),
        "on-azure": capacity(3, source("azure", 1)),
        "on-gcp": capacity(4, gpus),
    }
    assert rig.apply(stack(name="no", resources=resources))["state"] == "ready"
    held = {each["cloud"]: each for each in rig.reservations()}
    google_name = held["gcp"]["id"].rpartition("/")[2]

    outputs = get(rig, name="no").json()
    shown = [outputs[name]["reservations"][0] for name in resources]
    assert [(each["id"], each["account"], each["held"]) for each in shown] == [
        (held["aws"]["id"], "123456789012", 2),
        (held["azure"]["id"], SUBSCRIPTION, 3),
        (held["gcp"]["id"], "lab", 4),
    ]
    assert get(rig, "resource=on-gcp", "no").json() == {"on-gcp": outputs["on-gcp"]}
    pool, group = outputs["on-aws"]["pool_arn"], outputs["on-azure"]["group_id"]
    assert f"export CAPKEEPER_ON_AWS_POOL_ARN={pool}\n" in get(rig, "format=env", "no").body.decode()
    assert f'on_azure_group_id = "{group}"\n' in get(rig, "format=tfvars", "no").body.decode()

    assert document(rig, "format=karpenter", "no")["spec"]["capacityReservationSelectorTerms"] == [
        {"tags": {"capkeeper-stack": "no", "capkeeper-resource": "on-aws"}, "ownerID": "123456789012"}
    ]
    [nodes] = document(rig, "format=eksctl", "no")["managedNodeGroups"]
    assert nodes["capacityReservation"]["capacityReservationTarget"] == {
        "capacityReservationResourceGroupARN": pool
    }
    assert (nodes["availabilityZones"], nodes["desiredCapacity"]) == ([held["aws"]["zone"]], 2)
    assert nodes["placement"] == {"groupName": outputs["on-aws"]["placement_group"]}
    assert {
        cloud: keys["specific_reservations"] for cloud, keys in document(rig, "format=skypilot", "no").items()
    } == {
        "aws": [held["aws"]["id"]],
        "gcp": [f"projects/lab/reservations/{google_name}"],
    }
    assert set(arguments(rig, "gke", "gcloud", "no")) > {
        "--cluster=prod",
        "--num-nodes=4",
        "--accelerator=type=nvidia-tesla-t4,count=2",
        "--reservation-affinity=specific",
        f"--reservation={google_name}",
    }
    words = arguments(rig, "aks", "az", "no")[3:]
    flags = dict(zip(words[::2], words[1::2], strict=True))
    assert (flags["--crg-id"], flags["--zones"], flags["--resource-group"]) == (group, "1", "my rg")
    assert flags["--name"].isalnum() and len(flags["--name"]) <= 12

    unfit = get(rig, "format=aks&resource=on-aws", "no")
    assert (unfit.status, unfit.json()["detail"]) == (
        400,
        "the format aks is for azure, and 'on-aws' holds capacity on aws; "
        "use karpenter, eksctl, skypilot, env, tfvars or json",
    )
    assert "did you mean 'on-aws'" in get(rig, "resource=on-awz", "no").json()["detail"]
    assert get(rig, "format=helm", "no").status == 400
    rig.destroy("no")
    assert get(rig, name="no").status == 409


@pytest.mark.soak
def test_karpenter_gets_one_term_for_many_resources_and_it_selects_them_all(rig):
    blocks.supply(rig, "aws")
    resources = {"web": capacity(1, source("aws", 1)), "gpus": blocks.block("aws")}
    rig.apply(stack(resources=resources))
    [term] = document(rig, "format=karpenter")["spec"]["capacityReservationSelectorTerms"]
    assert term == {"tags": {"capkeeper-stack": "shop"}, "ownerID": "123456789012"}
    purchases = [
        call
        for call in rig.sandbox.calls()
        if call["operation"] in ("CreateCapacityReservation", "PurchaseCapacityBlock")
    ]
    assert len(purchases) == 2 and all("capkeeper-stack" in json.dumps(call) for call in purchases)


@pytest.mark.slow
def test_a_block_can_be_given_to_a_launcher_before_it_starts(rig):
    blocks.supply(rig, "aws")
    id = rig.apply(blocks.pretrain("aws"))["resources"]["gpus"]["block"]["id"]
    assert [(each["id"], each["held"]) for each in get(rig).json()["gpus"]["reservations"]] == [(id, 0)]
    [nodes] = document(rig, "format=eksctl")["managedNodeGroups"]
    assert nodes["capacityReservation"] == {"capacityReservationTarget": {"capacityReservationID": id}}
    assert nodes["instanceMarketOptions"] == {"marketType": "capacity-block"}
    assert (nodes["desiredCapacity"], nodes["maxSize"]) == (0, 2)


def test_a_clouds_text_stays_text_in_a_shell_and_in_terraform(tmp_path):
    outputs = Outputs.model_validate({"web": {"url": HOSTILE, "reservations": []}})
    show = f'"{sys.executable}" -S -c "import json, os; print(json.dumps(dict(os.environ)))"'
    script = ["/bin/sh", "-c", f'eval "$1"; {show}', "sh", as_env(outputs, "shop")]
    seen = json.loads(subprocess.check_output(script, cwd=tmp_path))
    assert seen["CAPKEEPER_WEB_URL"] == json.loads(seen["CAPKEEPER_OUTPUTS"])["web"]["url"] == HOSTILE
    assert not any(tmp_path.iterdir())

    literal = as_tfvars(outputs).splitlines()[1].removeprefix("web_url = ")
    assert json.loads(literal) == HOSTILE
    assert "${" not in literal and "%{" not in literal
