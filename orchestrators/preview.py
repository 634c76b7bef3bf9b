"""The workflows that only read: a plan, and a fresh status."""

from typing import Annotated

from pydantic import Field

from capkeeper.core.engine import idle_warnings, prices
from capkeeper.core.engine.idle_warnings import IdleSearch
from capkeeper.core.engine.plan import Rehearsal
from capkeeper.core.engine.resolution import Resolution, failed_plan
from capkeeper.core.engine.status import describe
from capkeeper.core.engine.workspace import Workspace
from capkeeper.core.model import Error, Json, Machines, Offer, Payload, Quote
from capkeeper.core.model.api import Plan
from capkeeper.core.model.lists import Listed
from capkeeper.core.model.reads import Matches
from capkeeper.core.stack.machine import Assignment, new_record
from capkeeper.core.stack.requests import Rejected, Reply, Request, next_revision, other_author, repeats
from capkeeper.core.state.record import Record, Revision, StackState
from orchestrators.catalogue import look_up
from orchestrators.claims import holders
from orchestrators.reading import observe, preflight, read, vet
from orchestrators.runtime import Context, Flow, now, together
from orchestrators.versions import end, replaceable

MOST_PREFLIGHTS = 100
"""Rounds of them, each for one more fallback. What is still unchecked then is left to the cloud to refuse."""
MOST_IDLE_LISTS = 40
"""Reads in the search for idle reservations. It only warns, so a large account must not hold a plan up."""


class Preview(Payload):
    plan: Plan
    state: Annotated[StackState, Field(alias="ledger")]
    """As the clouds are now."""
    offers: dict[str, Offer] = Field(default_factory=dict)
    matches: dict[str, Matches] = {}
    resolved: Revision | None = None
    """The revision, if it has been given other sources than it came with."""


class Question(Payload):
    request: Request
    record: Record | None = None


@replaceable(end)
def preview(context: Context, payload: Json) -> Flow[Json]:
    """A run's first act for a new revision. It is a child so that the run's replays do not rehearse it."""
    seen, _ = yield from _preview(context, Assignment.unpack(payload), shown=False)
    return seen.pack()


def _resolve(context: Context, job: Assignment) -> Flow[tuple[Revision, dict[str, Error]]]:
    """Turn the proposal's needs into plain sources, and order the sources by price where it asks for that."""
    assert job.proposal
    resolution = Resolution(job.proposal)
    answers = yield from look_up(context, resolution.asks)
    quotes = yield from read(context, "quote", resolution.price_keys, Quote)
    return resolution.resolve(answers, quotes, job.state, job.current)


def _preview(
    context: Context, job: Assignment, *, shown: bool = True
) -> Flow[tuple[Preview, Rehearsal | None]]:
    """Plan a revision. Unless the plan is to be shown, leave prices that no purchase needs to the run."""
    revision, errors = yield from _resolve(context, job)
    if errors:
        return Preview(plan=failed_plan(revision, errors), state=job.state), None
    time = now(context)
    job.state.retire(job.current, revision)
    priced = shown or prices.are_needed(revision)
    work = Workspace(revision, job.state, time, job.reasons)
    seen = yield from observe(context, work, priced=priced, claiming=not shown)
    offers: dict[str, Offer] = {}
    idle = IdleSearch()
    # A cancel is left to the run: a hunt that it ended here would fail the plan, with all its other changes.
    reasons = [reason for reason in job.reasons if reason != "cancel"]

    def check(purchases: list[Machines]) -> Flow[None]:
        offers.update((yield from preflight(context, purchases)))

    # What a preflight rules out sends the rehearsal to the next source, which needs one in its turn.
    for _ in range(MOST_PREFLIGHTS):
        rehearsal = Rehearsal(revision, seen.state, time, reasons, offers, seen.matches).rehearse()
        if not (unchecked := rehearsal.unchecked()):
            break
        yield from together(
            [check(unchecked), *([_look_for_idle(context, idle, rehearsal)] if shown else [])]
        )
        if rehearsal.allowed_by(offers):
            break
    verdicts = yield from vet(context, rehearsal.unvetted())
    unused = yield from holders(context, job.stack, idle.candidates(rehearsal))
    plan = rehearsal.plan(verdicts)
    plan.warnings += idle_warnings.warnings(rehearsal, unused.values())
    resolved = revision if revision.written else None
    return Preview(
        plan=plan, state=seen.state, offers=offers, matches=dict(seen.matches), resolved=resolved
    ), rehearsal


def _look_for_idle(context: Context, search: IdleSearch, rehearsal: Rehearsal) -> Flow[None]:
    requests, left = search.first_requests(rehearsal), MOST_IDLE_LISTS
    while requests := requests[:left]:
        left -= len(requests)
        answers = yield from read(context, "reservations", requests, Listed, patient=False)
        requests = search.absorb(rehearsal, answers)


def plan(context: Context, payload: Json) -> Flow[Json]:
    question = Question.unpack(payload)
    request = question.request
    request.now, request.nonce = now(context), context.instance_id
    record = question.record or new_record(request)
    record.now = request.now
    try:
        revision = next_revision(record, request)
    except Rejected as rejected:
        return Reply(rejection=rejected.rejection).pack()
    job = Assignment.of(record, ["apply"], repeats(record, revision) or revision)
    seen, rehearsal = yield from _preview(context, job)
    seen.plan.replaces = other_author(record, request)
    if seen.plan.errors or rehearsal is None:
        return Reply(plan=seen.plan).pack()
    # The forecast only warns, so a run does without it. It comes last, where no replay repeats it.
    offers = yield from preflight(context, rehearsal.unchecked_later())
    current = job.current or rehearsal.revision.but(destroyed=True)
    before = Workspace(current, seen.state, rehearsal.now)
    return Reply(plan=rehearsal.with_forecast(seen.plan, before, offers)).pack()


def inspect(context: Context, payload: Json) -> Flow[Json]:
    record = Record.unpack(payload)
    record.now = now(context)
    if record.current and not record.forgotten:
        record.state = (
            yield from observe(context, Workspace(record.current, record.state, record.now))
        ).state
    return Reply(status=describe(record)).pack()
