"""Define `aws.launch_template`, which launches into a capacity's best size that is held, or a block."""

import base64
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from capkeeper.core.model import Cloud, CloudObject, Json, ResourceStatus, Scope, Value
from capkeeper.core.model.actions import Contents
from capkeeper.core.model.attrs import AwsReservation, AwsTemplate, TemplateVersion
from capkeeper.core.model.clouds import AwsRegion
from capkeeper.core.model.marks import cloud_name, digest
from capkeeper.core.model.steps import Step, change, create, delete
from capkeeper.core.resources import Decision, Faults, Health, Phase, ResourceSpec, Specs, refers_to
from capkeeper.core.resources.block.spec import BlockSpec
from capkeeper.core.resources.block.view import BlockView
from capkeeper.core.resources.capacity.spec import CapacitySpec
from capkeeper.core.resources.capacity.view import Consumer
from capkeeper.core.resources.launch_targets import BlockTarget, Launch, PoolTarget
from capkeeper.core.resources.roles import WithRole
from capkeeper.core.resources.room import room_in_block
from capkeeper.core.spec.fields import FreeForm, Name, text
from capkeeper.core.spec.problems import Path, quoted

KIND = "aws.launch_template"
MAX_USER_DATA = 16 * 1024
_IMAGE = r"ami-([0-9a-f]{8}|[0-9a-f]{17})|resolve:ssm:\S{1,2048}"
_SET_ELSEWHERE = {
    "ImageId": "use the key 'image'",
    **dict.fromkeys(("InstanceType", "InstanceRequirements"), "the size comes from the capacity"),
    "CapacityReservationSpecification": "the template targets the capacity's pool group; see 'reserved_only'",
    "InstanceMarketOptions": "only On-Demand instances can use a capacity reservation",
}
_SET_BY_A_BLOCK = dict.fromkeys(
    ("CapacityReservationSpecification", "InstanceMarketOptions"), "the template targets the block"
)


def _within_size_limit(user_data: str) -> str:
    if len(user_data.encode()) > MAX_USER_DATA:
        raise ValueError(f"AWS takes at most {MAX_USER_DATA:,} bytes of user data")
    return user_data


class LaunchTemplateSpec(WithRole, ResourceSpec):
    """A launch template whose instances run in a capacity's reservations, or in a block."""

    type: Literal["aws.launch_template"]
    capacity: Annotated[Name, refers_to("capacity", "capacity_block")]
    region: AwsRegion | None = None
    image: Annotated[str, text(_IMAGE, "an image like ami-0123456789abcdef0")] | None = None
    user_data: Annotated[str, AfterValidator(_within_size_limit)] | None = None
    reserved_only: bool = False
    data: FreeForm = {}

    def needs(self) -> list[str]:
        return [self.capacity]

    def places(self) -> list[Scope]:
        return []

    def reaches(self, specs: Specs) -> list[Scope]:
        """List the places of its capacity that suit it. With no role of its own, it uses the capacity's."""
        capacity = specs[self.capacity]
        places = [each for each in _on_aws(capacity) if self.region in (None, each.region) or not each.region]
        if self.role:
            own = Scope.aws(self.role)
            return [own._replace(region=each.region) for each in places if each.account == own.account]
        # No role can name the app's own account, so that is where a template without one goes.
        default = [each for each in places if not each.role and isinstance(capacity, CapacitySpec)]
        return default or places

    def tagged_in(self) -> set[Cloud]:
        return {"aws"}

    def faults(self, name: str, specs: Specs) -> Faults:
        capacity = specs.get(self.capacity)
        taken = _SET_ELSEWHERE | (_SET_BY_A_BLOCK if isinstance(capacity, BlockSpec) else {})
        for key in self.data:
            if key in taken:
                yield ("data", key), f"cannot be set here: {taken[key]}"
            elif not key[:1].isupper():
                yield ("data", key), "the keys are those of EC2's LaunchTemplateData, like KeyName"
        if "UserData" in self.data and self.user_data is not None:
            yield ("data", "UserData"), "give this or 'user_data', not both"
        if not isinstance(capacity, CapacitySpec | BlockSpec):
            return
        if fault := self._place_fault(capacity, self.reaches(specs)):
            yield fault
        elif isinstance(capacity, BlockSpec):
            yield from self._placement_faults(capacity)

    def _place_fault(self, capacity: ResourceSpec, places: list[Scope]) -> tuple[Path, str] | None:
        every, name = _on_aws(capacity), quoted(self.capacity)
        account = Scope.aws(self.role).account
        regions = sorted({each.region for each in every if account in ("", each.account)})
        must_choose = isinstance(capacity, CapacitySpec)  # A block is in one place.
        if not every:
            return ("capacity",), f"{name} has no source on AWS"
        if not regions:
            why = "a template launches only into reservations of its own account"
            return (), f"{name} has no source with a role in account {account}, and {why}"
        if self.region not in regions and (self.region or (must_choose and len(regions) > 1)):
            return ("region",), f"must be one of the regions of {name}: {', '.join(regions)}"
        if must_choose and len(places) > 1:
            accounts = ", ".join(each.account for each in places)
            return (), f"{name} is in several accounts, so give the template a role in one of {accounts}"
        return None

    @property
    def placement(self) -> Json:
        return given if isinstance(given := self.data.get("Placement"), dict) else {}

    def _placement_faults(self, capacity: BlockSpec) -> Faults:
        for key in sorted(self.placement.keys() & {"GroupName", "GroupId"}):
            yield ("data", "Placement", key), "an instance in a block cannot be in a placement group"
        blocks = (source.block("", "", zone, 0) for source in capacity.sources for zone in source.zones)
        if not any(map(self.fits, blocks)):
            path = ("data", "Placement", "AvailabilityZone")
            yield path, f"must be a zone of {quoted(self.capacity)} in the template's region"

    def fits(self, block: CloudObject) -> bool:
        """Tell whether the template could launch into a block."""
        zone = self.placement.get("AvailabilityZone", block.zone)
        account = Scope.aws(self.role).account
        here = self.region in (None, block.region) and account in ("", block.scope.account)
        return block.cloud == "aws" and here and zone == block.zone

    def launch_data(self, launch: Launch) -> Json:
        data = self.data | {"InstanceType": launch.size} | launch.data
        if self.image:
            data["ImageId"] = self.image
        if self.user_data:
            data["UserData"] = base64.b64encode(self.user_data.encode()).decode()
        return data


def _on_aws(capacity: ResourceSpec) -> list[Scope]:
    return sorted({place for place in capacity.places() if place.cloud == "aws"})


def version(number: int, data: Json, made_from: str | None) -> TemplateVersion:
    fields = {key: sorted(_leaves(value, ())) for key, value in data.items()}
    return TemplateVersion(number=number, size=data.get("InstanceType"), made_from=made_from, fields=fields)


def _leaves(value: Any, path: Path) -> list[str]:
    if not isinstance(value, dict | list):
        return [digest(path, str(value))]
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return [leaf for key, item in items for leaf in _leaves(item, (*path, key))]


def _differences(have: TemplateVersion, want: TemplateVersion) -> list[str]:
    """List the keys in which a version is not as wanted. What others have added to theirs does not count."""
    had, wanted = have.fields, want.fields
    if have.made_from is None:
        return sorted(key for key in wanted if not set(wanted[key]) <= set(had.get(key, [])))
    keys = {*had, *wanted} if have.made_from != want.made_from else set()
    return sorted(key for key in keys if had.get(key, []) != wanted.get(key, []))


class LaunchTemplate(Consumer[LaunchTemplateSpec]):
    @cached_property
    def templates(self) -> dict[Scope, CloudObject]:
        """Return the template as it would be named in each account and region that the manifest allows."""
        name = cloud_name(self.ctx.stack, self.name)
        return {
            each.without_role: CloudObject(
                kind=KIND, id=f"{each.region}/{name}", scope=each, region=each.region, tags={}
            )
            for each in self.spec.reaches(self.ctx.specs)
        }

    @property
    def target(self) -> PoolTarget | BlockTarget:
        spec, places = self.spec, list(self.templates)
        if isinstance(view := self.peer(spec.capacity), BlockView):
            return BlockTarget(room_in_block(view, spec.fits), places)
        return PoolTarget(self.capacity(spec.capacity), places[0], spec.reserved_only, spec.placement)

    def desired(self) -> list[CloudObject]:
        places = self.target.places if self.name in self.ctx.specs else []
        return [self.templates[each] for each in places if each in self.templates]

    def _current(self) -> CloudObject | None:
        """Find the template in the region that is wanted."""
        return next(filter(None, map(self.find, self.desired())), None) if self.wanted else None

    def _has(self) -> AwsTemplate:
        return AwsTemplate.of(found) if (found := self._current()) else AwsTemplate()

    def decide(self, phase: Phase) -> Decision[Value]:
        if phase == "release" and (current := self._current()):
            # One in another region or account goes once its successor is there.
            return Decision([delete(obj) for obj in self.objects() if obj.key != current.key])
        return Decision(self._acquire()) if phase == "acquire" else super().decide(phase)

    def _acquire(self) -> list[Step]:
        found, has = self._current(), self._has()
        if not (desired := self.desired()) or (launch := self.target.launch(has.default.size)) is None:
            return []
        data, size = self.spec.launch_data(launch), launch.size
        # Once the image's platform is known, the status compares it.
        params = Contents(data=data, platforms=[] if self.spec.image in has.platforms else launch.platforms)
        wanted = version(has.latest.number + 1, data, digest(data))
        if found is None:
            template = desired[0].with_attrs(AwsTemplate(default=wanted, latest=wanted))
            return [create(template, f"create {template.title} for {size}", params=params, vet=True)]
        if not (keys := _differences(has.default, wanted)):
            return []
        if has.latest.made_from == wanted.made_from:
            summary = f"make version {has.latest.number} ({size}) the default of {found.title}"
            return [change("promote", found, found.with_attrs(AwsTemplate(default=has.latest)), summary)]
        summary = f"add version {wanted.number} to {found.title}, changing {', '.join(keys)}"
        after = found.with_attrs(AwsTemplate(latest=wanted))
        return [change("add_version", found, after, summary, params=params, vet=True)]

    def health(self) -> Health:
        """Include the pool's error, so that the capacity keeps the size that the template still launches."""
        base = super().health()
        return replace(base, error=base.error or (self.target.error() if self.wanted else None))

    def cannot_use(self, reservation: CloudObject) -> str | None:
        has = self._has()
        if reason := self.target.cannot_use(reservation, has.default.size):
            return reason
        image, reserved = has.platforms.get(self.spec.image or ""), AwsReservation.of(reservation).platform
        if image and image != reserved:
            return f"its image is {image}, and the reservation is for {reserved}"
        return None

    def status(self, base: ResourceStatus) -> ResourceStatus:
        if self.wanted:
            base.warnings = self.target.warnings(self._has().platforms.get(self.spec.image or ""))
        if template := self._current() or next(iter(self.objects()), None):
            has = AwsTemplate.of(template)
            base.outputs = {"template_id": has.id, "template_name": template.name}
            base.outputs |= {"version": has.default.number, "size": has.default.size}
        return base
