"""Reserve on AWS, where reservations join a pool that launches can target."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field, ValidationInfo

from capkeeper.core.model import CloudObject, Json, Scope, Step, change, cloud_name, clouds, create
from capkeeper.core.model.actions import Members
from capkeeper.core.model.attrs import AwsCollection, AwsPlacementGroup, AwsPool, AwsReservation, AwsShare
from capkeeper.core.model.catalogue import Lookup, Size, is_glob, matching_regions
from capkeeper.core.model.clouds import OneOrMore, is_aws_zone_id
from capkeeper.core.resources import Faults, Specs
from capkeeper.core.resources.capacity.providers.base import (
    NO_NAME,
    NO_ZONES,
    AsSet,
    BaseSource,
    Distinct,
    Provider,
    UnlessNeed,
    UnlessRegions,
)
from capkeeper.core.resources.roles import WithRole
from capkeeper.core.spec.fields import AnyCase
from capkeeper.core.spec.problems import quoted, suggestion

DEDICATED = ", dedicated"
"""Follows the platform where a price is asked for dedicated tenancy."""

_PLATFORMS = (
    "Linux/UNIX",
    "Windows",
    "SUSE Linux",
    "Ubuntu Pro",
    "Red Hat Enterprise Linux",
    "RHEL with HA",
    *(
        f"{system} SQL Server {edition}"
        for system in ("Windows with", "Linux with", "RHEL with")
        for edition in ("Standard", "Web", "Enterprise")
    ),
    "Windows with SQL Server",
    "RHEL with HA and SQL Server Standard",
    "RHEL with HA and SQL Server Enterprise",
)


def _platform(written: str) -> str:
    spellings = {platform.lower(): platform for platform in _PLATFORMS} | {"linux": "Linux/UNIX"}
    if written.lower() not in spellings:
        raise ValueError(f"{quoted(written)} is not one of {', '.join(_PLATFORMS)}")
    return spellings[written.lower()]


def _in_region(zone: str, info: ValidationInfo) -> str:
    region = info.data.get("region")
    if region and not (zone[:-1] == region or zone.startswith(f"{region}-") or _is_id_in(zone, region)):
        meant = [region + zone[-1]] if zone[-1].isalpha() else []
        raise ValueError(f"zone {zone} is not in region {region}{suggestion(zone, meant)}")
    return zone


def _is_id_in(zone: str, region: str) -> bool:
    """Tell whether a zone id abbreviates the region, as apse2-az1 does ap-southeast-2."""
    initials = "".join(word[0] for word in re.findall("north|south|east|west|central", region))
    return re.fullmatch(rf"{region[:2]}[a-z]*{initials}{region[-1]}-az[0-9]+", zone) is not None


def _priced_as(platform: str, tenancy: str) -> str:
    return platform + (DEDICATED if tenancy == "dedicated" else "")


def _zone_key(scope: Scope, zone: str) -> str:
    """Each account has its own names for a region's zones, while an id means the same in all."""
    where = scope.region if is_aws_zone_id(zone) else scope.without_role
    return f"aws {where} {scope.region} {zone}"


class AwsSource(WithRole, BaseSource):
    inherits = ("aws.region", "aws.role")

    cloud: Literal["aws"]
    region: Annotated[clouds.AwsRegion, UnlessRegions] = NO_NAME
    size: Annotated[clouds.AwsSize, UnlessNeed] = NO_NAME
    zones: Annotated[
        list[Annotated[clouds.AwsZone, AfterValidator(_in_region)]],
        OneOrMore,
        Distinct,
        Field(min_length=1),
        UnlessRegions,
    ] = NO_ZONES
    platform: Annotated[str, AfterValidator(_platform)] = "Linux/UNIX"
    tenancy: Annotated[Literal["default", "dedicated"], AnyCase] = "default"
    placement: Annotated[Literal["cluster"], AnyCase] | None = None
    share_with: Annotated[list[clouds.AwsPrincipal], OneOrMore, Field(max_length=100), AsSet] = []

    def places(self) -> list[Scope]:
        return [Scope.aws(self.role, region) for region in self.named_regions() or [self.region]]

    def lookup(self) -> tuple[Lookup, list[str]]:
        lookup = Lookup(cloud="aws", scope=Scope.aws(self.role), need=self.need, size=self.size or None)
        return lookup.but(platform=_priced_as(self.platform, self.tenancy)), self.regions or [self.region]

    def keys_for(self, size: Size) -> Json:
        return {"region": size.region}

    def zones_fault(self, every: Sequence[BaseSource]) -> str | None:
        """Refuse names beside ids, since only AWS knows whether the two are the same zone."""
        if not any(map(is_aws_zone_id, self.zones)):
            return None
        if self.by_need:
            return "a zone id goes only with 'size'; a need takes zone names"
        for other in (each for each in every if isinstance(each, AwsSource)):
            here = matching_regions(other.regions or [other.region], [self.region])
            if here and (other.regions or not all(map(is_aws_zone_id, other.zones))):
                return f"a resource lists the zones of {self.region} all by id or all by name"
        return None

    def clashes(self, every: Sequence[BaseSource]) -> Faults:
        account = Scope.aws(self.role).account
        here = [s for s in every if isinstance(s, AwsSource) and Scope.aws(s.role).account == account]
        if here[0].role != self.role:
            yield (), f"a resource uses one role in an account, and an earlier source has {here[0].role}"
        if next(filter(self._may_meet, here)).share_with != self.share_with:
            yield (
                (),
                "sources in one region of an account have one resource share, so their share_with must agree",
            )
        if self.share_with and self.tenancy == "dedicated":
            yield ("share_with",), "AWS cannot share a reservation with dedicated tenancy"
        if account in self.share_with:
            yield ("share_with",), f"{account} is the account that holds the reservations"

    def _may_meet(self, other: "AwsSource") -> bool:
        """Tell whether two sources may come to have a region in common."""
        mine, theirs = self.regions or [self.region], other.regions or [other.region]
        unknown = any(map(is_glob, mine)) and any(map(is_glob, theirs))
        return unknown or bool(matching_regions(mine, theirs) or matching_regions(theirs, mine))

    def share(self, stack: str, resource: str) -> CloudObject | None:
        if not self.share_with:
            return None
        id = f"{self.region}/{cloud_name(stack, resource, 'share')}"
        attrs = AwsShare(principals=self.share_with)
        return CloudObject(
            kind="aws.share", id=id, scope=self.places()[0], region=self.region, tags={}, attrs=attrs
        )

    def zone_keys(self) -> set[str]:
        return {_zone_key(self.places()[0], zone) for zone in self.zones}

    def warning(self) -> str | None:
        if self.placement and re.match(r"t[0-9]|mac1|m7i-flex", self.size):
            return f"aws probably cannot put {self.size} in a cluster placement group"
        return None

    def objects(self, stack: str, resource: str, specs: Specs) -> Iterator[tuple[CloudObject, CloudObject]]:
        """Yield each zone's reservation, with the pool that it joins."""
        id = f"{self.region}/{cloud_name(stack, resource)}"
        pool = CloudObject(kind="aws.pool", id=id, scope=self.places()[0], region=self.region, tags={})
        for zone in self.zones:
            attrs = AwsReservation(platform=self.platform, match=self.match, tenancy=self.tenancy)
            if self.placement:
                attrs = attrs.but(placement_group=f"{cloud_name(stack, resource)}-{zone}")
            reservation = pool.but(kind="aws.reservation", zone=zone, size=self.size, attrs=attrs)
            # AWS chooses the id. Until it has, the slot stands in for it.
            yield reservation.but(id=f"{resource}/{AwsProvider().slot_key(reservation)}"), pool


def _join(container: CloudObject, inside: list[CloudObject]) -> Step | None:
    if not isinstance(container.attrs, AwsCollection):
        return None
    members = container.attrs.members
    ids = [each.id for each in inside if each.state == "ok" and each.id not in members]
    after = container.with_attrs(AwsCollection(members=members + ids))
    summary = f"add {len(ids)} to {container.title}"
    return change("join", container, after, summary, params=Members(ids=ids)) if ids else None


class AwsProvider(Provider):
    title = "AWS"
    needs_container = False
    source_class = AwsSource
    id_pattern = (
        r"(arn:aws[a-z-]*:ec2:(?P<region>[a-z0-9-]{1,40}):(?P<account>[0-9]{12}):capacity-reservation/)?"
        r"(?P<id>cr-[0-9a-f]{8}([0-9a-f]{9})?)"
    )
    place_keys: ClassVar = {"account": "account", "region": "region"}

    def source_keys(self, reservation: CloudObject) -> Json:
        attrs = AwsReservation.of(reservation)
        place = {"region": reservation.region, "size": reservation.size, "zones": [reservation.zone]}
        shape = {"platform": attrs.platform, "match": attrs.match, "tenancy": attrs.tenancy}
        placement = "cluster" if attrs.placement_group else None
        return {"role": reservation.scope.role or None, **place, **shape, "placement": placement}

    def slot_key(self, reservation: CloudObject) -> str:
        attrs = AwsReservation.of(reservation)
        key = f"{reservation.zone} {reservation.size} {attrs.platform} {attrs.match}"
        key += "" if attrs.tenancy == "default" else f" {attrs.tenancy}"
        key += reservation.of_account
        # The group's name is left out, since it has the zone as the manifest spelt it then.
        return f"{key} cluster" if attrs.placement_group else key

    def zone_key(self, reservation: CloudObject) -> str:
        return _zone_key(reservation.scope, reservation.zone)

    def price_key(self, reservation: CloudObject) -> str:
        attrs = AwsReservation.of(reservation)
        return f"{super().price_key(reservation)}{_priced_as(attrs.platform, attrs.tenancy)}"

    def contains(self, container: CloudObject, reservation: CloudObject) -> bool:
        if reservation.scope != container.scope:
            return False
        if isinstance(container.attrs, AwsShare):
            return True
        if isinstance(container.attrs, AwsPlacementGroup):
            return AwsReservation.of(reservation).placement_group == container.name
        # Pools cannot be used in Local Zones or Wavelength Zones, whose names go on after the region's.
        return reservation.zone[:-1] == container.region or is_aws_zone_id(reservation.zone)

    def placement_group(self, reservation: CloudObject) -> CloudObject | None:
        if not (name := AwsReservation.of(reservation).placement_group):
            return None
        scope, region = reservation.scope, reservation.region
        return CloudObject(
            kind="aws.placement_group", id=f"{region}/{name}", scope=scope, region=region, tags={}
        )

    def create(self, container: CloudObject) -> Step:
        """Make a share empty, so that a principal which is refused fails a step of its own."""
        is_share = isinstance(container.attrs, AwsShare)
        return create(container.but(attrs=AwsShare()) if is_share else container)

    def lets_go(self, container: CloudObject, wanted: Collection[CloudObject]) -> bool:
        """Stop sharing at once, unless the whole region has left the manifest and awaits its successor."""
        return isinstance(container.attrs, AwsShare) and any(each.scope == container.scope for each in wanted)

    def convert(self, spare: CloudObject, wanted: CloudObject) -> Step | None:
        match = AwsReservation.of(wanted).match
        after = spare.with_attrs(AwsReservation(match=match))
        fits = self.slot_key(after) == self.slot_key(wanted)
        return change("set_match", spare, after, f"make {spare.title} {match}") if fits else None

    def maintain(self, found: CloudObject, wanted: CloudObject, inside: list[CloudObject]) -> Step | None:
        if not isinstance(found.attrs, AwsShare):
            return _join(found, inside)
        if wanted is found:  # It is on its way out.
            return None
        have, principals = found.attrs.principals, AwsShare.of(wanted).principals
        summary = f"set who may use {found.title}: {', '.join(principals)}"
        share = change("share", found, found.with_attrs(AwsShare(principals=principals)), summary)
        # A step that keeps failing holds up the later ones, so the order is by what matters most.
        if set(have) - set(principals):
            return share
        return _join(found, inside) or (share if have != principals else None)

    def tidy(self, container: CloudObject, ended: Collection[str]) -> Step | None:
        if not isinstance(container.attrs, AwsCollection):
            return None
        members = container.attrs.members
        ids = [id for id in members if id in ended]
        after = container.with_attrs(AwsCollection(members=[id for id in members if id not in ended]))
        summary = f"take {len(ids)} ended out of {container.title}"
        return change("leave", container, after, summary, params=Members(ids=ids)) if ids else None

    def outputs(self, containers: list[CloudObject], reservations: list[CloudObject]) -> Json:
        arns = [each.attrs.arn for each in containers if isinstance(each.attrs, AwsPool) and each.attrs.arn]
        groups = [each.name for each in containers if isinstance(each.attrs, AwsPlacementGroup)]
        outputs: Json = {"pool_arn": arns[0], "pool_arns": arns} if arns else {}
        return outputs | ({"placement_group": groups[0], "placement_groups": groups} if groups else {})
