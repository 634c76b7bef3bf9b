"""Read the clouds: what exists, what it costs, and what is on offer."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from itertools import groupby

from durabletask import task

from capkeeper.core.engine import prices
from capkeeper.core.engine.refresh import Answers, Refresh
from capkeeper.core.engine.workspace import Workspace
from capkeeper.core.model import Found, Json, Machines, Offer, Payload, Quote, Scope, Step, Verdict
from capkeeper.core.model.pacing import Window
from capkeeper.core.model.reads import Matches, Offers, Purchases, Reading
from capkeeper.core.resources.limits import offer_key
from orchestrators.claims import with_holders
from orchestrators.runtime import Context, Flow, gather, interruption, now, sleep_until, together

READS_AT_ONCE = 20
TRIES: Mapping[str, int] = {"throttled": 8, "lag": 3, "transient": 3}
PATIENCE = timedelta(seconds=30)
"""For how long reads are retried with no answer at all. After that a later run tries again."""


def observe(
    context: Context, work: Workspace, *, priced: bool = True, claiming: bool = False
) -> Flow[Workspace]:
    """Bring a workspace up to date with the clouds, and return it."""
    yield from together(readings(context, work, priced=priced, claiming=claiming))
    return work


def readings(
    context: Context, work: Workspace, *, priced: bool = True, claiming: bool = True
) -> list[Flow[None]]:
    """Return a flow for prices, for searches and for each scope. Each updates the workspace."""
    refresh = Refresh(work)
    quotes = price_readings(context, work) if priced else []
    searches = [_search(context, refresh)] if refresh.searches else []
    return [*quotes, *searches, *(_read_scope(context, refresh, scope, claiming) for scope in refresh.scopes)]


def _read_scope(context: Context, refresh: Refresh, scope: Scope | None, claiming: bool) -> Flow[None]:
    answers: Answers = []
    queries = refresh.scopes[scope]
    # A scope that was down at the last run gets one try, so that it holds nothing up again.
    patient = not all(query.listing in refresh.state.outages for query in queries)
    while queries:
        found = yield from read(context, "observe", queries, Found, patient)
        answers += zip(queries, found, strict=True)
        queries, patient = refresh.follow_ups(found), True
    answers = yield from with_holders(context, refresh, answers, claiming=claiming)
    refresh.work.now = now(context)
    refresh.absorb(scope, answers)


def price_readings(context: Context, work: Workspace) -> list[Flow[None]]:
    """Return a flow that reads the outdated prices, if there are any."""
    keys, needed = prices.outdated(work), prices.are_needed(work.revision)
    if needed:
        work.market_unread |= set(keys)

    def flow() -> Flow[None]:
        quotes = yield from read(context, "quote", keys, Quote, patient=needed)
        prices.absorb(work, dict(zip(keys, quotes, strict=True)))

    return [flow()] if keys else []


def _search(context: Context, refresh: Refresh) -> Flow[None]:
    found = yield from read(context, "search", list(refresh.searches.values()), Matches)
    refresh.absorb_matches(dict(zip(refresh.searches, found, strict=True)))


def preflight(context: Context, purchases: list[Machines]) -> Flow[dict[str, Offer]]:
    """A check that cannot be made warns, and does not block."""

    def place(machines: Machines) -> tuple[Scope, str]:
        return machines.scope, machines.region

    regions = [list(group) for _, group in groupby(sorted(purchases, key=place), key=place)]
    answers = yield from read(context, "preflight", [Purchases(machines=each) for each in regions], Offers)
    offers: dict[str, Offer] = {}
    for wanted, answer in zip(regions, answers, strict=True):
        found = answer.offers
        if error := answer.error:
            warning = f"Sizes and quota in {wanted[0].region} were not checked: {error.code}: {error.message}"
            found = [Offer(warnings=[warning])] * len(wanted)
        offers |= dict(zip(map(offer_key, wanted), found, strict=True))
    return offers


def vet(context: Context, steps: list[Step]) -> Flow[list[tuple[Step, Verdict]]]:
    verdicts = yield from read(context, "vet", steps, Verdict)
    return list(zip(steps, verdicts, strict=True))


def read[R: Reading](
    context: Context, activity: str, inputs: Sequence[Payload | str], model: type[R], patient: bool = True
) -> Flow[list[R]]:
    """Every answer, in order. If `patient`, an error that may pass is given a few more tries."""
    window = Window(READS_AT_ONCE, context.instance_id)
    answers: dict[int, R] = {}
    tries = [0] * len(inputs)
    waiting = list(range(len(inputs)))
    answered, latest = now(context), model()
    while waiting:
        if (
            latest.error
            and window.opens
            and window.opens > answered + (PATIENCE if patient else timedelta(0))
        ):
            return [answers.get(index, latest) for index in range(len(inputs))]
        yield from sleep_until(context, window.opens)
        asked, waiting = waiting[: window.size], waiting[window.size :]
        results = yield from gather([_call(context, activity, inputs[index]) for index in asked])
        answers |= dict(zip(asked, _as(model, results), strict=True))
        window.learn(((answers[index].error, answers[index].retry_after) for index in asked), now(context))
        for index in reversed(asked):
            tries[index] += 1
            if (error := answers[index].error) is None:
                answered = now(context)
            elif error.retryable:
                latest = answers[index]
                if patient and tries[index] < TRIES[error.kind]:
                    waiting.insert(0, index)
    return [answers[index] for index in range(len(inputs))]


def _call(context: Context, activity: str, about: Payload | str) -> task.Task[Json]:
    return context.call_activity(activity, input=about if isinstance(about, str) else about.pack())


def _as[R: Reading](model: type[R], results: list[Json | None]) -> list[R]:
    return [model(error=interruption()) if result is None else model.unpack(result) for result in results]
