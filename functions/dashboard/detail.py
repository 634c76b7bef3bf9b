"""Work out what the page of one stack shows, besides its status."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from capkeeper import chart
from capkeeper.breakdown import Use
from capkeeper.core.state.journal import Level
from functions.history import Past
from functions.summaries import StackSummary

SHORTEST_CHART = timedelta(minutes=10)
_MARKED = {"idle": "released as idle", "expiry": "expired", "loss": "lost", "rollback": "rolled back"}


class Coming(NamedTuple):
    time: datetime
    what: str


def coming(stack: StackSummary, now: datetime) -> list[Coming]:
    """List what is bound to happen if nobody acts, soonest first."""
    last = stack.expires if stack.expires and not stack.ending else None
    found = [each for each in _while_it_lives(stack) if not last or each.time < last]
    if last:
        found.append(Coming(last, "The lease ends, and everything is released."))
    for each in stack.resources:
        if (block := each.block) and block.state != "failed":
            found += [Coming(block.starts, f"The block of {each.name} starts.")]
            found += [Coming(block.ends, f"The block of {each.name} ends.")]
    return sorted(each for each in found if each.time > now)


def _while_it_lives(stack: StackSummary) -> Iterator[Coming]:
    tries = {each.name: each.next_try for each in stack.resources if each.next_try}
    yield from (Coming(time, f"{name} is asked for again.") for name, time in tries.items())
    if stack.next_check and stack.next_check not in tries.values():
        yield Coming(stack.next_check, "The next check.")
    for each in stack.resources:
        if each.hunt:
            yield Coming(each.hunt.until, f"The hunt for {each.name} ends.")
        if each.next_step:
            yield Coming(each.next_step.at, f"The schedule sets {each.name} to {each.next_step.count}.")


def charts(past: Past, since: datetime, now: datetime) -> dict[str, str]:
    """Draw each resource that wanted or held something in the period, from the stack's first sample."""
    if not past.samples:
        return {}
    end = max(now, past.samples[-1].time)
    start = min(max(since, past.samples[0].time), end - SHORTEST_CHART)
    drawn = {}
    for name in dict.fromkeys(name for sample in past.samples for name in sample.levels):
        levels = ((max(time, start), levels.get(name, Level(0, 0, 0))) for time, levels in past.samples)
        points = [_point(time, level) for time, level in levels]
        events = (
            each for each in past.events if each.resource == (None if each.action == "expiry" else name)
        )
        marks = [chart.Mark(each.time, _MARKED[each.action]) for each in events if each.action in _MARKED]
        drawn[name] = chart.draw(name, points, start, end, marks)
    return drawn


def _point(time: datetime, level: Level) -> chart.Point:
    return chart.Point(time, level.wanted, level.held, Use(level.used or 0, level.used is not None))
