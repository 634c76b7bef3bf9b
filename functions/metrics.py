"""Show the fleet in Prometheus's text format. What is unknown is NaN, and never 0."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from math import nan

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.registry import Collector

from capkeeper.breakdown import Dollars
from functions.listing import STATES
from functions.summaries import ResourceSummary, StackSummary

HEADERS = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4, "Cache-Control": "no-store"}

type Labels = dict[str, str]
type Samples = list[tuple[Labels, float]]
type Gauges[T] = dict[str, tuple[str, Callable[[T], float | None]]]
"""By name, the help text and a function that gives the value, or None for no sample."""

_written: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
"""The lines by gauge and then by stack. Writing them is most of a scrape's work, and few stacks change."""
_written_from: dict[str, StackSummary] = {}


def _dollars(amount: Dollars) -> float:
    return amount.known if amount.whole else nan


def _seconds(time: datetime | None) -> float | None:
    return time.timestamp() if time else None


_OF_CAPACITY: Gauges[ResourceSummary] = {
    "units_wanted": ("Units that the resource wants now.", lambda r: r.wanted),
    "units_held": ("Units that are reserved and billed.", lambda r: r.held),
    "units_used": ("Held units that machines use.", lambda r: r.use.units if r.use.known else nan),
    "units_in_doubt": ("Units of a purchase whose outcome is unknown.", lambda r: r.in_doubt or None),
    "cost_hourly_dollars": ("The cost of the capacity, at list prices.", lambda r: _dollars(r.hourly)),
    "idle_cost_hourly_dollars": ("The unused part of that cost.", lambda r: _dollars(r.idle_hourly)),
}
_OF_STACK: Gauges[StackSummary] = {
    "stack_over_budget": ("1 if what is held costs more than the budget.", lambda s: s.over_budget or None),
    "stack_committed_dollars": (
        "The fees of the blocks that are bought and have not ended.",
        lambda s: _dollars(s.committed) or None,
    ),
    "stack_expiry_timestamp_seconds": (
        "When the lease ends.",
        lambda s: None if s.ending else _seconds(s.expires),
    ),
    "stack_next_check_timestamp_seconds": (
        "When the next check is due. While a run is active, when the run last reported.",
        lambda s: _seconds(s.as_of if s.running else s.next_check),
    ),
}


def render(stacks: list[StackSummary]) -> bytes:
    # A stack that is over keeps its record, so its series would pile up for ever.
    live = [stack for stack in stacks if stack.state not in ("released", "forgotten")]
    changed = [stack for stack in live if _written_from.get(stack.name) is not stack]
    states = Counter(stack.state for stack in stacks)
    parts = _lines("stacks", "Stacks in each state.", [({"state": each}, states[each]) for each in STATES])
    for name, text, samples in _gauges(changed):
        help_line, type_line, *lines = _lines(name, text, samples)
        written = _written[name]
        written |= {stack.name: b"" for stack in changed}
        for (labels, _), line in zip(samples, lines, strict=True):
            written[labels["stack"]] += line
        parts += [help_line, type_line, *(written[stack.name] for stack in live)]
    _written_from.update((stack.name, stack) for stack in changed)
    return b"".join(parts)


def _gauges(stacks: list[StackSummary]) -> Iterator[tuple[str, str, Samples]]:
    """Yield each gauge's name, help text and samples."""
    yield (
        "stack_state",
        "1 for the stack's state.",
        [({"stack": s.name, "state": s.state}, 1) for s in stacks],
    )
    tags = ({"stack": s.name, "key": key, "value": value} for s in stacks for key, value in s.tags.items())
    yield "stack_tag", "1 for each of the manifest's tags.", [(labels, 1) for labels in tags]
    yield from _measured(_OF_STACK, [({"stack": stack.name}, stack) for stack in stacks])
    capacity = [
        ({"stack": s.name, "resource": r.name}, r) for s in stacks for r in s.resources if r.holds_units
    ]
    yield from _measured(_OF_CAPACITY, capacity)


def _measured[T](gauges: Gauges[T], subjects: list[tuple[Labels, T]]) -> Iterator[tuple[str, str, Samples]]:
    for name, (text, measure) in gauges.items():
        yield (
            name,
            text,
            [(labels, value) for labels, each in subjects if (value := measure(each)) is not None],
        )


def _lines(name: str, text: str, samples: Samples) -> list[bytes]:
    """Return a gauge's HELP and TYPE lines, and then a line for each sample."""
    family = GaugeMetricFamily(f"capkeeper_{name}", text)
    for labels, value in samples:
        family.add_sample(family.name, labels, value)
    return [line + b"\n" for line in generate_latest(_Only(family)).split(b"\n")[:-1]]


@dataclass
class _Only(Collector):
    family: GaugeMetricFamily

    def collect(self) -> list[GaugeMetricFamily]:
        return [self.family]
