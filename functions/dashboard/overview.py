"""Work out what the page of the whole fleet shows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from capkeeper.breakdown import Dollars, Use
from functions.dashboard import attention
from functions.dashboard.attention import Concern, Severity
from functions.dashboard.query import Query
from functions.summaries import StackSummary

MOST_CONCERNED = 5
"""The stacks whose concerns stand above the list, unless only those that need attention are asked for."""
_STATES = ("working", "hunting", "ready", "committed", "idle", "released", "forgotten")
_NEVER = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Entry:
    stack: StackSummary
    state: str
    concerns: list[Concern]

    @classmethod
    def of(cls, stack: StackSummary, now: datetime) -> Self:
        return cls(stack, attention.shown_state(stack), attention.concerns(stack, now))

    @property
    def units(self) -> tuple[int, int, Use] | None:
        """Return the capacity that is wanted, held and used, or None if the stack has only other types."""
        if not (counted := [each for each in self.stack.resources if each.holds_units]):
            return None
        use = Use(sum(each.use.units for each in counted), all(each.use.known for each in counted))
        return sum(each.wanted for each in counted), sum(each.held for each in counted), use

    @property
    def urgency(self) -> tuple[int, float]:
        """Order by the worst concern and then by cost, and what needs no attention by its state."""
        if self.concerns:
            return self.concerns[0].severity, -self.stack.hourly.known
        return len(Severity) + (_STATES.index(self.state) if self.state in _STATES else 0), 0


@dataclass(frozen=True)
class Totals:
    stacks: int
    concerned: int
    critical: int
    hourly: Dollars
    idle_hourly: Dollars
    committed: Dollars
    unpriced: int
    """The stacks that hold capacity of unknown price."""
    uncounted: int
    """The stacks with something that a cloud bills for and that is in no cost."""

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> Self:
        stacks = [entry.stack for entry in entries]
        worst = [entry.concerns[0].severity for entry in entries if entry.concerns]
        partly = [stack for stack in stacks if not stack.hourly.whole]
        return cls(
            stacks=len(stacks),
            concerned=len(worst),
            critical=worst.count(Severity.CRITICAL),
            hourly=Dollars.total(stack.hourly for stack in stacks),
            idle_hourly=Dollars.total(stack.idle_hourly for stack in stacks),
            committed=Dollars.total(stack.committed for stack in stacks),
            unpriced=sum(stack.unpriced for stack in partly),
            uncounted=sum(stack.uncounted for stack in partly),
        )


@dataclass(frozen=True)
class Overview:
    fleet: Totals
    matching: Totals
    concerned: list[Entry]
    listed: list[Entry]
    page: int
    pages: int


_ORDERS: dict[str, Callable[[Entry], Any]] = {
    "attention": lambda entry: entry.urgency,
    "cost": lambda entry: -entry.stack.hourly.known,
    "idle": lambda entry: -entry.stack.idle_hourly.known,
    "expiry": lambda entry: (not entry.stack.ending and entry.stack.expires) or _NEVER,
    "name": lambda entry: entry.stack.name,
}


def overview(stacks: Iterable[StackSummary], query: Query, now: datetime) -> Overview:
    entries = [Entry.of(stack, now) for stack in stacks]
    matching = [entry for entry in entries if _matches(entry, query)] if query.filtered else entries
    pages = max(-(-len(matching) // query.limit), 1)
    page = min(query.page, pages)  # The list may have shrunk under its reader.
    listed = sorted(matching, key=_ORDERS[query.sort])[(page - 1) * query.limit : page * query.limit]
    concerned = sorted((entry for entry in matching if entry.concerns), key=_ORDERS["attention"])
    fleet = Totals.of(entries)
    return Overview(
        fleet=fleet,
        matching=Totals.of(matching) if query.filtered else fleet,
        concerned=listed if query.state == "attention" else concerned[:MOST_CONCERNED],
        listed=listed,
        page=page,
        pages=pages,
    )


def _matches(entry: Entry, query: Query) -> bool:
    stack = entry.stack
    states = ("", stack.state, entry.state, "attention" if entry.concerns else "")
    if query.state not in states or stack.name <= query.after:
        return False
    if query.cloud and not any(place[0] == query.cloud for r in stack.resources for place in r.places):
        return False
    if not all(map(stack.has_tag, query.tag)):
        return False
    text = _searchable(entry) if query.q else ""
    return all(word in text for word in query.q.casefold().split())


def _searchable(entry: Entry) -> str:
    tags = (f"{key}={value}" for key, value in entry.stack.tags.items())
    parts = [entry.stack.name, *tags, *(concern.code for concern in entry.concerns)]
    for each in entry.stack.resources:
        parts += [each.name, each.type, *(part for place in each.places for part in place)]
    return " ".join(parts).casefold()
