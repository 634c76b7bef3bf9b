"""Write a notification for people: what happened, what is held and billed now, and what comes next."""

import re
from collections.abc import Iterator
from datetime import datetime

from capkeeper import breakdown, words
from capkeeper.core.model import Error, ResourceStatus, StackStatus
from capkeeper.core.stack.notices import Notice, NoticeType

MOST_RESOURCES = 5

_TITLES: dict[NoticeType, str] = {
    "ready": "is ready",
    "short": "is short of capacity",
    "failed": "has failed",
    "committed": "has ended, but a block is still owed",
    "released": "is released",
    "forgotten": "is forgotten",
    "lost": "has lost capacity",
    "in_doubt": "has a purchase in doubt",
    "idle": "is paying for idle capacity",
    "idle_released": "gave back idle capacity",
    "expiring": "is about to expire",
    "over_budget": "is over budget",
}
_OUTLOOKS: dict[NoticeType, str] = {
    "short": "Every check tries again for what is missing.",
    "failed": "What it holds stays billed. See: capkeeper status {stack}",
    "in_doubt": "The purchase may be billed, and is not made twice. See: capkeeper status {stack}",
    "idle": "To pay less, lower the count, or set 'idle' in the manifest.",
    "idle_released": "It is wanted again at the schedule's next step, or when a changed manifest is applied.",
    "expiring": "Everything is then released. To keep it: capkeeper renew {stack} --ttl DURATION",
    "over_budget": "Nothing is released for that, and nothing more is bought.",
}
_LOOKALIKES = str.maketrans("@<>[]`*~|", "\uff20\u2039\u203a()'\u2217\u223c\u00a6")
_EMPHASIS = re.compile(r"(?<![^\W_])_|_(?![^\W_])")


def title(notice: Notice) -> str:
    return f"Stack {notice.status.stack} {_TITLES[notice.type]}"


def body(notice: Notice) -> str:
    status = notice.status
    if notice.type == "released":
        return "Nothing is left, and nothing more is billed."
    if notice.type == "forgotten":
        return (
            f"What it held is still billed, and nothing will release it. See: capkeeper status {status.stack}"
        )
    names = notice.resources or _worst_first(status)
    shown = {name: status.resources[name] for name in names[:MOST_RESOURCES]}
    lines = [" ".join(_sentences(notice, name, resource)) for name, resource in shown.items()]
    if len(names) > len(shown):
        lines.append(f"And {len(names) - len(shown)} more.")
    if status.error and not notice.resources and status.error not in (each.error for each in shown.values()):
        lines.append(_cause(status.error))
    lines += [_totals(status), _OUTLOOKS.get(notice.type, "").format(stack=status.stack)]
    return "\n".join(filter(None, lines))


def inert(text: str) -> str:
    """Put a cloud's text, which may quote a user's, on one line that mentions nobody and has no markup.

    Apprise escapes plain text for some services. Others, such as Discord, read markup in anything.
    """
    printable = "".join(each if each.isprintable() else " " for each in text)
    return _EMPHASIS.sub("\uff3f", " ".join(printable.split()).translate(_LOOKALIKES))


def _worst_first(status: StackStatus) -> list[str]:
    living = (name for name, resource in status.resources.items() if resource.state != "released")
    return sorted(living, key=lambda name: status.resources[name].state == "ready")


def _sentences(notice: Notice, name: str, resource: ResourceStatus) -> Iterator[str]:
    yield f"{name}:"
    if notice.type == "lost" and (loss := resource.last_loss):
        back = ", and all is held again" if resource.held >= resource.wanted else ""
        yield f"lost {loss.machines} machine{'' if loss.machines == 1 else 's'}{back}."
    if since := notice.idle_since.get(name):
        idle = _hourly(breakdown.hourly_costs(resource)[1])
        yield f"not fully used since {_time(since)}. The idle part costs {idle}."
    if notice.type == "idle_released" and (release := resource.idle_release):
        yield f"{release.units} unused, and no longer wanted."
    if breakdown.holds_units(resource):
        doubt = f", {resource.in_doubt} in doubt" if resource.in_doubt else ""
        yield f"{resource.wanted} wanted, {resource.held} held, {breakdown.use_of(resource).in_words}{doubt}."
    else:
        yield f"{resource.state}."
    if block := resource.block:
        fee = words.fee(block.fee)
        yield f"The block from {_time(block.starts)} to {_time(block.ends)}, for {fee}, is {block.state}."
    if resource.error:
        yield _cause(resource.error)
    if resource.hunt:
        yield f"The hunt goes on until {_time(resource.hunt.until)}."


def _totals(status: StackStatus) -> str:
    cost = _hourly(breakdown.Dollars.total(breakdown.hourly_costs(r)[0] for r in status.resources.values()))
    if not status.resources and status.cost.hourly is None:
        cost = _hourly(breakdown.Dollars(whole=False))
    lease = status.expires and status.expires > status.as_of and f", and expires {_time(status.expires)}"
    return f"The stack costs {cost}{lease or ''}."


def _hourly(amount: breakdown.Dollars) -> str:
    return f"{amount} an hour" if amount.whole or amount.known else "an unknown amount"


def _cause(error: Error) -> str:
    return inert(f"{error.message.rstrip('.')} ({error.code}).")


def _time(time: datetime) -> str:
    return f"{words.minute(time)} UTC"
