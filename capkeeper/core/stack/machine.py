"""Decide what a stack does with each message: start one run at a time, and set one wake-up for the next.

The entity only stores the record and carries out the `Effects`.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Annotated, Self

from pydantic import Field

from capkeeper.core.engine.status import describe
from capkeeper.core.model import KINDS, Error, Payload, StackStatus, Step, digest
from capkeeper.core.model.scopes import StoredListing
from capkeeper.core.resources.context import ResourceState
from capkeeper.core.stack import notices
from capkeeper.core.stack.notices import Notice
from capkeeper.core.stack.requests import Rejected, Rejection, Reply, Request, other_author, take
from capkeeper.core.state.record import Reason, Record, Refusal, Revision, Run, StackState

RUNS_KEPT = 20
REQUEST_IDS_KEPT = 1000
NONCES_KEPT = 200
CLOCK_SKEW = timedelta(minutes=1)
PAUSE_AFTER_CRASH = timedelta(seconds=5)
PAUSE_AFTER_REPEATED_CRASH = timedelta(minutes=15)
_PRE_EMPTING = {"destroy", "forget", "cancel", "renew"}
_TOPICS = {"apply": "goal", "destroy": "goal", "forget": "goal", "renew": "lease"}
"""A request is dropped if one that was sent later, on the same topic, has been taken."""


class Assignment(Payload):
    """A run's input."""

    stack: str
    run: int = 0
    reasons: list[Reason]
    current: Annotated[Revision | None, Field(alias="goal")]
    proposal: Revision | None
    state: Annotated[StackState, Field(alias="ledger")]

    @classmethod
    def of(cls, record: Record, reasons: list[Reason], proposal: Revision | None) -> Self:
        stack, run, current, state = record.stack, record.last_run, record.current, record.state
        return cls(stack=stack, run=run, reasons=reasons, current=current, proposal=proposal, state=state)


class Checkpoint(Payload):
    """What a run makes durable before it writes, and when it ends."""

    run: str
    now: datetime
    number: int = 0
    """Counts up within a run, since the task hub may deliver checkpoints late, twice or out of order."""
    state: Annotated[StackState | None, Field(alias="ledger")] = None
    """The whole state, or else only `resources` and `listings` have changed."""
    resources: Annotated[dict[str, ResourceState], Field(alias="entries")] = {}
    listings: list[StoredListing] = []
    accepted: Revision | None = None
    writes: int = 0
    # Only at the end:
    due: datetime | None = None
    refusal: Refusal | None = None
    pre_empted: bool = False
    crash: Error | None = None
    abandoned: bool = False
    """An older release began the run, so its history cannot be replayed."""


@dataclass
class Effects:
    start: tuple[str, Assignment] | None = None
    alarm: datetime | None = None
    notices: list[Notice] = field(default_factory=list)


def new_record(request: Request) -> Record:
    assert request.now
    owner = digest(request.nonce, length=20)
    return Record(stack=request.stack, now=request.now, state=StackState(owners=[owner]))


class Stack:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.effects = Effects()
        self._status: StackStatus | None = None

    def status(self) -> StackStatus:
        """Describe the stack. A fault in that must not keep the record from being saved."""
        record = self.record
        try:
            self._status = self._status or describe(record)
        except Exception as exception:
            error = Error(kind="transient", code="StatusFailed", message=f"capkeeper's fault: {exception!r}")
            self._status = StackStatus.unknown(record.stack, record.revision, record.now, error)
        return self._status

    def submit(self, request: Request) -> Reply:
        record = self.record
        self._advance_clock(request.now)
        request_id, nonce = digest(request.id, length=16), digest(request.nonce, length=12)
        if request.nonce and nonce in record.nonces:
            return Reply(status=self.status())
        if request.id and request_id in record.request_ids:
            return Reply(dropped="repeated")
        topic = _TOPICS.get(request.action)
        if topic and request.sent and request.sent < record.sent.get(topic, request.sent):
            return Reply(dropped="overtaken")
        assert request.now
        if not request.manifest and not request.sent and request.now < (record.began or request.now):
            # It may be a repeat of one that was rejected, and so left no trace.
            message = f"there was no live stack named '{record.stack}' when this was asked"
            return Reply(rejection=Rejection(objection="unknown", message=message))
        living, replaced = record.living, other_author(record, request)
        try:
            take(record, request)
        except Rejected as rejected:
            return Reply(rejection=rejected.rejection)
        if topic and request.sent:
            # A sender's clock that is far ahead must not make later events look outdated.
            record.sent[topic] = min(request.sent, record.now + CLOCK_SKEW)
        if request.id:
            record.request_ids = [*record.request_ids, request_id][-REQUEST_IDS_KEPT:]
        if request.action not in ("check", "event"):
            record.nonces = [*record.nonces, nonce][-NONCES_KEPT:]
        if request.action == "apply":
            if not living:
                record.began, record.holder = request.now, request.holder
            record.queued = [
                reason for reason in record.queued if reason not in ("destroy", "forget", "cancel")
            ]
        self._queue(request.action)
        return Reply(status=self.status().model_copy(update={"replaces": replaced}))

    def wake(self, at: datetime, *, swept: bool = False) -> None:
        """Start the run that is due, when the alarm goes off or the sweep suspects that it never will."""
        record = self.record
        if at != record.alarm and not swept:
            return  # A timer cannot be cancelled, so one that was replaced still fires.
        record.alarm = None
        self._advance_clock(at)
        if record.run is None and record.due and record.due <= record.now:
            self._queue("due")
        self._warn_and_set_alarm()

    def checkpoint(self, checkpoint: Checkpoint) -> bool:
        """Store a run's progress, and return whether the run should go on."""
        record = self.record
        if record.run is None or record.run.instance != checkpoint.run:
            return False
        # Compare times first: after a crash, a run sends the same numbers again, with later times.
        if record.run.checkpoint is None or (checkpoint.now, checkpoint.number) >= record.run.checkpoint:
            self._store(record.run, checkpoint)
        return not (record.proposal or _PRE_EMPTING & set(record.queued))

    def finish(self, checkpoint: Checkpoint) -> None:
        record, run = self.record, self.record.run
        if run is None or run.instance != checkpoint.run:
            return
        self._store(run, checkpoint)
        record.run = None
        if checkpoint.crash or checkpoint.abandoned:
            self._doubt_open_steps()
        if checkpoint.abandoned:
            record.owed = run.reasons
            self._queue("due")
            return
        if checkpoint.refusal:
            self._refuse(run, checkpoint.refusal)
        elif checkpoint.crash:
            self._recover(run, checkpoint.crash)
        else:
            record.due = record.now if checkpoint.pre_empted else checkpoint.due
            record.crashes, record.owed = 0, []
            # A destroy clears the refusals before it, so one that is left came later and still stands.
            expired = record.current and record.current.ended(record.now) and not record.current.destroyed
            if run.writes and expired:
                record.refusal = None  # The stack has expired, so the refusal no longer applies.
        if checkpoint.pre_empted:
            record.owed = [reason for reason in run.reasons if reason in ("apply", "cancel")]
        self._log_run(run, checkpoint.crash)
        if record.queued:
            self._start()
        self._warn_and_set_alarm()

    def _doubt_open_steps(self) -> None:
        """Note that any open step may have been sent since its run last reported."""

        def doubted(step: Step) -> Step:
            settles = self.record.now + KINDS[step.obj.kind].lag
            unanswered = step.progress.state in ("unsent", "retry")
            return step.but(progress=step.progress.but(settles=settles)) if unanswered else step

        states = self.record.state.resources
        states |= {name: state.but(open=tuple(map(doubted, state.open))) for name, state in states.items()}

    def _refuse(self, run: Run, refusal: Refusal) -> None:
        """Record a failed plan, and queue again what was asked of the revision that stays in force."""
        record = self.record
        record.crashes = 0
        if record.proposal and record.proposal.number == refusal.revision.number:
            record.proposal, record.refusal = None, refusal
        if record.current:
            record.queued += [reason for reason in run.reasons if reason in ("renew", "cancel", "check")]
            # The apply that was refused may have taken a destroy's place in the queue.
            record.due = record.now if record.current.destroyed else record.due or record.now

    def _recover(self, run: Run, crash: Error) -> None:
        """Retry soon after one crash, which is most likely the platform's. After more, retry slowly."""
        record = self.record
        record.crashes, record.owed = record.crashes + 1, run.reasons
        record.due = record.now + (PAUSE_AFTER_CRASH if record.crashes == 1 else PAUSE_AFTER_REPEATED_CRASH)
        if record.crashes > 1 and record.proposal and record.proposal.number == run.revision:
            record.proposal, record.refusal = None, Refusal(revision=record.proposal, errors={"": crash})

    def _store(self, run: Run, checkpoint: Checkpoint) -> None:
        record = self.record
        self._advance_clock(checkpoint.now)
        run.writes, run.checkpoint = max(run.writes, checkpoint.writes), (checkpoint.now, checkpoint.number)
        if checkpoint.state:
            retired = record.state.retired
            record.state = checkpoint.state
            if record.current and record.current.number > run.revision:  # Destroyed in the meantime.
                record.state.retired = retired | checkpoint.state.retired
        record.state.resources |= checkpoint.resources
        record.state.listings = list(dict.fromkeys(record.state.listings + checkpoint.listings))
        if checkpoint.accepted:
            self._accept(checkpoint.accepted)

    def _accept(self, accepted: Revision) -> None:
        """Put a revision in force whose plan has passed, even if a newer one is waiting for its own."""
        record, latest = self.record, self.record.proposal
        if latest is None or (record.current and record.current.number >= accepted.number):
            return  # Destroyed in the meantime.
        if accepted.lease_terms == latest.lease_terms:
            accepted.expires = latest.expires  # Possibly renewed while it was being planned.
        if accepted.number == latest.number:
            record.proposal = None
        record.state.retire(record.current, accepted)
        record.current = accepted

    def _log_run(self, run: Run, crash: Error | None) -> None:
        record = self.record
        # Keep only the latest check that wrote nothing, so that checks never push out the history.
        record.runs = [*(earlier for earlier in record.runs if not earlier.routine), run][-RUNS_KEPT:]
        run.ended, run.state, run.error = record.now, "crashed" if crash else "", crash
        status = self.status()
        if not crash:
            run.state, run.error = status.state, status.error
        self.effects.notices += notices.after_run(record, status)

    def _queue(self, reason: Reason) -> None:
        if reason not in self.record.queued:
            self.record.queued.append(reason)
        if self.record.run is None:
            self._start()

    def _start(self) -> None:
        record, self._status = self.record, None
        owed = [reason for reason in record.owed if reason != "cancel" or "apply" not in record.queued]
        reasons, record.queued, record.owed = list(dict.fromkeys(record.queued + owed)), [], []
        if record.proposal is None and (record.current is None or record.forgotten):
            record.due = None
            return
        if record.proposal and "apply" not in reasons:
            reasons.append("apply")
        record.last_run += 1
        # Tokens derive from this id. The time keeps it new even in a hub restored from a backup.
        instance = f"run:{record.stack}:{record.last_run}:{digest(record.state.owners[0], str(record.now))}"
        id, now = record.last_run, record.now
        record.run = Run(id=id, instance=instance, reasons=reasons, revision=record.revision, started=now)
        self.effects.start = instance, Assignment.of(record, reasons, record.proposal)

    def _warn_and_set_alarm(self) -> None:
        """Warn of a near expiry, and set a timer for the next run or warning, whichever is first."""
        record, current = self.record, self.record.current
        times = [record.due] if record.due and record.run is None else []
        if current and current.expires and not current.ended(record.now):
            warn_at = current.expires - notices.expiry_warning(current.manifest.ttl)
            if warn_at <= record.now:
                self.effects.notices += notices.of_expiry(record, self.status(), current.expires)
            else:
                times.append(warn_at)
        if times and (record.alarm is None or min(times) < record.alarm):
            record.alarm = self.effects.alarm = min(times)

    def _advance_clock(self, now: datetime | None) -> None:
        assert now
        self.record.now = max(self.record.now, now.astimezone(UTC))
