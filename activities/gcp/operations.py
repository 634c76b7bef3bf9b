"""Start an operation without waiting for it, and look at it once."""

from collections.abc import Callable

from google.api_core.exceptions import Forbidden, GoogleAPICallError, NotFound

from activities.adapter import DONE, Adapter, is_foreign, query_for, refused, vanished
from activities.failure import Failure
from activities.gcp import errors
from activities.gcp.client import get, relative
from capkeeper.core.model import Json, Outcome, Step


class ComputeAdapter(Adapter):
    def send(self, step: Step, write: Callable[[], Json]) -> Outcome:
        """Start the step with `write`, which returns an operation.

        It must use a `_unary` method: the others return an object that polls by itself, and ignores
        the endpoint.
        """
        try:
            operation = write()
        except GoogleAPICallError as exception:
            return self.turned_down(step, errors.translate(exception))
        return self.outcome(step, operation)

    def turned_down(self, step: Step, failure: Failure) -> Outcome:
        """Interpret the refusal of a request. An operation that fails goes to `failed` instead."""
        if failure.status == 404 and step.action != "create":
            return DONE if step.action == "delete" else vanished(step)
        if errors.reason(failure.error.code).endswith("alreadyexists"):
            return self.settle(step)  # A repeat, after its request id was forgotten.
        return refused(failure)

    def poll(self, step: Step) -> Outcome:
        if step.handle is None:
            return self.settle(step)
        try:
            operation = get(step.handle)
        except (NotFound, Forbidden) as exception:
            if errors.translate(exception).error.retryable:
                raise
            return self.settle(step)  # A finished operation may be kept for only an hour.
        return self.outcome(step, operation)

    def outcome(self, step: Step, operation: Json) -> Outcome:
        if operation["status"] != "DONE":
            return Outcome(state="pending", handle=relative(operation["selfLink"]))
        if faults := operation.get("error", {}).get("errors"):
            return self.failed(step, errors.from_error(faults[0], operation.get("httpErrorStatusCode", 500)))
        return self.succeeded(step)

    def succeeded(self, step: Step) -> Outcome:
        """Override to read what only the service knows."""
        return DONE

    def failed(self, step: Step, failure: Failure) -> Outcome:
        """Fail the step even if the error is retryable, since the same request id would only fail again."""
        if failure.status == 404 or errors.reason(failure.error.code).endswith("alreadyexists"):
            return self.turned_down(step, failure)
        if failure.error.kind in ("stockout", "quota"):
            return Outcome(state="failed", error=failure.error)
        obj = self.read(step.obj, query_for(step))
        return Outcome(state="failed", obj=None if is_foreign(step, obj) else obj, error=failure.error)
