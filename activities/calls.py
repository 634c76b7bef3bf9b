"""Define the activities. Each calls the module that serves a kind, and turns exceptions into values."""

from functools import partial

from activities import catalogue as catalogues
from activities import nearest, notifications
from activities.adapter import refused
from activities.failure import Failure
from activities.registry import adapter, caller_account, module
from activities.secrets import MissingSecret
from capkeeper.core.model import Found, Json, Outcome, Query, Quote, Step, Verdict
from capkeeper.core.model.catalogue import Lookup, Regions, Sizes
from capkeeper.core.model.checks import Access, AccessQuery
from capkeeper.core.model.errors import wrong_account
from capkeeper.core.model.lists import Listed, ListRequest
from capkeeper.core.model.reads import Matches, Offers, Purchases, Search
from capkeeper.core.model.steps import Outcomes, Steps
from capkeeper.core.stack.notices import Delivery


def _failure(kind: str, exception: Exception) -> Failure:
    if isinstance(exception, MissingSecret):
        return Failure("invalid", "MissingSecret", str(exception))
    failure: Failure = module(f"{kind.partition('.')[0]}.errors").translate(exception)
    return failure


def _require_account(steps: list[Step]) -> None:
    """Raise if the steps, which share a scope, are meant for another account than the credentials'."""
    if expected := {step.account for step in steps if step.account}:
        found = caller_account(steps[0].obj.scope)
        if others := expected - {found}:
            error = wrong_account(min(others), found)
            raise Failure(error.kind, error.code, error.message)


def _unsent(failure: Failure) -> Failure:
    """Reclassify a failure that came before the write, since `transient` would put the step in doubt."""
    error = failure.error
    return Failure("lag", error.code, error.message) if error.kind == "transient" else failure


def observe(_: object, payload: Json) -> Json:
    query = Query.unpack(payload)
    try:
        account = caller_account(query.scope)
        return adapter(query.kind).observe(query.but(account=account)).but(account=account).pack()
    except Exception as exception:
        failure = _failure(query.kind, exception)
        return Found(error=failure.error, retry_after=failure.retry_after).pack()


def start(_: object, payload: Json) -> Json:
    step = Step.unpack(payload)
    try:
        _require_account([step])
    except Exception as exception:
        return refused(_unsent(_failure(step.obj.kind, exception))).pack()
    try:
        outcome = adapter(step.obj.kind).handlers()[step.action](step)
    except Exception as exception:
        outcome = refused(_failure(step.obj.kind, exception))
    return outcome.pack()


def check(_: object, payload: Json) -> Json:
    """Poll pending steps, and return the outcomes of the first few or of all."""
    steps = Steps.unpack(payload).steps
    kind, outcomes = steps[0].obj.kind, []
    try:
        _require_account(steps)
        imports = any(step.action == "import" for step in steps)
        for outcome in adapter(kind).poll_in_turn(steps) if imports else adapter(kind).poll_all(steps):
            outcomes.append(outcome)  # One at a time, so that those before an exception are kept.
    except Exception as exception:
        # Not being able to look says nothing about the operation.
        failure, handle = _failure(kind, exception), steps[len(outcomes)].handle
        outcomes.append(
            Outcome(state="pending", handle=handle, error=failure.error, retry_after=failure.retry_after)
        )
    return Outcomes(outcomes=outcomes).pack()


def preflight(_: object, payload: Json) -> Json:
    machines = Purchases.unpack(payload).machines
    try:
        return Offers(offers=module(f"{machines[0].cloud}.offers").offers(machines)).pack()
    except Exception as exception:
        failure = _failure(machines[0].cloud, exception)
        return Offers(error=failure.error, retry_after=failure.retry_after).pack()


def search(_: object, payload: Json) -> Json:
    wanted = Search.unpack(payload)
    try:
        return Matches(offers=adapter(wanted.like.kind).offers(wanted)).pack()
    except Exception as exception:
        failure = _failure(wanted.like.kind, exception)
    error, like = failure.error, wanted.like
    if error.kind == "invalid" and not wanted.extends:
        names = partial(module(f"{like.cloud}.offers").size_names, like.scope, like.zone)
        if instead := nearest.size_instead(like.size, names):
            error = error.but(message=error.message.removesuffix(".") + instead)
    return Matches(error=error, retry_after=failure.retry_after).pack()


def vet(_: object, payload: Json) -> Json:
    step = Step.unpack(payload)
    try:
        return adapter(step.obj.kind).vet(step).pack()
    except Exception as exception:
        failure = _failure(step.obj.kind, exception)
    if failure.error.kind == "invalid":
        return Verdict(objection=failure.error).pack()
    return Verdict(error=failure.error, retry_after=failure.retry_after).pack()


def quote(_: object, payload: str) -> Json:
    cloud, region, size, platform = payload.split("|")
    try:
        return Quote(hourly=module(f"{cloud}.prices").hourly(region, size, platform)).pack()
    except Exception as exception:
        failure = _failure(cloud, exception)
        return Quote(error=failure.error, retry_after=failure.retry_after).pack()


def regions(_: object, payload: Json) -> Json:
    lookup = Lookup.unpack(payload)
    try:
        return catalogues.regions(lookup).pack()
    except Exception as exception:
        failure = _failure(lookup.cloud, exception)
        return Regions(error=failure.error, retry_after=failure.retry_after).pack()


def catalogue(_: object, payload: Json) -> Json:
    lookup = Lookup.unpack(payload)
    try:
        return catalogues.sizes(lookup).pack()
    except Exception as exception:
        failure = _failure(lookup.cloud, exception)
        return Sizes(error=failure.error, retry_after=failure.retry_after).pack()


def reservations(_: object, payload: Json) -> Json:
    request = ListRequest.unpack(payload)
    try:
        found: Listed = module(f"{request.cloud}.inventory").listed(request)
    except Exception as exception:
        failure = _failure(request.cloud, exception)
        return Listed(error=failure.error, retry_after=failure.retry_after).pack()
    return found.pack()


def access(_: object, payload: Json) -> Json:
    query = AccessQuery.unpack(payload)
    try:
        found: Access = module(f"{query.cloud}.permissions").access(query)
    except Exception as exception:
        failure = _failure(query.cloud, exception)
        found = Access(error=failure.error, retry_after=failure.retry_after)
    return found.pack()


def deliver(_: object, payload: Json) -> Json | bool:
    """Return the receivers that are worth another try, or True if there is none."""
    return notifications.deliver(Delivery.unpack(payload)).pack() or True


ACTIVITIES = (
    observe,
    start,
    check,
    preflight,
    search,
    vet,
    quote,
    regions,
    catalogue,
    reservations,
    access,
    deliver,
)
