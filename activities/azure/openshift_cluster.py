"""Manage Azure Red Hat OpenShift clusters."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from azure.core.exceptions import AzureError
from azure.mgmt.redhatopenshift import AzureRedHatOpenShiftClient

from activities.adapter import DONE, Handlers, is_foreign, query_for, vanished
from activities.azure.client import client, fetch
from activities.azure.openshift_wire import body_of, settings_of
from activities.azure.operations import ArmAdapter, state_of
from activities.azure.tags import marked, merged_tags
from activities.failure import Failure
from capkeeper.core.model import CloudObject, Error, Json, Outcome, Query, Step, Verdict
from capkeeper.core.model.actions import Contents
from capkeeper.core.model.attrs import AzureCluster
from capkeeper.core.model.clouds import azure_location, azure_parent
from capkeeper.core.resources.openshift.resource import CLIENT_ID, CLIENT_SECRET, KIND, managed_group, same
from capkeeper.core.resources.openshift.spec import version_numbers

RESOURCE_PROVIDER = "f1dd0a37-89c6-4e07-bcd1-ffd3d43d8875"

_ATTACHED = "and on any route table, NAT gateway or security group of its subnets"
_REMEDIES = {
    "InvalidServicePrincipalCredentials": "Check the client id {principal}, and that its secret is current",
    "InvalidServicePrincipalPermissions": (
        f"Grant the service principal {{principal}} the role Network Contributor on {{network}}, {_ATTACHED}"
    ),
    "InvalidResourceProviderPermissions": (
        f"Grant the service's own principal (application {RESOURCE_PROVIDER}) the role Network Contributor "
        f"on {{network}}, {_ATTACHED}"
    ),
    "InvalidWorkloadIdentityPermissions": (
        "Grant each operator's identity the role that the version's platformWorkloadIdentityRoleSets "
        "names for it, on {network} or its subnets"
    ),
    "InvalidClusterMSIPermissions": (
        "Grant the identity {principal} the role Azure Red Hat OpenShift Federated Credential "
        "on each operator's identity"
    ),
}


def _service(subscription: str) -> Any:
    return client(AzureRedHatOpenShiftClient, subscription)


def _clusters(subscription: str) -> Any:
    return _service(subscription).open_shift_clusters


class Clusters(ArmAdapter):
    def handlers(self) -> Handlers:
        return {
            **super().handlers(),
            "create": self.create,
            "update": self.update,
            "retag": self.retag,
            "delete": self.delete,
        }

    def search(self, query: Query) -> Iterator[CloudObject]:
        if not query.search:
            yield from super().search(query)
            return
        known = {obj.key: obj for obj in query.expected}
        for body in (cluster.as_dict() for cluster in _clusters(query.scope.account).list()):
            yield _object(body, query, known.get(body["id"].lower()))

    def read(self, obj: CloudObject, query: Query) -> CloudObject:
        body = fetch(_clusters(obj.scope.account).get, obj.id)
        return _object(body, query, obj) if body else obj.gone()

    def vet(self, step: Step) -> Verdict:
        settings = Contents.of(step).settings
        body_of(settings)  # Reads the secrets.
        if version := settings.get("version"):
            listed = _service(step.obj.scope.account).open_shift_versions.list(step.obj.region)
            versions = sorted(
                (each.as_dict()["properties"]["version"] for each in listed), key=version_numbers
            )
            if version not in versions:
                message = f"{step.obj.region} does not offer version {version}, but {', '.join(versions)}"
                return Verdict(objection=Error(kind="invalid", code="VersionNotOffered", message=message))
        return Verdict(objection=_principal_taken(step) if _principal(settings) else None)

    def create(self, step: Step) -> Outcome:
        # Sent again, the PUT would be an update, and one that is refused.
        found = self.read(step.obj, query_for(step))
        if found.state != "gone":
            return self.judge(step, found)
        body = body_of(Contents.of(step).settings)
        body |= {"location": step.obj.region, "tags": step.tags}
        body["properties"]["clusterProfile"]["resourceGroupId"] = managed_group(step.obj.id)
        return self.send(step, _clusters(step.obj.scope.account).begin_create_or_update, body)

    def update(self, step: Step) -> Outcome:
        return self.send(
            step, _clusters(step.obj.scope.account).begin_update, body_of(Contents.of(step).settings)
        )

    def retag(self, step: Step) -> Outcome:
        clusters = _clusters(step.obj.scope.account)
        if (body := fetch(clusters.get, step.obj.id)) is None:
            return vanished(step)
        return self.send(step, clusters.begin_update, {"tags": merged_tags(step, body.get("tags"))})

    def delete(self, step: Step) -> Outcome:
        return self.send(step, _clusters(step.obj.scope.account).begin_delete)

    def turned_down(self, step: Step, failure: Failure) -> Outcome:
        """Recognise this service's conflicts, which it reports as 400 where others say 409."""
        if failure.error.code == "DuplicateClientID":
            error = failure.error.but(kind="conflict")
            with suppress(AzureError):  # The refusal stands, even if its cause cannot be looked up.
                error = _principal_taken(step) or error
            return Outcome(state="failed", error=error)
        repeated_create = step.action == "create" and failure.error.code == "PropertyChangeNotAllowed"
        if failure.error.code != "RequestNotAllowed" and not repeated_create:
            return super().turned_down(step, failure)
        obj = self.read(step.obj, query_for(step))
        stage = re.search(r"whose (creation|deletion) failed", failure.error.message)
        if stage and step.action == "update" and not is_foreign(step, obj):
            return Outcome(state="done", obj=obj.with_attrs(AzureCluster(failed_in=stage[1])))
        return self.judge(step, obj)

    def judge(self, step: Step, obj: CloudObject) -> Outcome:
        outcome = super().judge(step, obj)
        if outcome.error and outcome.error.code == "Failed":
            # With no reason to go by, a cluster's failure is not taken for a stock-out.
            return outcome.but(error=outcome.error.but(kind="transient"))
        return outcome

    def achieved(self, step: Step, obj: CloudObject) -> bool:
        if step.action == "retag":
            return obj.tags == step.obj.tags
        if step.action != "update":
            return super().achieved(step, obj)
        # No read shows a secret, so only an answer proves that the service has had it.
        return all(
            step.handle is not None if key == CLIENT_SECRET else same(value, _settings(obj).get(key))
            for key, value in Contents.of(step).settings.items()
        )

    def succeeded(self, step: Step) -> Outcome:
        if step.action == "delete":
            return DONE
        return Outcome(state="done", obj=self.read(step.obj, query_for(step)))

    def failed(self, step: Step, failure: Failure, obj: CloudObject) -> Outcome:
        stage = {"create": "creation", "delete": "deletion"}.get(step.action)
        if stage and step.handle and obj.state == "failed" and not AzureCluster.of(obj).failed_in:
            obj = obj.with_attrs(AzureCluster(failed_in=stage))
        if remedy := _REMEDIES.get(failure.error.code):
            settings = _settings(step.obj)
            network = azure_parent(settings["control_plane.subnet"])
            advice = remedy.format(principal=_principal(settings), network=network)
            failure = Failure("denied", failure.error.code, f"{advice}. Azure said: {failure.error.message}")
        return super().failed(step, failure, obj)


def _settings(cluster: CloudObject) -> Json:
    return AzureCluster.of(cluster).model_extra or {}


def _principal(settings: Json) -> str | None:
    principal: str | None = settings.get(CLIENT_ID) or settings.get("identities.cluster")
    return principal


def _principal_taken(step: Step) -> Error | None:
    """Return an error that names the other cluster with this principal, which Azure's refusal does not."""
    ours, principal = step.obj, _principal(_settings(step.obj))
    for cluster in _clusters(ours.scope.account).list():
        other = _object(cluster.as_dict(), query_for(step), None)
        if (
            other.key != ours.key
            and other.region == ours.region
            and same(_principal(_settings(other)), principal)
        ):
            message = f"{principal} already serves the cluster {other.id}, and can serve only one"
            return Error(kind="conflict", code="DuplicateClientID", message=message)
    return None


def _object(body: Json, query: Query, known: CloudObject | None) -> CloudObject:
    cluster = CloudObject(
        kind=KIND,
        id=known.id if known else body["id"],
        scope=query.scope,
        region=azure_location(body["location"]),
        state=state_of(body["properties"].get("provisioningState")),
        attrs=AzureCluster(**settings_of(body)),
    )
    # No read says what failed, so what an operation or a refusal once said is kept.
    if cluster.state == "failed" and known:
        cluster = cluster.with_attrs(AzureCluster(failed_in=AzureCluster.of(known).failed_in))
    return marked(cluster, body.get("tags"), query)


adapter = Clusters()
