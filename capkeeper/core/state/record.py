"""Define a stack's record: what is wanted, what is held, and what is under way."""

from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import Field, model_validator

from capkeeper.core.model import Cloud, CloudObject, Error, Payload, Quote, Scope, Value, format1
from capkeeper.core.model.api import Author, Choice, Left
from capkeeper.core.model.scopes import StoredListing
from capkeeper.core.resources.context import ResourceState
from capkeeper.core.resources.registry import AnySpec
from capkeeper.core.state.journal import Journal
from capkeeper.core.state.manifest import Manifest

type Reason = Literal["apply", "destroy", "forget", "renew", "cancel", "check", "event", "due"]


class Revision(Payload):
    """One version of the manifest, with its expiry."""

    number: Annotated[int, Field(alias="revision")]
    manifest: Manifest
    written: Manifest | None = None
    """The manifest as it was sent, if `manifest` has since been given plain sources in a fixed order."""
    choices: dict[str, Choice] = {}
    allowed_regions: list[str] | None = None
    lease_start: datetime | None = None
    expires: datetime | None = None
    ceiling: float | None = None
    """The operator's limit on hourly cost."""
    max_commitment: float | None = None
    adopt: bool = False
    destroyed: bool = False
    forgets: str | None = None
    """Set beside `destroyed` if everything is to stay in the clouds. It is the owner id to give up."""
    author: Author | None = None

    @property
    def as_written(self) -> Manifest:
        return self.written or self.manifest

    def ended(self, now: datetime) -> bool:
        return self.destroyed or (self.expires is not None and self.expires <= now)

    @property
    def lease_terms(self) -> tuple[timedelta | None, datetime | None]:
        """Return what the manifest says of the lease. Revisions that say the same share one lease."""
        return self.manifest.ttl, self.manifest.expires

    @property
    def expires_from(self) -> Literal["ttl", "expires", "renew"] | None:
        """Say which key of the manifest, or which request, set the expiry."""
        if self.expires is None:
            return None
        if self.manifest.ttl and self.lease_start and self.expires == self.lease_start + self.manifest.ttl:
            return "ttl"
        return "expires" if self.expires == self.manifest.expires else "renew"

    @property
    def budget(self) -> float | None:
        limits = [self.ceiling, self.manifest.budget.hourly if self.manifest.budget else None]
        return min((limit for limit in limits if limit is not None), default=None)


class Outage(Value):
    """A listing that cannot be read."""

    since: datetime
    retry_at: datetime
    excused: bool = True
    """Whether the status may show `working` at first. A denial of a user's request fails at once."""


class StackState(Payload):
    """What runs have found and done. Each run starts from it and hands it back."""

    owners: list[str]
    """The record's own mark first, then those that it has adopted."""
    forgotten: list[str] = []
    """Owner ids that were given up by `forget`. Marks that could not be taken off still carry them."""
    left: list[Left] = []
    """What the latest `forget` has left in the clouds."""
    adopted_at: datetime | None = None
    search_unfinished: bool = False
    """Whether an adoption could not read everything, so that later runs search again."""
    accounts: dict[Cloud, str] = {}
    """The account that holds the stack's objects, for each cloud whose scopes do not name it."""
    resources: Annotated[dict[str, ResourceState], Field(alias="entries")] = {}
    retired: dict[str, AnySpec] = {}
    """Resources that have left the manifest and are not yet released."""
    listings: list[StoredListing] = []
    """Every listing written to since it was last seen empty, so that nothing is left behind."""
    tag_keys: list[str] = []
    """Every tag that the stack has set, so that it can take off those that leave the manifest."""
    prices: dict[str, Quote] = {}
    observed: datetime | None = None
    """When everything was last read."""
    read_at: datetime | None = None
    """When everything but `unreadable` was last read."""
    unreadable: dict[StoredListing, Error] = {}
    outages: dict[StoredListing, Outage] = {}
    name_conflicts: Annotated[dict[str, Error], Field(alias="strangers")] = {}
    """Objects that have one of our names but not our mark, and why each is in the way."""
    unowned: dict[str, CloudObject] = {}
    """What is to be imported, as it was last read."""
    conflict: Error | None = None
    warnings: list[str] = []

    _migrate = model_validator(mode="before")(format1.accounts)

    def own_account(self, scope: Scope) -> str:
        """Return the account that the app's own credentials must be for, if the scope names none."""
        return "" if scope.account else self.accounts.get(scope.cloud, "")

    def retire(self, old: Revision | None, new: Revision) -> None:
        """Keep the specs of the resources that `new` drops, since releasing them may need what they said."""
        former = self.retired | (old.manifest.resolved_resources() if old else {})
        # A destroy is not planned, so a need in its manifest never becomes a spec.
        kept = new.manifest.resolved_resources() if new.destroyed else new.manifest.resources
        dropped = self.resources.keys() - kept
        self.retired = {name: spec for name, spec in former.items() if name in dropped}
        self.left = []


class Refusal(Payload):
    """A revision whose plan failed. Nothing was written for it, and the one before stays in force."""

    revision: Annotated[Revision, Field(alias="goal")]
    errors: dict[str, Error]
    """By resource; "" for the stack as a whole."""


class Run(Payload):
    id: int
    instance: str
    reasons: list[Reason]
    revision: int
    started: datetime
    ended: datetime | None = None
    state: str = "working"
    writes: int = 0
    error: Error | None = None
    checkpoint: tuple[datetime, int] | None = None
    """The time and number of the latest checkpoint that has arrived."""

    @property
    def routine(self) -> bool:
        return not self.writes and set(self.reasons) <= {"due", "event"}


class Record(Payload):
    stack: str
    now: datetime
    """The latest time in any message from an orchestrator, since an entity has no clock."""
    state: Annotated[StackState, Field(alias="ledger")]
    revision: int = 0
    current: Annotated[Revision | None, Field(alias="goal")] = None
    proposal: Revision | None = None
    """A revision that no run has planned yet."""
    refusal: Refusal | None = None
    run: Run | None = None
    queued: list[Reason] = []
    owed: list[Reason] = []
    """The reasons of a run that was cut short, which the next run takes over."""
    crashes: int = 0
    """Runs in a row that have crashed."""
    runs: list[Run] = []
    last_run: int = 0
    due: datetime | None = None
    alarm: datetime | None = None
    """The time of the timer that is set to wake the entity."""
    request_ids: list[str] = []
    nonces: list[str] = []
    """The nonces of the latest requests, since the task hub may deliver one twice."""
    began: datetime | None = None
    """When the stack was last applied from nothing."""
    holder: str | None = None
    """The id that the caller gave with that apply, if it gave one."""
    sent: dict[str, datetime] = {}
    """When the latest apply or destroy (`goal`) and the latest renewal (`lease`) were sent as events."""
    announced: dict[str, str] = {}
    resource_news: dict[str, dict[str, str]] = {}
    """What has been announced of single resources, by the notice's type and then by resource."""
    idle_since: dict[str, datetime] = {}
    doubt_since: dict[str, datetime] = {}
    journal: Journal | None = None

    @property
    def living(self) -> list[Revision]:
        return [each for each in (self.current, self.proposal) if each and not each.ended(self.now)]

    @property
    def protected(self) -> list[Revision]:
        """List the revisions with `protect`. One that is being planned counts, and so does the one before."""
        return [each for each in self.living if each.manifest.protect]

    @property
    def forgotten(self) -> bool:
        """Tell whether the stack was ended by a `forget` that has finished."""
        return self.current is not None and self.current.forgets in self.state.forgotten

    @property
    def latest(self) -> Revision | None:
        return self.proposal or (self.refusal.revision if self.refusal else self.current)
