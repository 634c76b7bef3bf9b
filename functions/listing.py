"""List the stacks' statuses as they are stored, a page at a time. No cloud is called."""

import json
import re
from dataclasses import dataclass
from typing import Self, get_args
from urllib.parse import parse_qsl, urlsplit

from capkeeper.core.model.api import State
from capkeeper.core.spec.problems import BadInput, Problem, quoted, suggestion
from capkeeper.core.stack.storage import Unreadable
from functions import fleet, hub
from functions.summaries import StackSummary

PAGE = 50
LARGEST_PAGE = 200
STATES: tuple[State, ...] = get_args(State.__value__)


@dataclass(frozen=True)
class Query:
    after: str
    limit: int
    states: list[str]
    tags: list[str]

    @classmethod
    def of(cls, url: str) -> Self:
        """Raise `BadInput`, naming each parameter that is wrong. The host's `params` would drop repeats."""
        given = parse_qsl(urlsplit(url).query, keep_blank_values=True)
        if problems := [Problem(fault, (name,)) for name, value in given if (fault := _fault(name, value))]:
            raise BadInput(*problems)
        last = dict(given)
        states, tags = ([value for name, value in given if name == each] for each in ("state", "tag"))
        return cls(last.get("after", ""), int(last.get("limit", PAGE)), states, tags)

    def matches(self, stack: StackSummary) -> bool:
        return (not self.states or stack.state in self.states) and all(map(stack.has_tag, self.tags))


async def page(client: hub.Client, query: Query) -> str:
    """Return a `StackPage`, put together as text so that no status is parsed."""
    if query.states or query.tags:
        entities, last, matches = await _filtered(client, query)
    else:
        (entities, last), matches = await hub.page(client, query.after, query.limit), None
    statuses = ",".join(filter(None, map(_status, entities)))
    count = "" if matches is None else f',"matches":{matches}'
    return f'{{"stacks":[{statuses}],"next":{json.dumps(last)}{count}}}'


async def _filtered(client: hub.Client, query: Query) -> tuple[list[hub.Entity], str | None, int]:
    stacks = await fleet.read(client)
    matching = [stack.name for stack in stacks if query.matches(stack)]
    rest = [name for name in matching if name > query.after]
    wanted = rest[: query.limit]
    entities = [each async for each in hub.some(client, wanted, [stack.name for stack in stacks])]
    return entities, wanted[-1] if rest[query.limit :] else None, len(matching)


def _status(entity: hub.Entity) -> str | None:
    try:
        stored = hub.stored_in(entity)
    except Unreadable as error:
        return error.status(entity.id.key, entity.last_modified).model_dump_json()
    return stored.status_json if stored else None


def _fault(name: str, value: str) -> str | None:
    """Say what is wrong with a parameter. An unknown one passes, since the first release ignored it."""
    if name == "limit" and not (re.fullmatch(r"[0-9]{1,9}", value) and 1 <= int(value) <= LARGEST_PAGE):
        return f"must be a whole number from 1 to {LARGEST_PAGE}"
    if name == "state" and value not in STATES:
        return f"{quoted(value)} is not one of {', '.join(STATES)}{suggestion(value, STATES)}"
    if name == "tag" and not (value.partition("=")[0] and value.isprintable()):
        return f"{quoted(value)} is not KEY or KEY=VALUE"
    return None
