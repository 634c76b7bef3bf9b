import base64
import json
import logging
import re
import zlib
from contextlib import suppress

import pytest

from capkeeper.sandbox.azure.openshift_clusters import CLUSTERS, sealed
from tests.support.aws import user_client
from tests.support.rig import example

VALUE = "canary~Q8vT.secret"
PULL_SECRET = json.dumps({"auths": {"registry.example": {"auth": VALUE + "-pull"}}})
SETTING = "CAPKEEPER_SECRET_ARO_CLIENT_SECRET"


def manifest(**cluster):
    platforms = example("platforms") | {"check_every": "1h"}
    platforms["resources"]["cluster"] |= {"pull_secret": {"secret": "PULL"}} | cluster
    platforms["resources"]["orders"] = {
        "type": "capacity",
        "count": 1,
        "from": [{"cloud": "azure", "size": "Standard_D2s_v5"}],
    }
    return platforms


@pytest.fixture
def settings(monkeypatch):
    monkeypatch.setenv(SETTING, VALUE)
    monkeypatch.setenv("CAPKEEPER_SECRET_NEXT", VALUE + "-next")
    monkeypatch.setenv("CAPKEEPER_SECRET_PULL", PULL_SECRET)


class Witness:
    """Collects every reply, activity payload, log line and stored byte."""

    def __init__(self, rig, folder, caplog):
        self.rig, self.folder, self.caplog, self.seen = rig, folder, caplog, []
        caplog.set_level(logging.INFO)
        rig.new_sandbox(operation_seconds=20)
        rig.intercept = self._activity
        self._http, rig.http = rig.http, self._reply

    async def _activity(self, name, payload, call):
        result = await call()
        self.seen.append(repr([payload, result]).encode())
        return result

    def _reply(self, *request):
        response = self._http(*request)
        self.seen.append(response.body)
        return response

    def look(self):
        """A history is removed when its run ends, so the files are read while runs are under way too."""
        self.seen += [file.read_bytes() for file in self.folder.iterdir() if file.is_file()]

    def everything(self):
        self.look()
        logs = [repr(vars(record)).encode() for record in self.caplog.records]
        text = b"\n".join([*set(self.seen), *logs, repr(self.rig.sandbox.calls()).encode()])
        for packed in set(re.findall(rb"zlib[\\\"': ]+([\w+/=]+)", text)):
            with suppress(ValueError, zlib.error):  # A file's page may end in the middle of one.
                text += zlib.decompress(base64.b64decode(packed))
        return text.decode(errors="replace")


@pytest.mark.slow
def test_a_secrets_value_is_in_no_history_state_file_log_or_reply(rig, settings, tmp_path, caplog):
    witness = Witness(rig, tmp_path, caplog)
    rig.plan(manifest())
    # A service may quote the request, at once or when its operation ends.
    quoting = {"operation": "*Clusters.createOrUpdate", "code": "Bad", "message": f"Cannot use {VALUE}"}
    rig.sandbox.inject("error_before", status=400, **quoting)
    assert "Cannot use ***" in rig.apply(manifest())["error"]["message"]
    rig.sandbox.inject("fail_operation", **quoting)
    assert "Cannot use ***" in rig.apply(manifest())["error"]["message"]

    rig.sandbox.inject("drop_after", operation="*Clusters.createOrUpdate")
    rig.apply(manifest(), wait=False)
    rig.advance("5s")
    witness.look()
    assert rig.wait("platforms")["state"] == "ready"
    principal = manifest()["resources"]["cluster"]["service_principal"] | {
        "client_secret": {"secret": "NEXT"}
    }
    assert rig.apply(manifest(service_principal=principal))["state"] == "ready"
    with rig.sandbox.simulation() as sim:
        received = sim[CLUSTERS].all()[0].document.properties
    assert received.service_principal_profile.client_secret == sealed(VALUE + "-next")
    assert received.cluster_profile.pull_secret == sealed(PULL_SECRET)

    rig.status("platforms", fresh=True)
    for target in ("/api/stacks", "/api/stacks/platforms/runs"):
        assert rig.http("GET", target).status == 200
    rig.destroy("platforms")
    everything = witness.everything()
    assert "ARO_CLIENT_SECRET" in everything
    assert "Cannot use ***" in caplog.text
    assert "canary" not in everything


def test_a_value_written_in_place_of_a_name_is_refused_and_not_repeated(rig, tmp_path, caplog):
    witness = Witness(rig, tmp_path, caplog)
    response = rig.http("PUT", "/api/stacks/platforms", manifest(pull_secret=VALUE))
    assert "write {secret: NAME}" in response.json()["errors"][0]["message"]
    assert "canary" not in witness.everything()


@pytest.mark.slow
def test_user_data_that_someone_else_put_in_a_template_is_not_kept(rig, cloud_server, tmp_path, caplog):
    consumers = example("consumers")
    consumers["resources"] = {name: consumers["resources"][name] for name in ("api", "api-template")}
    witness = Witness(rig, tmp_path, caplog)
    id = rig.apply(consumers)["resources"]["api-template"]["outputs"]["template_id"]
    theirs = base64.b64encode(VALUE.encode()).decode()
    user_client(cloud_server).create_launch_template_version(
        LaunchTemplateId=id, SourceVersion="1", LaunchTemplateData={"UserData": theirs}
    )
    rig.advance("20m")
    everything = witness.everything()
    assert "UserData" in everything
    assert theirs not in everything


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        (SETTING, ""),
        (SETTING, "@Microsoft.KeyVault(SecretUri=https://vault.example/secrets/aro)"),
        ("CAPKEEPER_SECRET_PULL", VALUE),
    ],
    ids=["missing", "unresolved Key Vault reference", "not a pull secret"],
)
def test_an_unusable_secret_is_named_by_its_setting_before_anything_is_created(
    rig, settings, monkeypatch, setting, value
):
    monkeypatch.setenv(setting, value)
    assert setting in rig.plan(manifest())["errors"]["cluster"]["message"]
    status = rig.apply(manifest())
    assert (status["state"], rig.writes()) == ("failed", [])
    assert setting in status["error"]["message"]
    assert "canary" not in json.dumps(status)


@pytest.mark.slow
def test_a_cluster_is_kept_and_destroyed_without_its_secret(rig, settings, monkeypatch):
    rig.new_sandbox(operation_seconds=20)
    rig.apply(manifest())
    monkeypatch.delenv(SETTING)
    assert rig.apply(manifest())["state"] == "ready"
    assert rig.destroy("platforms")["state"] == "released"
    assert rig.is_empty()
