"""Decide when to poll, when to retry, when to give up, and how many calls to make at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from capkeeper.core.model.errors import TIMEOUT, Error
from capkeeper.core.model.kinds import KINDS, READ_LAG
from capkeeper.core.model.marks import digest
from capkeeper.core.model.steps import Outcome, Progress, Step
from capkeeper.core.spec.fields import format_duration

LONGEST_WAIT = timedelta(minutes=2)
LONGEST_RETRY_AFTER = timedelta(minutes=10)
SHORTEST_WAIT = timedelta(seconds=1)
SHORTEST_POLL = timedelta(seconds=0.25)
WAITS_AFTER_REFUSAL = timedelta(seconds=10), timedelta(minutes=5)
GRACE = timedelta(minutes=1)
"""For how long a fault that is being retried shows as `working`, and not yet as a failure."""
THROTTLES_WITHOUT_GAP = 2
"""More than these show that many lanes share the cloud's limit, so that each must leave room for others."""
GAP_DOUBLINGS, GAP_SHRINKS_TO = 4, 0.75
PROMPT = timedelta(seconds=10)
"""An activity that took longer may have run twice, with only its second answer recorded."""


def backoff(setbacks: int, seed: str, retry_after: float | None = None) -> timedelta:
    """Return a wait of about a second, which doubles with each setback."""
    steady = min(timedelta(seconds=2 ** min(setbacks - 1, 10)), LONGEST_WAIT)
    return max(steady * (1 - jitter(seed, setbacks) / 4), _honoured(retry_after))


def _after_throttle(throttles: int, seed: str, retry_after: float | None) -> timedelta:
    """Back off one round later, since the first retry only finds out how fast the cloud's limit refills."""
    return backoff(max(throttles - 1, 1), f"{seed} {throttles}", retry_after)


def jitter(*seed: object) -> float:
    """Return a number from 0 to 1 that depends only on `seed`, since an orchestrator is replayed."""
    return int(digest(*seed, length=4), 16) / 0xFFFF


def _honoured(retry_after: float | None) -> timedelta:
    return min(timedelta(seconds=retry_after or 0), LONGEST_RETRY_AFTER)


def retry_time(error: Error, since: datetime, now: datetime, retry_after: float | None = None) -> datetime:
    """Return when a later run should try again. It waits for as long as the fault has lasted."""
    shortest, longest = (SHORTEST_WAIT, LONGEST_WAIT) if error.retryable else WAITS_AFTER_REFUSAL
    return now + max(min(max(now - since, shortest), longest), _honoured(retry_after))


def in_time(retry: datetime, now: datetime, deadline: datetime | None) -> datetime:
    """Bring a retry forward, so that it uses at most half of the time that is left before the deadline."""
    if deadline is None or deadline <= now:
        return retry
    return min(retry, now + max((deadline - now) / 2, SHORTEST_WAIT))


def progress_after(step: Step, outcome: Outcome, asked: datetime, now: datetime) -> Progress:
    """Return how a step stands after a call that was made at `asked` and answered at `now`."""
    kind, before = KINDS[step.obj.kind], step.progress
    since, settles = before.since or now, _settles(step, outcome, asked, now)
    if before.since and before.due and now - before.due > LONGEST_WAIT:
        since += now - before.due  # Time for which the host was down is not held against the cloud.
    if outcome.state in ("done", "failed"):
        return Progress(outcome=outcome, since=since, settles=settles)
    if now - since >= kind.deadline:
        error = outcome.error or Error(kind="transient", code=TIMEOUT, message="it is still under way")
        error = error.about(f"gave up after {format_duration(kind.deadline)}")
        settles = now if outcome.state == "pending" else settles
        failure = Outcome(state="failed", obj=outcome.obj, error=error)
        return Progress(outcome=failure, since=since, settles=settles)
    setbacks = before.setbacks + (outcome.error is not None)
    accepted = (before.accepted or now) if outcome.state == "pending" else None
    if outcome.error and outcome.error.kind == "throttled":
        wait = _after_throttle(setbacks, step.token, outcome.retry_after)
    elif outcome.error or accepted is None:
        wait = backoff(setbacks, step.token, outcome.retry_after)
    else:
        # The delay that polling adds stays a fixed share of the operation's own time, whatever that is.
        pace = min(max((now - accepted) / 5, timedelta(seconds=kind.first_poll)), LONGEST_WAIT)
        wait = max(pace, _honoured(outcome.retry_after))
    due = in_time(now + wait, now, step.deadline)
    return Progress(
        outcome=outcome, since=since, accepted=accepted, due=due, setbacks=setbacks, settles=settles
    )


def like_those_done(before: list[Step], polled: list[Step], now: datetime) -> list[Step]:
    """Bring an operation's next poll forward, to when it is as old as the youngest that has just finished."""
    done = (was for was, step in zip(before, polled, strict=False) if step.progress.state == "done")
    youngest = max((step.progress.accepted for step in done if step.progress.accepted), default=None)

    def sooner(progress: Progress) -> Progress:
        asked_to_wait = progress.error or (progress.outcome and progress.outcome.retry_after)
        if asked_to_wait or not (youngest and progress.accepted and progress.due):
            return progress
        return progress.but(due=min(progress.due, now + max(progress.accepted - youngest, SHORTEST_POLL)))

    return [step.but(progress=sooner(step.progress)) for step in polled] if youngest else polled


def lag_is_over(before: list[Step], asked: list[Step], now: datetime) -> list[Step]:
    """Return the deletes that wait out a lag, due at once, if one that waited beside them has got through.

    Other actions are left alone, since some give up after a number of tries.
    """
    retried = (step for step in before if step.action == "delete" and step.progress.state == "retry")
    waiting = {step.token: step for step in retried if _met(step, "lag")}
    if not any(step.token in waiting and step.progress.error is None for step in asked):
        return []
    others = waiting.keys() - {step.token for step in asked}
    return [
        step.but(progress=step.progress.but(due=now))
        for token, step in waiting.items()
        if token in others and not (step.progress.outcome and step.progress.outcome.retry_after)
    ]


def _met(step: Step, kind: str) -> bool:
    return step.progress.error is not None and step.progress.error.kind == kind


def overdue(step: Step, now: datetime) -> bool:
    """Tell whether the step has been tried for as long as its kind allows."""
    return now - (step.progress.since or now) >= KINDS[step.obj.kind].deadline


def _settles(step: Step, outcome: Outcome, asked: datetime, now: datetime) -> datetime | None:
    """Return from when a read can settle the step, or None if its outcome is not in doubt."""
    if outcome.error is None or "pending" in (outcome.state, step.progress.state):
        return None  # The cloud has accepted it, so polling will show the outcome.
    if outcome.state == "failed" and outcome.obj:
        return None  # The adapter has read the object itself.
    if step.once:
        return now + READ_LAG
    after_lag = now + KINDS[step.obj.kind].lag
    if outcome.state == "retry" and outcome.error.kind == "transient":
        return after_lag
    if outcome.error.fault and (step.added > 0 or step.disruption):
        # Nothing tells whether a crash made the platform run the activity twice.
        if now - asked > PROMPT:
            return after_lag
        if outcome.state == "failed":
            return step.progress.settles or now
    return step.progress.settles  # The refusal of a repeat says nothing about the first call.


@dataclass
class Window:
    """Limits how many calls go out together. After a throttle, it allows only as many as got through.

    After repeated throttles it also leaves a gap between rounds, which shrinks with each that passes.
    """

    size: int
    seed: str
    opens: datetime | None = None
    throttles: int = 0
    gap: timedelta = timedelta(0)

    @classmethod
    def for_steps(cls, steps: list[Step], size: int, seed: str) -> Self:
        """Return a lane's window. The throttles that its steps have met in earlier lanes count."""
        throttled = any(_met(step, "throttled") for step in steps)
        return cls(size, seed, throttles=THROTTLES_WITHOUT_GAP if throttled else 0)

    def learn(self, answers: Iterable[tuple[Error | None, float | None]], now: datetime) -> None:
        """Take in a round's errors, each with its Retry-After."""
        kinds, retry_after = [], 0.0
        for error, seconds in answers:
            kinds.append(error and error.kind)
            retry_after = max(retry_after, seconds or 0) if error else retry_after
        if "throttled" in kinds:
            self.throttles += 1
            self.size = max(len(kinds) - kinds.count("throttled"), 1)
            self.opens = now + _after_throttle(self.throttles, self.seed, retry_after)
            if self.throttles > THROTTLES_WITHOUT_GAP:
                self.gap = backoff(min(self.throttles, GAP_DOUBLINGS), self.seed)
        elif kinds and set(kinds) <= {"lag", "transient"}:
            self.size, self.opens = 1, now + backoff(1, self.seed, retry_after)
        elif self.gap > SHORTEST_WAIT:
            self.gap *= GAP_SHRINKS_TO
            self.opens = now + self.gap
        elif len(kinds) >= self.size:
            self.size = self.size + 1 if self.throttles else self.size * 4
