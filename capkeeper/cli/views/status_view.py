"""A stack's status, for people."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from rich.text import Text

from capkeeper import breakdown
from capkeeper.breakdown import Row
from capkeeper.cli.views import block_view, layout, left_view, words
from capkeeper.cli.views.layout import Cell, columns, line, paragraphs, text
from capkeeper.core.model import ResourceStatus, StackStatus
from capkeeper.core.model.api import Cost

MOST_EMPTY_ROWS = 6


class _Units(NamedTuple):
    wanted: int
    held: int
    use: breakdown.Use
    in_doubt: int

    @classmethod
    def of(cls, resources: Iterable[ResourceStatus]) -> "_Units":
        capacity = [resource for resource in resources if breakdown.holds_units(resource)]
        return cls(
            sum(resource.wanted for resource in capacity),
            sum(resource.held for resource in capacity),
            breakdown.use_of(*capacity),
            sum(resource.in_doubt for resource in capacity),
        )

    def __str__(self) -> str:
        return words.listed(
            f"{self.wanted} wanted", f"{self.held} held", self.use.in_words, words.doubt(self.in_doubt)
        )


def status_lines(status: StackStatus, *, outputs: bool = True) -> list[Text]:
    if status.state == "forgotten":
        return left_view.left_lines(status)
    living = {name: resource for name, resource in status.resources.items() if resource.state != "released"}
    blocks = [_resource(name, resource, status.as_of, outputs) for name, resource in living.items()]
    shown = [resource.error for resource in living.values()]
    failed = breakdown.failures(status) if status.state == "working" else {}
    ending = [
        line(layout.verdict(status.stack, status.state), _totals(status)),
        *([text(f"Failed: {', '.join(failed)}.", "red")] if failed else []),
        *block_view.owed_lines(status),
        *_released(status),
        *_expiry(status),
        *([text("Protected: a destroy, or removing a resource, needs --force.")] if status.protected else []),
        *([text(words.refusal(status.error), "red")] if status.error and status.error not in shown else []),
        *layout.warnings(status.warnings),
    ]
    return paragraphs(*blocks, ending)


def stack_list(stacks: list[StackStatus]) -> list[Text]:
    if not stacks:
        return [text("There are no stacks.")]
    rows = [layout.heading("stack", "state", "wanted", "held", "used", "cost", "idle", "expires", "")]
    for status in stacks:
        expires = status.expires if status.state != "released" else None
        lease = words.moment(expires, status.as_of) if expires else "never"
        units = _Units.of(status.resources.values())
        rows.append(
            [
                text(status.stack, "bold"),
                layout.state(status.state),
                str(units.wanted),
                str(units.held),
                str(units.use),
                words.per_hour(status.cost.hourly),
                words.per_hour(status.cost.idle_hourly),
                "-" if status.state in ("committed", "forgotten") else lease,
                line(
                    text(words.doubt(units.in_doubt), "yellow"),
                    _trouble(status),
                    block_view.debt(status),
                    left_view.still_billed(status),
                    gap=", ",
                ),
            ]
        )
    return columns(rows, right=range(2, 7))


def size(row: Row) -> str:
    """Name a row's size, with what tells it apart and what one machine counts for."""
    weight = f"weight {row.first.weight}" if row.first.weight != 1 else ""
    remarks = words.listed(row.label, weight)
    return f"{row.first.size} ({remarks})" if remarks else row.first.size


def activity(row: Row) -> Text:
    """Say what is in doubt, and what is being asked of a source or else why it gave nothing."""
    doubt = text(words.doubt(row.in_doubt), "yellow")
    if row.asking:
        asking = f"{'asking for' if row.asking > 0 else 'giving back'} {abs(row.asking)}"
        return line(doubt, text(asking, "cyan"), gap=", ")
    if not (source := row.refused) or not source.error:
        return doubt
    refusal = words.listed(
        f"{source.error.kind}: {source.error.code}",
        words.counted(source.attempts, "attempt") if source.attempts else "",
        "skipped" if source.skipped else "",
    )
    return line(doubt, text(refusal, "yellow"), gap=", ")


def row_remarks(resource: ResourceStatus) -> Iterator[str]:
    """Account for whatever keeps a resource's rows from adding up to its header."""
    if not breakdown.rows_count_units(resource):
        yield "the rows count machines, and the total counts units"
    if units := breakdown.doubt_without_row(resource):
        yield f"{words.doubt(units)} from sources that are no longer listed"
    if breakdown.is_block(resource) and resource.in_doubt:
        yield f"{words.doubt(resource.in_doubt)}: the block may have been bought, and is being looked for"


def next_try(resource: ResourceStatus, now: datetime) -> str | None:
    """Say how long it is until the next try. A pass asks all sources at once, so one time serves all."""
    tries = [source.next_try for source in resource.sources]
    if breakdown.is_block(resource) and resource.hunt:
        tries.append(resource.hunt.next_try)
    times = [time for time in tries if time and time > now]
    return words.relative(min(times), now) if times else None


def _resource(name: str, resource: ResourceStatus, now: datetime, outputs: bool) -> list[Text]:
    title = line(
        text(name, "bold"),
        layout.state(resource.state),
        str(_Units.of([resource])) if _has_counts(resource) else text(resource.type, "dim"),
        text(_cost(resource.cost), "dim") if resource.cost and _billed(resource) else "",
        gap="  ",
    )
    zones = _zones(breakdown.rows(resource))
    remarks = [text(f"  {remark}", "dim") for remark in row_remarks(resource)]
    facts = columns(([text(key, "dim"), value] for key, value in _facts(resource, now, outputs)), indent=2)
    colour = "red" if resource.state == "failed" else "yellow"
    error = [line("  ", text(words.refusal(resource.error), colour))] if resource.error else []
    return [title, *zones, *remarks, *facts, *error]


def _billed(resource: ResourceStatus) -> bool:
    """Say whether there is an hourly cost to show. A block has none before it starts."""
    return bool(resource.held or (resource.in_doubt and not breakdown.is_block(resource)))


def _has_counts(resource: ResourceStatus) -> bool:
    """Say whether there are units to show. A release that knows of none may not have read the clouds."""
    counted = resource.wanted or resource.held or resource.in_doubt or resource.state == "ready"
    return breakdown.holds_units(resource) and bool(counted)


def _zones(rows: list[Row]) -> list[Text]:
    # A need becomes dozens of sources, most of which are never asked.
    active = [row for row in rows if row.holdings or activity(row)]
    if (empty := len(rows) - len(active)) <= MOST_EMPTY_ROWS:
        return columns(map(_zone, rows), right=(3, 4), indent=2)
    rest = text(f"  nothing held in {empty} {'other ' if active else ''}pairs of size and zone", "dim")
    return [*columns(map(_zone, active), right=(3, 4), indent=2), rest]


def _zone(row: Row) -> list[Cell]:
    cells = [row.first.cloud, words.place(row.first.region, row.first.zone), size(row)]
    cells += [f"{row.held} held", row.use.in_words]
    return [*(text(cell, "" if row.held else "dim") for cell in cells), activity(row)]


def _facts(resource: ResourceStatus, now: datetime, outputs: bool) -> Iterator[tuple[str, str]]:
    if resource.block:
        yield from block_view.facts(resource.block, now)
    yield from (("doing", step) for step in resource.doing)
    if countdown := next_try(resource, now):
        yield "next try", countdown
    if resource.hunt:
        yield "hunt ends", words.moment(resource.hunt.until, now)
    if resource.next_step:
        yield "next step", f"{resource.next_step.count} from {words.moment(resource.next_step.at, now)}"
    for key, value in resource.outputs.items() if outputs else ():
        if value == [resource.outputs.get(key.removesuffix("s"))]:
            continue  # `group_ids` that only repeats `group_id`
        for index, item in enumerate(value if isinstance(value, list) else [value]):
            yield "" if index else key, item if isinstance(item, str) else json.dumps(item)


def _totals(status: StackStatus) -> str:
    units = _Units.of(status.resources.values())
    if any(_billed(each) for each in status.resources.values() if breakdown.holds_units(each)):
        return f": {units}; {_total_cost(status)}."
    return f": {units}." if units.wanted else "."


def _released(status: StackStatus) -> list[Text]:
    """Name what a failed release did get rid of.

    An older app calls a resource released before it has read the clouds, and when another owner has it.
    """
    released = [name for name, resource in status.resources.items() if resource.state == "released"]
    if not released or status.state != "failed" or (status.error and status.error.code == "OwnedByAnother"):
        return []
    return [text(f"Released: {', '.join(released)}.")]


def _trouble(status: StackStatus) -> Text:
    if failed := breakdown.failures(status):
        (name, error), *others = failed.items()
        more = f" and {len(others)} more" if others else ""
        return text(f"{name}{more} failed: {error.code}", "red")
    if status.error and status.state != "working":
        return text(status.error.code, layout.COLOURS[status.state])
    return Text()


def _total_cost(status: StackStatus) -> str:
    costs = {name: resource.cost.hourly for name, resource in status.resources.items() if resource.cost}
    known = sum(hourly for hourly in costs.values() if hourly)
    if known and (unpriced := [name for name, hourly in costs.items() if hourly is None]):
        return f"{words.per_hour(known)}, plus an unknown cost for {', '.join(unpriced)}"
    return _cost(status.cost)


def _expiry(status: StackStatus) -> list[Text]:
    if status.expires is None:
        return []
    verb = "expires" if status.expires > status.as_of else "expired"
    return [text(f"It {verb} on {words.moment(status.expires, status.as_of)}.")]


def _cost(cost: Cost) -> str:
    if cost.hourly is None:
        return "cost unknown"
    return f"{words.per_hour(cost.hourly)}, of which {words.per_hour(cost.idle_hourly)} idle"
