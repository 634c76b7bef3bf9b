"""Decide what a group of VMs does next: create, change with consent, go back after a failure, or delete."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from capkeeper.core.model import CloudObject, Error, ResourceStatus, Step, Value, change, create, delete, wait
from capkeeper.core.model.actions import Contents
from capkeeper.core.model.attrs import GcpDisk, GcpReservation, GcpVm
from capkeeper.core.resources import Decision, Event, Health, Idle, Phase, Refused, StepEnded
from capkeeper.core.resources.block.view import BlockView
from capkeeper.core.resources.capacity.providers import slot_key
from capkeeper.core.resources.capacity.view import CapacityView, Consumer
from capkeeper.core.resources.instances import changes
from capkeeper.core.resources.instances.changes import differences, running
from capkeeper.core.resources.instances.spec import InstancesSpec, Member, named_by_vms
from capkeeper.core.resources.room import Room, room_in_block

VM, DISK = "gcp.instance", "gcp.disk"


class Memory(Value):
    before: Mapping[str, CloudObject] = {}
    """Each changing VM as it was before, so that a failed change can be undone and the VM restarted."""
    gave_up: Error | None = None
    """Why a change failed. Until the next apply, no check takes a VM down to try again."""


class Instances(Consumer[InstancesSpec, Memory]):
    memory_class = Memory

    @cached_property
    def _members_in(self) -> dict[str | None, list[Member]]:
        return {}

    @property
    def members(self) -> list[Member]:
        imported = self._imported()
        if (key := imported.key if imported else None) not in self._members_in:
            self._members_in[key] = list(
                self.spec.members(self.ctx.stack, self.name, self.ctx.specs, imported)
            )
        return self._members_in[key]

    def _imported(self) -> CloudObject | None:
        """Return the imported reservation that its VMs run in, or are to. A VM can name only one."""
        view = self.peer(name) if (name := self.spec.capacity) and name in self.ctx.peers else None
        if not (isinstance(view, CapacityView) and any(obj.imported for obj in view.objects())):
            return None
        own = self.spec.reservation(self.ctx.stack, self.ctx.specs)
        named = {GcpVm.of(vm).reservation for vm in [*self.objects(VM), *self.memory.before.values()]}
        held = view.reservations(slot_key(own)) if own else []
        best = max(held, key=lambda obj: (obj.name in named, obj.held, obj.key), default=None)
        return best if best and best.imported else None

    def desired(self) -> list[CloudObject]:
        return [] if self._room().elsewhere else [obj for member in self.members for obj in member]

    def _room(self) -> Room:
        if self.name not in self.ctx.specs or self.spec.capacity is None:
            return Room()
        if isinstance(view := self.peer(self.spec.capacity), BlockView):
            return room_in_block(view, self.spec.fits)
        reservation = self.spec.reservation(self.ctx.stack, self.ctx.specs)
        return Room(self._imported() or (reservation and view.find(reservation)))

    def decide(self, phase: Phase) -> Decision[Memory]:
        if phase == "restore":
            steps = map(self._go_back, self._half_changed())
            return Decision([self._with_metadata(step) for step in steps if step])
        if phase == "acquire":
            return self._acquire()
        return Decision(self._release() if phase == "release" else [])

    # Creating and changing

    def _acquire(self) -> Decision[Memory]:
        for old in self.objects(VM):
            if (member := self._member_for(old)) and member.vm.key != old.key:
                self._need_consent("replace", "zone" if old.zone != member.vm.zone else "project", old)
        steps, before, waiting = [], dict(self.memory.before), self._room().note
        for member in self.members[: self._machines()]:
            vm = self.find(member.vm)
            keys = differences(vm, member.vm) if vm else []
            if vm and (least := changes.least_disruption(vm, keys)):
                self._need_consent(least, ", ".join(keys), vm)
            if waiting or self._held_back(member):  # Consent comes first, so that the plan asks for it.
                continue
            step = self._disk_step(vm, member.disk) or (vm and self._metadata_step(vm, member.vm))
            if vm and keys and not step:
                before.setdefault(vm.key, vm)
            if step := step or self._vm_step(vm, member.vm, before.get(member.vm.key)):
                steps.append(self._with_metadata(step))
        return Decision(steps, self.memory.but(before=before) if before else None)

    def _machines(self) -> int:
        """Count the VMs that have a machine to run on. The others wait, and do not run unreserved."""
        if self.spec.capacity is None:
            return self.spec.count
        return found.held if (found := self._room().reservation) else 0

    def _need_consent(self, least: str, keys: str, vm: CloudObject) -> None:
        if self.spec.disruption not in (least, "replace"):
            allowing = "restart' or 'disruption: replace" if least == "restart" else least
            message = f"changing {keys} would {least} {vm.title}; allow that with 'disruption: {allowing}'"
            raise Refused("NeedsDisruption", message)

    def _held_back(self, member: Member) -> bool:
        """Tell whether a failure keeps a member from being worked on now."""
        if f"change {member.vm.key}" in self.state.failures or self.failure("create", member.vm):
            return True
        untouched = member.vm.key not in self.memory.before
        return bool(self.memory.gave_up and untouched and self.find(member.vm) and not self._has(member))

    def _unmet(self) -> bool:
        """Tell whether a VM is missing or outdated, and the dates or place of a block do not explain that."""
        return not (self._room().note or all(map(self._has, self.members)))

    def _has(self, member: Member) -> bool:
        return (vm := self.find(member.vm)) is not None and not differences(vm, member.vm)

    def _disk_step(self, vm: CloudObject | None, wanted: CloudObject) -> Step | None:
        if (disk := self.find(wanted)) is None:
            return create(wanted)
        has, size, gb = GcpDisk.of(disk), self.spec.size, self.spec.disk_gb
        # Google would refuse this too, but only once the VM is down.
        if has.booted and (vm is None or vm.size != size) and not self.spec.boots_from(has.type):
            message = f"{size} cannot boot from {disk.title}, which is {has.type}"
            raise Refused("Immutable", f"{message}; a new boot disk comes only with another image")
        if disk.state != "ok":
            return wait(disk) if disk.state == "busy" else delete(disk, f"delete the failed {disk.title}")
        if self.spec.disk_type not in (None, has.type):
            message = f"{disk.title} is {has.type}, and disk_type can change only with the image"
            raise Refused("Immutable", message)
        if gb and gb > (has.gb or 0) and not self.failure("resize", disk):
            return change("resize", disk, disk.with_attrs(GcpDisk(gb=gb)), f"grow {disk.title} to {gb} GB")
        return None

    def _metadata_step(self, vm: CloudObject, wanted: CloudObject) -> Step | None:
        has, ours = GcpVm.of(vm).metadata, GcpVm.of(wanted).metadata
        if ours.items() <= has.items() or vm.state != "ok" or self.failure("set_metadata", vm):
            return None
        after = vm.with_attrs(GcpVm(metadata=has | ours))
        return change("set_metadata", vm, after, f"set metadata of {vm.title}")

    def _with_metadata(self, step: Step) -> Step:
        """Add the metadata's values to a step. Objects hold only digests, to keep the record small."""
        sends = step.obj.kind == VM and step.action in ("create", "set_metadata")
        return step.but(params=Contents(metadata=self.spec.metadata)) if sends else step

    def _vm_step(self, vm: CloudObject | None, wanted: CloudObject, was: CloudObject | None) -> Step | None:
        target = wanted.with_attrs(GcpVm(running=running(was or vm or wanted)))  # A stopped VM stays so.
        step = changes.next_step(vm, target, prefer_replacing=self.spec.disruption == "replace")
        if step is None or self.spec.capacity:  # A reservation has taken the quota already.
            return step
        if was and step.disruption and was.size != wanted.size:
            # The new size is checked with the step that takes the VM down, while there is still time.
            return step.but(machines=(wanted.machines(1), *([was.machines(-1)] if running(was) else [])))
        return step.but(machines=(wanted.machines(1),)) if step.action == "create" and not was else step

    # Remembering

    def update(self, event: Event) -> Decision[Memory]:
        if isinstance(event, StepEnded):
            return self._step_ended(event.step, event.error) if event.step.obj.kind == VM else Decision()
        # While a step is open, the last reading may show a VM running that a stop has since taken down.
        before = {
            key: vm
            for key, vm in self.memory.before.items()
            if self.state.open or self.ctx.read_error([vm]) or not self._finished(vm)
        }
        if isinstance(event, Idle):
            forgive = not self.wanted or (not before and not self._unmet())
        else:
            forgive = "apply" in self.ctx.reasons
        return Decision(memory=Memory(before=before, gave_up=None if forgive else self.memory.gave_up))

    def _step_ended(self, step: Step, error: Error | None) -> Decision[Memory]:
        key, before = step.obj.key, dict(self.memory.before)
        if error is None:
            if key in before and step.action in ("create", "start") and self._finished(before[key]):
                del before[key]
            return Decision(memory=self.memory.but(before=before), edits=self._recounted(step))
        changing = key in before and step.action not in ("retag", "set_metadata")
        if not changing or f"change {key}" in self.state.failures:
            return Decision()
        # It is not recorded under the step's own key, since the way back takes the same steps.
        failure = error.about(f"Could not {step.summary}, so its change is off until the next apply")
        return Decision(memory=self.memory.but(gave_up=failure), failures={f"change {key}": failure})

    def _recounted(self, step: Step) -> list[CloudObject]:
        """Return the reservations whose use a step changed, so that this run can release an empty one."""
        edits = []
        for need in self.ctx.needs[self.name]:
            peer = self.peer(need)
            for found in [*peer.objects("gcp.reservation"), *peer.objects("gcp.block")]:
                if more := _consumes(step.obj, found) - _consumes(step.before, found):
                    # A step that outlasted a run may be in the count already.
                    ours = sum(_consumes(vm, found) for vm in self.objects(VM))
                    edits.append(found.but(used=min(max(found.used + more, ours), found.held)))
        return edits

    # Going back

    def _half_changed(self) -> list[CloudObject]:
        """List, as they were, the VMs that a change has left half-way."""
        return [vm for vm in self.memory.before.values() if not self._finished(vm)]

    def _finished(self, was: CloudObject) -> bool:
        vm, member = self.find(was), self._member_for(was)
        # A VM that is bound to a block has nothing to go back to after the block's end.
        if member is None or self._leaving(was) or (GcpVm.of(was).bound and self._block_over(was)):
            return True
        if vm is None or vm.state != "ok" or running(vm) != running(was):
            return False
        return running(vm) or self._has(member) or not differences(vm, was)

    def _block_over(self, vm: CloudObject) -> bool:
        blocks = filter(None, (each.paid for each in self.peers(BlockView)))
        return GcpVm.of(vm).reservation not in map(named_by_vms, blocks)

    def _go_back(self, was: CloudObject) -> Step | None:
        if (vm := self.find(was)) and vm.state == "ok" and running(vm):
            return changes.set_running(vm, False)  # It has only to be stopped again.
        return changes.next_step(vm, was)

    # Deleting

    def _release(self) -> list[Step]:
        leaving = filter(self._leaving, self.objects(VM))
        steps = [delete(vm, disruption="replace" if self._member_for(vm) else None) for vm in leaving]
        needed = {GcpVm.of(vm).disk for vm in [*self.objects(VM), *self._half_changed()]}
        return steps + [
            delete(disk, f"delete {disk.title}, with its data" if GcpDisk.of(disk).booted else None)
            for disk in self.objects(DISK)
            if disk.id not in needed and self._spare(disk)
        ]

    def _member_for(self, obj: CloudObject) -> Member | None:
        """Return the member that a VM or a disk is, or that takes its place."""
        number = obj.name.rpartition("-")[2]
        # A VM that a change has taken down is brought back before it is forgotten.
        stays = self.wanted or (self.ctx.forgetting and self.name in self.ctx.specs)
        listed = stays and number.isdecimal() and int(number) < self.spec.count
        return self.members[int(number)] if listed else None

    def _leaving(self, vm: CloudObject) -> bool:
        member = self._member_for(vm)
        return member is None or (member.vm.key != vm.key and self.find(member.vm) is not None)

    def _spare(self, disk: CloudObject) -> bool:
        """Tell whether a disk that no VM is on can be deleted."""
        member = self._member_for(disk)
        if member and member.disk.key == disk.key:
            return not GcpDisk.of(disk).booted and self._held_back(member)
        return member is None or self._has(member)

    # What others see

    def health(self) -> Health:
        # The latest failure comes first, since it may say that a VM could not go back either.
        base, latest = super().health(), next(reversed(list(self.state.failures.values())), None)
        return replace(base, error=latest or base.error or (self.memory.gave_up if self.wanted else None))

    def cannot_use(self, reservation: CloudObject) -> str | None:
        spec = self.spec
        if not spec.fits(reservation):
            return f"its VMs are {spec.size} in {spec.zone} of project {spec.project}"
        own = self._imported() or spec.reservation(self.ctx.stack, self.ctx.specs)
        if own and own.key != reservation.key:
            same = slot_key(own) == slot_key(reservation)
            return (
                f"its VMs name {own.name}"
                if same
                else "its VMs follow the first source of that size in that zone"
            )
        platforms = {GcpVm.of(vm).min_cpu_platform for vm in self.objects(VM)}
        if not GcpReservation.of(reservation).min_cpu_platform and platforms and all(platforms):
            return "its VMs have a minimum CPU platform, and the reservation has none"
        return None

    def review(self, *, only_releases: bool) -> tuple[Error | None, list[str]]:
        """Fail the plan if a name is taken that the VMs will need once their block starts."""
        room = self._room()
        later = self.desired() if room.reservation and room.note else []
        return next(filter(None, (self.ctx.name_conflicts.get(obj.key) for obj in later)), None), []

    def status(self, base: ResourceStatus) -> ResourceStatus:
        vms = self.objects(VM)
        base.outputs = {"instances": sorted((vm.id for vm in vms), key=lambda id: (len(id), id))}
        base.wanted = self.spec.count if self.wanted else 0
        base.held, base.used = len(vms), sum(map(running, vms))
        base.warnings = [note] if self.wanted and (note := self._room().note) else []
        if base.state == "ready" and self._unmet():
            message = (
                f"'{self.spec.capacity}' holds {self._machines()} of the {base.wanted} in {self.spec.zone}"
            )
            base.state, base.error = "short", Error(kind="stockout", code="CapacityShort", message=message)
        return base


def _consumes(vm: CloudObject | None, reservation: CloudObject) -> bool:
    if vm is None or vm.state == "gone" or not running(vm):
        return False
    where = (vm.scope, vm.zone, vm.size) == (reservation.scope, reservation.zone, reservation.size)
    return where and GcpVm.of(vm).reservation == named_by_vms(reservation)
