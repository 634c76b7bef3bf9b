"""Check and normalise each cloud's names for places and sizes."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, WithJsonSchema

from capkeeper.core.spec.fields import Spec, text

type Cloud = Literal["azure", "aws", "gcp"]

UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_PROJECT = r"([a-z0-9.-]{1,63}:)?[a-z]([a-z0-9-]{0,28}[a-z0-9])?"
_AWS_ZONE_ID = r"[a-z]{3,10}[0-9]-az[0-9]{1,2}"


def azure_parent(id: str) -> str:
    """Return the id of the resource that holds this one, such as a reservation's group."""
    return id.rsplit("/", 2)[0]


def azure_size(size: str) -> str:
    """Give a size one spelling, since Azure ignores its case and does not keep it."""
    _, *parts = size.lower().split("_")
    if not size.lower().startswith("standard_"):
        return size
    series = re.sub(r"^[a-z]+", lambda letters: letters[0].upper(), parts[0])
    rest = (part if re.fullmatch(r"v[0-9]+|cc", part) else part.upper() for part in parts[1:])
    return "_".join(["Standard", series, *rest])


def azure_location(location: str) -> str:
    return location.replace(" ", "").lower()


def gcp_region(zone: str) -> str:
    return zone.rpartition("-")[0]


def is_aws_zone_id(zone: str) -> bool:
    return re.fullmatch(_AWS_ZONE_ID, zone) is not None


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


OneOrMore = BeforeValidator(_as_list)

Subscription = Annotated[str, text(UUID, "a subscription id (a UUID)", str.lower)]
ResourceGroup = Annotated[str, text(r"[-\w.()]{0,89}[-\w()]", "a resource group's name")]
Location = Annotated[str, text(r"[a-z][a-z0-9]{2,40}", "an Azure location like eastus", azure_location)]
AzureSize = Annotated[
    str, text(r"Standard_[A-Za-z0-9_-]{2,40}", "an Azure size like Standard_D4s_v5", azure_size)
]
AzureZone = Annotated[
    str,
    text(r"[1-4]", "an Azure zone, which is a number like 1"),
    WithJsonSchema({"type": ["integer", "string"]}),
]

AwsRegion = Annotated[
    str, text(r"[a-z]{2,4}(-[a-z]{2,12}){1,2}-[0-9]", "an AWS region like us-east-1", str.lower)
]
AwsRole = Annotated[
    str,
    text(
        r"arn:aws(-cn|-us-gov)?:iam::[0-9]{12}:role/([A-Za-z0-9_+=,.@/-]{1,510}/)?[A-Za-z0-9_+=,.@-]{1,64}",
        "a role's ARN like arn:aws:iam::111122223333:role/capkeeper",
    ),
]
AwsPrincipal = Annotated[
    str,
    text(
        r"[0-9]{12}|arn:aws(-cn|-us-gov)?:organizations::[0-9]{12}:"
        r"(organization/o-[a-z0-9]{10,32}|ou/o-[a-z0-9]{10,32}/ou-[a-z0-9]{4,32}-[a-z0-9]{8,32})",
        "an account's 12 digits, or the ARN of an organisation or of one of its units",
    ),
    WithJsonSchema({"type": ["integer", "string"]}),
]
AwsSize = Annotated[
    str, text(r"[a-z][a-z0-9-]{1,20}\.[a-z0-9-]{3,20}", "an AWS size like m6i.large", str.lower)
]
AwsZone = Annotated[
    str,
    text(
        r"[a-z]{2,4}(-[a-z0-9]{1,12}){1,5}(-[0-9][a-z]|-wlz-[0-9])|" + _AWS_ZONE_ID,
        "an AWS zone like us-east-1a or use1-az4",
        str.lower,
    ),
]

Project = Annotated[str, text(_PROJECT, "a Google Cloud project id", str.lower)]
ProjectOrNumber = Annotated[
    str,
    text(rf"{_PROJECT}|[1-9][0-9]{{5,18}}", "a Google Cloud project's id or number", str.lower),
    WithJsonSchema({"type": ["integer", "string"]}),
]
GcpRegion = Annotated[str, text(r"[a-z]{2,20}-[a-z]{2,20}[0-9]{1,2}", "a region like us-central1", str.lower)]
GcpZone = Annotated[
    str,
    text(
        r"[a-z]{2,20}-[a-z]{2,20}[0-9]{1,2}-[a-z0-9]{1,5}",
        "a Google Cloud zone like us-central1-a",
        str.lower,
    ),
]
GcpSize = Annotated[
    str, text(r"[a-z][a-z0-9]{1,8}(-[a-z0-9]{1,12}){1,5}", "a machine type like c2-standard-8", str.lower)
]


class AzureDefaults(Spec):
    subscription: Subscription | None = None
    resource_group: ResourceGroup | None = None
    location: Location | None = None


class AwsDefaults(Spec):
    region: AwsRegion | None = None
    role: AwsRole | None = None


class GcpDefaults(Spec):
    project: Project | None = None
