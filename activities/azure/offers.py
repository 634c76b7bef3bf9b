"""Read which sizes a subscription is offered, and its quota. Neither says anything about stock."""

from activities import nearest
from activities.azure import reads, skus
from activities.azure.client import SETTINGS, get_url
from activities.reuse import reused
from capkeeper.core.model import Json, Machines, Offer
from capkeeper.core.model.reads import Quota


def offers(wanted: list[Machines]) -> list[Offer]:
    subscription, location = wanted[0].scope.account, wanted[0].region
    sizes = {machines.size.lower() for machines in wanted}
    names: list[str] = []

    def keep(sku: Json) -> Json | None:
        if sku["resourceType"] != "virtualMachines":
            return None
        names.append(sku["name"])
        return sku if sku["name"].lower() in sizes else None

    found = {sku["name"].lower(): sku for sku in skus.listed(subscription, location, keep)}
    listed = reads.items(f"{reads.provider(subscription)}/locations/{location}/usages")
    usages = {usage["name"]["value"].lower(): usage for usage in listed}
    return [_offer(machines, found.get(machines.size.lower()), usages, names) for machines in wanted]


def _offer(machines: Machines, sku: Json | None, usages: dict[str, Json], names: list[str]) -> Offer:
    if sku is None:
        instead = nearest.size_instead(machines.size, lambda: names)
        return Offer(warnings=[f"Azure does not list {machines.size} in {machines.region}{instead}"])
    listed = {zone for info in sku.get("locationInfo", []) for zone in info.get("zones") or []}
    usable = {"", *listed}
    for restriction in sku.get("restrictions") or []:
        whole = restriction["type"] == "Location"
        usable = set() if whole else usable - {*(restriction["restrictionInfo"].get("zones") or [])}
    # `CapacityReservationSupported` is no guide: real listings say False for sizes that can be reserved.
    cores = next(int(each["value"]) for each in sku["capabilities"] if each["name"] == "vCPUs")
    quotas = [
        Quota(
            name=usage["name"]["value"], limit=usage["limit"], used=usage["currentValue"], per_machine=cores
        )
        for name in (sku["family"].lower(), "cores")
        if (usage := usages.get(name))
    ]
    if machines.zone in usable:
        return Offer(quotas=quotas)
    instead = nearest.instead(machines, lambda: (f"zone {zone}" for zone in usable if zone), lambda: names)
    return Offer(offered=False, instead=instead, quotas=quotas)


@reused(*SETTINGS)
def _locations(subscription: str) -> list[Json]:
    response = get_url(f"/subscriptions/{subscription}/locations?api-version=2022-12-01")
    if response.status_code == 403:
        return []
    response.raise_for_status()
    locations: list[Json] = response.json()["value"]
    return locations


def zones(subscription: str, location: str) -> list[str]:
    """List a location's zones, or those that every zonal location has if the role may not ask."""
    found = next((each for each in _locations(subscription) if each["name"] == location), {})
    return [each["logicalZone"] for each in found.get("availabilityZoneMappings", [])] or ["1", "2", "3"]
