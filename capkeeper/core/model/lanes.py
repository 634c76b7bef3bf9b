"""Share steps out among lanes, so that a zone in trouble holds up only the resources that use it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from itertools import batched, groupby
from typing import Any

from capkeeper.core.model.kinds import KINDS
from capkeeper.core.model.steps import Step, Steps

MOST_STEPS = 50
CALLS_AT_ONCE = 60
"""For one kind in one scope, at first. EC2 takes a burst of 50 and Azure one of 120."""
WAIT_FOR_OTHER_ZONES = timedelta(seconds=2)


class Load(Steps):
    """A lane's steps, which share a kind and a scope."""

    window: int
    """How many of them are sent at once, until the cloud's answers say otherwise."""


def share_out(steps: list[Step]) -> Iterator[Load]:
    for alike in _grouped(steps, lambda step: (step.obj.kind, step.obj.scope)):
        for load in (load for part in _polled_together(alike) for load in batched(part, MOST_STEPS)):
            pushed_back = any(step.progress.setbacks for step in load)
            share = max(CALLS_AT_ONCE * len(load) // len(alike), 1)
            yield Load(steps=list(load), window=1 if pushed_back else share)


def should_split(load: Load, unfinished: list[Step], finished: datetime | None, next_poll: datetime) -> bool:
    """Tell whether a lane of several zones, whose last step ended at `finished`, now waits for slow ones.

    A lane reports only at its end, so it would keep back the purchases and refusals of the other zones.
    """
    slow = finished is not None and next_poll > finished + WAIT_FOR_OTHER_ZONES
    several = len({step.obj.zone for step in load.steps}) > 1
    return slow and several and all(step.progress.state == "pending" for step in unfinished)


def _polled_together(steps: list[Step]) -> list[list[Step]]:
    """Split steps by zone. Where one read shows a group and not a zone, keep each group's purchases together.

    Only resources that buy in the very same zones then share a lane, and only if they outnumber the zones.
    """
    by_zone = _grouped(steps, lambda step: step.obj.zone)
    zones: dict[str, set[str]] = defaultdict(set)
    for step in steps:
        zones[step.resource].add(step.obj.zone)
    unsent = all(step.action == "create" and step.progress.state != "pending" for step in steps)
    if KINDS[steps[0].obj.kind].listed_with and unsent and len(zones) > len(by_zone):
        return _grouped(steps, lambda step: sorted(zones[step.resource]))
    return by_zone


def _grouped(steps: Iterable[Step], key: Callable[[Step], Any]) -> list[list[Step]]:
    return [list(group) for _, group in groupby(sorted(steps, key=key), key=key)]
