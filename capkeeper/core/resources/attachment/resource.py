"""Move a VM or scale set into a group and out again, and start it afterwards if it ran before."""

from collections.abc import Iterator

from capkeeper.core.model import CloudObject, Error, ResourceStatus, Step, Value, change, wait
from capkeeper.core.model.attrs import AzureGroup, Reservation
from capkeeper.core.resources import Decision, Event, Health, Phase, Refused, Started, StepEnded
from capkeeper.core.resources.attachment.spec import AttachmentSpec
from capkeeper.core.resources.attachment.target import Target, group_of, is_scale_set
from capkeeper.core.resources.capacity.view import CapacityView, Consumer
from capkeeper.core.resources.transfer import unclaimed


class Outage(Value):
    """How a target was before it was deallocated. It is stored before that call is sent."""

    running: list[str]
    group: str
    go_back: bool = False
    """Whether it would not start in its new group, and so returns to `group`."""


class Memory(Value):
    observed: bool = False
    outages: dict[str, Outage] = {}
    gave_up: Error | None = None
    """Why a move with a restart failed. Only an apply tries again, or every check would stop the VM."""


class Attachment(Consumer[AttachmentSpec, Memory]):
    memory_class = Memory

    def desired(self) -> list[CloudObject]:
        return [self.spec.obj]

    def decide(self, phase: Phase) -> Decision[Memory]:
        if phase == "acquire":
            if (target := self._named()) is None:
                raise Refused("TargetNotFound", f"there is no VM or scale set with the id {self.spec.target}")
            self._check(target)
            if (group := self._home(target)) and self._free_to_move(target):
                return self._towards(target, group)
        elif phase == "release" and (target := next(filter(self._free_to_move, self._to_detach()), None)):
            return self._towards(target, "")
        elif phase == "restore" and (target := next(filter(self._down, self._targets()), None)):
            return Decision(self._restart(target))
        return Decision()

    def _check(self, target: Target) -> None:
        """Refuse a target that cannot join the capacity, whatever that holds."""
        capacity, listed = self.capacity(self.spec.capacity), self._fitting_groups(target)
        if target.obstacle:
            raise Refused("TargetUnfit", f"{target.title} cannot use a reservation: {target.obstacle}")
        if target.group and target.group not in self._groups():
            message = f"{target.title} is attached to {target.group}, which is not this stack's; detach it"
            raise Refused("AttachedElsewhere", message, "conflict")
        if not (listed or self._home(target)):
            raise Refused("NoMatchingSource", f"{target.need}, and no source of '{capacity.name}' has that")
        for group in listed.values() if is_scale_set(target.obj) else []:
            for obj in (option.reservation for option in capacity.every_option):
                if group_of(obj) == group.key and obj.zone not in (AzureGroup.of(group).zones or [""]):
                    message = (
                        f"{group.title} lacks zone {obj.zone}, and Azure cannot add one; put that zone "
                        f"in a capacity of its own, or rename '{capacity.name}' to get a new group"
                    )
                    raise Refused("ZoneNotInGroup", message)

    def _free_to_move(self, target: Target) -> bool:
        """Tell whether the target may change groups. If an earlier move stopped it, it is started first."""
        down = [each.obj for each in self._targets() if self._down(each)]
        if self.ctx.ended:
            return all(self.failure("start", obj) for obj in down)
        return not self.memory.gave_up and all(obj.key == target.obj.key for obj in down)

    def _fitting_groups(self, target: Target) -> dict[str, CloudObject]:
        """Return the groups whose sources have a reservation for the target in each of its zones."""
        capacity = self.capacity(self.spec.capacity)
        possible = [*(option.reservation for option in capacity.every_option), *capacity.listed_imports()]
        return {
            key: capacity.find(group) or group
            for key, group in (capacity.homes() | capacity.containers).items()
            if target.fits(key, possible) and AzureGroup.of(group).match == "targeted"
        }

    def _home(self, target: Target) -> str | None:
        """Return the group that it belongs in, or None while the capacity holds nothing that it could use."""
        reservations = self.capacity(self.spec.capacity).reservations()
        usable = [obj for obj in reservations if obj.state == "ok"]
        ready = [group for group in self._fitting_groups(target) if target.fits(group, usable)]
        if target.group in ready or (not ready and target.fits(target.group, reservations)):
            return target.group
        return next(iter(ready), None)

    def _towards(self, target: Target, group: str) -> Decision[Memory]:
        """Take the next step into `group`, or out of any if it is "". It leaves one before it joins one."""
        if target.group == group and target.leaving is None:
            return Decision()
        if target.obj.state == "busy":
            return Decision([wait(target.obj)])
        left = target.groups - {group}
        if target.allocated and group and not target.zones:
            if target.doubt:  # Stop nothing for a move that Azure is likely to refuse.
                message = f"{target.title} {target.doubt}; to try all the same, deallocate it yourself"
                raise Refused("TargetUnfit", message)
            return self._deallocate(target, "without a zone, it joins a group only while deallocated")
        # Azure lets a running VM leave only a reservation of quantity zero.
        held = (obj for obj in self.ctx.objects("azure.reservation") if obj.held or obj.state != "ok")
        binding = [obj for obj in held if group_of(obj) in left and not target.mismatch(obj)]
        if target.allocated and binding:
            if any(self.capacity(obj.resource).keeps(group_of(obj)) for obj in binding):
                return self._deallocate(target, "only then can it leave a reservation that is kept")
            under_way = {step.obj.key for step in self.ctx.open_steps()}  # Another attachment's, perhaps.
            return Decision([_empty(obj, target) for obj in binding if obj.key not in under_way])
        hop = "" if left else group
        if target.group == hop and target.to_upgrade:
            return Decision([target.upgrade()])
        if hop and target.behind:
            self._check_consent(target, "its instances are behind its model, and joining upgrades them")
        spare = target.behind if self.spec.disruption == "none" or self.ctx.ended else []
        return Decision([target.move(self._groups()[hop] if hop else None, spare)])

    def _deallocate(self, target: Target, why: str) -> Decision[Memory]:
        self._check_consent(target, why)
        outage = self.memory.outages.get(target.obj.key) or Outage(running=[], group=target.group)
        outages = {target.obj.key: outage.but(running=sorted({*outage.running, *target.running}))}
        return Decision([target.deallocate(why)], self.memory.but(outages=self.memory.outages | outages))

    def _check_consent(self, target: Target, why: str) -> None:
        if self.spec.disruption == "none":
            how = "set 'disruption: restart'" if self.wanted else "first apply it with 'disruption: restart'"
            message = f"{target.title} would be restarted: {why}; {how}, or deallocate it yourself"
            raise Refused("NeedsDisruption", message)

    def _restart(self, target: Target) -> list[Step]:
        """Start the stopped instances. If that has failed once, first move them back to their old group."""
        if target.obj.state == "busy":
            return [wait(target.obj)]
        outage, start = self.memory.outages[target.obj.key], target.start(self._down(target))
        possible = not target.allocated and {outage.group, *target.groups} <= {"", *self._groups()}
        go_back = outage.go_back and possible and start.key not in self.state.failures
        back = self._towards(target, outage.group).steps if go_back else []
        return [step for step in back if step.key not in self.state.failures] or [start]

    def update(self, event: Event) -> Decision[Memory]:
        if isinstance(event, StepEnded):
            return self._step_ended(event)
        return self._started() if isinstance(event, Started) else self._idle()

    def _started(self) -> Decision[Memory]:
        """Take over a target that another attachment had, with the record of its stop."""
        taken, gave_up = unclaimed(self), self.memory.gave_up
        outages: dict[str, Outage] = {}
        for obj in [*self.objects(), *taken]:
            if outage := self.peer(obj.resource).memory.outages.get(obj.key):
                outages[obj.key] = outage
        if "apply" in self.ctx.reasons:  # Try again. With `go_back`, a restore would undo every move.
            outages, gave_up = {key: outage.but(go_back=False) for key, outage in outages.items()}, None
        memory = Memory(observed=True, outages=outages, gave_up=gave_up)
        return Decision(memory=memory, forget=taken, edits=[obj.but(resource=self.name) for obj in taken])

    def _step_ended(self, event: StepEnded) -> Decision[Memory]:
        step, outages = event.step, dict(self.memory.outages)
        if event.error is None:
            if step.action == "start":
                outages.pop(step.obj.key, None)
            edits = list(self._recount(event)) if step.obj.kind == "azure.attachment" else []
            return Decision(memory=self.memory.but(outages=outages), edits=edits)
        if (outage := outages.get(step.obj.key)) is None:
            return Decision()
        # The first failed start is not recorded, so that it can be made again in the former group.
        turn_back = step.action == "start" and not outage.go_back
        outages[step.obj.key] = outage.but(go_back=outage.go_back or turn_back)
        memory = self.memory.but(outages=outages, gave_up=self.memory.gave_up or step.failure(event.error))
        return Decision(memory=memory, failures={} if turn_back else None)

    def _recount(self, event: StepEnded) -> Iterator[CloudObject]:
        """Yield the reservations that a step has entered or left, so that this very run sees their use."""
        before, after = Target.wrap(event.step.before or event.step.obj), Target.wrap(event.step.obj)
        for old in self.ctx.objects("azure.reservation"):
            new, more = old, after.consumes(old) - before.consumes(old)
            if after.uses(old, after.group) and not Reservation.of(old).consumers:
                new = new.with_attrs(Reservation(consumers=[after.obj.key]))
            if more and not Reservation.of(old).use_unknown:
                ours = sum(Target.wrap(each).consumes(old) for each in self.ctx.objects("azure.attachment"))
                # A step that outlasted a run may be in the count already.
                new = new.but(used=max(old.used + (0 if event.carried else more), ours))
            if new is not old:
                yield new

    def _idle(self) -> Decision[Memory]:
        """Forget the stops that have been undone, and the former targets that need nothing more."""
        if self.ctx.read_error(self.objects()):
            return Decision()  # What is on record as running may be down by now.
        # One that is busy may be on its way down.
        down = {each.obj.key for each in self._targets() if each.obj.state == "busy" or self._down(each)}
        outages = {key: outage for key, outage in self.memory.outages.items() if key in down}
        unfinished = {*outages, *(target.obj.key for target in self._to_detach())}
        settled = not unfinished and (not self.wanted or self._attached())
        memory = self.memory.but(outages=outages, gave_up=None if settled else self.memory.gave_up)
        return Decision(memory=memory, forget=[obj for obj in self._former() if obj.key not in unfinished])

    def health(self) -> Health:
        error = super().health().error or (None if self.ctx.ended else self.memory.gave_up)
        return Health(error, remains=any(self._in_ours(each) or self._down(each) for each in self._targets()))

    def status(self, base: ResourceStatus) -> ResourceStatus:
        if group := self._attached():
            base.outputs = {"target_id": self.spec.target, "group_id": group.id}
        if self.wanted and not self.memory.observed:
            base.state, base.error = "working", None
        elif (target := self._named()) and base.state == "ready" and self._home(target) is None:
            message = f"{target.need}, which '{self.spec.capacity}' does not hold now"
            base.state, base.error = "short", Error(kind="stockout", code="NoReservation", message=message)
        return base

    def running_in(self, reservation: CloudObject) -> int:
        """Count the allocated instances that could join a reservation without a restart, and have not yet."""
        target, group = self._named(), group_of(reservation)
        if target is None or self.health().error or self.name in self.ctx.refused:
            return 0
        try:
            self._check(target)
        except Refused:
            return 0
        # Another subscription has its own quota, and its own numbers for the zones.
        belongs = reservation.scope == target.obj.scope and group in self._fitting_groups(target)
        stays_up = target.zones and not target.behind and target.groups <= {group}
        if not (belongs and stays_up and self._home(target) in (None, group) and self._free_to_move(target)):
            return 0
        return len(target.allocated_like(reservation)) - target.consumes(reservation)

    def cannot_use(self, reservation: CloudObject) -> str | None:
        if (target := self._named()) is None:
            return None
        group = (self.capacity(self.spec.capacity).containers | self._groups()).get(group_of(reservation))
        reason = target.mismatch(reservation) or (target.kept_out_of(group) if group else None)
        reason = reason or (None if target.consumes(reservation) else target.doubt)
        return f"{target.title} {reason}" if reason else None

    def _targets(self) -> list[Target]:
        return [Target.wrap(obj) for obj in self.objects()]

    def _named(self) -> Target | None:
        return Target.wrap(obj) if self.wanted and (obj := self.find(self.spec.obj)) else None

    def _former(self) -> list[CloudObject]:
        return [obj for obj in self.objects() if not self.wanted or obj.key != self.spec.obj.key]

    def _to_detach(self) -> list[Target]:
        return [target for target in map(Target.wrap, self._former()) if self._in_ours(target)]

    def _down(self, target: Target) -> list[str]:
        """List the instances that were deallocated for a move, and do not run again yet."""
        ran = outage.running if (outage := self.memory.outages.get(target.obj.key)) else []
        return [name for name in ran if name in target.instances and name not in target.running]

    def _in_ours(self, target: Target) -> bool:
        """Tell whether it is in this stack's groups alone. Someone may have moved it on to one of theirs."""
        return bool(target.groups) and target.groups <= self._groups().keys()

    def _attached(self) -> CloudObject | None:
        """Return the capacity's group that the named target is wholly in."""
        target = self._named()
        group = self._groups().get(target.group) if target and target.leaving is None else None
        return group if group and group.resource == self.spec.capacity else None

    def _groups(self) -> dict[str, CloudObject]:
        """Return the stack's groups, and those that its imports are in, which capacities may share."""
        own_last = sorted(self.peers(CapacityView), key=lambda each: each.name in self.ctx.needs[self.name])
        homes = {key: home for each in own_last for key, home in each.homes().items()}
        return homes | {group.key: group for group in self.ctx.objects("azure.group")}


def _empty(reservation: CloudObject, target: Target) -> Step:
    summary = f"set {reservation.title} to 0, so that {target.title} can leave it while running"
    return change("resize", reservation, reservation.but(held=0, state="ok"), summary)
