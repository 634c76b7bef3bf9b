"""Describe a VM or scale set as an attachment sees it, and the steps that change it."""

from typing import Any, Self

from capkeeper.core.model import Action, CloudObject, Step, change
from capkeeper.core.model.actions import Move, VmInstances
from capkeeper.core.model.attrs import AzureGroup, AzureVm
from capkeeper.core.model.clouds import azure_parent
from capkeeper.core.resources.capacity.providers.azure import NO_FAULT_DOMAINS


def is_scale_set(target: CloudObject) -> bool:
    return "/virtualmachinescalesets/" in target.key


def group_of(reservation: CloudObject) -> str:
    return azure_parent(reservation.key)


def _in_words(zones: list[str]) -> str:
    return f"zone {', '.join(zones)}" if zones else "no zone"


class Target(AzureVm):
    obj: CloudObject

    @classmethod
    def wrap(cls, obj: CloudObject) -> Self:
        return cls(obj=obj, **dict(AzureVm.of(obj)))

    @property
    def title(self) -> str:
        return f"{'scale set' if is_scale_set(self.obj) else 'VM'} {self.obj.name}"

    @property
    def need(self) -> str:
        return f"{self.title} needs {self.obj.size} in {self.obj.region} with {_in_words(self.zones)}"

    @property
    def groups(self) -> set[str]:
        """Return every group that it is in, or may be in."""
        return {self.group, self.leaving or ""} - {""}

    @property
    def behind(self) -> list[str]:
        """List the instances that an upgrade could restart, since it also brings someone else's change."""
        stale = [name for name in self.outdated if name not in self.to_upgrade]
        return [name for name in stale if name in self.allocated] if self.manual else []

    @property
    def doubt(self) -> str | None:
        """Say why the target is unlikely to fit any group, going by our table, which can go stale."""
        if self.fault_domains > 1 and NO_FAULT_DOMAINS.fullmatch(self.obj.size):
            return f"has {self.fault_domains} fault domains, and a reservation of its size supports only one"
        return None

    def mismatch(self, reservation: CloudObject) -> str | None:
        """Say how its size or place differs from a reservation's."""
        if reservation.cloud != "azure":
            return "is on Azure"
        if reservation.region != self.obj.region:
            return f"is in {self.obj.region}"
        if reservation.size != self.obj.size:
            return f"has the size {self.obj.size}"
        if reservation.scope != self.obj.scope:  # Each subscription numbers the zones in its own way.
            same_zone = bool(reservation.zone) == bool(self.zones)
        else:
            same_zone = reservation.zone in (self.zones or [""])
        return None if same_zone else f"is in {_in_words(self.zones)}"

    def uses(self, reservation: CloudObject, group: str) -> bool:
        return reservation.key.startswith(f"{group}/") and not self.mismatch(reservation)

    def kept_out_of(self, group: CloudObject) -> str | None:
        """Say why Azure is not expected to let it into the group."""
        if AzureGroup.of(group).match == "open":
            return "joins only a group with match: targeted"
        zones = AzureGroup.of(group).zones
        same = zones == self.zones if group.scope == self.obj.scope else len(zones) == len(self.zones)
        if same or not is_scale_set(self.obj) or self.group == group.key:
            return None
        return (
            f"is in {_in_words(self.zones)} and the group in {_in_words(zones)}, but Azure wants the same "
            "zones; list exactly its zones in the sources, and if the group exists, rename the capacity"
        )

    def fits(self, group: str, reservations: list[CloudObject]) -> bool:
        """Tell whether the group has a reservation for it in each of its zones."""
        zones = {reservation.zone for reservation in reservations if self.uses(reservation, group)}
        return len(zones) >= max(len(self.zones), 1)

    def allocated_like(self, reservation: CloudObject) -> list[str]:
        """List the allocated instances that have the reservation's size and zone."""
        usual = self.zones[0] if self.zones else ""
        names = [] if self.mismatch(reservation) else self.allocated
        return [name for name in names if self.zone_of.get(name, usual) == reservation.zone]

    def consumes(self, reservation: CloudObject) -> int:
        """Count the instances that run in the reservation."""
        lagging = set() if self.leaving is None else set(self.to_upgrade or self.instances)
        groups = [self.leaving if n in lagging else self.group for n in self.allocated_like(reservation)]
        return groups.count(group_of(reservation))

    def deallocate(self, why: str) -> Step:
        after = AzureVm(allocated=[], running=[])
        return self._step("deallocate", after, f"deallocate {self.title}: {why}", disruption="restart")

    def start(self, names: list[str]) -> Step:
        after = AzureVm(allocated=sorted({*self.allocated, *names}), running=sorted({*self.running, *names}))
        return self._step("start", after, f"start {self.title} again", params=VmInstances(instances=names))

    def move(self, group: CloudObject | None, spare: list[str]) -> Step:
        """Change the group in its model. The instances in `spare` are left for their owner to upgrade."""
        key = group.key if group else ""
        to_upgrade = [name for name in self.instances if name not in spare] if self.manual else []
        params = Move(group=group.id if group else None, origin=min(self.groups - {key}, default=""))
        after = AzureVm(group=key, leaving=params.origin if to_upgrade else None, to_upgrade=to_upgrade)
        summary = f"attach {self.title} to {group.title}" if group else f"detach {self.title} from its group"
        step = self._step("attach" if group else "detach", after, summary, params=params)
        if any(name in to_upgrade for name in self.behind):
            summary += ", which brings its instances the other changes of its model"
            return step.but(summary=summary, disruption="restart")
        return step

    def upgrade(self) -> Step:
        summary = f"upgrade the instances of {self.title} to its model"
        outdated = [name for name in self.outdated if name not in self.to_upgrade]
        after = AzureVm(leaving=None, to_upgrade=[], outdated=outdated)
        return self._step("upgrade", after, summary, params=VmInstances(instances=self.to_upgrade))

    def _step(self, action: Action, changes: AzureVm, summary: str, **more: Any) -> Step:
        return change(action, self.obj, self.obj.but(state="ok").with_attrs(changes), summary, **more)
