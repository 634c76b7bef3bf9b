"""Get the app's credentials for AWS."""

import os
import re
from datetime import datetime
from typing import Any

import boto3
import botocore.session
from botocore import UNSIGNED
from botocore.config import Config
from botocore.credentials import CredentialResolver
from botocore.exceptions import ConnectionError, TokenRetrievalError
from botocore.loaders import create_loader
from botocore.utils import parse_timestamp

from activities import federation
from activities.aws.sessions import RoleSession

SETTINGS = (
    "CAPKEEPER_AWS_ROLE_ARN",
    "CAPKEEPER_AWS_ENDPOINT",
    "AWS_PROFILE",
    "AWS_ACCESS_KEY_ID",
    *federation.SETTINGS,
)
MISSING = (
    "No AWS credential works. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; "
    "on Azure, set both CAPKEEPER_AWS_ROLE_ARN and CAPKEEPER_FEDERATION_AUDIENCE."
)
_MODELS = create_loader()
"""Shared, since EC2's model takes tens of megabytes, which each role would otherwise load again."""
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z")
_METHODS: dict[str, dict[str, Any]] = {}


def session(role: RoleSession | None = None) -> boto3.Session:
    """Return a session that signs with a role's credentials, or else with the app's own."""
    core = botocore.session.get_session()
    core.register_component("data_loader", _MODELS)
    core.register("creating-client-class", _share_methods)
    core.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_timestamp)
    # Opt-in regions refuse what the global endpoint issues, and its outage would stop every region.
    core.set_config_variable("sts_regional_endpoints", "regional")
    if role is None and (arn := os.environ.get("CAPKEEPER_AWS_ROLE_ARN")):
        role = _federated(core, arn)
    if role:
        # The role replaces the whole chain: falling back to another credential could buy in another account.
        core.register_component("credential_provider", CredentialResolver([role]))
        core.register("after-call", role.after_call)
    return boto3.Session(botocore_session=core)


def _timestamp(value: str | float) -> datetime:
    """Parse EC2's form of a time quickly. The SDK's own parser takes half the time of a long list."""
    is_iso = isinstance(value, str) and _ISO_TIME.fullmatch(value)
    return datetime.fromisoformat(str(value)) if is_iso else parse_timestamp(value)


def _share_methods(class_attributes: dict[str, Any], event_name: str, **_: Any) -> None:
    """Give a client the methods of its service's first. EC2's take 1 MB, for each role in each region."""
    class_attributes.update(_METHODS.setdefault(event_name, dict(class_attributes)))


def regional_sts(core: botocore.session.Session) -> Any:
    """Make a client of a region's STS, since opt-in regions refuse what the global endpoint issues."""
    core.set_config_variable("sts_regional_endpoints", "regional")
    return core.create_client(
        "sts",
        core.get_config_variable("region") or "us-east-1",
        endpoint_url=os.environ.get("CAPKEEPER_AWS_ENDPOINT") or None,
        config=Config(
            signature_version=UNSIGNED, retries={"total_max_attempts": 1}, connect_timeout=5, read_timeout=15
        ),
    )


def _federated(core: botocore.session.Session, role: str) -> RoleSession:
    """Return credentials that come from assuming the role with the managed identity's token."""
    identity = federation.ManagedIdentity()
    # Made now, because a refresh runs on any thread and a session cannot safely make clients on two.
    sts = regional_sts(core)

    def assume(**arguments: Any) -> Any:
        try:
            token = identity.token()
        except federation.NoIdentity as error:
            raise TokenRetrievalError(provider="azure-managed-identity", error_msg=str(error)) from error
        except federation.IdentityUnreachable as error:
            raise ConnectionError(error=error) from error
        return sts.assume_role_with_web_identity(RoleArn=role, WebIdentityToken=token, **arguments)

    return RoleSession(assume)
