"""Define what the manifest entries of all resource types have in common."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ValidationInfo

from capkeeper.core.model import Cloud, Scope
from capkeeper.core.spec.fields import AnyCase, Spec
from capkeeper.core.spec.problems import Path, quoted, suggestion

Disruption = Annotated[Literal["none", "restart", "replace"], AnyCase]


def refers_to(*wanted: str) -> AfterValidator:
    """Check that a key names another resource of the manifest, of one of the `wanted` types."""

    def check(name: str, info: ValidationInfo) -> str:
        if info.context is None:  # A stored manifest, checked when it came in.
            return name
        types = info.context["types"]
        if name not in types:
            raise ValueError(f"there is no resource named {quoted(name)}{suggestion(name, types)}")
        if types[name] not in wanted:
            raise ValueError(f"{quoted(name)} is not of type {' or '.join(wanted)}")
        return name

    return AfterValidator(check)


class ResourceSpec(Spec):
    type: str

    @property
    def resolved(self) -> bool:
        """Tell whether the spec names all its objects, and does not wait for the clouds' catalogues."""
        return True

    def needs(self) -> list[str]:
        """List the resources that this one refers to."""
        return []

    def places(self) -> list[Scope]:
        """List where it may write, for the operator's guard rails. Its needs' places are not repeated."""
        raise NotImplementedError

    def reaches(self, resources: "Specs") -> list[Scope]:
        """List where its own objects may be, with the role that it uses there."""
        return self.places()

    def import_keys(self) -> list[str]:
        """List the keys of the existing objects that it takes over."""
        return []

    def tagged_in(self) -> set[Cloud]:
        """Return the clouds in which it puts the stack's tags on something."""
        return {place.cloud for place in self.places()}

    def faults(self, name: str, resources: "Specs") -> "Faults":
        """Yield the problems that show only beside the other valid resources."""
        yield from ()

    def outdated(self, now: datetime) -> "Faults":
        """Yield the problems that a new resource has only because of the date."""
        yield from ()

    def most_objects(self) -> int:
        """Count the reservations or VMs that it could come to, which bounds the size of the record."""
        return 1

    def implied(self) -> dict[str, Any]:
        """Return the keys whose default depends on other keys, so that a printed manifest spells them out."""
        return {}

    def warnings(self) -> list[str]:
        return []


type Specs = Mapping[str, ResourceSpec]
type Faults = Iterator[tuple[Path, str]]


def shown_value(value: object) -> str:
    """Write a manifest's value for a message, with `none`, `true` and `false` in lower case."""
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
