"""Start a long operation without waiting for it, and look at it once."""

from collections.abc import Callable
from typing import Any

from azure.core.exceptions import HttpResponseError

from activities.adapter import DONE, Adapter, is_foreign, not_ours, query_for, refused, vanished
from activities.azure import client, errors
from activities.failure import Failure, seconds
from capkeeper.core.model import CloudObject, Outcome, Step

_STATES = {"succeeded": "ok", "failed": "failed", "canceled": "failed"}


def state_of(provisioning_state: str | None) -> Any:
    return _STATES.get((provisioning_state or "succeeded").lower(), "busy")


def accepted(response: Any, *_: object) -> Outcome:
    """Turn an answer into a pending outcome. Without polling, the SDK reports success whatever happens."""
    headers = response.http_response.headers
    handle = headers.get("Azure-AsyncOperation")
    return Outcome(state="pending", handle=handle, retry_after=seconds(headers.get("Retry-After")))


def begin(method: Callable[..., Any], id: str, *body: Any, **options: Any) -> Outcome:
    outcome: Outcome = method(*client.names(id), *body, polling=False, cls=accepted, **options).result()
    return outcome


class ArmAdapter(Adapter):
    def send(self, step: Step, method: Callable[..., Any], *body: Any) -> Outcome:
        """Start the step with one of the SDK's `begin_` methods."""
        try:
            return begin(method, step.obj.id, *body)
        except HttpResponseError as exception:
            return self.turned_down(step, errors.translate(exception))

    def taken(self, step: Step) -> Outcome | None:
        """Fail a create if someone else has the name, since a PUT cannot be made conditional."""
        obj = self.read(step.obj, query_for(step))
        return not_ours(obj) if is_foreign(step, obj) else None

    def turned_down(self, step: Step, failure: Failure) -> Outcome:
        if errors.means_gone(failure) and step.action != "create":
            return DONE if step.action == "delete" else vanished(step)
        if failure.error.kind not in ("conflict", "stockout"):
            return refused(failure)
        # The operation in the way may be this very step's, whose answer was lost.
        obj = self.read(step.obj, query_for(step))
        if failure.error.kind == "conflict" and (obj.state == "busy" or self._took_effect(step, obj)):
            return self.judge(step, obj)
        return self.failed(step, failure, obj)

    def _took_effect(self, step: Step, obj: CloudObject) -> bool:
        if step.action == "delete":
            return obj.state == "gone"
        return obj.state == "ok" and self.achieved(step, obj)

    def poll(self, step: Step) -> Outcome:
        if step.handle is None:
            return self.settle(step)
        response = client.get_url(step.handle)
        # An operation is forgotten after a while, and a role on a resource group may not reach it.
        if response.status_code in (400, 403, 404, 410):
            return self.settle(step)
        response.raise_for_status()
        body = response.json()
        match state_of(body["status"]):
            case "ok":
                return self.succeeded(step)
            case "failed":
                failure = errors.from_body(body.get("error") or {"code": body["status"]})
                return self.failed(step, failure, self.read(step.obj, query_for(step)))
        return Outcome(
            state="pending", handle=step.handle, retry_after=seconds(response.headers.get("Retry-After"))
        )

    def succeeded(self, step: Step) -> Outcome:
        """Override to read what only the service knows."""
        return DONE

    def failed(self, step: Step, failure: Failure, obj: CloudObject) -> Outcome:
        """Report a failure with the object as it is now, since a failure can leave something behind."""
        return Outcome(state="failed", obj=None if is_foreign(step, obj) else obj, error=failure.error)
