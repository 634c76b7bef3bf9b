"""Read which instance types a zone offers, and the account's quota. Neither says anything about stock."""

import re
from collections import Counter
from functools import cache

from botocore.exceptions import ClientError

from activities import nearest
from activities.aws import client, errors
from activities.aws.client import ec2
from activities.reuse import SingleFlight
from capkeeper.core.model import Machines, Offer, Scope
from capkeeper.core.model.clouds import is_aws_zone_id
from capkeeper.core.model.reads import Quota

# https://docs.aws.amazon.com/ec2/latest/instancetypes/ec2-instance-quotas.html
_QUOTAS = {
    r"(a|c|d|h|i|im|is|m|r|t|z)\d": ("Standard", "L-1216C47A"),
    r"(g|gr|vt)\d": ("G and VT", "L-DB2E81BA"),
    r"p\d": ("P", "L-417A185B"),
    r"dl\d": ("DL", "L-6E869C2A"),
    r"f\d": ("F", "L-74FC7D96"),
    r"hpc\d": ("HPC", "L-F7808C92"),
    r"inf\d": ("Inf", "L-1945791B"),
    r"trn\d": ("Trn", "L-2C3B7624"),
    r"u[\d-]": ("High Memory", "L-43DA4232"),
    r"x\d": ("X", "L-7295265B"),
}

type Use = Counter[tuple[str, str]]
"""Machines, by account and size."""
_counting = SingleFlight[Use]()
"""Stacks that are planned at the same time share one list of the region's reservations."""


def offers(wanted: list[Machines]) -> list[Offer]:
    scope, region = wanted[0].scope, wanted[0].region
    sizes, zones = sorted({each.size for each in wanted}), sorted({each.zone for each in wanted})
    ids = [zone for zone in zones if is_aws_zone_id(zone)]
    offered = _offered(scope, sizes, "availability-zone", [zone for zone in zones if zone not in ids])
    offered |= _offered(scope, sizes, "availability-zone-id", ids)
    known = sorted({size for size, _ in offered if _family(size)})
    quotas: dict[str, list[Quota]] = {}
    warnings = []
    try:
        if known:
            in_use = _counting.run(ec2(scope), lambda: _reserved(scope)).copy()
            try:
                in_use += _running(scope, wanted)
            except ClientError as exception:
                reason = errors.code(exception)
                warnings.append(f"Running instances were not counted against the quota in {region}: {reason}")
            quotas = _quotas(scope, known, in_use)
    except ClientError as exception:
        warnings = [f"The quota in {region} was not checked: {errors.code(exception)}"]
    instead = _alternatives(scope, [each for each in wanted if (each.size, each.zone) not in offered])
    return [
        Offer(
            offered=(each.size, each.zone) in offered,
            instead=instead.get((each.size, each.zone), ""),
            quotas=quotas.get(each.size, []),
            warnings=warnings
            if _family(each.size)
            else [f"The quota was not checked: none is known for {each.size}"],
        )
        for each in wanted
    ]


def size_names(scope: Scope, zone: str = "") -> list[str]:
    """List the sizes of the scope's region, whatever the zone."""
    offerings = client.pages(ec2(scope), "describe_instance_type_offerings", "InstanceTypeOfferings")
    return [each["InstanceType"] for each in offerings]


def _alternatives(scope: Scope, missing: list[Machines]) -> dict[tuple[str, str], str]:
    sizes = sorted({each.size for each in missing})
    anywhere = cache(lambda spelling: _offered(scope, sizes, spelling, None))
    names = cache(lambda: size_names(scope))

    def instead(each: Machines) -> str:
        spelling = "availability-zone-id" if is_aws_zone_id(each.zone) else "availability-zone"
        return nearest.instead(
            each, lambda: (z for size, z in anywhere(spelling) if size == each.size), names
        )

    return {(each.size, each.zone): instead(each) for each in missing}


def _offered(scope: Scope, sizes: list[str], spelling: str, zones: list[str] | None) -> set[tuple[str, str]]:
    """Return the pairs of size and zone that are offered, in any zone if `zones` is None."""
    if zones == []:
        return set()
    offerings = client.pages(
        ec2(scope),
        "describe_instance_type_offerings",
        "InstanceTypeOfferings",
        LocationType=spelling,
        Filters=client.filters({"instance-type": sizes} | ({"location": zones} if zones else {})),
    )
    return {(each["InstanceType"], each["Location"]) for each in offerings}


def _reserved(scope: Scope) -> Use:
    filters = client.filters({"state": ["active", "pending"]})
    use: Use = Counter()
    for each in client.pages(
        ec2(scope), "describe_capacity_reservations", "CapacityReservations", Filters=filters
    ):
        if each.get("ReservationType") in (None, "default"):  # A Capacity Block takes none of this quota.
            use[each["OwnerId"], each["InstanceType"]] += each["TotalInstanceCount"]
    return use


def _running(scope: Scope, wanted: list[Machines]) -> Use:
    """Count the On-Demand instances that run outside any reservation.

    Those of a wanted size and zone are left out: an open reservation would take them in, quota and all.
    """
    filters = client.filters({"instance-state-name": ["pending", "running"]})
    coverable = {(each.size, each.zone) for each in wanted}
    launches = client.pages(
        ec2(scope), "describe_instances", "Reservations", Filters=filters, MaxResults=1000
    )
    return Counter(
        (launch["OwnerId"], each["InstanceType"])
        for launch in launches
        for each in launch["Instances"]
        if not (each.get("CapacityReservationId") or each.get("InstanceLifecycle"))
        and each["Placement"].get("Tenancy") != "host"
        and (each["InstanceType"], each["Placement"]["AvailabilityZone"]) not in coverable
        and (each["InstanceType"], each["Placement"].get("AvailabilityZoneId")) not in coverable
    )


def _quotas(scope: Scope, sizes: list[str], in_use: Use) -> dict[str, list[Quota]]:
    """Return each size's quota. Service Quotas gives the limit alone, so the use is added up here."""
    families = {family for size in sizes if (family := _family(size))}
    counted = sorted({*sizes, *(size for _, size in in_use if _family(size) in families)})
    every = client.filters({"instance-type": counted})
    types = client.pages(ec2(scope), "describe_instance_types", "InstanceTypes", Filters=every)
    cores = {each["InstanceType"]: each["VCpuInfo"]["DefaultVCpus"] for each in types}
    quotas = {}
    for name, code in sorted(families):
        reply = client.client("service-quotas", scope).get_service_quota(ServiceCode="ec2", QuotaCode=code)
        limit, account = reply["Quota"]["Value"], reply["Quota"]["QuotaArn"].split(":")[4]
        # What another account shares counts against that account's quota.
        used = sum(
            count * cores.get(size, 0)
            for (owner, size), count in in_use.items()
            if owner == account and _family(size) == (name, code)
        )
        for size in (size for size in sizes if _family(size) == (name, code)):
            quotas[size] = [
                Quota(name=f"{name} vCPUs ({code})", limit=limit, used=used, per_machine=cores[size])
            ]
    return quotas


def _family(size: str) -> tuple[str, str] | None:
    return next((family for pattern, family in _QUOTAS.items() if re.match(pattern, size)), None)
