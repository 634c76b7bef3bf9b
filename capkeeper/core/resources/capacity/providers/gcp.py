"""Reserve on Google Cloud, where a reservation may have a placement policy of its own."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from capkeeper.core.model import CloudObject, Error, Json, Scope, Step, change, cloud_name, clouds
from capkeeper.core.model.attrs import GcpReservation
from capkeeper.core.model.catalogue import Lookup, Size
from capkeeper.core.model.clouds import OneOrMore
from capkeeper.core.resources import Faults, Specs, refers_to
from capkeeper.core.resources.capacity.providers.base import (
    NO_NAME,
    NO_ZONES,
    AsSet,
    BaseSource,
    Distinct,
    Provider,
    UnlessNeed,
    UnlessRegions,
    excluded,
    resize,
)
from capkeeper.core.resources.placement_policy import PlacementPolicySpec
from capkeeper.core.spec.fields import AnyCase, Name, Spec, text

# https://docs.cloud.google.com/compute/docs/instances/reservations-overview
UNRESERVABLE = {
    r"a4x?-.*": "A4 and A4X",
    r"a3-ultragpu-.*": "A3 Ultra",
    r"a3-highgpu-[124]g": "A3 High with fewer than 8 GPUs",
    r"(ct5p|ct6e|tpu7x)-.*": "the v5p, v6e and 7x TPUs",
}


def _cpu_platform(written: str) -> str:
    return " ".join(word.upper() if word in ("Amd", "Nvidia") else word for word in written.title().split())


_CPU_PLATFORM = r"(Intel|AMD|Ampere|Google|NVIDIA)( [A-Za-z0-9]{1,20}){1,3}"
CpuPlatform = Annotated[str, text(_CPU_PLATFORM, "a CPU platform like Intel Ice Lake", _cpu_platform)]


class Accelerator(Spec):
    type: Annotated[str, text(r"[a-z][a-z0-9-]{2,60}", "an accelerator type like nvidia-tesla-t4", str.lower)]
    count: Annotated[int, Field(ge=1, le=16)] = 1


class GcpSource(BaseSource):
    inherits = ("gcp.project",)
    tagged = False  # Google's reservations have no labels.

    cloud: Literal["gcp"]
    project: clouds.Project
    size: Annotated[clouds.GcpSize, UnlessNeed] = NO_NAME
    zones: Annotated[list[clouds.GcpZone], OneOrMore, Distinct, Field(min_length=1), UnlessRegions] = NO_ZONES
    accelerators: Annotated[
        list[Accelerator], BeforeValidator(lambda value: [value] if isinstance(value, dict) else value)
    ] = []
    local_ssds: Annotated[int, Field(ge=0, le=32)] = 0
    local_ssd_interface: Annotated[Literal["nvme", "scsi"], AnyCase] = "nvme"
    min_cpu_platform: CpuPlatform | None = None
    placement: Annotated[Name, refers_to("gcp.placement_policy")] | None = None
    share_with: Annotated[list[clouds.ProjectOrNumber], OneOrMore, Field(max_length=100), AsSet] = []

    def places(self) -> list[Scope]:
        regions = self.named_regions() or map(clouds.gcp_region, self.zones)
        return [Scope("gcp", self.project, region) for region in regions]

    def lookup(self) -> tuple[Lookup, list[str]]:
        lookup = Lookup(cloud="gcp", scope=Scope("gcp", self.project), need=self.need, size=self.size or None)
        return lookup, self.regions or list(dict.fromkeys(map(clouds.gcp_region, self.zones)))

    def keys_for(self, size: Size) -> Json:
        added = [Accelerator(type=size.accelerator, count=size.gpus)] if size.accelerator else []
        return {"accelerators": added or self.accelerators}

    def needs(self) -> list[str]:
        return [self.placement] if self.placement else []

    def _policy(self, specs: Specs) -> PlacementPolicySpec | None:
        policy = specs.get(self.placement or "")
        return policy if isinstance(policy, PlacementPolicySpec) else None

    def objects(
        self, stack: str, resource: str, specs: Specs
    ) -> Iterator[tuple[CloudObject, CloudObject | None]]:
        """Yield each zone's reservation, with its own copy of the policy, which can serve only one."""
        # Names hash this JSON, so any change to it would replace every reservation.
        shape = self.model_dump(include={"match", "accelerators", "local_ssds"})
        shape |= self.model_dump(include={"local_ssd_interface", "min_cpu_platform"}, exclude_defaults=True)
        placement = self._policy(specs)
        for zone, place in zip(self.zones, self.places(), strict=True):
            policy = placement.policy(stack, resource, zone, self.size, shape) if placement else None
            attrs = shape | {"policy": policy.id if policy else None}
            # Google is not known to turn a project's own reservation into a shared one, or back.
            name = cloud_name(
                stack, resource, zone, self.size, attrs, *(["shared"] if self.share_with else [])
            )
            attrs["shared_with"] = self.share_with
            id = f"projects/{self.project}/zones/{zone}/reservations/{name}"
            reservation = CloudObject(kind="gcp.reservation", id=id, scope=place.listed, region=place.region)
            yield reservation.but(zone=zone, size=self.size, attrs=GcpReservation(**attrs)), policy

    def faults(self, earlier: Sequence[BaseSource], specs: Specs) -> Faults:
        if self.local_ssd_interface != "nvme" and not self.local_ssds:
            yield ("local_ssd_interface",), "goes only with 'local_ssds'"
        if policy := self._policy(specs):
            yield from ((("placement",), fault) for fault in self._placement_faults(policy))

    def clashes(self, every: Sequence[BaseSource]) -> Faults:
        if self.share_with and self.placement:
            yield ("share_with",), "Google cannot share a reservation that has a placement policy"
        if self.project in self.share_with:
            yield ("share_with",), f"{self.project} is the project that holds the reservations"

    def _placement_faults(self, policy: PlacementPolicySpec) -> Iterator[str]:
        if policy.availability_domains:
            yield "a reservation takes a compact policy, not a spread one"
        if policy.max_distance == 1:
            yield "a reservation takes no policy with max_distance 1"
        if fault := policy.size_fault(self.size):
            yield fault
        if self.match == "open":
            yield "a reservation with a placement policy must have match: targeted"
        if set(self.places()) != set(policy.places()):
            yield f"the policy is in {policy.region} of project {policy.project}, and so must every zone be"

    def count_fault(self, machines: int, specs: Specs) -> str | None:
        return policy.count_fault(self.size, machines) if (policy := self._policy(specs)) else None

    def warning(self) -> str | None:
        # A custom type that names no series is N1.
        if self.accelerators and not self.size.startswith(("n1-", "custom-")):
            return f"gcp probably cannot reserve {self.size} with 'accelerators': only N1 takes added GPUs"
        return excluded(self.cloud, self.size, UNRESERVABLE)


class GcpProvider(Provider):
    title = "Google"
    trusts_price = True  # Its price list has to be enabled, and prices only some machine types.
    source_class = GcpSource
    id_pattern = (
        r"((https:)?//(www|compute)\.googleapis\.com/(compute/(v1|beta|alpha)/)?)?"
        r"(?P<id>projects/(?P<account>[a-z0-9.:-]{1,100})/zones/(?P<zone>[a-z0-9-]{1,60})"
        r"/reservations/[a-z][a-z0-9-]{0,62})"
    )
    place_keys: ClassVar = {"account": "project", "zone": "zone"}

    def source_keys(self, reservation: CloudObject) -> Json:
        shape = {"match", "accelerators", "local_ssds", "local_ssd_interface", "min_cpu_platform"}
        place = {"project": reservation.scope.account, "size": reservation.size, "zones": [reservation.zone]}
        return place | GcpReservation.of(reservation).model_dump(include=shape)

    def differences(self, found: CloudObject, wanted: CloudObject) -> dict[str, tuple[Any, Any]]:
        """Let a policy or sharing that the reservation came with stand in for the source's, or for none."""
        has, asks = GcpReservation.of(found), GcpReservation.of(wanted)
        lacks: dict[str, tuple[Any, Any]] = {}
        lacks |= {"placement": (None, "a policy")} if asks.policy and not has.policy else {}
        lacks |= {"share_with": (None, "some projects")} if asks.shared_with and not has.shared_with else {}
        return super().differences(found, wanted) | lacks

    def reshare(self, found: CloudObject, wanted: CloudObject) -> Step | None:
        projects = GcpReservation.of(wanted).shared_with
        if projects == GcpReservation.of(found).shared_with:
            return None
        after = found.with_attrs(GcpReservation(shared_with=projects))
        return change("share", found, after, f"set who may use {found.title}: {', '.join(projects)}")

    def price_key(self, reservation: CloudObject) -> str:
        attrs = GcpReservation.of(reservation)
        added = sorted(f"{each['type']}={each['count']}" for each in attrs.accelerators)
        added += [f"local-ssd={attrs.local_ssds}"] if attrs.local_ssds else []
        # The project is there because a machine type's shape can be read only in one.
        return super().price_key(reservation) + " ".join([reservation.scope.account, *added])

    def contains(self, container: CloudObject, reservation: CloudObject) -> bool:
        return GcpReservation.of(reservation).policy == container.id

    def cannot_grow(self, reservation: CloudObject) -> Error | None:
        attrs = GcpReservation.of(reservation)
        message = f"only {reservation.held} of {attrs.asked} are assured, until Google repairs the others"
        degraded = reservation.state == "failed" and attrs.degraded
        return Error(kind="stockout", code="Degraded", message=message) if degraded else None

    def repair(self, failed: CloudObject, *, lacking: bool) -> Step | None:
        """Shrink a degraded reservation only once nothing is lacking, since Google may yet repair it."""
        attrs = GcpReservation.of(failed)
        if attrs.degraded and lacking:
            return None
        if (in_use := min(failed.used, attrs.asked)) > failed.held:
            return resize(failed, in_use, f"set {failed.title} back to {in_use}")
        return super().repair(failed, lacking=lacking)

    def outputs(self, containers: list[CloudObject], reservations: list[CloudObject]) -> Json:
        return {"reservation_names": [each.name for each in reservations]} if reservations else {}
