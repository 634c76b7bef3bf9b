"""Decide what to read from the clouds before planning, and put the answers in the stack's state."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from typing import cast

from capkeeper.core.engine.roles import Roles
from capkeeper.core.engine.workspace import Workspace
from capkeeper.core.model import (
    KINDS,
    READ_LAG,
    CloudObject,
    Error,
    Found,
    Listing,
    Query,
    Scope,
    marks,
    pacing,
)
from capkeeper.core.model.attrs import Reservation
from capkeeper.core.model.errors import WRONG_ACCOUNT, wrong_account
from capkeeper.core.model.objects import Mark
from capkeeper.core.model.reads import Matches
from capkeeper.core.resources.context import ResourceState
from capkeeper.core.state.record import Outage

READING_LIFE = timedelta(minutes=10)

type Answers = list[tuple[Query, Found]]
type ByKey = dict[str, CloudObject]


def still_fresh(work: Workspace) -> bool:
    """Tell whether a run that only retries throttled steps can skip its reads, which would add load."""
    progress, observed = [step.progress for step in work.context.open_steps()], work.state.observed
    throttled = any(each.error and each.error.kind == "throttled" for each in progress)
    recent = observed and work.now < observed + min(work.revision.manifest.check_every, READING_LIFE)
    doubt = any(each.in_doubt for each in progress)
    return bool(throttled and recent and not doubt) and set(work.reasons) == {"due"}


class Refresh:
    """One reading of the clouds. Each scope enters the state as soon as it has answered."""

    def __init__(self, work: Workspace) -> None:
        self.work, self.state = work, work.state
        self.adopting = work.revision.adopt and bool({"apply", "destroy"} & set(work.reasons))
        self._imports = list(self._to_import())
        self._import_keys = {obj.key for obj in self._imports}
        self._roles = Roles(work.revision.manifest, self.state)
        # A destroy that could not read everything goes on looking, and reports another owner's objects.
        self._still_looking = work.revision.destroyed and bool(self.state.unreadable or self.state.conflict)
        self.searches = {
            key: each for resource in work.resources() for key, each in resource.searches().items()
        }
        self.scopes: dict[Scope | None, list[Query]] = {}
        for query in self._queries():
            # An adoption also searches scopes that it does not know yet, so it is read as a whole.
            self.scopes.setdefault(None if self.adopting else query.scope, []).append(query)
        self._listings = {query.listing for each in self.scopes.values() for query in each}
        self._foreign: list[CloudObject] = []
        self._had_conflict = self.state.conflict is not None or self._still_looking
        work.unread, work.market_unread = set(self._listings), set(self.searches)
        state = self.state
        state.observed, state.read_at, state.warnings = None, work.started, []
        state.unreadable = {key: error for key, error in state.unreadable.items() if key in self._listings}
        state.outages = {key: outage for key, outage in state.outages.items() if key in self._listings}
        self._update_stack()

    def _expected(self) -> ByKey:
        """Return what the manifest names, overlaid by what the state knows. Only the latter has an owner."""
        resources = self.work.resources()
        objects = [obj.but(resource=each.name) for each in resources for obj in each.named()]
        objects = list(map(self._roles.object, objects))  # A retired spec may name an earlier role.
        for each in resources:
            objects += [*(step.obj for step in each.state.open), *each.objects()]
        return {obj.key: obj for obj in objects}

    def _to_import(self) -> Iterator[CloudObject]:
        """Yield what may be taken over. An adopting destroy asks too, since an import may have no mark."""
        work = self.work
        adopts = work.revision.adopt and work.revision.destroyed
        for each in (each for each in work.resources() if each.name in work.specs):
            for obj in each.imports() if each.wanted or adopts else []:
                if each.wanted or self.adopting or obj.listing in self.state.outages:
                    yield obj

    def _queries(self) -> Iterator[Query]:
        manifest = self.work.revision.manifest
        expected: dict[Listing, list[CloudObject]] = {listing: [] for listing in self.state.listings}
        known = self._expected()
        for obj in [*known.values(), *(obj for obj in self._imports if obj.key not in known)]:
            expected.setdefault(obj.listing, []).append(obj)
        # A destroy of a manifest that was never planned has no names to look up, so it searches too.
        unplanned = len(self.work.specs) < len(manifest.resources)
        # `search_unfinished` does not cover a conflict, or a read that fails only after the adoption.
        adopting_destroy = self._still_looking and self.work.revision.adopt
        everywhere = self.adopting or unplanned or self.state.search_unfinished or adopting_destroy
        for place in sorted(manifest.places()) if everywhere else []:
            for name, kind in KINDS.items():
                searched = kind.marked and kind.always_searched and not kind.listed_with
                if searched and name.startswith(f"{place.cloud}."):
                    expected.setdefault(Listing(name, place.first_listed), [])
        first = {(listing.kind, listing.scope.role): listing for listing in reversed(expected)}
        for listing, objects in expected.items():
            yield Query(
                kind=listing.kind,
                scope=listing.scope,
                stack=manifest.stack,
                expected=objects,
                tag_keys=sorted({*self.state.tag_keys, *manifest.tags, *marks.MARKS}),
                search=self.adopting or self.work.ended,
                adopting=self.adopting,
                everywhere=everywhere and first[listing.kind, listing.scope.role] == listing,
            )

    def follow_ups(self, answers: Iterable[Found]) -> list[Query]:
        """Return the follow-up queries that the answers ask for, except for listings already queried."""
        more = (query for found in answers for query in found.more)
        return [query for query in more if query.within or query.listing not in self._listings]

    def candidates(self, answers: Answers) -> list[CloudObject]:
        """List the reservations among the answers that are to be imported, and are not the stack's yet."""
        if not self._imports:
            return []
        expected = self._expected()
        seen = (obj for _, found in answers for obj in found.objects if obj.key in self._import_keys)
        live = (self._with_owner(obj, expected.get(obj.key)) for obj in seen if obj.state != "gone")
        return [obj for obj in live if obj.is_reservation and not obj.owner]

    def absorb(self, scope: Scope | None, answers: Answers) -> None:
        """Replace a scope's objects with what was found. Where a listing failed, keep what was known."""
        asked, accounts = {query.listing for query in self.scopes[scope]}, self.state.accounts
        answers = [(query, self._in_our_account(query, found, answers)) for query, found in answers]
        if self.state.accounts != accounts:  # A role's account may turn out to be the app's own.
            self._roles.update_state()
            self.work.load()
        expected = self._expected()
        failures = {query.listing: found for query, found in answers if found.error}
        seen = [obj for _, found in answers for obj in found.objects if obj.listing not in failures]
        self._note_failures(asked, failures, expected)
        self._note_objects(asked - failures.keys(), list(self._in_their_own_scopes(seen)), expected)
        self.work.unread -= asked
        self._update_stack()

    def _in_their_own_scopes(self, seen: list[CloudObject]) -> Iterator[CloudObject]:
        """Leave out what a role sees of another role's resource, unless that role makes no read there."""
        for obj in seen:
            own = self._roles.object(obj)
            if own is obj or own.listing not in self._listings:
                yield own

    def _in_our_account(self, query: Query, found: Found, answers: Answers) -> Found:
        """Remember the credentials' account, or fail the read if the stack's objects are in another."""
        cloud = query.scope.cloud
        expected = self.state.accounts.get(cloud)
        if query.scope.account or found.account in ("", expected):
            return found
        ctx = self.work.context  # As it is now, since the run may be buying in a scope that was read earlier.

        def here(obj: CloudObject) -> bool:
            return obj.cloud == cloud and not obj.scope.account

        holds = any(map(here, ctx.objects()))
        if expected:
            elsewhere = holds or any(here(step.obj) for step in ctx.open_steps())
        else:
            seen = (obj for _, each in answers for obj in each.objects if obj.state != "gone")
            proven = self.adopting or any(obj.owner in self.state.owners for obj in seen)
            elsewhere = holds and not proven
        if elsewhere:
            return Found(error=wrong_account(expected, found.account))
        self.state.accounts = self.state.accounts | {cloud: found.account}
        return found

    def _note_failures(self, asked: set[Listing], failures: dict[Listing, Found], expected: ByKey) -> None:
        work, state, before = self.work, self.state, self.state.outages
        needed = {*state.listings, *(obj.listing for obj in expected.values())}
        # A role of the manifest that can read nothing has stopped working.
        working = {listing.scope.role for listing in asked - failures.keys()}
        broken = {scope.role for scope in self._roles.named if scope.role} - working if failures else set()
        state.unreadable = {key: error for key, error in state.unreadable.items() if key not in asked}
        state.outages = {key: outage for key, outage in before.items() if key not in asked}
        for listing, failure in sorted(failures.items()):
            error = cast(Error, failure.error)
            since = before[listing].since if listing in before else work.started
            if listing not in needed and error.kind == "denied" and listing.scope.role not in broken:
                # An adoption also looks where the manifest does not point, and access may rightly end there.
                state.warnings.append(f"Could not search {listing.title}: {error.code}")
                continue
            state.unreadable[listing] = error.about(f"Could not read {listing.title}")
            retry_at = pacing.retry_time(error, since, work.now, failure.retry_after)
            excused = error.retryable or not (work.asked or error.code == WRONG_ACCOUNT)
            state.outages[listing] = Outage(since=since, retry_at=retry_at, excused=excused)

    def _note_objects(self, read: set[Listing], found: list[CloudObject], expected: ByKey) -> None:
        state = self.state
        outdated = {key for key, obj in expected.items() if obj.listing in read}
        conflicts = {key: e for key, e in state.name_conflicts.items() if key in expected.keys() - outdated}
        known = {key: obj for each in state.resources.values() for key, obj in each.objects.items()}
        objects = {key: obj for key, obj in known.items() if obj.listing not in read or self._recent(obj)}
        wanted = self._import_keys
        unowned = {
            key: obj for key, obj in state.unowned.items() if key in wanted and obj.listing not in read
        }
        # `context.open_steps()` would miss those of a resource that has neither a spec nor an object.
        steps = [step for each in state.resources.values() for step in each.open]
        # Its marks may be on their way, so an open import is seen through even if it is no longer wanted.
        importing = {step.obj.key for step in steps if step.action == "import"}
        for seen in found:
            was, named = known.get(seen.key), expected.get(seen.key)
            if seen.state == "gone":
                objects |= {seen.key: was.gone().but(written=None)} if was and was.state != "gone" else {}
                continue
            seen = self._with_owner(seen, named)
            if was and self._still_ours(was, seen):
                seen = seen.but(owner=was.owner, resource=was.resource)
            if seen.owner and seen.owner not in state.owners and self.adopting:
                state.owners, state.adopted_at = [*state.owners, seen.owner], self.work.started
            if seen.owner in state.owners and seen.resource:
                objects[seen.key] = self._reconcile(was, seen) if was else seen
                conflicts.pop(seen.key, None)
            else:
                objects.pop(seen.key, None)
                self._foreign += [seen] if seen.owner else []
                unowned |= {seen.key: seen} if seen.key in wanted and not seen.owner else {}
                to_take = seen.key in unowned or (seen.key in importing and not seen.owner)
                free = to_take and not seen.attrs.unfit and (not seen.mark or seen.mark.forgotten)
                conflicts |= {seen.key: _name_conflict(seen)} if named and not free else {}
        by_resource: dict[str, ByKey] = {name: {} for name in state.resources}
        for key, obj in objects.items():
            by_resource.setdefault(obj.resource, {})[key] = obj
        for name, own in by_resource.items():
            state.resources[name] = state.resources.get(name, ResourceState()).but(objects=own)
        # A listing that was seen empty, with no write that a read could still miss, can be forgotten.
        in_use = {obj.listing for obj in [*objects.values(), *(step.obj for step in steps)]}
        own_listings = (obj.listing for obj in objects.values() if not KINDS[obj.kind].borrowed)
        listings = dict.fromkeys([*state.listings, *own_listings])
        state.listings = [each for each in listings if each in in_use or each not in read]
        state.name_conflicts, state.unowned = conflicts, unowned

    def _with_owner(self, seen: CloudObject, named: CloudObject | None) -> CloudObject:
        """Take the owner from the stack's state, for an object that cannot carry our marks."""
        if seen.owner in self.state.forgotten:
            mark = Mark(stack=self.work.revision.manifest.stack, owner=seen.owner, forgotten=True)
            seen = seen.but(owner=None, resource="", mark=mark)
        if named and named.imported and seen.tags is None and seen.uid == named.uid:
            return seen.but(owner=named.owner, resource=named.resource, ownership="imported", mark=None)
        if named and named.imported and seen.owner:  # It may have passed to another resource since its mark.
            return seen.but(resource=named.resource)
        if named is None or KINDS[seen.kind].marked:
            return seen
        ours = named.owner or KINDS[seen.kind].borrowed or self.adopting
        return seen.but(resource=named.resource, owner=self.state.owners[0] if ours else None)

    def _still_ours(self, was: CloudObject, seen: CloudObject) -> bool:
        """Tell whether an object shows no mark only because of a forget, or of a read that lags."""
        if seen.owner or seen.mark or seen.tags is None or was.state == "gone":
            return False
        lagging = was.imported and KINDS[was.kind].stale_reads and self._recent(was)
        return lagging or self.work.revision.forgets is not None

    def _recent(self, obj: CloudObject) -> bool:
        return obj.written is not None and self.work.started < obj.written + READ_LAG

    def _reconcile(self, was: CloudObject, seen: CloudObject) -> CloudObject:
        """Merge a reading with the stored object, ignoring values that lag behind our own writes."""
        if KINDS[seen.kind].stale_reads and self._recent(was):
            if was.state == "gone":
                return was
            if seen.held in (was.held, was.held_before, *was.held_earlier):
                return was.but(used=seen.used)
        unsure = seen.state == "failed" and seen.is_reservation and Reservation.of(seen).held_unsure
        if unsure and was.state != "gone":
            seen = seen.but(held=was.granted)
        held_before = was.granted if seen.state == "busy" else seen.held_before
        return seen.but(held_before=held_before, ownership=was.ownership, slot=was.slot)

    def _update_stack(self) -> None:
        """Update what depends on all scopes: the conflict, the time of the reading and the owner ids."""
        work, state = self.work, self.state
        # An ended stack does not conflict with another owner's new stack of the same name.
        ending = not {"destroy", "forget"}.isdisjoint(work.reasons)
        if self._foreign and (not work.ended or ending or self._had_conflict):
            state.conflict = _owner_conflict(work.revision.manifest.stack, self._foreign)
        elif not work.unread:
            state.conflict = None if work.ended else self._roles.clash()
        if not work.unread:
            state.observed = None if state.unreadable else work.started
            state.search_unfinished = bool(state.unreadable) and (self.adopting or state.search_unfinished)
        # Forget an adopted owner id once no object has it or could still turn up with it.
        if state.observed and state.observed >= (state.adopted_at or state.observed - READ_LAG) + READ_LAG:
            carried = {obj.owner for each in state.resources.values() for obj in each.objects.values()}
            state.owners = [state.owners[0], *(owner for owner in state.owners[1:] if owner in carried)]
        work.load()

    def absorb_matches(self, matches: Mapping[str, Matches]) -> None:
        """Hand offers to the resources. They last for one run, so they stay out of the state."""
        self.work.matches = matches
        self.work.market_unread -= matches.keys()
        self.work.load()


def _name_conflict(obj: CloudObject) -> Error:
    if obj.attrs.unfit:
        reason = obj.attrs.unfit
    elif obj.mark and obj.mark.forgotten:
        reason = "was left by `forget`; import it if it is a reservation"
    elif KINDS[obj.kind].marked:
        reason = "it does not carry this stack's mark"
    else:
        reason = "this stack did not create it; --adopt takes it over"
    return Error(kind="conflict", code="NotOurs", message=f"{obj.title} already exists, and {reason}")


def _owner_conflict(stack: str, foreign: list[CloudObject]) -> Error:
    others = f" and {len(foreign) - 1} more" if len(foreign) > 1 else ""
    message = (
        f"Another owner holds a stack named '{stack}': {foreign[0].title}{others}. If its state was lost, "
        "take it over with --adopt; otherwise choose another name."
    )
    return Error(kind="conflict", code="OwnedByAnother", message=message)
