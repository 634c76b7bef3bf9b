"""Reserve on Azure, where each reservation lives in a capacity reservation group."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from capkeeper.core.model import CloudObject, Json, Scope, Step, change, cloud_name, clouds
from capkeeper.core.model.attrs import AzureGroup, Reservation
from capkeeper.core.model.catalogue import Lookup, Size
from capkeeper.core.model.clouds import OneOrMore
from capkeeper.core.model.scopes import InAzure
from capkeeper.core.resources import Faults, ResourceSpec, Specs
from capkeeper.core.resources.capacity.providers.base import (
    NO_NAME,
    BaseSource,
    Distinct,
    Provider,
    UnlessNeed,
    UnlessRegions,
    excluded,
)

# As of February 2026: https://learn.microsoft.com/azure/virtual-machines/capacity-reservation-overview
UNRESERVABLE = {
    r"Standard_A\d+": "the first A series",
    r"Standard_NC\d+[a-z]*_H100_v5": "the NCads H100 v5 series",
    r"Standard_ND\d.*": "the ND series",
    r"Standard_HB\d.*": "the HB series",
    r"Standard_HC\d.*": "the HC series",
    r"Standard_M[\d-]+[a-z]*": "the first M series",
    r"Standard_M(416|624|832|896|1792)[a-z]*_\d+_v3": "the high-memory Msv3 and Mdsv3 series",
}
NO_FAULT_DOMAINS = re.compile(r"Standard_(N[CGV].*|M\d.*|L\d+s_v2)")
"""The sizes whose reservations take no scale set with several fault domains."""


class AzureSource(InAzure, BaseSource):
    inherits = InAzure.inherits

    cloud: Literal["azure"]
    location: Annotated[clouds.Location, UnlessRegions] = NO_NAME
    size: Annotated[clouds.AzureSize, UnlessNeed] = NO_NAME
    zones: Annotated[list[clouds.AzureZone], OneOrMore, Distinct] = []
    share_with: Annotated[list[clouds.Subscription], OneOrMore, Field(max_length=100)] | None = None

    def places(self) -> list[Scope]:
        return [self.place._replace(region=region) for region in self.named_regions() or [self.location]]

    def lookup(self) -> tuple[Lookup, list[str]]:
        lookup = Lookup(cloud="azure", scope=self.place.listed, need=self.need, size=self.size or None)
        return lookup, self.regions or [self.location]

    def keys_for(self, size: Size) -> Json:
        return {"location": size.region, "size": clouds.azure_size(size.size)}

    @property
    def sharing(self) -> list[str] | None:
        return None if self.share_with is None else sorted(set(self.share_with))

    def shares_group_with(self, other: "AzureSource") -> bool:
        return len({(s.arm_id("").lower(), s.location, bool(s.zones), s.match) for s in (self, other)}) == 1

    def objects(self, stack: str, resource: str, specs: Specs) -> Iterator[tuple[CloudObject, CloudObject]]:
        """Yield each zone's reservation, with the group that holds it."""
        # Zones cannot be added later, so a group gets all that its location has, unless that would
        # keep a scale set out.
        members = (spec for spec in specs.values() if isinstance(spec, GroupMember))
        sources = (source for member in members for source in member.sources_to_match(resource, specs))
        exact = sorted({zone for each in sources if self.shares_group_with(each) for zone in each.zones})
        # A group's location, zones and type are fixed for life, so each combination has its own.
        name = cloud_name(stack, resource, self.location, bool(self.zones), self.match)
        id = self.arm_id(f"Microsoft.Compute/capacityReservationGroups/{name}")
        group = CloudObject(kind="azure.group", id=id, scope=self.place.listed, region=self.location, tags={})
        zones, match = exact or self.zones, self.match
        attrs = AzureGroup(zones=zones, every_zone=not exact, match=match, share_with=self.sharing)
        reservation = group.but(kind="azure.reservation", size=self.size, attrs=Reservation(match=match))
        for zone in self.zones or [""]:
            path = f"{id}/capacityReservations/{self.size}-{f'z{zone}' if zone else 'regional'}"
            yield reservation.but(id=path, zone=zone), group.but(attrs=attrs)

    def faults(self, earlier: Sequence[BaseSource], specs: Specs) -> Faults:
        others = (each for each in earlier if isinstance(each, AzureSource) and self.shares_group_with(each))
        if next(others, self).sharing != self.sharing:
            yield (), "sources in one location share a group, so their share_with must agree"

    def warning(self) -> str | None:
        return excluded(self.cloud, self.size, UNRESERVABLE)


class GroupMember(ResourceSpec):
    """A resource that joins a capacity's Azure group, and may have a say in the group's zones."""

    def sources_to_match(self, capacity: str, resources: Specs) -> list[AzureSource]:
        """List the capacity's sources whose group must have no zones but those of its sources."""
        raise NotImplementedError


class AzureProvider(Provider):
    title = "Azure"
    smallest = 0
    source_class = AzureSource
    id_pattern = (
        r"(https://portal\.azure\.com/\S{0,200}/resource)?"
        rf"(?P<id>/subscriptions/(?P<account>{clouds.UUID})/resourceGroups/[-\w.()]{{1,90}}/providers"
        r"/Microsoft\.Compute/capacityReservationGroups/[-\w.]{1,80}/capacityReservations/[-\w.]{1,80})"
        r"(/overview)?"
    )
    place_keys: ClassVar = {"account": "subscription"}
    ids_keep_case = True
    keeps_containers = True

    def source_keys(self, reservation: CloudObject) -> Json:
        place = {"subscription": reservation.scope.account, "location": reservation.region}
        zones = [reservation.zone] if reservation.zone else []
        return {**place, "size": reservation.size, "zones": zones, "match": Reservation.of(reservation).match}

    def new_source_keys(self, reservation: CloudObject) -> Json:
        return {"resource_group": reservation.id.split("/")[4]}

    def home(self, imported: CloudObject) -> CloudObject:
        attrs = Reservation.of(imported)
        return CloudObject(
            kind="azure.group",
            id=clouds.azure_parent(imported.id),
            scope=imported.scope,
            region=imported.region,
            resource=imported.resource,
            attrs=AzureGroup(zones=attrs.group_zones, match=attrs.match),
        )

    def contains(self, container: CloudObject, reservation: CloudObject) -> bool:
        return reservation.key.startswith(f"{container.key}/")

    def maintain(self, found: CloudObject, wanted: CloudObject, inside: list[CloudObject]) -> Step | None:
        sharing = AzureGroup.of(wanted).share_with
        if sharing in (None, AzureGroup.of(found).share_with or []):
            return None
        shared = found.with_attrs(AzureGroup(share_with=sharing))
        return change("share", found, shared, f"change the sharing of {found.title}")

    def outputs(self, containers: list[CloudObject], reservations: list[CloudObject]) -> Json:
        ids = [group.id for group in containers]
        return {"group_id": ids[0], "group_ids": ids} if ids else {}
