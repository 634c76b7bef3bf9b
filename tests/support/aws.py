"""A user's own boto3 clients, beside capkeeper's, are shared because each session loads EC2's model anew."""

from functools import cache

import boto3
import pytest
from botocore.exceptions import ClientError


@cache
def _session():
    return boto3.Session(aws_access_key_id="dummy", aws_secret_access_key="dummy")


@cache
def user_client(server, service="ec2", region="us-east-1"):
    return _session().client(service, region, endpoint_url=server.url)


def refusal(method, *args, **members):
    """Return the code with which AWS refuses a call."""
    with pytest.raises(ClientError) as caught:
        method(*args, **members)
    return caught.value.response["Error"]["Code"]
