"""Answer lookups from each cloud's catalogue, or from a copy of it that is young enough."""

import os
from collections.abc import Callable
from datetime import datetime

from activities import cache
from activities.failure import Failure
from activities.registry import caller_account, module
from capkeeper.core.model import Scope
from capkeeper.core.model.catalogue import Lookup, Regions, Size, Sizes, gpu_model

UNKNOWN_GPU = "unknown"
AWS_HOME = "us-east-1"
"""Every commercial account has it, and none can disable it."""

type Pricing = Callable[[], list[Size]]
"""Returns the same sizes again, with their prices."""


def regions(lookup: Lookup) -> Regions:
    def read() -> Regions:
        found = module(f"{lookup.cloud}.catalogue").regions(home(lookup))
        return Regions(regions=sorted(found), read_at=_now(lookup))

    return cache.get(Regions, _key(lookup), _now(lookup), lookup.max_age, read)


def sizes(lookup: Lookup) -> Sizes:
    key = (*_key(lookup), lookup.region, lookup.platform)
    whole = cache.get(Sizes, key, _now(lookup), lookup.max_age, lambda: _read(lookup))
    if whole.error and lookup.wait_for_prices:
        return whole.but(sizes=[])
    return lookup.answer(whole.sizes).but(read_at=whole.read_at, warnings=whole.warnings)


def _read(lookup: Lookup) -> Sizes:
    """Read a whole region. If only the prices fail, it has a warning, and the error too if that may pass."""
    unpriced, price = module(f"{lookup.cloud}.catalogue").sizes(lookup)
    try:
        return Sizes(sizes=price() if unpriced else [], read_at=_now(lookup))
    except Exception as exception:
        failure: Failure = module(f"{lookup.cloud}.errors").translate(exception)
    error = failure.error
    return Sizes(
        sizes=unpriced,
        read_at=_now(lookup),
        warnings=[f"Prices on {lookup.cloud} could not be read: {error.code}: {error.message}"],
        error=error if error.retryable else None,
        retry_after=failure.retry_after,
    )


def home(lookup: Lookup) -> Scope:
    """Return the lookup's scope, on AWS with a region in which to ask about the account."""
    if lookup.cloud != "aws":
        return lookup.scope
    # Another partition has no such region, and an organisation may deny its use.
    configured = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    apart = lookup.region if lookup.region.startswith(("cn-", "us-gov-", "eusc-")) else ""
    return lookup.scope._replace(region=lookup.scope.region or apart or configured or AWS_HOME)


def _key(lookup: Lookup) -> tuple[str, ...]:
    # Zones and restrictions differ between accounts, and on AWS only the credentials say which it is.
    return lookup.cloud, lookup.scope.role or lookup.scope.account, caller_account(home(lookup))


def _now(lookup: Lookup) -> datetime:
    assert lookup.asked  # The orchestrator dates each lookup that it sends.
    return lookup.asked


def with_gpus(size: Size, name: str, count: int, *, fraction: bool = False) -> Size:
    """Give a size its GPUs. It is unfit if their model is not one of ours, or it has only a share of one."""
    try:
        model = gpu_model(name)
    except ValueError:
        reason = f"capkeeper does not know its accelerator{f', {name}' if name else ''}"
        return size.but(gpu=name or UNKNOWN_GPU, gpus=0 if fraction else count, unfit=reason)
    if fraction:
        return size.but(gpu=model, unfit="it has a fraction of a GPU")
    return size.but(gpu=model, gpus=count)
