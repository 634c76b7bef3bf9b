"""Start, wait, back off and give up: once, for every step of every kind.

A lane carries steps of one kind in one place, and lives for about a minute. What is unfinished then
goes back to the stack's record, and a later run takes it up. So histories stay short, and a destroy
never queues behind a cluster that takes an hour.
"""

from datetime import datetime, timedelta

from capkeeper.core.model import Json, Outcome, Payload, Progress, Step
from capkeeper.core.model.lanes import Load, should_split
from capkeeper.core.model.pacing import Window, in_time, lag_is_over, like_those_done, progress_after
from capkeeper.core.model.steps import Outcomes, Steps
from orchestrators.runtime import Context, Flow, gather, interruption, now, sleep_until
from orchestrators.versions import end, replaceable

LIFE = timedelta(seconds=65)
LONGEST_BACKOFF = timedelta(seconds=10)
"""A lane whose steps are all in trouble ends rather than wait longer, so that the run can go on."""


class Report(Payload):
    progress: dict[str, Progress]
    """By token."""
    split: bool = False
    """Whether it has ended early, and its unfinished steps are to go on in a lane for each zone."""


@replaceable(end)
def lane(context: Context, payload: Json) -> Flow[Json]:
    load, began = Load.unpack(payload), now(context)
    window = Window.for_steps(load.steps, load.window, context.instance_id)
    steps, answered, split = {step.token: step for step in load.steps}, began, False
    finished: datetime | None = None

    def due(step: Step) -> datetime:
        held_back = None if step.progress.state == "pending" else window.opens
        return max(step.progress.due or began, in_time(held_back or began, answered, step.deadline))

    while queue := [step for step in steps.values() if not step.progress.finished]:
        soonest = min(map(due, queue))
        troubled = all(step.progress.error or not step.progress.outcome for step in queue)
        if max(soonest, now(context)) > began + LIFE or (
            troubled and soonest > now(context) + LONGEST_BACKOFF
        ):
            break
        if split := should_split(load, queue, finished, soonest):
            break
        time = yield from sleep_until(context, soonest)
        pending = [step for step in queue if step.progress.state == "pending"]
        if unsent := [step for step in queue if step.progress.state != "pending" and due(step) <= time]:
            asked = yield from _start(context, unsent[: window.size], window)
            others = lag_is_over(queue, asked, now(context))
        else:
            asked, others = yield from _check(context, pending)
        steps |= {step.token: step for step in others}
        answered = now(context)
        finished = answered if any(step.progress.finished for step in asked) else finished
        # Those just asked go to the back, so that one that is stuck cannot starve the others.
        for step in asked:
            del steps[step.token]
            steps[step.token] = step
    steps |= {step.token: _due_at(step, due(step)) for step in queue}
    return Report(progress={token: step.progress for token, step in steps.items()}, split=split).pack()


def _start(context: Context, steps: list[Step], window: Window) -> Flow[list[Step]]:
    asked = now(context)
    results = yield from gather([context.call_activity("start", input=step.pack()) for step in steps])
    lost = Outcome(state="retry", error=interruption())
    outcomes = [lost if result is None else Outcome.unpack(result) for result in results]
    window.learn(((each.error, each.retry_after) for each in outcomes), now(context))
    return _answered(steps, outcomes, asked, now(context))


def _check(context: Context, steps: list[Step]) -> Flow[tuple[list[Step], list[Step]]]:
    """Return the steps that were polled, and the others. The activity stops at the first that still runs."""
    [result] = yield from gather([context.call_activity("check", input=Steps(steps=steps).pack())])
    lost = Outcome(state="pending", handle=steps[0].handle, error=interruption())
    outcomes = [lost] if result is None else Outcomes.unpack(result).outcomes
    polled = _answered(steps[: len(outcomes)], outcomes, now(context), now(context))
    polled = like_those_done(steps, polled, now(context))
    steps = [*polled, *steps[len(polled) :]]
    if dues := [
        step.progress.due for step in polled if step.progress.state == "pending" and step.progress.due
    ]:
        # One timer serves them all.
        due = max(dues) if len(polled) < len(steps) else min(dues)
        steps = [_due_at(step, due) if step.progress.state == "pending" else step for step in steps]
    return steps[: len(polled)], steps[len(polled) :]


def _answered(steps: list[Step], outcomes: list[Outcome], asked: datetime, now: datetime) -> list[Step]:
    pairs = zip(steps, outcomes, strict=True)
    return [step.but(progress=progress_after(step, outcome, asked, now)) for step, outcome in pairs]


def _due_at(step: Step, due: datetime) -> Step:
    return step.but(progress=step.progress.but(due=due))
