"""Manage Spring apps. None is ever written over, and one that has a deployment is never deleted."""

from activities.adapter import Handlers, query_for
from activities.azure.operations import state_of
from activities.azure.spring_service import SpringAdapter, deployments_of, encoded, fetch_raw, spring
from activities.failure import Failure
from capkeeper.core.model import CloudObject, Outcome, Query, Step
from capkeeper.core.model.attrs import SpringApp


class Apps(SpringAdapter):
    def handlers(self) -> Handlers:
        return {**super().handlers(), "create": self.create, "delete": self.delete}

    def read(self, obj: CloudObject, query: Query) -> CloudObject:
        body = fetch_raw(spring(obj.scope.account).apps.get, obj.id)
        if body is None:
            return obj.gone()
        attrs = SpringApp(deployments=sorted(deployments_of(obj.scope.account, obj.id)))
        return obj.but(state=state_of(body["properties"].get("provisioningState")), attrs=attrs)

    def create(self, step: Step) -> Outcome:
        app = self.read(step.obj, query_for(step))
        if app.state in ("ok", "busy"):
            return self.judge(step, app)
        body = encoded({"properties": {"public": False}})
        return self.send(step, spring(app.scope.account).apps.begin_create_or_update, body)

    def delete(self, step: Step) -> Outcome:
        app = self.read(step.obj, query_for(step))
        if app.state in ("gone", "busy"):
            return self.judge(step, app)
        if others := SpringApp.of(app).deployments:
            return self.failed(step, Failure("conflict", "AppInUse", f"it has deployment {others[0]}"), app)
        return self.send(step, spring(app.scope.account).apps.begin_delete)


adapter = Apps()
