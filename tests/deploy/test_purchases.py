"""A deployment buys no block unless its operator has asked for that."""

import os
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support import blocks, stacks
from tests.support.rig import ROOT

PURCHASES = {
    "aws": ["ec2:PurchaseCapacityBlock", "ec2:PurchaseCapacityBlockExtension"],
    "gcp": [f"compute.futureReservations.{verb}" for verb in ("create", "cancel", "delete")],
}


def granted_by_setup(cloud, folder, **settings):
    """Run a script against a stand-in for the cloud's command, and return the files that it grants."""
    for name in ("aws", "gcloud"):
        (folder / name).write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" >> "{folder}/arguments"\n')
        (folder / name).chmod(0o755)
    (folder / "arguments").write_text("")
    command = ["sh", ROOT / "infra" / cloud / "setup.sh", "tenant", "principal", "audience", "name"]
    subprocess.run(
        command, env={"PATH": f"{folder}:{os.defpath}", **settings}, check=True, capture_output=True
    )
    files = [word for word in (folder / "arguments").read_text().split() if word.endswith((".json", ".yaml"))]
    assert files
    return "".join(Path(file.removeprefix("file://")).read_text() for file in files)


@pytest.mark.parametrize("cloud", PURCHASES)
def test_a_script_grants_purchases_only_when_it_is_asked_to(cloud, tmp_path):
    for settings in ({}, {"ROLES": "capacity instances"}):
        granted = granted_by_setup(cloud, tmp_path, **settings)
        assert "CapacityBlock" not in granted and "futureReservations" not in granted
    granted = granted_by_setup(cloud, tmp_path, ROLES="capacity blocks")
    assert all(permission in granted for permission in PURCHASES[cloud])


def test_googles_roles_cover_the_life_of_a_block_and_other_stacks_need_no_future_reservations(rig):
    def role(name):
        return set(YAML(typ="safe").load(ROOT / f"infra/gcp/{name}.yaml")["includedPermissions"])

    def needed():
        names = {call["operation"] for call in rig.sandbox.calls()}
        return {f"compute.{n}".replace(".insert", ".create").replace("aggregatedList", "list") for n in names}

    rig.quicken()

    def live(manifest):
        assert rig.apply(manifest)["state"] == "ready"
        rig.lose_hub()
        assert rig.destroy("shop", manifest, adopt=True)["state"] == "released"

    blocks.supply(rig, "gcp")
    live(blocks.pretrain("gcp"))
    # An adoption also looks for VMs, and goes on without them if it may not.
    assert needed() - role("capacity") - {"compute.disks.list", "compute.instances.list"} == role("blocks")

    rig.sandbox.inject("denied", operation="futureReservations.aggregatedList", times=100)
    live(stacks.stack(stacks.capacity(1, stacks.source("gcp", 1))))


def test_the_commitment_is_0_by_default_however_the_template_is_deployed():
    template = (ROOT / "infra/main.bicep").read_text()
    assert "param maxCommitment string = '0'\n" in template
    assert "CAPKEEPER_MAX_COMMITMENT: empty(trim(maxCommitment)) ? '0' : maxCommitment" in template
    assert "${CAPKEEPER_MAX_COMMITMENT=0}" in (ROOT / "infra/main.parameters.json").read_text()
