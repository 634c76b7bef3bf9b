"""Decide what needs a person's attention, why, and what happens if nobody acts."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import IntEnum

from capkeeper.core.model import Error
from capkeeper.core.stack.notices import expiry_warning
from functions.dashboard.wording import moment, per_hour, relative
from functions.summaries import ResourceSummary, StackSummary

SOON = timedelta(hours=1)
OVERDUE = timedelta(minutes=10)
"""By then the sweep has had its turn."""


class Severity(IntEnum):
    CRITICAL = 0
    WARNING = 1


@dataclass(frozen=True)
class Concern:
    severity: Severity
    title: str
    why: str
    then: str
    """What happens next."""
    code: str = ""
    """The cloud's own name for the error."""
    command: str = ""


def concerns(stack: StackSummary, now: datetime) -> list[Concern]:
    """Return the worst first. A hunt, or work that is going well, is no concern."""
    found = [*_of_stack(stack, now), *_of_resources(stack, now), *_of_money_and_time(stack, now)]
    return sorted(found, key=lambda concern: concern.severity)


def ends_soon(stack: StackSummary, now: datetime) -> bool:
    """Say whether the lease is about to end. A job's is always short, so only a late renewal counts."""
    soon = expiry_warning(stack.job_ttl) if stack.job_ttl else SOON
    return bool(stack.expires and not stack.ending and now < stack.expires <= now + soon)


def shown_state(stack: StackSummary) -> str:
    """Tell apart the things that `working` and `ready` can mean."""
    if stack.state == "working":
        states = {shown_resource_state(each) for each in stack.resources}
        return next((state for state in ("failed", "hunting") if state in states), "working")
    all_idle = any(r.idle_release for r in stack.resources) and not any(r.held for r in stack.resources)
    return "idle" if stack.state == "ready" and all_idle else stack.state


def shown_resource_state(resource: ResourceSummary) -> str:
    if resource.state == "ready" and resource.idle_release and not resource.held:
        return "idle"
    return "hunting" if resource.state == "working" and resource.hunt else resource.state


def _of_stack(stack: StackSummary, now: datetime) -> Iterator[Concern]:
    due, error = stack.as_of if stack.running else stack.next_check, stack.error
    if due and now - due > OVERDUE:
        why = f"Its {'run last reported' if stack.running else 'check was due'} at {moment(due, now)}."
        then = "Until it runs, nothing is renewed, repaired or released. Look at the host's log."
        yield Concern(Severity.CRITICAL, "Overdue", why, then)
    if error and stack.refused:
        then = "It is not tried again. Remove the cause, and apply again."
        yield Concern(Severity.CRITICAL, "Apply refused", error.message, then, error.code)
    elif error and all(error != each.error for each in stack.resources) and not _passing(stack.state, error):
        title = f"{'Forgetting' if stack.forgetting else 'Release'} is blocked" if stack.ending else "Failed"
        yield Concern(Severity.CRITICAL, title, error.message, _next_try(stack, None, now), error.code)


def _of_resources(stack: StackSummary, now: datetime) -> Iterator[Concern]:
    for each in stack.resources:
        if (trouble := _trouble(stack, each)) and not (each.error and _told_elsewhere(stack, each.error)):
            why, code = (each.error.message, each.error.code) if each.error else (_lack(each), "")
            yield Concern(*trouble, why, _next_try(stack, each, now), code)


def _told_elsewhere(stack: StackSummary, error: Error) -> bool:
    """Say whether it is why the apply was refused, or only repeats the error of a resource that is needed."""
    if stack.refused and stack.error and stack.error.message.endswith(error.message):
        return True
    others = (each.error for each in stack.resources if each.error and each.error != error)
    return any(error.message.endswith(other.message) for other in others)


def _trouble(stack: StackSummary, resource: ResourceSummary) -> tuple[Severity, str] | None:
    name, error = resource.name, resource.error
    if resource.in_doubt:
        return Severity.CRITICAL, f"{name} has {resource.in_doubt} in doubt"
    stuck = resource.state == "failed" or (error and not _passing(resource.state, error))
    if stuck and stack.ending and resource.state != "committed":
        return Severity.CRITICAL, f"{'Forgetting' if stack.forgetting else 'Release of'} {name} is blocked"
    if resource.state == "failed":
        return Severity.CRITICAL, f"{name} failed"
    if resource.state == "short":
        return Severity.WARNING, f"{name} is short"
    # A hunt expects to be refused, but not to be denied.
    if resource.state == "working" and stuck and error and (error.kind == "denied" or not resource.hunt):
        return Severity.WARNING, f"{name} is held up"
    return None


def _passing(state: str, error: Error) -> bool:
    """Say whether it is a fault that is still being waited out. One that lasts turns into a failure."""
    return state == "working" and error.retryable


def _lack(resource: ResourceSummary) -> str:
    if resource.in_doubt:
        return "A purchase got no answer, so it may be billed."
    return f"It holds {resource.held} of {resource.wanted}."


def _next_try(stack: StackSummary, resource: ResourceSummary | None, now: datetime) -> str:
    if resource and resource.gave_up:
        step = resource.next_step
        until = f" before its next step, at {moment(step.at, now)}" if step else ""
        return f"It is not tried again{until}. Remove the cause, and apply again."
    holding = ""
    if resource and resource.holds_units and resource.held:
        share = "" if stack.ending else f" of {resource.wanted}"
        holding = f"It holds {resource.held}{share}, at a cost of {per_hour(resource.hourly)}. "
    due = (resource and resource.next_try) or stack.next_check
    if due and due > now:
        return f"{holding}Next try at {moment(due, now)}."
    return holding + ("It is being tried now." if due or stack.running else "It is not tried again.")


def _of_money_and_time(stack: StackSummary, now: datetime) -> Iterator[Concern]:
    if stack.over_budget:
        why = f"What it holds costs {per_hour(stack.hourly)}."
        yield Concern(
            Severity.WARNING, "Over budget", why, "Nothing is released, and nothing more is bought."
        )
    if stack.expires and ends_soon(stack, now):
        title = f"Lease ends {relative(stack.expires, now)}"
        late = "Its job has not renewed it in time. " if stack.job_ttl else ""
        why = f"{late}It expires at {moment(stack.expires, now)}."
        renew = f"capkeeper renew {stack.name} --ttl 8h"
        yield Concern(Severity.WARNING, title, why, "Everything is then released. To keep it:", command=renew)
    for each in stack.resources:
        if (block := each.block) and each.use.units and now < block.ends <= now + SOON:
            title = f"The block of {each.name} ends {relative(block.ends, now)}"
            why = f"{each.use.units} of its {each.held} are in use."
            yield Concern(Severity.WARNING, title, why, "The cloud takes the machines back.")
