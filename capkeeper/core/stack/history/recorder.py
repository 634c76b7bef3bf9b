"""Turn one change of a stack's record into entries for its history."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from capkeeper.core.model import StackStatus
from capkeeper.core.model.history import ITSELF, Event
from capkeeper.core.stack.history import changes, edits, metering
from capkeeper.core.stack.history.changes import News
from capkeeper.core.stack.history.pages import (
    PAGE_BYTES,
    Addition,
    Entry,
    Line,
    PageId,
    month_of,
    month_start,
)
from capkeeper.core.stack.requests import Request
from capkeeper.core.state.journal import Journal, Meter
from capkeeper.core.state.record import Record

LONGEST_SUMMARY = 1000
UPGRADE = "history and cost start here, at the upgrade; the release that made this stack kept neither"


def upgrade_event(now: datetime, revision: int) -> Event:
    return Event(time=now, action="upgrade", actor=ITSELF, revision=revision, summary=UPGRADE, resource=None)


class Recorder:
    """Looks at a record before a message changes it, and afterwards says what to add to the history."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._predates_history = record.journal is None and record.revision > 0
        self._revision = record.living[-1].but() if record.living else None
        self._resources, self._run, self._nonces = dict(record.state.resources), record.run, record.nonces

    def additions(self, status: StackStatus, request: Request | None = None) -> list[Addition]:
        """Update the record's journal, which stays as it was if this raises."""
        record, run = self._record, self._run
        if not record.revision:
            return []
        if self._predates_history and not request and not run and record.run:
            return []  # An overdue timer has the time that it was set for. The run will bring the true one.
        journal = record.journal.but() if record.journal else self._first_journal(status)
        writer = _Writer(record, journal)
        writer.turn_pages(record.current.manifest.tags if record.current else journal.tags)
        if self._predates_history:
            writer.tell([News("upgrade", UPGRADE)])
            writer.addition().upgraded = record.now
        if request and self._is_news(request):
            summary = edits.summary(request, self._revision, record)
            writer.tell([News(request.action, summary)], request.actor)
            if request.action == "apply" and not journal.outcome.startswith("ready"):
                journal.outcome = ""  # Another try is told how it ends, even if that is as before.
        writer.tell(changes.new_goal(journal, record))
        writer.tell(changes.imports(journal, self._resources, record))
        writer.tell(changes.outside_changes(journal, self._resources, record))
        if status.resources or not status.error:  # Or else the status is unknown, and the rates go on.
            if run and run is not record.run:
                applied = "apply" in run.reasons and not record.refusal
                writer.tell(changes.own_changes(journal, record, status, applied=applied))
                writer.tell(changes.outcome(journal, record, status))
            # The meter follows each checkpoint. To save messages, it is written only when the run ends.
            writer.measure(status, write=self._predates_history or not (run and run is record.run))
        record.journal = journal
        return list(writer.additions.values())

    def _is_news(self, request: Request) -> bool:
        """Leave out a redelivery, a hint to check, and the renewals by which a job shows that it is alive."""
        return self._record.nonces is not self._nonces and not (request.holder and request.action == "renew")

    def _first_journal(self, status: StackStatus) -> Journal:
        record = self._record
        journal = Journal(meter=Meter(time=record.now))
        if self._predates_history and record.current:
            held = self._resources.items()
            journal.resources = {n: changes.observed(state, status.resources.get(n)) for n, state in held}
            journal.tags, journal.outcome = record.current.manifest.tags, changes.outcome_of(status)
            journal.goal = "" if self._revision else changes.goal_of(record.current, record)
        return journal


class _Writer:
    """Numbers entries, and puts each on the page where it belongs."""

    def __init__(self, record: Record, journal: Journal) -> None:
        self.record, self.journal = record, journal
        self.additions: dict[PageId, Addition] = {}

    def turn_pages(self, tags: Mapping[str, str]) -> None:
        """Give each month and each set of tags a page of its own, since costs are reported by those."""
        journal, now = self.journal, self.record.now
        while (month := month_start(journal.meter.time, 1)) <= now:
            self._turn(month if journal.meter.rates else now)
        if tags != journal.tags:
            if journal.meter.rates or journal.meter.spent:
                self._turn(now, tags)
            journal.tags = tags

    def tell(self, news: Iterable[News], actor: str = ITSELF) -> None:
        record = self.record
        for action, summary, resource in news:
            summary = summary if len(summary) <= LONGEST_SUMMARY else f"{summary[: LONGEST_SUMMARY - 3]}..."
            # While a revision waits for its plan, or was refused, capkeeper acts on the one before.
            revision = record.current.number if resource and record.current else record.revision
            about = {"action": action, "actor": actor, "revision": revision, "resource": resource}
            summary = f"{resource}: {summary}" if resource else summary
            event = Event.model_validate(about | {"time": record.now, "summary": summary})
            self._make_room()
            self._write(Entry(time=record.now, event=event))

    def measure(self, status: StackStatus, *, write: bool) -> None:
        journal, now = self.journal, self.record.now
        if (rates := metering.rates(status, journal.meter, now)) != journal.meter.rates:
            journal.meter, journal.meter_written = metering.advanced(journal.meter, now, rates), False
        if write and (levels := metering.levels(status)) != journal.levels:
            self._make_room()
            self._write(Entry(time=now, levels=levels))
            journal.levels = levels
        if write and not journal.meter_written:
            self._make_room()
            self._write_meter()

    def addition(self) -> Addition:
        page = PageId(self.record.stack, month_of(self.journal.meter.time), self.journal.page)
        return self.additions.setdefault(page, Addition(page, list(self.journal.tags.items())))

    def _make_room(self) -> None:
        if self.journal.size > PAGE_BYTES:
            self._turn(self.record.now)

    def _turn(self, time: datetime, tags: Mapping[str, str] | None = None) -> None:
        """Stop the page's meter, and start a new page's at the same rates."""
        journal, meter = self.journal, self.journal.meter
        if not journal.meter_written:
            self._write_meter()
        if meter.rates:
            self._write_meter(metering.advanced(meter, time, ()))
        journal.page, journal.size = journal.page + 1, 0
        journal.meter = Meter(time=time, rates=meter.rates)
        journal.tags = journal.tags if tags is None else tags
        if meter.rates:
            self._write_meter()
        if journal.levels:  # The page that has them may be discarded before they next change.
            self._write(Entry(time=time, levels=dict(journal.levels)))

    def _write_meter(self, meter: Meter | None = None) -> None:
        self.addition().meters.append(self._numbered(meter or self.journal.meter))
        self.journal.meter_written = True

    def _write(self, entry: Entry) -> None:
        self.addition().lines.append(self._numbered(entry))

    def _numbered(self, entry: Entry | Meter) -> Line:
        journal, text = self.journal, entry.model_dump_json(exclude_defaults=True)
        journal.number, journal.size = journal.number + 1, journal.size + len(text.encode())
        return journal.number, text
