"""Read a subscription's locations, and the sizes that each offers it."""

import re

from activities.azure import prices, skus
from activities.azure.client import get_url
from activities.catalogue import Pricing, with_gpus
from activities.failure import Failure
from capkeeper.core.model import Json, Scope
from capkeeper.core.model.catalogue import Lookup, Size
from capkeeper.core.model.clouds import azure_size
from capkeeper.core.resources.capacity.providers.azure import UNRESERVABLE
from capkeeper.core.resources.capacity.providers.base import excluded

# No API names a size's GPU. Each series has a page under https://learn.microsoft.com/azure/virtual-machines/sizes/
_GPUS = {
    r"NC\d+as_T4_v3": "T4",
    r"NC\d+r?s_v3": "V100",
    r"ND40rs_v2": "V100-32GB",
    r"NV\d+adm?s_A10_v5": "A10",
    r"ND96asr_v4": "A100-40GB",
    r"NC\d+ads_A100_v4|ND96amsr?_A100_v4": "A100-80GB",
    r"NC\d+adi?s_H100_v5": "H100-NVL",
    r"ND96isr?_H100_v5": "H100",
    r"ND96isr_H200_v5": "H200",
    r"ND96isr?_MI300X_v5": "MI300X",
}
_FRACTIONS = re.compile(r"NV(6|12|18)ads_A10_v5")
"""They report one GPU, and hold a sixth, a third and a half of one."""


def regions(scope: Scope) -> list[str]:
    response = get_url(f"/subscriptions/{scope.account}/locations?api-version=2022-12-01")
    response.raise_for_status()
    locations = response.json()["value"]
    return [each["name"] for each in locations if each.get("metadata", {}).get("regionType") != "Logical"]


def sizes(lookup: Lookup) -> tuple[list[Size], Pricing]:
    listed = skus.listed(lookup.scope.account, lookup.region, lambda sku: _size(lookup.region, sku))
    found = list({size.size: size for size in listed}.values())
    # Azure answers a misspelt location with an empty list.
    if not found and lookup.region not in regions(lookup.scope):
        raise Failure("invalid", "UnknownLocation", f"the subscription has no location {lookup.region}")

    def priced() -> list[Size]:
        hourly = prices.by_size(lookup.region)
        return [size.but(hourly=hourly.get(size.size.lower())) for size in found]

    return found, priced


def _size(location: str, sku: Json) -> Size | None:
    restrictions = sku.get("restrictions") or []
    if sku["resourceType"] != "virtualMachines" or any(each["type"] == "Location" for each in restrictions):
        return None
    name, has = azure_size(sku["name"]), {each["name"]: each["value"] for each in sku.get("capabilities", [])}
    if not name.startswith("Standard_") or not {"vCPUs", "MemoryGB"} <= has.keys():
        return None
    listed = {zone for info in sku.get("locationInfo", []) for zone in info.get("zones") or []}
    barred = {zone for each in restrictions for zone in each["restrictionInfo"].get("zones") or []}
    size = Size(
        cloud="azure",
        region=location,
        zones=sorted(listed - barred),
        size=name,
        cpus=int(has.get("vCPUsAvailable", has["vCPUs"])),  # A constrained size reports its parent's too.
        memory=float(has["MemoryGB"]),
        arch="arm64" if has.get("CpuArchitectureType", "").lower() == "arm64" else "x86_64",
        unfit=excluded("azure", name, UNRESERVABLE) or "",
    )
    series, count = name.removeprefix("Standard_"), int(float(has.get("GPUs", 0)))
    # Every N series has an accelerator, though some report none.
    if not count and not series.startswith("N"):
        return size
    model = next((model for pattern, model in _GPUS.items() if count and re.fullmatch(pattern, series)), "")
    return with_gpus(size, model, count, fraction=bool(_FRACTIONS.fullmatch(series)))
