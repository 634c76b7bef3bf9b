"""Describe a record in the status document. Every state is derived, so none can go stale."""

from capkeeper.core.engine import forgetting
from capkeeper.core.engine.workspace import Workspace
from capkeeper.core.model import Error, ResourceStatus, StackStatus
from capkeeper.core.model.api import Cost, State
from capkeeper.core.resources import AnyResource
from capkeeper.core.resources.limits import total
from capkeeper.core.state.record import Record, Refusal

_WORST_FIRST: tuple[State, ...] = ("working", "failed", "short")


def describe(record: Record) -> StackStatus:
    # A check that has found nothing to do is not worth showing.
    asked = record.proposal or set(record.queued) - {"due", "event"}
    busy = bool(asked or record.crashes == 1 or (record.run and not record.run.routine))
    resources: dict[str, ResourceStatus] = {}
    error, retrying, warnings, ended, budget = None, False, list(record.state.warnings), False, None
    if revision := record.current or record.proposal:
        work = Workspace(revision, record.state, record.now)
        ended, budget = work.ended, None if work.ended else revision.budget
        for name in dict.fromkeys([*revision.manifest.resources, *work.names]):
            if name not in work.names:  # Its need has not become sources yet.
                unplanned: State = "working" if busy or not ended else "released"
                resources[name] = ResourceStatus(type=revision.manifest.resources[name].type, state=unplanned)
            elif name in revision.manifest.resources or not work.resource(name).released():
                resources[name] = _resource_status(work, work.resource(name), busy)
                warnings += [f"{name}: {warning}" for warning in resources[name].warnings]
        # A stack is not released while a scope that may hold something of it cannot be read.
        unreadable = record.state.unreadable
        unread = (e for key, e in unreadable.items() if revision.destroyed or key in record.state.listings)
        conflict = None if revision.forgets else record.state.conflict
        error = conflict or (next(unread, None) if ended else None)
        retrying = error in work.context.excused
        warnings += [each.message for each in unreadable.values() if each != error]
        warnings += [] if ended else revision.manifest.warnings()
    if record.refusal:
        error = _show_refusal(record.refusal, resources)
    elif record.crashes > 1:
        error = record.runs[-1].error

    overall = "working" if busy or retrying else "failed" if error else ""
    states = {overall, *(each.state for each in resources.values())}
    state = next((state for state in _WORST_FIRST if state in states), "released" if ended else "ready")
    state = "committed" if state == "released" and "committed" in states else state
    if state == "released" and revision and revision.forgets:
        state = "forgotten" if record.forgotten else "working"
    if (record.refusal or record.crashes > 1) and not busy:
        # Whoever sent a refused revision must not wait for the hunt of the one before. And after
        # repeated crashes, nobody is working on what is open.
        state = "failed"
    costs = [each.cost for each in resources.values() if each.cost]
    hourly = total(cost.hourly for cost in costs)
    if over_budget := budget is not None and hourly is not None and hourly > budget:
        warnings.append(
            f"What is held costs ${hourly:.2f} an hour, over the limit of ${budget:g}. Nothing is released "
            "for that, and nothing more is bought."
        )
    # A resource that has failed for good must not be hidden by one that is still working.
    troubled = (each for shown in ("failed", state) for each in resources.values() if each.state == shown)
    latest = record.proposal or record.current
    return StackStatus(
        stack=record.stack,
        state=state,
        revision=record.revision,
        expires=latest.expires if latest and not latest.destroyed else None,
        resources=resources,
        error=error or next((each.error for each in troubled if each.error), None),
        cost=Cost(hourly=hourly, idle_hourly=total(cost.idle_hourly for cost in costs)),
        over_budget=over_budget,
        protected=bool(record.protected),
        warnings=warnings,
        left=record.state.left,
        as_of=record.now,
        run=str(record.run.id) if record.run else None,
        next_check=record.due,
    )


def _resource_status(work: Workspace, resource: AnyResource, busy: bool) -> ResourceStatus:
    state, error = _state(work, resource, busy)
    doing, held = [step.summary for step in resource.state.open], resource.health().remains
    base = ResourceStatus(type=resource.type_name, state=state, error=error, doing=doing)
    base.wanted, base.held = int(resource.wanted), int(held)
    base.gave_up = state == "failed" and resource.wanted and _gave_up(work, resource, busy)
    status = resource.status(base)
    status.outputs = status.outputs if held else {}
    status.state = "working" if status.state == "short" and busy else status.state
    return status


def _gave_up(work: Workspace, resource: AnyResource, busy: bool) -> bool:
    """Say whether a failed resource is halted, or waits for one that has given up."""
    need = resource.unusable_need()
    return bool(resource.state.halted or (need and _resource_status(work, need, busy).gave_up))


def _state(work: Workspace, resource: AnyResource, busy: bool) -> tuple[State, Error | None]:
    ctx = resource.ctx
    if resource.state.halted:
        return "failed", resource.state.halted
    if resource.state.open:
        return _state_of_steps(resource)
    if ctx.forgetting and forgetting.is_done(resource):
        return "working" if busy and work.state.observed is None else "forgotten", None
    if not resource.wanted and resource.released():
        # An empty record does not prove a release until the clouds have been read.
        named = resource.named() if work.revision.destroyed else []
        if error := work.state.conflict or ctx.read_error(named):
            return "working" if busy or error in ctx.excused else "failed", error
        return "working" if busy and work.state.observed is None else "released", None
    if error := resource.health().error:
        return "working" if error in ctx.excused else "failed", error
    if not resource.wanted:
        return "working", None
    if need := resource.unusable_need():
        needed = _resource_status(work, need, busy)
        cause = needed.error.about(f"Needs '{need.name}'") if needed.error else None
        return "working" if needed.state == "working" else "failed", cause
    decision = resource.decision("acquire")
    blocked = None if resource.independent_objects else ctx.obstacle([step.obj for step in decision.steps])
    if error := decision.error or work.state.conflict or blocked:
        return "failed", error
    return "short" if decision.steps else "ready", None


def _state_of_steps(resource: AnyResource) -> tuple[State, Error | None]:
    """Show open steps as work, unless each waits for a read that keeps failing."""
    ctx, steps = resource.ctx, resource.state.open
    errors = [ctx.on_hold(step) for step in steps]
    if errors[0] and all(error and error not in ctx.excused for error in errors):
        return "failed", errors[0].about(f"The attempt to {steps[0].summary} is in doubt")
    return "working", next((step.progress.error for step in steps if step.progress.error), None)


def _show_refusal(refusal: Refusal, resources: dict[str, ResourceStatus]) -> Error:
    name, first = next(iter(refusal.errors.items()))
    cause = first.about(name) if name else first
    overall = cause.about(f"Revision {refusal.revision.number} was refused, and nothing was changed")
    for name, spec in refusal.revision.manifest.resources.items():
        if name not in resources:
            wanted = getattr(spec, "count", 1)
            resources[name] = ResourceStatus(type=spec.type, state="failed", error=overall, wanted=wanted)
            resources[name].gave_up = True
    for name in refusal.errors.keys() & resources.keys():
        resources[name].state, resources[name].error = "failed", refusal.errors[name]
        resources[name].gave_up = True
    return overall
