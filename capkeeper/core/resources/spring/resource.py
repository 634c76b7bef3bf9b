"""Decide what a Spring deployment does next. Resources may share an app, which the first one creates."""

from capkeeper.core.model import CloudObject, Error, Json, ResourceStatus, Step, Value, pacing
from capkeeper.core.model.actions import Action, Contents
from capkeeper.core.model.attrs import SpringApp, SpringService
from capkeeper.core.model.attrs import SpringDeployment as Settings
from capkeeper.core.model.steps import change, create, delete, wait
from capkeeper.core.resources import Decision, Event, Health, Idle, Phase, Refused, Resource, Started
from capkeeper.core.resources.spring.spec import APP, DEPLOYMENT, SERVICE, SpringDeploymentSpec
from capkeeper.core.resources.transfer import unclaimed


class Memory(Value):
    observed: bool = False
    failed_with: Error | None = None
    """The error of the latest operation, which the deployment that it left `Failed` does not show."""


class SpringDeployment(Resource[SpringDeploymentSpec, Memory]):
    memory_class = Memory

    @property
    def deployment(self) -> CloudObject | None:
        return self.find(self.spec.deployment_object) if self.wanted else None

    def desired(self) -> list[CloudObject]:
        return [self.spec.service_object, self.spec.app_object, self.spec.deployment_object]

    def decide(self, phase: Phase) -> Decision[Memory]:
        if phase == "acquire":
            self._check_service()
            return Decision(self._change(found) if (found := self.deployment) else self._create())
        return Decision(self._release() if phase == "release" else [])

    def _check_service(self) -> None:
        spec, service = self.spec, self._find_in_stack(self.spec.service_object)
        if service is None:
            message = f"there is no Spring service {spec.service} in resource group {spec.resource_group}"
            raise Refused("ServiceNotFound", message)
        if service.region != spec.location:
            message = f"Spring service {spec.service} is in {service.region}; set 'location' to that"
            raise Refused("WrongLocation", message)
        if SpringService.of(service).tier == "Enterprise" and (spec.runtime or spec.jvm_options is not None):
            message = (
                "the Enterprise tier takes neither 'runtime', which its build chooses, "
                "nor 'jvm_options', which go into the variable JAVA_OPTS"
            )
            raise Refused("WrongTier", message)

    def _create(self) -> list[Step]:
        named, app = self.spec.app_object, self._find_in_stack(self.spec.app_object)
        if (old := self._unwanted(DEPLOYMENT)) and self.spec.disruption != "replace":
            message = f"this replaces {_title(old[0])}, and its jar is lost; set 'disruption: replace'"
            raise Refused("NeedsDisruption", message)
        failed_empty = app and app.state == "failed" and not SpringApp.of(app).deployments
        if failed_empty or (app is None and named.key not in self.ctx.name_conflicts):
            taken = any(step.obj.key == named.key for step in self.ctx.open_steps())
            return [] if taken else [create(app.but(state="ok") if app else named)]
        if app and app.state == "busy":
            return [wait(app)]
        # Beside an active deployment it starts inactive, and takes over only once it has succeeded.
        alone = not self._another_is_to_be_active() and not any(map(_active, self._deployments_of(named)))
        new = self.spec.deployment_object.with_attrs(Settings(active=alone and self.spec.active is not False))
        disruption = "replace" if old else None
        return [create(new, f"create {_title(new)}", disruption=disruption, vet=_has_secret(new))]

    def _change(self, found: CloudObject) -> list[Step]:
        if found.state == "busy":
            return [wait(found)]
        if update := _update(found, Settings.of(self.spec.deployment_object)):
            return [update]
        if found.state == "failed":
            # It already shows the wanted settings. A check does not redeploy it: the jar may be at fault.
            again = ("apply" in self.ctx.reasons or self.state.strikes) and not self.state.failures
            summary = f"deploy the failed {_title(found)} again"
            return [change("update", found, found.but(state="ok"), summary)] if again else []
        return [] if self._should_be_active() in (None, _active(found)) else [_toggle(found)]

    def _should_be_active(self) -> bool | None:
        """Tell whether the deployment should be active. None leaves it as it is."""
        if self._another_is_to_be_active():
            return None  # Activating the other deployment switches traffic with no gap.
        if self.spec.active is not None:
            return self.spec.active
        replaced = (obj for obj in self._unwanted(DEPLOYMENT) if _inside(obj, self.spec.app_object))
        return any(map(_active, replaced)) or None

    def _another_is_to_be_active(self) -> bool:
        return any(each.name != self.name for each in self._to_be_active(self.spec.deployment_object))

    def _to_be_active(self, deployment: CloudObject) -> list["SpringDeployment"]:
        """List the resources that the manifest makes active in the app of a deployment."""
        active = (each for each in self.peers(SpringDeployment) if each.wanted and each.spec.active)
        return [each for each in active if _inside(deployment, each.spec.app_object)]

    def _release(self) -> list[Step]:
        old = [obj for obj in self._unwanted(DEPLOYMENT) if all(s._serving() for s in self._successors(obj))]
        empty = [app for app in self._apps_to_delete() if not self._deployments_of(app)]
        return [_remove(obj) for obj in old + empty]

    def _unwanted(self, kind: str) -> list[CloudObject]:
        named = {obj.key for obj in self.desired()} if self.wanted else set()
        return [obj for obj in self.objects(kind) if obj.key not in named]

    def _apps_to_delete(self) -> list[CloudObject]:
        """List the unwanted apps that have nobody else's deployments, since those would go with them."""
        ours = {key for state in self.ctx.states.values() for key in state.objects}
        apps = ((app, SpringApp.of(app).deployments) for app in self._unwanted(APP))
        return [app for app, names in apps if all(f"{app.key}/deployments/{name}" in ours for name in names)]

    def _successors(self, old: CloudObject) -> list["SpringDeployment"]:
        """List the resources that must be serving before an old deployment is removed."""
        if self.wanted:
            return [self]
        return self._to_be_active(old) if _active(old) else []

    def _serving(self) -> bool:
        found = self.deployment
        return bool(found and found.state == "ok" and (_active(found) or not self._should_be_active()))

    def _deployments_of(self, app: CloudObject) -> list[CloudObject]:
        return [obj for obj in self.ctx.objects(DEPLOYMENT) if _inside(obj, app)]

    def _find_in_stack(self, like: CloudObject) -> CloudObject | None:
        return next((obj for obj in self.ctx.objects(like.kind) if obj.key == like.key), None)

    def update(self, event: Event) -> Decision[Memory]:
        if isinstance(event, Started):
            taken, memory = unclaimed(self), self.memory.but(observed=True)
            return Decision(memory=memory, forget=taken, edits=[obj.but(resource=self.name) for obj in taken])
        if isinstance(event, Idle):
            to_delete, unwanted = self._apps_to_delete(), self._unwanted(APP) + self._unwanted(SERVICE)
            left = [obj for obj in unwanted if obj not in to_delete]
            mended = self.deployment and self.deployment.state == "ok"
            return Decision(memory=self.memory.but(failed_with=None) if mended else None, forget=left)
        step, error = event.step, event.error
        if step.action in ("create", "update"):
            # An overdue create may yet appear, and nothing but the record would say whose it is.
            overdue = step.action == "create" and error and pacing.overdue(step, self.ctx.now)
            memory = self.memory.but(failed_with=step.failure(error) if error else None)
            return Decision(memory=memory, edits=[step.obj.but(state="busy")] if overdue else [])
        in_app = self._deployments_of(self.spec.app_object) if step.action == "activate" and not error else []
        return Decision(edits=[obj.with_attrs(Settings(active=obj.key == step.obj.key)) for obj in in_app])

    def health(self) -> Health:
        error = super().health().error or (self._failed() if self.wanted else self._held_back())
        return Health(error, remains=bool(self.objects(DEPLOYMENT) or self._apps_to_delete()))

    def _failed(self) -> Error | None:
        if (found := self.deployment) is None or found.state != "failed":
            return None
        message = f"{_title(found)} has failed: {Settings.of(found).reason or 'no reason is given'}"
        return self.memory.failed_with or Error(kind="invalid", code="DeploymentFailed", message=message)

    def _held_back(self) -> Error | None:
        """Return the failure of another resource that this one's release has to wait for."""
        names = [each.name for old in self.objects(DEPLOYMENT) for each in self._successors(old)]
        names += [obj.resource for app in self.objects(APP) for obj in self._deployments_of(app)]
        # Two that are both leaving may wait for each other, so only a wanted one is asked for its health.
        peers = (self.peer(name) for name in names if name != self.name)
        errors = ((e.name, (e.health() if e.wanted else Resource.health(e)).error) for e in peers)
        return next((error.about(f"Waits for '{name}'") for name, error in errors if error), None)

    def status(self, base: ResourceStatus) -> ResourceStatus:
        if found := self.deployment:
            shown = Settings.of(found).model_dump(include={"active", "instances", "cpu", "memory"})
            base.outputs = {"deployment_id": found.id, **shown}
        if self.wanted and not self.memory.observed:
            base.state, base.error = "working", None
        return base


def _inside(deployment: CloudObject, app: CloudObject) -> bool:
    return deployment.key.startswith(f"{app.key}/")


def _title(deployment: CloudObject) -> str:
    return f"deployment {deployment.name} of app {deployment.id.split('/')[-3]}"


def _active(deployment: CloudObject) -> bool:
    return Settings.of(deployment).active


def _has_secret(deployment: CloudObject) -> bool:
    return any(isinstance(value, dict) for value in Settings.of(deployment).environment.values())


def _update(found: CloudObject, wanted: Settings) -> Step | None:
    """Return the step that gives a deployment the settings that it lacks, if there are any."""
    has, words = Settings.of(found), []
    changes: Json = {}
    for key, value in wanted.model_dump(exclude_defaults=True, exclude={"environment"}).items():
        if (old := getattr(has, key)) != value:
            changes[key] = value
            words.append("JVM options" if key == "jvm_options" else f"{key} from {old} to {value}")
    # A variable that the manifest no longer lists gets None, which means that it must be absent.
    if (variables := dict.fromkeys(has.environment) | wanted.environment) != has.environment:
        changes["environment"] = variables
        words.append(f"variables {' '.join(n for n in variables if variables[n] != has.environment.get(n))}")
    if not changes:
        return None
    restart = "" if changes.keys() == {"instances"} else " (a rolling restart)"
    summary = f"update {_title(found)}: {', '.join(words)}{restart}"
    after, params = found.but(state="ok").with_attrs(Settings(**changes)), Contents(changed=sorted(changes))
    return change("update", found, after, summary, params=params, vet=_has_secret(after))


def _toggle(obj: CloudObject) -> Step:
    action: Action = "deactivate" if _active(obj) else "activate"
    return change(action, obj, obj.with_attrs(Settings(active=not _active(obj))), f"{action} {_title(obj)}")


def _remove(obj: CloudObject) -> Step:
    if obj.state == "busy":
        return wait(obj)
    if obj.kind == APP:
        return delete(obj)
    # The service has been known to refuse to delete the active deployment.
    return _toggle(obj) if _active(obj) else delete(obj, f"delete {_title(obj)}")
