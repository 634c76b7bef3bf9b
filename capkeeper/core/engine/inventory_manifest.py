"""Write a manifest that imports existing reservations as they are, with a resource for each."""

import json
import re
from collections.abc import Collection
from datetime import datetime
from itertools import chain, count

from capkeeper.core.model import Json
from capkeeper.core.model.lists import Entry
from capkeeper.core.resources.capacity import matching
from capkeeper.core.spec.parse import MAX_ENTRIES
from capkeeper.core.spec.problems import BadInput, quoted
from capkeeper.core.state.manifest import load_manifest

MOST_NAMED = 20
"""Of the reservations that are left out."""
_NAME_LENGTH = 30


class Draft:
    """Collects the manifest's resources, and the reasons why other reservations are left out."""

    def __init__(self, stack: str, now: datetime) -> None:
        self._stack, self._now = stack, now
        self._resources: dict[str, Json] = {}
        self._left_out: list[str] = []
        self._beyond = 0

    def add(self, entry: Entry) -> bool:
        """Import a reservation if that can be done, and tell whether it was."""
        obj = entry.obj
        owned = entry.stack is not None and f"it belongs to the stack {quoted(entry.stack)}"
        reason = owned or entry.objection or matching.objection(obj.but(mark=None), self._now)
        if not reason and len(self._resources) == MAX_ENTRIES:
            self._beyond += 1
        elif reason := reason or self._fault(resource := _resource(entry)):
            self._left_out.append(f"{obj.id} is left out: {reason}")
        else:
            self._resources[_name(entry, self._resources)] = resource
            return True
        return False

    def _fault(self, resource: Json) -> str | None:
        """Say what a manifest cannot express of a reservation, such as a platform that it does not know."""
        try:
            load_manifest(json.dumps({"stack": self._stack, "resources": {"it": resource}}).encode())
        except BadInput as bad:
            return f"{bad.problems[0].field.removeprefix('resources.it.')}: {bad.problems[0].message}"
        return None

    def manifest(self) -> Json:
        return {"stack": self._stack, "resources": self._resources}

    def warnings(self) -> list[str]:
        warnings, unnamed = self._left_out[:MOST_NAMED], len(self._left_out) - MOST_NAMED
        warnings += [f"{unnamed:,} more cannot be imported"] if unnamed > 0 else []
        advice = f"a manifest takes {MAX_ENTRIES} resources; apply this one, and then make another"
        return warnings + ([f"{self._beyond:,} more could be imported, but {advice}"] if self._beyond else [])


def _resource(entry: Entry) -> Json:
    obj = entry.obj
    return {"type": "capacity", "count": obj.held, "from": [matching.source_for(obj)], "import": [obj.id]}


def _name(entry: Entry, taken: Collection[str]) -> str:
    """Make a resource's name from the reservation's, which may be any text."""
    words = re.findall("[a-z0-9]+", (entry.name or entry.obj.name).lower()) or [entry.obj.cloud]
    stem = "-".join(words if words[0][0].isalpha() else ["r", *words])[:_NAME_LENGTH].rstrip("-")
    return next(name for name in chain([stem], (f"{stem}-{n}" for n in count(2))) if name not in taken)
