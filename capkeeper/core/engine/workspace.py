"""Hold a run's working copy of a stack's state, and show it to the resources as snapshots."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from capkeeper.core.engine.roles import Roles
from capkeeper.core.model import KINDS, Error, Listing, Offer, marks, pacing
from capkeeper.core.model.reads import Matches
from capkeeper.core.resources import AnyResource, Decision
from capkeeper.core.resources.context import Context, ResourceState
from capkeeper.core.resources.limits import Limits, total
from capkeeper.core.resources.registry import TYPES
from capkeeper.core.state.record import Revision, StackState

_NOT_READ_YET = Error(kind="lag", code="NotReadYet", message="it has not been read yet")


class Workspace:
    """A copy of a stack's state, with a resource for everything that it or the manifest names."""

    rehearsing = False

    def __init__(
        self,
        revision: Revision,
        state: StackState,
        now: datetime,
        reasons: Collection[str] = (),
        offers: Mapping[str, Offer] | None = None,
        matches: Mapping[str, Matches] | None = None,
    ) -> None:
        self.revision, self.reasons, self.ended = revision, reasons, revision.ended(now)
        # Whether a request started the run, and not a timer.
        self.asked = bool({"apply", "destroy", "forget", "renew", "check"} & set(reasons))
        self.state = state.but(resources=dict(state.resources))  # Its other fields are replaced whole.
        Roles(revision.manifest, self.state).update_state()
        self.started = self.now = now
        self.limits = Limits(offers or {}, revision.budget, revision.ceiling, revision.max_commitment)
        self.matches = matches or {}
        manifest = revision.manifest
        self.tags = manifest.tags | {marks.STACK: manifest.stack, marks.OWNER: state.owners[0]}
        self.specs = manifest.resolved_resources()  # All of them, in a revision that has been planned.
        self.refused: Mapping[str, Error] = {}
        self.unread: set[Listing] = set()
        self.market_unread: set[str] = set()  # Prices and searches that are still being read.
        self.touched: set[str] = set()  # Changed since the last checkpoint.
        self.stale: set[str] = set()  # To be asked for steps again.
        self.objects_at_load: dict[str, int] = {}
        self._peers: dict[str, AnyResource] = {}
        self.load()

    def load(self) -> None:
        """Make the resources that do not exist yet, and link them. Call it after changing `state`."""
        listed, states, peers = self.specs, self.state.resources, dict(self._peers)
        for name in [*listed, *self.state.retired, *states]:
            state = states.setdefault(name, ResourceState())
            spec = listed.get(name) or self.state.retired.get(name)
            if not (spec or state.objects):
                continue
            # Without a spec the type is inferred at every load, since a later read can correct it:
            # a block's lock alone looks like an object of another type.
            type_name = spec.type if spec else type_of(state)
            if name not in peers or peers[name].type_name != type_name:
                stored = None if name in peers else state.memory
                wanted = name in listed and not self.ended
                peers[name] = TYPES[type_name][1](name, type_name, spec, wanted=wanted)
                memory = peers[name].memory_class.model_validate(stored or {})
                needs = tuple(sorted({*state.needs, *(spec.needs() if spec else [])}))
                states[name] = state.but(memory=memory, needs=needs)
                self.objects_at_load[name] = len(state.objects)
        self._peers = dict(sorted(peers.items(), key=lambda item: item[1].rank))
        self.names = list(self._peers)
        self._needs: dict[str, list[str]] = {}
        self._dependents: dict[str, list[str]] = {name: [] for name in self.names}
        for name, each in self._peers.items():
            # What was adopted without a spec may depend on anything of a lower rank.
            lower = (other for other in self.names if peers[other].rank < each.rank)
            self._needs[name] = [n for n in (states[name].needs if each.has_spec else lower) if n in peers]
            for need in self._needs[name]:
                self._dependents[need].append(name)
        self._hourly: dict[str, float | None] = {}
        self._context: Context[AnyResource] | None = None

    @property
    def context(self) -> Context[AnyResource]:
        if self._context is None or self._context.now != self.now:
            revision, state = self.revision, self.state
            recent = (k for k, o in state.outages.items() if o.excused and self.now < o.since + pacing.GRACE)
            self._context = Context(
                stack=revision.manifest.stack,
                revision=revision.number,
                specs=self.specs,
                tags=self.tags,
                check_every=revision.manifest.check_every,
                expires=revision.expires,
                ended=self.ended,
                forgetting=revision.forgets is not None,
                started=self.started,
                now=self.now,
                reasons=self.reasons,
                limits=self.limits,
                prices=state.prices,
                matches=self.matches,
                rehearsing=self.rehearsing,
                unreadable=dict.fromkeys(self.unread, _NOT_READ_YET) | state.unreadable,
                excused=[state.unreadable[listing] for listing in recent],
                name_conflicts=state.name_conflicts,
                unowned=state.unowned,
                refused=self.refused,
                states=dict(state.resources),
                needs=self._needs,
                dependents=self._dependents,
                peers=self._peers,
            )
            if self.limits.budget is not None:
                self._context = replace(self._context, limits=replace(self.limits, committed=self.hourly()))
        return self._context

    def resource(self, name: str) -> AnyResource:
        return self._peers[name].given(self.context)

    def resources(self) -> list[AnyResource]:
        return [self.resource(name) for name in self.names]

    def hourly(self) -> float | None:
        """Return what the stack has committed to, purchases under way included."""
        for name in self._peers.keys() - self._hourly.keys():
            self._hourly[name] = self.resource(name).health().hourly
        return total(self._hourly.values())

    def store(self, name: str, **changes: Any) -> None:
        """Change one resource's state."""
        state = self.state.resources[name]
        if all(getattr(state, field) is value for field, value in changes.items()):
            return
        self.state.resources[name] = state.but(**changes)
        self.touched.add(name)
        self._hourly.pop(name, None)
        self._context = None

    def apply(self, name: str, decision: Decision[Any]) -> None:
        """Store all of a resource's decision but its steps."""
        if decision.memory is not None:
            self.store(name, memory=decision.memory)
        if decision.error:
            self.refuse(name, decision.error)
        for obj in decision.forget:
            objects = self.state.resources[obj.resource].objects
            self.store(obj.resource, objects={key: each for key, each in objects.items() if key != obj.key})
        for obj in decision.edits:
            self.store(obj.resource, objects={**self.state.resources[obj.resource].objects, obj.key: obj})
            self.wake(obj.resource)

    def refuse(self, name: str, error: Error | None) -> None:
        if error or name in self.refused:
            refused = {key: each for key, each in self.refused.items() if key != name}
            self.refused, self._context = refused | ({name: error} if error else {}), None

    def wake(self, name: str) -> None:
        """Mark every resource that is linked to this one, so that each is asked for steps again."""
        linked = [name] if self.limits.budget is None else self.names.copy()
        while linked:
            if (each := linked.pop()) not in self.stale:
                self.stale.add(each)
                linked += [*self._needs[each], *self._dependents[each]]

    def drop_released(self) -> None:
        kept = {each.name for each in self.resources() if each.wanted or not each.released()}
        self.state.retired = {name: spec for name, spec in self.state.retired.items() if name in kept}
        for name in self.state.resources.keys() - kept:
            # What was just deleted is remembered while a stale read could bring it back.
            objects = self.state.resources[name].objects.items()
            gone = {key: obj for key, obj in objects if obj.state == "gone" and obj.written}
            self.state.resources[name] = ResourceState(objects=gone)
        self.state.resources = {n: s for n, s in self.state.resources.items() if n in kept or s.objects}


def type_of(state: ResourceState) -> str:
    """Infer the resource type from its objects. The highest rank wins, and then the last name."""
    types = {KINDS[obj.kind].resource_type for obj in state.objects.values()}
    return max(sorted(types, reverse=True), key=lambda type_name: TYPES[type_name][1].rank)
