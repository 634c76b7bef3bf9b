"""Say what a request changed."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from capkeeper.core.resources.spec import shown_value
from capkeeper.core.spec.fields import format_time
from capkeeper.core.spec.problems import Path, Problem
from capkeeper.core.stack.requests import Request
from capkeeper.core.state.manifest import Manifest
from capkeeper.core.state.record import Record, Revision

MOST_PARTS = 12
LONGEST_VALUE = 60
_UNCHANGED = "applied again, with no change to the manifest"
_ASKED = {
    "destroy": "release everything",
    "forget": "end the stack and leave everything in the clouds",
    "cancel": "end the hunts",
}


def summary(request: Request, before: Revision | None, record: Record) -> str:
    """Describe a request. `before` is the latest living revision as it was before that."""
    after = record.proposal or record.current
    flags = [flag for flag in ("adopt", "force") if getattr(request, flag)]
    if request.action == "apply" and after:
        words = _applied(before, after) + (", for a job that renews its lease" if request.holder else "")
    elif request.action == "renew" and after:
        words = f"moved the expiry from {_expiry(before)} to {_expiry(after)}"
    else:
        words = f"asked to {_ASKED.get(request.action, request.action)}"
    return f"{words} (with {' and '.join(flags)})" if flags else words


def listed(parts: list[str], separator: str = ", ") -> str:
    rest = [f"and {len(parts) - MOST_PARTS} more"] if len(parts) > MOST_PARTS else []
    return separator.join([*parts[:MOST_PARTS], *rest])


def _applied(before: Revision | None, after: Revision) -> str:
    manifest = after.as_written
    if before is None:
        until = f", until {_expiry(after)}" if after.expires else ""
        return f"created with {listed(list(_resources(manifest, set()))) or 'no resources'}{until}"
    if before.number == after.number:
        return _UNCHANGED
    old = before.as_written
    parts = [f"added {each}" for each in _resources(manifest, set(old.resources))]
    parts += [f"removed {each}" for each in _resources(old, set(manifest.resources))]
    added_or_removed = {"resources": old.resources.keys() ^ manifest.resources.keys()}
    was, now = (each.model_dump(mode="json", exclude=added_or_removed) for each in (old, manifest))
    parts += _differences(was, now, ())
    if before.expires != after.expires:
        parts.append(f"the expiry from {_expiry(before)} to {_expiry(after)}")
    return listed(parts, "; ") or _UNCHANGED


def _resources(manifest: Manifest, but_not: set[str]) -> Iterator[str]:
    for name, spec in manifest.resources.items():
        if name not in but_not:
            count = getattr(spec, "count", None)
            yield f"{name} ({spec.type}{'' if count is None else f', count {count}'})"


def _differences(old: Any, new: Any, path: Path) -> Iterator[str]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), (*path, key))
    elif _is_table(old) and _is_table(new):
        for index, pair in enumerate(zip_longest(old, new)):
            yield from _differences(*pair, (*path, index))
    else:
        field = Problem("", path).field.removeprefix("resources.")
        was, now = _value(old), _value(new)
        if was and now:
            yield f"{field} from {was} to {now}"
        else:
            yield f"{field} {'added' if old is None else 'removed' if new is None else 'changed'}"


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)


def _value(value: Any) -> str | None:
    """Write a value that is short enough to read in a sentence."""
    if isinstance(value, dict) or (value and _is_table(value)):
        return None
    text = f"[{', '.join(map(str, value))}]" if isinstance(value, list) else shown_value(value)
    return (text or "''") if len(text) <= LONGEST_VALUE else None


def _expiry(revision: Revision | None) -> str:
    return format_time(revision.expires) if revision and revision.expires else "never"
