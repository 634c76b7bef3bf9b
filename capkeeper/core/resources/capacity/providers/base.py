"""Define what differs between the clouds for capacity: a source's keys, and a provider's rules."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, WrapValidator
from pydantic_core import PydanticKnownError

from capkeeper.core.model import Cloud, CloudObject, Error, Json, Step, change, create, delete
from capkeeper.core.model.attrs import Reservation
from capkeeper.core.model.catalogue import Need, RegionPattern, Size, is_glob
from capkeeper.core.model.clouds import OneOrMore
from capkeeper.core.resources import Faults, Specs
from capkeeper.core.spec.fields import AnyCase, Price


def _no_repeats(zones: list[str]) -> list[str]:
    if repeated := [zone for zone in zones if zones.count(zone) > 1]:
        raise ValueError(f"zone {repeated[0]} is listed twice")
    return zones


Distinct = AfterValidator(_no_repeats)
AsSet = AfterValidator(lambda names: sorted(set(names)))


def unless(*keys: str) -> WrapValidator:
    """Require a key unless one of `keys`, which are declared before it, is given in its place."""

    def check(value: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
        # A key that is itself invalid is absent, and has its own message.
        if not value and any(info.data.get(key, True) for key in keys):
            return [] if value == () else value
        if value in ("", ()):
            raise PydanticKnownError("missing")
        return validate(value)

    return WrapValidator(check)


NO_NAME: Any = Field("", validate_default=True)
NO_ZONES: Any = Field((), validate_default=True)
UnlessNeed, UnlessRegions = unless(*Need.model_fields), unless("regions")


class BaseSource(Need):
    """One size in some zones, or a need that becomes such sources when its revision is planned."""

    tagged: ClassVar[bool] = True

    weight: Annotated[int, Field(ge=1, le=10_000)] = 1
    price: Price | None = None
    match: Annotated[Literal["targeted", "open"], AnyCase] = "targeted"
    regions: Annotated[list[RegionPattern], OneOrMore, Field(max_length=50)] = []

    @property
    def need(self) -> Need:
        return Need.model_construct(**{key: getattr(self, key) for key in Need.model_fields})

    @property
    def by_need(self) -> bool:
        return bool(self.regions or any(getattr(self, key) for key in Need.model_fields))

    def with_size(self, size: Size) -> Self:
        """Return the plain source for one size that meets this need."""
        plain = {**dict.fromkeys(Need.model_fields), "regions": [], "size": size.size, "zones": size.zones}
        weight = size.gpus if self.gpu else self.weight
        return self.model_copy(update=plain | {"weight": weight} | self.keys_for(size))

    def keys_for(self, size: Size) -> Json:
        """Return the cloud's own keys that say where a size is, and what it needs."""
        raise NotImplementedError

    def need_faults(self) -> Faults:
        given = self.model_dump(exclude_defaults=True)
        if self.regions and given.get("zones"):
            yield ("zones",), "give 'zones' or 'regions', not both"
        if self.gpu and "weight" in given:
            yield ("weight",), "with 'gpu', a machine weighs as many units as it has GPUs"
        if self.price is not None and not given.get("size"):
            yield ("price",), "goes only with 'size', since a need is met by several sizes"

    def named_regions(self) -> list[str]:
        """List the regions that are known before the globs are expanded. "" stands for those of a glob."""
        return ["" if is_glob(pattern) else pattern for pattern in self.regions]

    def needs(self) -> list[str]:
        return []

    def faults(self, earlier: Sequence["BaseSource"], specs: Specs) -> Faults:
        yield from ()

    def zones_fault(self, every: Sequence["BaseSource"]) -> str | None:
        """Say why its zones do not go with those of the resource's sources, a schedule's included."""
        return None

    def clashes(self, every: Sequence["BaseSource"]) -> Faults:
        """Yield its other keys that do not go with those of the resource's sources."""
        yield from ()

    def zone_keys(self) -> set[str]:
        """Return keys that are equal for those zones of two sources that are known to be the same."""
        given = self.model_dump(include={"cloud", "zones"})
        return {f"{given['cloud']} {zone}" for zone in given["zones"] or [""]}

    def share(self, stack: str, resource: str) -> CloudObject | None:
        """Return the container that opens its reservations to others, on a cloud where that takes one."""
        return None

    def count_fault(self, machines: int, specs: Specs) -> str | None:
        """Say why one zone cannot hold so many machines."""
        return None

    def warning(self) -> str | None:
        """Say why the cloud is likely to refuse. Our tables can go stale, so this is never an error."""
        return None


class Provider:
    """One cloud's rules for reservations, and for their containers: groups, pools and policies."""

    trusts_price: ClassVar[bool] = False
    """Whether a source's `price` counts under the operator's ceiling where there is no list price."""
    title: ClassVar[str]
    needs_container: ClassVar[bool] = True
    """Whether a reservation can be bought only once its container exists."""
    smallest: ClassVar[int] = 1
    """The fewest machines that a reservation in use can be resized to; 0 if any can be emptied."""
    source_class: ClassVar[type[BaseSource]]
    id_pattern: ClassVar[str]
    """A reservation's id as consoles show it, with the groups `id`, `account`, and `region` or `zone`."""
    place_keys: ClassVar[Mapping[str, str]]
    """The manifest's word for each of the pattern's groups that names a place."""
    ids_keep_case: ClassVar[bool] = False
    """Whether an id is kept as it was written. Otherwise the cloud takes it only in lower case."""
    keeps_containers: ClassVar[bool] = False
    """Whether an imported reservation's container is its user's own, and so must never be deleted."""

    def source_keys(self, reservation: CloudObject) -> Json:
        """Return the keys that a source must have for a reservation to count for it."""
        raise NotImplementedError

    def new_source_keys(self, reservation: CloudObject) -> Json:
        """Return the further keys of a source that is written for a reservation. They need not match."""
        return {}

    def differences(self, found: CloudObject, wanted: CloudObject) -> dict[str, tuple[Any, Any]]:
        """Return, by key, what a reservation has and what its source asks for, where the two differ."""
        has, asks = self.source_keys(found), self.source_keys(wanted)
        return {key: (has[key], asks[key]) for key in asks if has[key] != asks[key]}

    def home(self, imported: CloudObject) -> CloudObject | None:
        """Describe the container that an imported reservation is in and cannot leave."""
        return None

    def slot_key(self, reservation: CloudObject) -> str:
        """Return a key that is equal for reservations which can stand in for one another."""
        return reservation.key

    def zone_key(self, reservation: CloudObject) -> str:
        """Return a key that is equal for reservations which are known to be in the same zone."""
        return f"{reservation.cloud} {reservation.scope} {reservation.region} {reservation.zone}"

    def price_key(self, reservation: CloudObject) -> str:
        """Return the `quote` activity's input."""
        return f"{reservation.cloud}|{reservation.region}|{reservation.size}|"

    def contains(self, container: CloudObject, reservation: CloudObject) -> bool:
        raise NotImplementedError

    def placement_group(self, reservation: CloudObject) -> CloudObject | None:
        """Return a second container, which must exist before the reservation is bought."""
        return None

    def create(self, container: CloudObject) -> Step:
        return create(container)

    def lets_go(self, container: CloudObject, wanted: Collection[CloudObject]) -> bool:
        """Tell whether a container that is no longer wanted may go while reservations are still in it."""
        return False

    def reshare(self, found: CloudObject, wanted: CloudObject) -> Step | None:
        """Change who may use a reservation, on a cloud where the reservation itself says that."""
        return None

    def cannot_grow(self, reservation: CloudObject) -> Error | None:
        return None

    def repair(self, failed: CloudObject, *, lacking: bool) -> Step | None:
        """Make a failed reservation usable. After a refused increase, that takes setting the old count."""
        if failed.held or failed.imported or Reservation.of(failed).consumers:
            return resize(failed, failed.held, f"set {failed.title} back to {failed.held}")
        return delete(failed, f"delete the failed {failed.title}")

    def convert(self, spare: CloudObject, wanted: CloudObject) -> Step | None:
        """Change an unused reservation in place, so that it fills the slot of `wanted`."""
        return None

    def maintain(self, found: CloudObject, wanted: CloudObject, inside: list[CloudObject]) -> Step | None:
        """Bring a container into line with the manifest, and with the reservations that belong in it."""
        return None

    def tidy(self, container: CloudObject, ended: Collection[str]) -> Step | None:
        """Take the ids of reservations that have ended out of a container."""
        return None

    def outputs(self, containers: list[CloudObject], reservations: list[CloudObject]) -> Json:
        """Return the outputs for this cloud's objects, which come best first."""
        raise NotImplementedError


def where(reservation: CloudObject) -> str:
    return f"{reservation.size} in {reservation.location}{reservation.of_account} on {reservation.cloud}"


def resize(reservation: CloudObject, machines: int, summary: str | None = None) -> Step:
    summary = summary or f"resize {where(reservation)} from {reservation.held} to {machines}"
    return change("resize", reservation, reservation.but(held=machines, state="ok"), summary)


def excluded(cloud: Cloud, size: str, series: Mapping[str, str]) -> str | None:
    """Warn of a size that is in one of the series, given by pattern, that a cloud does not reserve."""
    name = next((name for pattern, name in series.items() if re.fullmatch(pattern, size)), None)
    return name and f"{cloud} probably cannot reserve {size}: its documentation excludes {name}"
