"""VMs and scale sets as they are stored, and the rules of their association with a reservation group."""

import re
from dataclasses import dataclass, field
from typing import Literal

from pydantic import Field, field_validator

from capkeeper.sandbox import catalog, holds, market
from capkeeper.sandbox.azure import api, capacity
from capkeeper.sandbox.conditions import Section
from capkeeper.sandbox.simulation import Simulation, effect
from capkeeper.sandbox.store import Collection
from capkeeper.sandbox.wire import CloudError

type Power = Literal["running", "stopped", "deallocated"]  # a stopped VM keeps its hardware
type Feature = Literal["spot", "availability_set", "proximity_group", "dedicated_host", "ultra_disk"]
type Zone = Literal["1", "2", "3"]

LINGER_SECONDS = 120
_ID = r"(?i)^/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.Compute/{}/[^/]+$"


@dataclass
class Member:
    id: str
    zone: str | None
    power: str
    group: str | None = None
    outdated: bool = False  # behind the scale set's model in more than its group


@dataclass
class Fleet:
    """A scale set, or a VM as a fleet of one."""

    id: str
    location: str
    zones: list[str]
    size: str
    tags: dict[str, str]
    features: list[str]
    members: list[Member] = field(default_factory=list)
    upgrade: str = "Automatic"
    single_placement_group: bool = False
    fault_domains: int = 1
    group: str | None = None
    state: str = "Succeeded"
    version: int = 1
    deed: str = ""  # the operation under way
    chosen: list[str] = field(default_factory=list)  # the names of the members that it is about

    @property
    def is_scale_set(self) -> bool:
        return "/virtualmachinescalesets/" in self.id.lower()

    @property
    def subscription(self) -> str:
        return self.id.split("/")[2].lower()


FLEETS = Collection("azure.fleets", Fleet)  # by lower-case id


class _Existing(Section):
    id: str
    size: str = "Standard_D4s_v5"
    location: api.Region = "eastus"
    power: Power = "running"
    tags: dict[str, str] = Field(default={})
    features: list[Feature] = Field(default=[])

    @field_validator("size")
    @classmethod
    def _known_size(cls, name: str) -> str:
        if not (size := catalog.size("azure", name)):
            raise ValueError(f"{name!r} is not a size of azure")
        return size.name

    def fleet(self) -> Fleet:
        raise NotImplementedError

    def apply(self, sim: Simulation) -> None:
        """Of one that exists already, only the power changes."""
        fleet = sim[FLEETS].get(self.id.lower()) or sim[FLEETS].put(self.id.lower(), self.fleet())
        for member in fleet.members:
            try:
                set_power(sim, fleet, member, self.power)
            except CloudError:
                continue  # It stays deallocated, as it would for its owner.


class ExistingVm(_Existing):
    id: str = Field(pattern=_ID.format("virtualMachines"))
    zone: Zone | None = None

    @field_validator("zone", mode="before")
    @classmethod
    def _as_text(cls, zone: object) -> str | None:
        return None if zone is None else str(zone)

    def fleet(self) -> Fleet:
        zones: list[str] = [self.zone] if self.zone else []
        members = [Member(self.id, self.zone, "deallocated")]
        return Fleet(self.id, self.location, zones, self.size, dict(self.tags), [*self.features], members)


class ExistingScaleSet(_Existing):
    id: str = Field(pattern=_ID.format("virtualMachineScaleSets"))
    zones: list[Zone] = Field(default=[])
    instances: int = Field(default=2, ge=0, le=1000)
    upgrade: Literal["Manual", "Automatic", "Rolling"] = "Manual"
    outdated: bool = False
    single_placement_group: bool = False
    fault_domains: int = Field(default=1, ge=1, le=5)

    @field_validator("zones", mode="before")
    @classmethod
    def _as_text(cls, zones: object) -> object:
        return [str(zone) for zone in zones] if isinstance(zones, list) else zones

    def fleet(self) -> Fleet:
        fleet = Fleet(self.id, self.location, [*self.zones], self.size, dict(self.tags), [*self.features])
        fleet.upgrade, fleet.fault_domains = self.upgrade, self.fault_domains
        fleet.single_placement_group = self.single_placement_group
        for n in range(self.instances):
            zone = self.zones[n % len(self.zones)] if self.zones else None
            id = f"{self.id}/virtualMachines/{n}"
            fleet.members.append(Member(id, zone, "deallocated", outdated=self.outdated))
        return fleet


def _hold(sim: Simulation, fleet: Fleet, member: Member) -> holds.Hold | None:
    reservation = member.group and capacity.member_for(sim, member.group, member.zone, fleet.size)
    return holds.get(sim, reservation.id) if reservation else None


def set_power(sim: Simulation, fleet: Fleet, member: Member, power: str) -> None:
    if power == "deallocated":
        holds.stop_machine(sim, member.id)
    else:
        # Counted apart, so that a quota's use is what the world says plus what clients have bought.
        account = f"existing in {fleet.subscription}"
        place = market.Place("azure", account, fleet.location, member.zone, fleet.size)
        try:
            holds.start_machine(sim, member.id, place, _hold(sim, fleet, member))
        except (market.OverQuota, market.OutOfStock) as shortage:
            raise api.shortage(shortage, fleet.location) from None
    member.power = power


def move(sim: Simulation, fleet: Fleet, member: Member) -> None:
    """Brings a member into the group that its fleet names, or out of any."""
    if same(member.group, fleet.group):
        return
    if old := _hold(sim, fleet, member):
        sim.later(sim.lag(LINGER_SECONDS), _forget, old.id, fleet.id, member.id)
    member.group = fleet.group
    if new := _hold(sim, fleet, member):
        holds.refer(new, member.id)
    set_power(sim, fleet, member, member.power)


@effect
def _forget(sim: Simulation, hold_id: str, fleet_id: str, member_id: str) -> None:
    """Ends a lingering reference, unless the VM has come back."""
    fleet = sim[FLEETS].get(fleet_id.lower())
    current = (_hold(sim, fleet, m) for m in fleet.members if m.id == member_id) if fleet else ()
    if not any(hold and hold.id == hold_id for hold in current):
        holds.unrefer(sim, hold_id, member_id)


def remove(sim: Simulation, fleet: Fleet) -> None:
    fleet.group = None
    for member in fleet.members:
        set_power(sim, fleet, member, "deallocated")
        move(sim, fleet, member)
    sim[FLEETS].delete(fleet.id.lower())


def same(one: str | None, other: str | None) -> bool:
    return (one or "").lower() == (other or "").lower()


def check_move(sim: Simulation, fleet: Fleet, group_id: str | None) -> None:
    """Raises what Azure says to a change of group that it does not allow."""
    if group_id and not same(group_id, fleet.group):
        _check_fit(sim, fleet, group_id)
    for member in fleet.members:
        if member.power == "deallocated" or same(member.group, group_id):
            continue
        if (old := _hold(sim, fleet, member)) and old.claimed:
            raise _not_allowed(
                "A virtual machine can leave a capacity reservation group only while it is deallocated, "
                "or while the quantity of its reservation is zero."
            )
        if group_id and not member.zone:
            raise _not_allowed(
                "A regional virtual machine must be deallocated to join a capacity reservation group."
            )


def _check_fit(sim: Simulation, fleet: Fleet, group_id: str) -> None:
    if not (group := sim[capacity.GROUPS].get(group_id.lower())):
        raise CloudError(404, "NotFound", f"The capacity reservation group '{group_id}' cannot be found.")
    allowed = ["/".join(group.id.split("/")[:3]), *group.shared_with]
    if f"/subscriptions/{fleet.subscription}" not in map(str.lower, allowed):
        raise _not_allowed(f"The group is not shared with subscription '{fleet.subscription}'.")
    if fleet.features:
        raise _not_allowed(f"Capacity reservation is not supported together with {fleet.features[0]}.")
    if fleet.single_placement_group or fleet.fault_domains > 3:
        raise _not_allowed("A scale set needs singlePlacementGroup false, and at most 3 fault domains.")
    if fleet.fault_domains > 1 and re.fullmatch(r"Standard_([NM].*|L\d+s_v2)", fleet.size, re.IGNORECASE):
        raise _not_allowed(f"A reservation of size {fleet.size} does not support fault domains.")
    exact = fleet.is_scale_set and sim.behaviours.azure_scale_set_zones == "equal"
    if group.location != fleet.location or (exact and set(fleet.zones) != set(group.zones)):
        raise _not_allowed("The location and zones must match those of the capacity reservation group.")
    zones: list[str | None] = [*fleet.zones] or [None]
    for zone in zones:
        reservation = capacity.member_for(sim, group.id, zone, fleet.size)
        if not (reservation and reservation.provisioned) or reservation.state in ("Failed", "Deleting"):
            raise _not_allowed(f"The group has no usable reservation of size {fleet.size} in zone '{zone}'.")


def _not_allowed(message: str) -> CloudError:
    return CloudError(409, "OperationNotAllowed", message)
