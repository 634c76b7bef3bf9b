"""The managed identity's token is exchanged at the sandbox's token endpoints, which accept no other."""

from datetime import UTC, datetime, timedelta

import botocore.session
import pytest
from botocore.exceptions import ConnectionError, TokenRetrievalError
from google.auth.exceptions import RefreshError, TransportError
from google.auth.transport.requests import Request

from activities.aws.credentials import regional_sts, session
from activities.gcp.credentials import credentials
from capkeeper.sandbox import Sandbox
from tests.support.rig import example


@pytest.fixture
def sandbox(cloud_server, federate):
    cloud_server.sandbox = Sandbox()
    federate()
    return cloud_server.sandbox


def operations(sandbox):
    return [call["operation"] for call in sandbox.calls()]


def aws_key(of=None):
    return (of or session()).get_credentials().get_frozen_credentials().access_key


def google_token():
    federated = credentials()
    federated.refresh(Request())
    return federated.token


def test_aws_assumes_the_role_once_for_many_calls(sandbox):
    federated = session()
    assert operations(sandbox) == []
    assert aws_key(federated) == aws_key(federated)
    assert operations(sandbox) == ["managedIdentity.getToken", "AssumeRoleWithWebIdentity"]
    assert sandbox.calls()[-1]["target"] == "arn:aws:iam::123456789012:role/capkeeper"


def test_aws_credentials_are_renewed_before_they_expire(sandbox, cloud_server):
    cloud_server.sandbox = nearly_an_hour_ago = Sandbox(lambda: datetime.now(UTC) - timedelta(minutes=50))
    federated = session()
    aws_key(federated)
    aws_key(federated)
    assert operations(nearly_an_hour_ago).count("AssumeRoleWithWebIdentity") == 2


@pytest.mark.parametrize(("configured", "region"), [(None, "us-east-1"), ("eu-west-1", "eu-west-1")])
def test_the_role_is_assumed_at_a_regional_endpoint(monkeypatch, tmp_path, configured, region):
    for setting in ("CAPKEEPER_AWS_ENDPOINT", "AWS_DEFAULT_REGION", "AWS_PROFILE"):
        monkeypatch.delenv(setting, raising=False)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_STS_REGIONAL_ENDPOINTS", "legacy")
    if configured:
        monkeypatch.setenv("AWS_DEFAULT_REGION", configured)
    # The client is only made. Nothing is sent.
    sts = regional_sts(botocore.session.get_session())
    assert sts.meta.endpoint_url == f"https://sts.{region}.amazonaws.com"


def test_the_role_wins_over_stored_aws_keys(sandbox, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "of-another-account")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    assert aws_key().startswith("SANDBOX")


@pytest.mark.parametrize("prefix", ["", "//iam.googleapis.com/"])
def test_google_exchanges_the_token_at_the_provider(sandbox, monkeypatch, prefix):
    provider = "projects/7/locations/global/workloadIdentityPools/pool/providers/azure"
    monkeypatch.setenv("CAPKEEPER_GCP_WORKLOAD_PROVIDER", prefix + provider)
    assert google_token() == "sandbox-federated-token"
    assert operations(sandbox) == ["managedIdentity.getToken", "sts.token"]


@pytest.mark.parametrize(("use", "error"), [(aws_key, TokenRetrievalError), (google_token, RefreshError)])
def test_a_refused_identity_is_the_clouds_own_credential_error(sandbox, use, error):
    sandbox.inject("denied", operation="managedIdentity.getToken")
    with pytest.raises(error, match="no token for api://capkeeper"):
        use()


@pytest.mark.parametrize(("use", "error"), [(aws_key, ConnectionError), (google_token, TransportError)])
def test_an_identity_outage_is_a_network_error_and_is_not_retried(sandbox, use, error):
    sandbox.inject("drop_before", operation="managedIdentity.getToken")
    with pytest.raises(error):
        use()
    assert operations(sandbox) == ["managedIdentity.getToken"]


@pytest.mark.slow
def test_a_stack_is_held_and_released_with_no_stored_credential(rig, federate):
    federate()
    # The SDKs judge a token's expiry by the wall clock.
    rig.reset(start=datetime.now(UTC))

    assert rig.apply(example("three-clouds"))["state"] == "ready"
    assert {cloud for cloud, _, _ in rig.held()} == {"azure", "aws", "gcp"}
    assert {"AssumeRoleWithWebIdentity", "sts.token"} <= set(operations(rig.sandbox))
    assert rig.destroy("shop")["state"] == "released"
    assert rig.is_empty()
