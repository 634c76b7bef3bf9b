"""Manage Spring deployments.

Azure shows variables and JVM options in clear, and any of them may be a secret. So an object has only those
that the stack last set, as the manifest wrote them, or False for one that now differs.
"""

from collections.abc import Callable
from typing import Any

from azure.core.exceptions import HttpResponseError

from activities import secrets
from activities.adapter import DONE, PENDING, Handlers, query_for, refused, vanished
from activities.azure.operations import begin, state_of
from activities.azure.spring_service import SpringAdapter, deployments_of, encoded, fetch_raw, spring
from activities.failure import Failure
from capkeeper.core.model import CloudObject, Json, Outcome, Query, Step, Verdict
from capkeeper.core.model.actions import Contents
from capkeeper.core.model.attrs import SpringDeployment
from capkeeper.core.model.clouds import azure_parent
from capkeeper.core.model.errors import MAX_MESSAGE
from capkeeper.core.resources.spring import quantities

PLACEHOLDER = "<default>"  # Runs a sample app until a jar is uploaded.
_SWITCHES = ("activate", "deactivate")


class Deployments(SpringAdapter):
    def handlers(self) -> Handlers:
        return {
            **super().handlers(),
            "create": self.create,
            "update": self.update,
            "activate": self.switch,
            "deactivate": self.switch,
            "delete": self.delete,
        }

    def read(self, obj: CloudObject, query: Query) -> CloudObject:
        return _object(obj, _fetch(obj))

    def vet(self, step: Step) -> Verdict:
        """Raise if a secret has no value."""
        for written in SpringDeployment.of(step.obj).environment.values():
            _value(written)
        return Verdict()

    def create(self, step: Step) -> Outcome:
        obj, client, app_id = step.obj, spring(step.obj.scope.account), azure_parent(step.obj.id)
        service = fetch_raw(client.services.get, azure_parent(app_id))
        if service is None:
            return refused(Failure("invalid", "ServiceNotFound", "the Spring service no longer exists"))
        source = {"type": "Jar", "relativePath": PLACEHOLDER, "runtimeVersion": "Java_17"}
        if service["sku"]["tier"] == "Enterprise":
            source = {"type": "BuildResult", "buildResultId": PLACEHOLDER}
        blank = {
            "sku": {"name": service["sku"]["name"], "tier": service["sku"]["tier"], "capacity": 1},
            "properties": {
                "source": source,
                "deploymentSettings": {"resourceRequests": {"cpu": "1", "memory": "1Gi"}},
                "active": SpringDeployment.of(obj).active
                and not any(deployments_of(obj.scope.account, app_id).values()),
            },
        }
        # A second PUT would put the placeholder in place of a jar. This is read last, since
        # the active deployment seen above may be the one that a twin of this call has just made.
        if existing := _fetch(obj):
            return self.judge(step, _object(obj, existing))
        body = _whole(blank, _patch(blank, SpringDeployment.of(obj)))
        return self.send(step, client.deployments.begin_create_or_update, encoded(body))

    def update(self, step: Step) -> Outcome:
        current = _fetch(step.obj)
        seen, deployments = _object(step.obj, current), spring(step.obj.scope.account).deployments
        if current is None or seen.state == "busy" or (seen.state == "ok" and self.achieved(step, seen)):
            return self.judge(step, seen)
        patch = _patch(current, _changes(step))
        if seen.state == "failed":  # It already shows what it failed to get, so a PATCH may do nothing.
            return self.send(step, deployments.begin_create_or_update, encoded(_whole(current, patch)))
        return self.send(step, deployments.begin_update, encoded(patch))

    def switch(self, step: Step) -> Outcome:
        outcome = self.settle(step)
        if outcome.state != "retry":
            return outcome
        # An empty list deactivates whichever is active, and `settle` has just seen that to be this one.
        body = {"activeDeploymentNames": [step.obj.name] if step.action == "activate" else []}
        set_active = spring(step.obj.scope.account).apps.begin_set_active_deployments
        try:
            return begin(set_active, azure_parent(step.obj.id), encoded(body))
        except HttpResponseError:
            if _app_is_busy(step.obj):
                return PENDING
            raise

    def delete(self, step: Step) -> Outcome:
        return self.send(step, spring(step.obj.scope.account).deployments.begin_delete)

    def achieved(self, step: Step, obj: CloudObject) -> bool:
        if step.action in _SWITCHES:
            return SpringDeployment.of(obj).active == SpringDeployment.of(step.obj).active
        seen, changed = SpringDeployment.of(obj), _changed(step)
        if "environment" in changed and False in seen.environment.values():
            return False
        plain = changed - {"environment"}
        return seen.model_dump(include=plain) == step.obj.attrs.model_dump(include=plain)

    def judge(self, step: Step, obj: CloudObject) -> Outcome:
        if step.action not in _SWITCHES or obj.state == "gone":
            return super().judge(step, obj)
        # A switch is an operation of the app, whatever state the deployment is in.
        if _app_is_busy(obj):
            return Outcome(state="pending", handle=step.handle)
        outcome = super().judge(step, obj.but(state="ok"))
        return outcome.but(obj=obj)

    def succeeded(self, step: Step) -> Outcome:
        if step.action != "create":
            return DONE
        made = self.read(step.obj, query_for(step))  # For the defaults, and whether it is active.
        return vanished(step) if made.state == "gone" else Outcome(state="done", obj=made)


def _fetch(obj: CloudObject) -> Json | None:
    return fetch_raw(spring(obj.scope.account).deployments.get, obj.id)


def _app_is_busy(deployment: CloudObject) -> bool:
    app = fetch_raw(spring(deployment.scope.account).apps.get, azure_parent(deployment.id))
    return app is not None and state_of(app["properties"].get("provisioningState")) == "busy"


def _changed(step: Step) -> set[str]:
    return set(Contents.of(step).changed if step.action == "update" else [])


def _changes(step: Step) -> SpringDeployment:
    """Return the settings that the step changes, with the others unset."""
    return SpringDeployment(**step.obj.attrs.model_dump(include=_changed(step)))


def _patch(current: Json, changes: SpringDeployment) -> Json:
    """Build a PATCH of the parts that change. Each is whole, since what a gap means is not documented."""
    source, settings = current["properties"]["source"], current["properties"]["deploymentSettings"]
    patch: Json = {"properties": {"deploymentSettings": {}}}
    sent = patch["properties"]["deploymentSettings"]
    if changes.instances is not None:
        patch["sku"] = current["sku"] | {"capacity": changes.instances}
    if requests := _given(cpu=changes.cpu, memory=changes.memory):
        sent["resourceRequests"] = (settings.get("resourceRequests") or {}) | requests
    if variables := changes.environment:
        merged = (settings.get("environmentVariables") or {}) | {n: _value(v) for n, v in variables.items()}
        sent["environmentVariables"] = {name: value for name, value in merged.items() if value is not None}
    if java := _given(runtimeVersion=changes.runtime, jvmOptions=changes.jvm_options):
        patch["properties"]["source"] = source | java  # With the path of the jar that is there now.
    return patch


def _given(**values: Any) -> Json:
    return {key: value for key, value in values.items() if value is not None}


def _whole(current: Json, patch: Json) -> Json:
    old, new = current["properties"], patch["properties"]
    properties = {
        "source": new.get("source", old["source"]),
        "deploymentSettings": old["deploymentSettings"] | new["deploymentSettings"],
        "active": old["active"],
    }
    return {"sku": patch.get("sku", current["sku"]), "properties": properties}


def _value(written: Any) -> Any:
    return secrets.value(written["secret"]) if isinstance(written, dict) else written


def _if_still(written: Any, actual: str | None) -> Any:
    try:
        return written if _value(written) == actual else False
    except secrets.MissingSecret:
        return False  # Which must not keep the deployment from being read, and deleted.


def _quantity(parse: Callable[[object], str], written: str | None) -> str | None:
    try:
        return parse(written)
    except ValueError:
        return written


def _object(like: CloudObject, body: Json | None) -> CloudObject:
    if body is None:
        return like.gone()
    properties = body["properties"]
    source, settings = properties.get("source") or {}, properties.get("deploymentSettings") or {}
    requests, actual = settings.get("resourceRequests") or {}, settings.get("environmentVariables") or {}
    variables = {
        name: _if_still(written, actual.get(name))
        for name, written in SpringDeployment.of(like).environment.items()
        if written is not None or name in actual
    }
    reason = next(filter(None, (each.get("reason") for each in properties.get("instances") or [])), "")
    attrs = SpringDeployment(
        active=bool(properties.get("active")),
        instances=body["sku"].get("capacity"),
        cpu=_quantity(quantities.cpu, requests.get("cpu")),
        memory=_quantity(quantities.memory, requests.get("memory")),
        runtime=source.get("runtimeVersion"),
        jvm_options=_if_still(SpringDeployment.of(like).jvm_options, source.get("jvmOptions") or ""),
        environment=variables,
        reason=secrets.scrub(reason)[:MAX_MESSAGE],
    )
    # `status` says Running even of one that has failed.
    return like.but(state=state_of(properties.get("provisioningState")), attrs=attrs)


adapter = Deployments()
