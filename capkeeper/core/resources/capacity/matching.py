"""Read the id of an existing reservation, and say whether it can be imported and for which source."""

import re
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator

from capkeeper.core.model import Cloud, CloudObject, Json
from capkeeper.core.model.attrs import Reservation
from capkeeper.core.resources.capacity.providers import PROVIDERS
from capkeeper.core.spec.fields import format_time
from capkeeper.core.spec.problems import quoted

_EXAMPLES = (
    "cr-0123456789abcdef0 or its ARN, projects/PROJECT/zones/ZONE/reservations/NAME or its link, or "
    "/subscriptions/ID/resourceGroups/NAME/providers/Microsoft.Compute/capacityReservationGroups/GROUP"
    "/capacityReservations/NAME"
)


class Named(NamedTuple):
    """A reservation's id, and as much of its place as the way in which it was written tells."""

    cloud: Cloud
    id: str
    account: str = ""
    region: str = ""
    zone: str = ""

    @property
    def key(self) -> str:
        return self.id.lower()

    def differences(self, reservation: CloudObject) -> dict[str, tuple[str, str]]:
        """Return, by the manifest's key, where this says that it is and where `reservation` is."""
        account = reservation.scope.account or Reservation.of(reservation).account
        theirs = {"account": account, "region": reservation.region, "zone": reservation.zone}
        pairs = {
            word: (getattr(self, key), theirs[key]) for key, word in PROVIDERS[self.cloud].place_keys.items()
        }
        return {word: pair for word, pair in pairs.items() if all(pair) and pair[0] != pair[1]}


@lru_cache(maxsize=2048)
def parse_id(written: str) -> Named:
    for cloud, provider in PROVIDERS.items():
        if match := re.fullmatch(provider.id_pattern, written, re.IGNORECASE):
            parts = {key: value.lower() for key, value in match.groupdict("").items()}
            return Named(cloud, **parts | ({"id": match["id"]} if provider.ids_keep_case else {}))
    raise ValueError(f"{quoted(written)} is not a reservation's id, like {_EXAMPLES}")


def _checked(written: Any) -> str:
    if not isinstance(written, str):
        raise ValueError(f"expected a reservation's id, like {_EXAMPLES}")
    parse_id(tidied := written.strip().rstrip("/"))
    return tidied


ReservationId = Annotated[str, BeforeValidator(_checked)]


def objection(reservation: CloudObject, now: datetime) -> str | None:
    """Say why no stack can import a reservation as an adapter has read it, whatever its sources."""
    attrs, mark = Reservation.of(reservation), reservation.mark
    if mark and not mark.forgotten:
        return f"it belongs to the stack {quoted(mark.stack)}"
    if attrs.unfit:
        return attrs.unfit
    if attrs.committed_until and attrs.committed_until > now:
        return f"it is committed until {format_time(attrs.committed_until)}"
    if reservation.state != "ok":
        return "the cloud is still working on it" if reservation.state == "busy" else "it has failed"
    return None


def source_for(reservation: CloudObject) -> Json:
    """Return a manifest's source that a reservation matches, without the keys that have their default."""
    provider = PROVIDERS[reservation.cloud]
    keys = provider.source_keys(reservation) | provider.new_source_keys(reservation)
    fields = provider.source_class.model_fields
    return {"cloud": reservation.cloud} | {
        k: value for k, value in keys.items() if value != fields[k].default
    }


def in_words(differences: Iterable[dict[str, tuple[Any, Any]]]) -> str:
    """Describe the smallest of the differences between a reservation and each of some sources."""
    nearest = min(differences, key=len, default=None)
    if nearest is None:
        return "no source is on its cloud"
    parts = (f"'{key}' is {plain(has)}, not {plain(asks)}" for key, (has, asks) in nearest.items())
    return f"it matches no source: its {', and its '.join(parts)} as in the nearest one"


def plain(value: Any) -> str:
    """Write the value of a source's key for a person."""
    if isinstance(value, list):
        return " ".join(f"{e['count']} x {e['type']}" if isinstance(e, dict) else e for e in value) or "none"
    return "none" if value is None else str(value)
