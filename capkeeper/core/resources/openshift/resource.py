"""Decide what a cluster does next. One that has worked is never replaced, since it holds its users' data."""

import json
from dataclasses import replace
from functools import cached_property
from typing import Any

from capkeeper.core.model import CloudObject, Error, ResourceStatus, Value, cloud_name, digest
from capkeeper.core.model.actions import Contents
from capkeeper.core.model.attrs import AzureCluster
from capkeeper.core.model.steps import Step, change, create, delete, wait
from capkeeper.core.resources import Decision, Event, Health, Idle, Phase, Refused, Resource, StepEnded
from capkeeper.core.resources.openshift.spec import DEFAULTS, ClusterSpec, Settings, version_numbers
from capkeeper.core.resources.spec import shown_value

KIND = "azure.openshift_cluster"
CLIENT_ID, CLIENT_SECRET = "service_principal.client_id", "service_principal.client_secret"
OPERATORS = "identities.operators"
_IDENTITIES = ("identities.cluster", OPERATORS, "identities.upgradeable_to")
MUTABLE = (CLIENT_ID, CLIENT_SECRET, *_IDENTITIES, "network.outbound_ips")
REMEMBERED = ("version", "ingress_visibility", "pull_secret", CLIENT_SECRET)
"""What a read cannot confirm: Azure never returns a secret, and reads the others from the live cluster."""
CONTROL_PLANE_AT_INSTALL = 4  # The installer's bootstrap VM has the same size.

_INSTEAD = {
    "workers": "Scale or change workers inside the cluster, through its MachineSets.",
    "version": "Upgrade inside the cluster; the manifest may then name the new version.",
    "pull_secret": "Change the secret openshift-config/pull-secret inside the cluster.",
}
_OTHERWISE = (
    "Nodes are changed inside the cluster, through its MachineSets; for anything else, "
    "add a second cluster, move to it, and remove this one."
)


def same(one: Any, other: Any) -> bool:
    """Compare two settings without regard to case, as Azure does for ids and sizes."""
    return json.dumps(one, sort_keys=True).lower() == json.dumps(other, sort_keys=True).lower()


def managed_group(cluster_id: str) -> str:
    """Return the group that the service makes for the nodes. No two clusters may name the same one."""
    subscription = cluster_id.split("/")[2]
    return f"/subscriptions/{subscription}/resourcegroups/aro-{digest(cluster_id.lower(), length=16)}"


class Memory(Value):
    accepted: Settings = {}
    """The REMEMBERED settings, as the service last accepted them."""
    gave_up: Error | None = None
    """Why a create failed. Another could bill for an hour and fail alike, so it waits for the next apply."""


class Cluster(Resource[ClusterSpec, Memory]):
    memory_class = Memory

    @cached_property
    def cluster(self) -> CloudObject:
        spec, name = self.spec, cloud_name(self.ctx.stack, self.name)
        id = spec.arm_id(f"Microsoft.RedHatOpenShift/openShiftClusters/{name}")
        return CloudObject(kind=KIND, id=id, scope=spec.place.listed, region=spec.location, tags={})

    @property
    def accepted(self) -> Settings:
        """Return the REMEMBERED settings. After an adoption there are none, so the manifest is believed."""
        return _remembered(self.spec.settings()) | self.memory.accepted

    def desired(self) -> list[CloudObject]:
        return [self.cluster]

    def decide(self, phase: Phase) -> Decision[Memory]:
        # Azure refuses a delete during any other operation, so a create cannot be called off.
        leaving = self.objects() if phase == "release" and not self.wanted else []
        deletes = [wait(obj) if obj.state == "busy" else delete(obj) for obj in leaving]
        return Decision(self._acquire() if phase == "acquire" else deletes)

    def _acquire(self) -> list[Step]:
        if (found := next(iter(self.objects()), None)) is None:
            return [] if self.memory.gave_up else [self._create()]
        if found.state == "busy":
            return [wait(found)]
        if (failed_in := AzureCluster.of(found).failed_in) == "creation":
            return [delete(found, f"delete {found.title}, whose creation failed")]
        if failed_in == "deletion":
            why = f"a deletion of {found.title} failed, and Azure now allows nothing but another"
            raise Refused(
                "DeletionFailed", f"{why}; remove it from the manifest, or destroy the stack", "conflict"
            )
        self._refuse_immutable(found)
        return self._change(found)

    def _create(self) -> Step:
        settings = DEFAULTS | self.spec.settings()
        readable = {key: value for key, value in settings.items() if not key.endswith("_secret")}
        cluster = self.cluster.with_attrs(AzureCluster(**readable))
        size, count = settings["workers.size"], settings["workers.count"]
        control_plane = cluster.but(size=settings["control_plane.size"]).machines(CONTROL_PLANE_AT_INSTALL)
        # The quota was read while a failed cluster's machines still counted against it.
        cleared = self.state.objects.get(cluster.key)
        stale_quota = cleared and cleared.written and cleared.written >= self.ctx.started
        machines = () if stale_quota else (control_plane, cluster.but(size=size).machines(count))
        summary = f"create {cluster.title} with {count} x {size} as workers, which takes about 50 minutes"
        return create(cluster, summary, params=Contents(settings=settings), machines=machines, vet=True)

    def _refuse_immutable(self, found: CloudObject) -> None:
        wanted = self.spec.settings() | {"id": self.cluster.id, "location": self.spec.location}
        actual = dict(found.attrs, id=found.id, location=found.region)
        unchanged = {key for key, value in self.accepted.items() if value == wanted.get(key)}
        if version_numbers(self.spec.version) > version_numbers(actual.get("version")):
            unchanged.discard("version")
        faults = {
            key: f"from {shown_value(actual.get(key, self.accepted.get(key)))} to {shown_value(value)}"
            for key, value in wanted.items()
            if key not in (*MUTABLE, *unchanged) and not same(value, actual.get(key))
        }
        if dropped := [op for op in actual.get(OPERATORS, {}) if op not in wanted.get(OPERATORS, [op])]:
            faults[OPERATORS] = f"without {', '.join(dropped)}"
        if faults:
            instead = _INSTEAD.get(next(iter(faults)).partition(".")[0], _OTHERWISE)
            changes = ", ".join(f"{key} ({how})" for key, how in faults.items())
            raise Refused("PropertyChangeNotAllowed", f"Azure cannot change a cluster's {changes}. {instead}")

    def _change(self, found: CloudObject) -> list[Step]:
        want, has = self.spec.settings(), dict(found.attrs) | {CLIENT_SECRET: self.accepted[CLIENT_SECRET]}
        changes = {key: want[key] for key in MUTABLE if key in want and not same(want[key], has.get(key))}
        if not changes and found.state == "ok":
            return []
        # An empty update repairs a failed update. After other failures, Azure's refusal names the cause.
        summary = f"update {', '.join(changes)} of {found.title}" if changes else f"repair {found.title}"
        readable = AzureCluster(**{key: value for key, value in changes.items() if key != CLIENT_SECRET})
        if CLIENT_ID in changes:
            changes[CLIENT_SECRET] = want[CLIENT_SECRET]
        after, params = found.but(state="ok").with_attrs(readable), Contents(settings=changes)
        return [change("update", found, after, summary, params=params, vet=bool(changes))]

    def update(self, event: Event) -> Decision[Memory]:
        if isinstance(event, StepEnded):
            return Decision(memory=self._after(event.step, event.error))
        if isinstance(event, Idle):  # A create can outlast its deadline, and still succeed.
            works = self.wanted and any(obj.state == "ok" for obj in self.objects())
            return Decision(memory=Memory(accepted=self.accepted) if works else None)
        forgive = "apply" in self.ctx.reasons or not self.wanted
        return Decision(memory=self.memory.but(gave_up=None) if forgive else None)

    def _after(self, step: Step, error: Error | None) -> Memory | None:
        if error:
            final = step.action == "create" and (self.objects() or error.kind in ("conflict", "invalid"))
            return self.memory.but(gave_up=step.failure(error)) if final else None
        if step.action == "create":
            return self.memory.but(accepted=_remembered(Contents.of(step).settings))
        secret = step.action == "update" and Contents.of(step).settings.get(CLIENT_SECRET)
        return self.memory.but(accepted=self.accepted | {CLIENT_SECRET: secret}) if secret else None

    def health(self) -> Health:
        base = super().health()
        broken = (f"Azure reports {obj.title} as failed" for obj in self.objects() if obj.state == "failed")
        failed = next((Error(kind="transient", code="Failed", message=message) for message in broken), None)
        return replace(base, error=self.memory.gave_up or base.error or failed) if self.wanted else base

    def status(self, base: ResourceStatus) -> ResourceStatus:
        if cluster := next(iter(self.objects()), None):
            shown = ("console_url", "api_url", "api_ip", "ingress_ip", "oidc_issuer", "version", "workers")
            has = dict(cluster.attrs)
            base.outputs = {"cluster_id": cluster.id} | {key: has[key] for key in shown if key in has}
        return base


def _remembered(settings: Settings) -> Settings:
    return {key: settings.get(key) for key in REMEMBERED}
