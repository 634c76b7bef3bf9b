"""Give the outcomes of a purchase that must be sent at most once."""

from collections.abc import Iterable

from activities.adapter import PENDING
from activities.failure import Failure
from capkeeper.core.model import READ_LAG, Error, Outcome, Step, marks

FEE_MARK = marks.FEE


def after_error(step: Step, failure: Failure) -> Outcome:
    """Interpret an error of the purchase itself. It is never `retry`, which would send it again."""
    if failure.error.kind == "transient":
        return PENDING
    # An outcome with the object is the planner's proof that nothing was bought.
    return Outcome(state="failed", obj=step.before or step.obj.gone(), error=failure.error)


def not_found(step: Step) -> Outcome:
    """Go on looking for a purchase that may have been sent, for as long as reads can lag."""
    if step.progress.pending_for <= READ_LAG:
        return PENDING
    message = "no answer came, and five minutes of looking did not find it"
    return Outcome(state="failed", error=Error(kind="conflict", code="NotFound", message=message))


def fee(amounts: Iterable[str | None]) -> float | None:
    """Add up fees. The sum is unknown if someone has removed or garbled the mark."""
    try:
        return round(sum(float(amount or "") for amount in amounts), 2)
    except ValueError:
        return None
