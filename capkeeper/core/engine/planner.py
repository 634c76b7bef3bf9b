"""Decide which steps can start now, given every outcome so far.

A run, a plan and a status all go through the planner, so they cannot disagree.
"""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from capkeeper.core.engine import forgetting, retries
from capkeeper.core.engine.workspace import Workspace
from capkeeper.core.model import Cloud, Error, Step, marks, pacing
from capkeeper.core.resources import AnyResource, Decision, Idle, Phase, Started, StepEnded

SOON = timedelta(seconds=10)
STEPS_PER_OBJECT = 20
"""Twice the steps of the longest normal sequence: halving a request for 1,000 machines, or changing a VM."""


class Planner(Workspace):
    """Asks the resources in the order of their dependencies, and turns their decisions into open steps."""

    def __init__(self, *arguments: Any, run: str = "") -> None:
        super().__init__(*arguments)
        self.run, self._tokens = run, 0
        self.carried = {step.token for step in self.context.open_steps()}  # Opened by earlier runs.
        self._unresumed, self._failures_reset = set(self.carried), set[str]()
        self._started: set[str] = set()

    def begin(self) -> list[Step]:
        """Start each resource whose objects have been read, and return its open steps that are due."""
        self.state.tag_keys = sorted({*self.state.tag_keys, *self.revision.manifest.tags})
        due = []
        for name in self.names:
            if name not in self._failures_reset:
                self._failures_reset.add(name)
                self._reset_failures(self.resource(name))
            for step in self.state.resources[name].open:
                if step.token in self._unresumed and step.obj.listing not in self.unread:
                    self._unresumed.remove(step.token)
                    due += self._resume(step)
        for name in self.names:
            if name not in self._started and not self._awaits_reading(self.resource(name)):
                self._started.add(name)
                self.apply(name, self.resource(name).update(Started()))
        self.stale, self.touched = set(self.names), set(self.names)
        return due

    def _reset_failures(self, resource: AnyResource) -> None:
        """Forget a resource's failures when a request comes, or when it is time to try again."""
        state = resource.state
        if self.asked or (not state.moving and state.retry_at and state.retry_at <= self.now):
            self.store(resource.name, failures={}, strikes={}, retry_at=None)
        if self.asked or (state.halted and not resource.wanted):
            self.store(resource.name, steps_made=0, halted=None)

    def _awaits_reading(self, resource: AnyResource) -> bool:
        objects = [*resource.objects(), *resource.named()] if self.unread else []
        priced = bool(self.market_unread) and resource.independent_objects
        return priced or any(obj.listing in self.unread for obj in objects)

    def _resume(self, step: Step) -> list[Step]:
        """Settle an earlier run's step from the reading, or return it if it is to be sent now."""
        resource, read = self.resource(step.resource), step.obj.listing not in self.state.unreadable
        step = retries.called_off(step, resource, asked=self.asked)
        progress = step.progress
        self._replace(step, [step])
        taken_over = step.obj.key in self.state.name_conflicts
        if taken_over or (progress.called_off and not retries.doubt_matters(step, resource)):
            self._replace(step, [])
        elif read and progress.settles and progress.outcome and retries.took_effect(step, resource):
            self._end(step, None)
        elif read and progress.settled_by(self.state.read_at):
            self._end(step, progress.error)
        elif not (progress.in_doubt or self.context.on_hold(step)):
            return [step] if (progress.due or self.now) <= self.now + SOON else []
        return []

    def next_steps(self) -> list[Step]:
        """Return the steps that can start. A dependency is created first and released last."""
        names, self.stale = [name for name in self.names if name in self.stale], set()
        steps: list[Step] = []
        if self.revision.forgets:
            resting = (self.resource(name) for name in names if not self._waiting(name))
            return [step for each in resting for step in self._admit(each.name, forgetting.steps(each))]
        for name in names:
            self.refuse(name, None)
            free = self.resource(name).wanted and not self._waiting(name) and not self.state.conflict
            if free and self.resource(name).unusable_need() is None:
                steps += self._ask(name, "acquire") or self._admit(name, self.resource(name).retags())
            if not self.ended:
                steps += self._ask(name, "renew")
        for name in reversed(names):
            resource = self.resource(name)
            if not self._waiting(name) or (resource.independent_objects and not resource.wanted):
                busy = self._clouds_in_use(resource)
                if not busy or {obj.cloud for obj in resource.objects()} - busy:
                    steps += self._ask(name, "release", but_not_in=busy)
            if not self.state.resources[name].open and name in self._started:
                steps += self._ask(name, "restore")
        return steps

    def _waiting(self, name: str) -> bool:
        """Tell whether a resource, or one that it needs, is yet to be read or has a step under way."""
        resource = self.resource(name)
        busy = resource.state.moving if resource.independent_objects else resource.state.open
        needs = resource.spec.needs() if resource.wanted else []
        return bool(busy) or name not in self._started or any(map(self._waiting, needs))

    def _clouds_in_use(self, resource: AnyResource) -> set[Cloud]:
        """Return the clouds in which a resource's releases must wait for its dependents."""
        busy: set[Cloud] = set()
        for each in resource.dependents():
            # A billed release need not wait for a stuck dependent, unless that still needs the capacity.
            may_pass = resource.independent_objects and (resource.wanted or not each.wanted)
            stuck = may_pass and each.state.open and not each.state.moving
            if not stuck and (each.state.open or (self._waiting(each.name) and each.health().remains)):
                busy |= {obj.cloud for obj in [*each.objects(), *(step.obj for step in each.state.open)]}
        return busy

    def _ask(self, name: str, phase: Phase, but_not_in: Collection[Cloud] = ()) -> list[Step]:
        if self._unreadable(resource := self.resource(name)):
            return []
        self.apply(name, decision := resource.decision(phase))
        steps = (step for step in decision.steps if step.obj.cloud not in but_not_in)
        # A halted resource still gets some steps to move an expiry or to restart a VM.
        return self._admit(name, steps, rescue=phase in ("renew", "restore")) if decision.steps else []

    def _unreadable(self, resource: AnyResource) -> bool:
        """Tell whether a failed read of one of its objects holds up the whole resource."""
        whole = resource.ctx.unreadable and not resource.independent_objects
        return bool(whole and resource.ctx.read_error(resource.named()))

    def _admit(self, name: str, steps: Iterable[Step], *, rescue: bool = False) -> list[Step]:
        """Record and return those of a resource's steps that nothing blocks."""
        resource, admitted = self.resource(name), []
        objects = self.objects_at_load[name] + 2 * (resource.spec.most_objects() if resource.has_spec else 0)
        most = STEPS_PER_OBJECT * (objects + 2) * (1 + rescue)
        for step in [] if self._unreadable(resource) else steps:
            state = self.state.resources[name]
            others = (self.state.resources[each].open for each in {name, step.obj.resource or name})
            taken = any(retries.blocks(other, step) for each in others for other in each)
            if taken or step.key in state.failures or resource.ctx.read_error([step.obj]):
                continue
            if error := self.state.name_conflicts.get(step.obj.key) or self.limits.refusal(step.machines):
                self.refuse(name, error)
            elif (state.halted and not rescue) or state.steps_made >= most:
                self.store(name, halted=state.halted or retries.too_many_steps(state, step))
                break
            else:
                admitted.append(self._open(name, step))
        return admitted

    def _open(self, name: str, step: Step) -> Step:
        """Give a step its token and marks, and record it, so that it is stored before it is sent."""
        state, obj = self.state.resources[name], step.obj
        self._tokens += 1
        tags = self.tags | {marks.RESOURCE: obj.resource or name}
        if not obj.resource:
            obj = obj.but(resource=name, owner=tags[marks.OWNER], tags=None if obj.tags is None else tags)
        step = step.but(
            token=str(uuid5(NAMESPACE_OID, f"{self.run} {self._tokens} {step.key} {obj.held}")),
            resource=name,
            obj=obj,
            tags=tags,
            account=self.state.own_account(obj.scope),
            progress=retries.first_progress(state, step, self.now),
        )
        if obj.listing not in self.state.listings:
            self.state.listings = [*self.state.listings, obj.listing]
        self.limits = self.limits.after(step.machines)
        self.store(name, open=(*state.open, step), steps_made=state.steps_made + 1)
        return step

    def withdraw(self, steps: list[Step]) -> None:
        """Forget steps that were opened but never sent."""
        for step in steps:
            self._replace(step, [])

    def learn(self, step: Step) -> None:
        """Record a step's new progress. One that is not finished, or is in doubt, stays open."""
        progress, name = step.progress, step.resource
        if obj := retries.left_by(step, self.resource(step.obj.resource).find(step.obj)):
            self.apply(name, Decision(edits=[obj.written_over(step.before, self.now)]))
        if not progress.finished:
            self._replace(step, [step])
        elif retries.doubt_matters(step, self.resource(name)):
            self._replace(step, [step.but(progress=progress.but(due=progress.settles))])
        elif progress.error is None:
            self.limits = self.limits.after([step.obj.machines(-step.added)] if step.added < 0 else [], -1)
            for other in self.state.resources[name].open if step.action == "delete" else []:
                if other.progress.in_doubt and other.obj.key == step.obj.key and other.token != step.token:
                    self._replace(other, [])  # It no longer matters.
            self._end(step, None)
        else:
            self.limits, state = self.limits.after(step.machines, -1), self.state.resources[name]
            if progress.error.retryable and not (step.once or pacing.overdue(step, self.now)):
                strikes = state.strikes.get(step.key, 0) + 1
                self.store(name, strikes={**state.strikes, step.key: strikes})
                if strikes < retries.TRIES:
                    self.store(name, retry_at=state.retry_at or self.now + self.revision.manifest.check_every)
                    self._replace(step, [])
                    return
            self._end(step, progress.error)

    def _end(self, step: Step, error: Error | None) -> None:
        """Close a step and tell its resource. After a failure, decide when it may be made again."""
        self._replace(step, [])
        if error and step.progress.called_off and not step.once:
            return
        resource = self.resource(step.resource)
        decision, state = resource.update(StepEnded(step, error, step.token in self.carried)), resource.state
        self.apply(resource.name, decision)
        own = {step.key: step.failure(error)} if error else {}
        failures = {**state.failures, **(own if decision.failures is None else decision.failures)}
        if error and failures:
            since = state.failing_since or step.progress.since or self.now
            retry = retries.after_failure(step, error, resource, since)
            self.store(resource.name, failures=failures, failing_since=since, retry_at=retry)

    def _replace(self, step: Step, by: list[Step]) -> None:
        steps = self.state.resources[step.resource].open
        index = [each.token for each in steps].index(step.token)
        self.store(step.resource, open=(*steps[:index], *by, *steps[index + 1 :]))
        self.wake(step.resource)

    def conclude(self) -> list[Step]:
        """Tell the resources that nothing is in flight. That can lead to more steps, such as a rollback."""
        for name in (name for name in self.names if not self._waiting(name)):
            self.apply(name, self.resource(name).update(Idle()))
            resource = self.resource(name)
            if resource.wanted and not resource.health().error and name not in self.refused:
                self.store(name, needs=tuple(resource.spec.needs()))
        self.stale = set(self.names)
        return self.next_steps()

    def finish(self) -> datetime | None:
        """Drop what has been released from the state, and return when the next run is needed."""
        if self.revision.forgets and forgetting.finish(self):
            return None
        steps = (step for step in self.context.open_steps() if not self.context.on_hold(step))
        times = [step.progress.due or self.now for step in steps]
        for resource in self.resources():
            state = resource.state
            busy = state.moving if resource.independent_objects else state.open
            times += filter(None, [resource.health().due, None if busy else state.retry_at])
            failing = state.failures or state.open or self.unread or self.state.unreadable or None
            steps_made = state.steps_made if self._waiting(resource.name) else 0
            self.store(resource.name, steps_made=steps_made, failing_since=failing and state.failing_since)
        times += retries.next_reads(self.resources(), self.state, self.now)
        self.drop_released()
        if not self.ended or self.state.resources or self.state.unreadable:
            times.append(self.now + self.revision.manifest.check_every)
        expiry = None if self.ended else self.revision.expires
        return min(filter(None, [*times, expiry]), default=None)
