"""Define the calls that every kind of object provides, and settle an unknown outcome by reading."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from activities.failure import Failure
from capkeeper.core.model import (
    KINDS,
    Action,
    CloudObject,
    Error,
    Found,
    Outcome,
    Query,
    Step,
    Verdict,
    marks,
)
from capkeeper.core.model.actions import Retag
from capkeeper.core.model.objects import Mark
from capkeeper.core.model.reads import Search

type Handlers = Mapping[Action, Callable[[Step], Outcome]]

DONE = Outcome(state="done")
PENDING = Outcome(state="pending")


class Adapter:
    """The calls for one kind of object.

    Each may run twice, even at the same time, and none waits. An SDK's exception may simply escape:
    the cloud's `errors.translate` turns it into a value.
    """

    def handlers(self) -> Handlers:
        """Map each action that this kind takes to the method that starts it."""
        return {"wait": self.settle, "import": self.take_over}

    def read(self, obj: CloudObject, query: Query) -> CloudObject:
        """Return the object as it is now, whoever owns it, or `obj.gone()` if it is not there."""
        raise NotImplementedError

    def search(self, query: Query) -> Iterable[CloudObject]:
        """List the scope's objects, where that is possible. Those of other stacks are dropped afterwards."""
        return [self.read(obj, query) for obj in query.expected]

    def observe(self, query: Query) -> Found:
        return Found(objects=self.confirm(self.search(query), query.expected, query))

    def confirm(
        self, listed: Iterable[CloudObject], expected: list[CloudObject], query: Query
    ) -> list[CloudObject]:
        """Keep the listed objects that concern the stack, and read any that are missing, since lists lag."""
        named = {obj.key for obj in expected}
        found = {obj.key: obj for obj in listed if obj.owner or obj.key in named}
        missing = [obj for obj in expected if (obj.owner or obj.imported) and obj.key not in found]
        return [*found.values(), *(self.read(obj, query) for obj in missing)]

    def offers(self, search: Search) -> list[CloudObject]:
        """List what the cloud offers for a date, for a kind that is sold so."""
        raise NotImplementedError

    def vet(self, step: Step) -> Verdict:
        """Check a planned step for what only an activity can know, without writing anything."""
        return Verdict()

    def poll(self, step: Step) -> Outcome:
        """Look once at a step that is pending."""
        return self.settle(step)

    def poll_in_turn(self, steps: list[Step]) -> Iterator[Outcome]:
        """Poll the steps in order, and stop at the first that is still running.

        Operations that began together tend to end together, so the others are not worth a call yet.
        """
        for step in steps:
            yield (outcome := self.poll_import(step) if step.action == "import" else self.poll(step))
            if outcome.state == "pending":
                return

    def poll_all(self, steps: list[Step]) -> Iterable[Outcome]:
        """Poll a lane's steps, or the first few. Override it where one read shows many of them."""
        return self.poll_in_turn(steps)

    def take_over(self, step: Step) -> Outcome:
        """Mark an object, unless another stack has just done so. No cloud can do that in one call."""
        obj = self.read(step.obj, query_for(step))
        if outcome := _import_outcome(step, obj):
            return outcome
        outcome = self.handlers()["retag"](step)
        return PENDING if outcome.state in ("done", "pending") else outcome.but(obj=None)

    def poll_import(self, step: Step) -> Outcome:
        """Wait until a read shows the marks, since only that tells who has won a race for the object."""
        obj = self.read(step.obj, query_for(step))
        if outcome := _import_outcome(step, obj):
            return outcome
        if obj.state == "busy" or step.progress.pending_for <= KINDS[obj.kind].lag:
            return PENDING
        return retry(Failure("lag", "NotApplied", "the marks were accepted, and do not show"))

    def achieved(self, step: Step, obj: CloudObject) -> bool:
        """Tell whether `obj`, which exists and is at rest, shows the step's effect."""
        return step.action in ("create", "wait")

    def settle(self, step: Step) -> Outcome:
        """Tell from the object itself how a step has gone, when there is no operation to ask."""
        return self.judge(step, self.read(step.obj, query_for(step)))

    def judge(self, step: Step, obj: CloudObject) -> Outcome:
        if is_foreign(step, obj):
            return not_ours(obj)
        if obj.state == "busy":
            return Outcome(state="pending", handle=step.handle)
        if step.action == "wait" or (step.action == "delete" and obj.state == "gone"):
            return Outcome(state="done", obj=obj)
        if step.action != "delete" and obj.state == "ok" and self.achieved(step, obj):
            return Outcome(state="done", obj=obj)
        if obj.state == "gone" and step.action != "create":
            return vanished(step)
        if step.action != "delete" and (step.handle or obj.state == "failed"):
            # Of the failures that come after a purchase is accepted, a stock-out is the usual one.
            message = "the operation ended without effect, and the cloud no longer says why"
            error = Error(kind="stockout" if step.machines else "transient", code="Failed", message=message)
            return Outcome(state="failed", obj=obj, error=error)
        return retry(Failure("lag", "NotApplied", "an operation that was in the way has ended"))


def _import_outcome(step: Step, obj: CloudObject) -> Outcome | None:
    if obj.state == "gone":
        return vanished(step)
    if is_foreign(step, obj):
        return not_ours(obj)
    marked = obj.owner == step.obj.owner and obj.state != "busy"
    return DONE if marked or obj.tags is None else None


def query_for(step: Step) -> Query:
    removed = Retag.of(step).remove if step.action == "retag" else []
    keys = [*step.tags, *(step.obj.tags or {}), *removed]
    return Query(kind=step.obj.kind, scope=step.obj.scope, stack=step.tags[marks.STACK], tag_keys=keys)


def marked(
    obj: CloudObject, tags: Mapping[str, str] | None, query: Query, *, has_tags: bool = True
) -> CloudObject:
    """Give `obj` the owner that its marks name, and only those tags that the stack manages."""
    tags = tags or {}
    ours = tags.get(marks.STACK) == query.stack
    other = not ours and marks.STACK in tags
    return obj.but(
        ownership="imported" if ours and marks.IMPORTED in tags else obj.ownership,
        mark=Mark(stack=tags[marks.STACK], owner=tags.get(marks.OWNER, "")) if other else None,
        owner=tags.get(marks.OWNER) if ours else None,
        resource=tags.get(marks.RESOURCE, "") if ours else "",
        tags={key: tags[key] for key in query.tag_keys if key in tags} if has_tags else None,
    )


def is_foreign(step: Step, obj: CloudObject) -> bool:
    owners = {step.obj.owner, step.before.owner if step.before else None, step.tags[marks.OWNER]} - {None}
    if obj.state == "gone" or not KINDS[obj.kind].marked:
        return False
    if step.obj.imported and obj.tags is None:
        return obj.uid != step.obj.uid
    if step.action != "import" and not step.unmarks:
        return obj.owner not in owners
    # These two steps expect to find no mark, or the one that a forgotten stack has left.
    left = {step.before.mark.owner} if step.before and step.before.mark else set()
    return (obj.mark.owner if obj.mark else obj.owner) not in {None, *owners, *left}


def not_ours(obj: CloudObject) -> Outcome:
    message = f"{obj.title} exists, and does not carry this stack's mark"
    return Outcome(state="failed", error=Error(kind="conflict", code="NotOurs", message=message))


def vanished(step: Step) -> Outcome:
    """Report that someone has deleted the object. The error is retryable, so the run plans again."""
    error = Error(kind="transient", code="Vanished", message=f"{step.obj.title} no longer exists")
    return Outcome(state="failed", obj=step.obj.gone(), error=error)


def retry(failure: Failure, obj: CloudObject | None = None) -> Outcome:
    return Outcome(state="retry", obj=obj, error=failure.error, retry_after=failure.retry_after)


def refused(failure: Failure) -> Outcome:
    return retry(failure) if failure.error.retryable else Outcome(state="failed", error=failure.error)
