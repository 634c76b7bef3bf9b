"""Faults that follow one another, or that last for a time."""

from collections import Counter

from tests.support.stacks import calls


def after_first(rig, operation, then):
    """Call `then` as soon as the activity that first makes the operation has returned."""
    before = len(calls(rig, operation))

    async def intercept(name, payload, call):
        result = await call()
        if rig.intercept and len(calls(rig, operation)) > before:
            rig.intercept = None
            then()
        return result

    rig.intercept = intercept


def outage(rig, kind="error_before", **matching):
    rig.sandbox.inject(kind, times=None, **matching)


def outage_for(rig, duration, kind="error_before", **matching):
    outage(rig, kind, **matching)
    rig.advance(duration)
    rig.sandbox.clear_faults()


def billed(rig, cloud=None):
    return sum(count for key, count in rig.held().items() if cloud in (None, key[0]))


def most_ever_billed(rig):
    """Return the most machines that were billed at any instant."""
    counts, most = Counter(), 0
    for row in rig.sandbox.ledger():
        counts[row["id"].lower()] = row["count"]
        most = max(most, counts.total())
    return most
