"""Numbers, times and states, as the command writes them."""

from datetime import datetime

from capkeeper.core.model import Error
from capkeeper.core.model.api import Author
from capkeeper.core.model.history import UNKNOWN_ACTOR
from capkeeper.core.model.searches import PlaceError
from capkeeper.words import counted as counted
from capkeeper.words import dollars as dollars
from capkeeper.words import fee as fee
from capkeeper.words import minute as minute
from capkeeper.words import place as place
from capkeeper.words import relative as relative
from capkeeper.words import roughly as roughly


def per_hour(amount: float | None, *, signed: bool = False) -> str:
    return dollars(amount, signed=signed) + ("" if amount is None else "/h")


def at_least(amount: float | None, known_part: float | None) -> str:
    return f"at least {dollars(known_part)}" if amount is None and known_part else dollars(amount)


def listed(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def doubt(units: int) -> str:
    return f"{units} in doubt" if units else ""


def moment(time: datetime, now: datetime) -> str:
    return f"{minute(time)} UTC ({relative(time, now)})"


def replaced(author: Author) -> str:
    actor = "an unnamed caller" if author.actor == UNKNOWN_ACTOR else author.actor
    return f"This goes over revision {author.revision}, which {actor} made on {minute(author.time)} UTC."


def refusal(error: Error | PlaceError) -> str:
    return f"{error.message} [{error.kind}: {error.code}]"
