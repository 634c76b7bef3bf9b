"""Read which machine types a zone offers, and the project's quota. Neither says anything about stock."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

from google.api_core.exceptions import BadRequest, GoogleAPICallError, NotFound

from activities import nearest
from activities.gcp.client import get, items
from capkeeper.core.model import Json, Machines, Offer, Scope
from capkeeper.core.model.catalogue import nearest_names
from capkeeper.core.model.reads import Quota
from capkeeper.core.model.searches import hint

# Every other series has a metric of its own, which a region shows only for the older ones.
_GENERAL_SERIES = ("e2", "n1", "f1", "g1")


def offers(wanted: list[Machines]) -> list[Offer]:
    scope = wanted[0].scope
    try:
        region = get(f"projects/{scope.account}/regions/{wanted[0].region}")
    except (BadRequest, NotFound):
        if not (zones := _zones_elsewhere(scope, wanted[0].region)):
            raise
        return [Offer(offered=False, instead=hint(nearest_names(each.zone, zones))) for each in wanted]
    quotas = {quota["metric"]: quota for quota in region.get("quotas", [])}
    zones, names = [_name(link) for link in region.get("zones", [])], cache(size_names)
    return [_offer(machines, quotas, zones, names) for machines in wanted]


def size_names(scope: Scope, zone: str) -> list[str]:
    return [each["name"] for each in items(f"projects/{scope.account}/zones/{zone}/machineTypes")]


def _zones_elsewhere(scope: Scope, region: str) -> list[str]:
    """List the project's zones, if it is sure that there is no such region."""
    with suppress(GoogleAPICallError):
        regions = {each["name"]: each.get("zones", []) for each in items(f"projects/{scope.account}/regions")}
        if region not in regions:
            return [_name(link) for links in regions.values() for link in links]
    return []


def _name(link: str) -> str:
    return link.rpartition("/")[2]


def _type(machines: Machines, zone: str, zones: list[str]) -> Json | None:
    try:
        return get(f"projects/{machines.scope.account}/zones/{zone}/machineTypes/{machines.size}")
    except NotFound:
        return None
    except BadRequest:  # The answer for a zone that does not exist.
        if zone in zones or not zones:
            raise
        return None


def _offer(
    machines: Machines,
    quotas: dict[str, Json],
    zones: list[str],
    names: Callable[[Scope, str], list[str]],
) -> Offer:
    if (type := _type(machines, machines.zone, zones)) is None:
        instead = nearest.instead(
            machines,
            lambda: (zone for zone in zones if zone != machines.zone and _type(machines, zone, zones)),
            lambda: names(machines.scope, machines.zone if machines.zone in zones else zones[0]),
        )
        return Offer(offered=False, instead=instead)
    needs = _needs(type, machines.accelerators)
    return Offer(
        quotas=[
            Quota(name=metric, limit=quota["limit"], used=quota.get("usage", 0), per_machine=amount)
            for metric, amount in needs.items()
            if (quota := quotas.get(metric))
        ],
        warnings=[
            f"The quota was not checked: {machines.region} shows no {metric}"
            for metric in needs
            if metric not in quotas
        ],
    )


def _needs(type: Json, added: list[Json]) -> dict[str, int]:
    """Return what one machine takes of each quota, with the GPUs that are added to it.

    A type that comes with GPUs counts against theirs alone, even where a region shows one for its CPUs:
    https://cloud.google.com/compute/resource-usage
    """
    built_in = {
        _gpu_metric(each["guestAcceleratorType"]): each["guestAcceleratorCount"]
        for each in type.get("accelerators", [])
        if each.get("guestAcceleratorCount")
    }
    series = series_of(type["name"])
    cpus = {"CPUS" if series in _GENERAL_SERIES else f"{series.upper()}_CPUS": type["guestCpus"]}
    return built_in or cpus | {_gpu_metric(each["type"]): each["count"] for each in added}


def series_of(size: str) -> str:
    series = size.partition("-")[0]
    return "n1" if series == "custom" else series


def _gpu_metric(model: str) -> str:
    return f"{model.replace('-tesla', '').replace('-', '_').upper()}_GPUS"
