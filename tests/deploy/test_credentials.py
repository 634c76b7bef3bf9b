"""No default chain ever runs here: each would call a metadata address."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from azure.identity import CredentialUnavailableError
from botocore.exceptions import NoCredentialsError
from google.auth.exceptions import DefaultCredentialsError

from activities.calls import observe
from capkeeper.core.model import Query
from capkeeper.sandbox import Sandbox

QUERIES = {
    "azure": {"kind": "azure.group", "scope": "00000000-0000-0000-0000-000000000000"},
    "aws": {"kind": "aws.reservation", "scope": "us-east-1"},
    "gcp": {"kind": "gcp.reservation", "scope": "research"},
}

OBSERVE = """
import json, sys
from activities.calls import observe
print(json.dumps({"found": observe(None, json.loads(sys.argv[1])), "modules": list(sys.modules)}))
"""


def query(cloud):
    return Query(**QUERIES[cloud], stack="shop", search=True).pack()


@pytest.fixture(autouse=True)
def endpoints(cloud_server, monkeypatch):
    for cloud in QUERIES:
        monkeypatch.setenv(f"CAPKEEPER_{cloud.upper()}_ENDPOINT", cloud_server.url)


@pytest.mark.parametrize(
    ("cloud", "setting", "chain", "exception", "advice"),
    [
        (
            "azure",
            "CAPKEEPER_AZURE_TOKEN",
            "azure.identity.DefaultAzureCredential",
            CredentialUnavailableError("none was found"),
            "az login",
        ),
        (
            "aws",
            "AWS_ACCESS_KEY_ID",
            "botocore.credentials.create_credential_resolver",
            NoCredentialsError(),
            "AWS_PROFILE",
        ),
        (
            "gcp",
            "CAPKEEPER_GCP_TOKEN",
            "google.auth.default",
            DefaultCredentialsError("none was found"),
            "GOOGLE_APPLICATION_CREDENTIALS",
        ),
    ],
    ids=list(QUERIES),
)
def test_a_missing_credential_says_what_to_set(monkeypatch, cloud, setting, chain, exception, advice):
    def find_nothing(*args, **kwargs):
        raise exception

    monkeypatch.setattr(chain, find_nothing)
    monkeypatch.delenv(setting)

    error = observe(None, query(cloud))["error"]

    assert (error["kind"], error["code"]) == ("denied", "NoCredentials")
    assert advice in error["message"]


@pytest.mark.parametrize("cloud", ["aws", "gcp"])
def test_federation_that_is_half_set_up_is_denied_and_names_the_setting(
    federate, monkeypatch, cloud_server, cloud
):
    federate()
    cloud_server.sandbox = Sandbox()
    monkeypatch.delenv("CAPKEEPER_FEDERATION_AUDIENCE")

    error = observe(None, query(cloud))["error"]

    assert error["kind"] == "denied"
    assert "CAPKEEPER_FEDERATION_AUDIENCE is not set" in error["message"]
    assert cloud_server.sandbox.calls() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cloud", "own", "others"),
    [
        ("azure", "azure.core", {"azure.mgmt.compute", "boto3", "botocore", "google.auth", "google.cloud"}),
        ("aws", "boto3", {"azure.mgmt", "google.auth", "google.cloud"}),
        ("gcp", "google.cloud", {"azure.mgmt", "boto3", "botocore", "google.cloud.compute_v1.types"}),
    ],
    ids=list(QUERIES),
)
def test_reading_one_cloud_loads_no_sdk_that_it_does_not_need(federate, cloud, own, others):
    federate()
    command = [sys.executable, "-c", OBSERVE, json.dumps(query(cloud))]

    result = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))

    assert not result["found"].get("error")
    assert own in result["modules"]
    assert others.isdisjoint(result["modules"])


@pytest.mark.parametrize(
    ("cloud", "operation", "fault", "kind"),
    [
        ("azure", "managedIdentity.getToken", {"kind": "drop_before"}, "transient"),
        ("azure", "managedIdentity.getToken", {"kind": "error_before"}, "transient"),
        ("azure", "managedIdentity.getToken", {"kind": "denied"}, "denied"),
        ("aws", "managedIdentity.getToken", {"kind": "throttle"}, "transient"),
        (
            "aws",
            "AssumeRole*",
            {"kind": "denied", "status": 400, "code": "IDPCommunicationError"},
            "transient",
        ),
        ("aws", "AssumeRole*", {"kind": "denied"}, "denied"),
        ("gcp", "managedIdentity.getToken", {"kind": "error_before"}, "transient"),
        ("gcp", "sts.token", {"kind": "error_before"}, "transient"),
        ("gcp", "sts.token", {"kind": "denied", "status": 400, "code": "invalid_grant"}, "denied"),
    ],
)
def test_an_outage_on_the_way_to_a_token_is_told_from_a_refusal(
    federate, monkeypatch, cloud_server, cloud, operation, fault, kind
):
    federate()
    monkeypatch.setattr("azure.identity.DefaultAzureCredential", lambda **_: pytest.fail("a chain was used"))
    monkeypatch.delenv("CAPKEEPER_AZURE_TOKEN")
    monkeypatch.delenv("AZURE_TENANT_ID", raising=False)
    cloud_server.sandbox = Sandbox()
    cloud_server.sandbox.inject(operation=operation, **fault)

    assert observe(None, query(cloud))["error"]["kind"] == kind
    assert not observe(None, query(cloud)).get("error")
