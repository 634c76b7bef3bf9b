"""The task hub: everything durable, in one SQLite file that one process holds at a time."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from durabletask.internal import orchestrator_service_pb2 as pb
from google.protobuf.message import DecodeError
from google.protobuf.timestamp_pb2 import Timestamp

from capkeeper.host.clock import Clock
from capkeeper.host.errors import HostError

FORMAT_VERSION = 1

# Times are microseconds since 1970; blobs are the Durable Task protocol's own messages.
# AUTOINCREMENT keeps the id of a row that is being worked on from ever naming another.
SCHEMA = f"""
BEGIN;
CREATE TABLE clock (skipped INTEGER NOT NULL, latest INTEGER NOT NULL);
INSERT INTO clock VALUES (0, 0);
CREATE TABLE instances (
    id TEXT PRIMARY KEY, status INTEGER NOT NULL, created INTEGER NOT NULL,
    execution TEXT NOT NULL, version TEXT NOT NULL, state BLOB NOT NULL);
CREATE TABLE episodes (id INTEGER PRIMARY KEY, instance TEXT NOT NULL, events BLOB NOT NULL);
CREATE INDEX episodes_by_instance ON episodes (instance);
CREATE TABLE inbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT, target TEXT NOT NULL, execution TEXT,
    due INTEGER NOT NULL, event BLOB NOT NULL);
CREATE INDEX inbox_by_due ON inbox (due);
CREATE INDEX inbox_by_target ON inbox (target, due);
CREATE TABLE activities (
    id INTEGER PRIMARY KEY AUTOINCREMENT, instance TEXT NOT NULL, execution TEXT NOT NULL,
    event BLOB NOT NULL);
CREATE TABLE entities (id TEXT PRIMARY KEY, modified INTEGER NOT NULL, state TEXT NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
AFTER_ANY_ID = "\x7f"
UNFINISHED = (pb.ORCHESTRATION_STATUS_PENDING, pb.ORCHESTRATION_STATUS_RUNNING)


class Execution(NamedTuple):
    """One generation of an orchestration; continuing as new begins another."""

    instance_id: str
    id: str


class Message(NamedTuple):
    id: int
    event: pb.HistoryEvent


class Activity(NamedTuple):
    id: int
    caller: Execution
    event: pb.HistoryEvent


class Entity(NamedTuple):
    id: str
    modified: Timestamp
    state: str | None
    """None if it was not asked for."""


class Period(NamedTuple):
    start: datetime
    end: datetime


ALWAYS = Period(EPOCH, datetime.max.replace(tzinfo=UTC))


class Hub:
    def __init__(self, path: Path | None, clock: Clock, *, survive_power_loss: bool) -> None:
        self._name = str(path or ":memory:")
        self._clock = clock
        self._sealed = False
        with self._explaining_errors():
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(self._name, isolation_level=None, timeout=0)
        try:
            self._prepare(survive_power_loss)
        except HostError:
            self.close()
            raise

    def _prepare(self, survive_power_loss: bool) -> None:
        self._sql("PRAGMA locking_mode = EXCLUSIVE")
        # Nothing is written until the file is known to be a sound hub of this format.
        [(version,)] = self._sql("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise HostError(
                f"The task hub {self._name} has format {version}, and this release reads format "
                f"{FORMAT_VERSION}. Upgrade to use it; it has not been changed."
            )
        if version != FORMAT_VERSION and self._sql("SELECT 1 FROM sqlite_schema"):
            raise self._damaged("it is some other database")
        if self._sql("PRAGMA quick_check(1)") != [("ok",)]:
            raise self._damaged("it fails SQLite's integrity check")
        self._sql("PRAGMA journal_mode = WAL")
        self._sql(f"PRAGMA synchronous = {'FULL' if survive_power_loss else 'NORMAL'}")
        if version != FORMAT_VERSION:
            with self._explaining_errors():
                self._db.executescript(SCHEMA)
        [(skipped, latest)] = self._sql("SELECT skipped, latest FROM clock")
        self._clock.resume(skipped * MICROSECOND, _moment(latest))
        if self._clock.frozen:
            self._sql("UPDATE clock SET latest = ?", _micros(self._clock.now()))

    def seal(self) -> None:
        """Refuse every later write."""
        self._sealed = True

    def check_not_sealed(self) -> None:
        if self._sealed:
            raise HostError("The host has stopped.")

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. The body must not await: the connection is shared."""
        self.check_not_sealed()
        self._sql("BEGIN IMMEDIATE")
        try:
            yield
            self._sql("UPDATE clock SET latest = max(latest, ?)", _micros(self._clock.now()))
            self._sql("COMMIT")
        finally:
            if self._db.in_transaction:
                self._sql("ROLLBACK")

    def move_clock(self, to: datetime) -> None:
        """Store the new time before anyone can read it, so that a crash cannot take it back."""
        gap = to - self._clock.now()
        if gap > timedelta():
            offset = self._clock.offset + gap
            with self.transaction():
                self._sql("UPDATE clock SET skipped = ?, latest = ?", offset // MICROSECOND, _micros(to))
            self._clock.resume(offset, to.astimezone(UTC))

    # Orchestrations

    def instance(self, instance_id: str) -> pb.OrchestrationState | None:
        rows = self._sql("SELECT state FROM instances WHERE id = ?", instance_id)
        return self._parse(pb.OrchestrationState(), rows[0][0]) if rows else None

    def instances(
        self,
        statuses: Collection[int] = (),
        created: Period = ALWAYS,
        prefix: str = "",
        first_id: str = "",
        limit: int = -1,
    ) -> list[pb.OrchestrationState]:
        rows = self._sql(
            "SELECT state FROM instances WHERE id >= ? AND id < ? AND created BETWEEN ? AND ? "
            f"AND {_status_in(statuses)} ORDER BY id LIMIT ?",
            max(prefix, first_id),
            prefix + AFTER_ANY_ID,
            *map(_micros, created),
            limit,
        )
        return [self._parse(pb.OrchestrationState(), state) for (state,) in rows]

    def current_execution(self, instance_id: str) -> Execution | None:
        """None if the orchestration has finished or never existed."""
        query = f"SELECT id, execution FROM instances WHERE id = ? AND {_status_in(UNFINISHED)}"
        rows = self._sql(query, instance_id)
        return Execution(*rows[0]) if rows else None

    def versions_in_use(self) -> list[str]:
        rows = self._sql(f"SELECT DISTINCT version FROM instances WHERE {_status_in(UNFINISHED)}")
        return [version for (version,) in rows]

    def save_instance(self, state: pb.OrchestrationState) -> None:
        self._sql(
            "REPLACE INTO instances VALUES (?, ?, ?, ?, ?, ?)",
            state.instanceId,
            state.orchestrationStatus,
            state.createdTimestamp.ToMicroseconds(),
            state.executionId.value,
            state.version.value,
            state.SerializeToString(),
        )

    def delete_instance(self, instance_id: str) -> None:
        self._sql("DELETE FROM instances WHERE id = ?", instance_id)
        self.clear_history(instance_id)

    def history(self, instance_id: str) -> list[pb.HistoryEvent]:
        rows = self._sql("SELECT events FROM episodes WHERE instance = ? ORDER BY id", instance_id)
        # Concatenated protobuf messages parse as one, with their lists joined.
        return list(self._parse(pb.HistoryChunk(), b"".join(events for (events,) in rows)).events)

    def append_history(self, instance_id: str, events: Iterable[pb.HistoryEvent]) -> None:
        chunk = pb.HistoryChunk(events=events).SerializeToString()
        self._sql("INSERT INTO episodes (instance, events) VALUES (?, ?)", instance_id, chunk)

    def clear_history(self, instance_id: str) -> None:
        self._sql("DELETE FROM episodes WHERE instance = ?", instance_id)

    # Messages to orchestrations and entities. A timer is a message that is due later.

    def post(
        self,
        target: str,
        event: pb.HistoryEvent,
        due: datetime | None = None,
        execution_id: str | None = None,
    ) -> None:
        now = self._clock.now()
        event.timestamp.FromDatetime(max(due or now, now))
        self._sql(
            "INSERT INTO inbox (target, execution, due, event) VALUES (?, ?, ?, ?)",
            target,
            execution_id,
            event.timestamp.ToMicroseconds(),
            event.SerializeToString(),
        )

    def reply(self, caller: Execution, event: pb.HistoryEvent, due: datetime | None = None) -> None:
        """Post to one execution only. If it is over, no one is waiting, and the reply is dropped."""
        if self.current_execution(caller.instance_id) == caller:
            self.post(caller.instance_id, event, due, caller.id)

    def due_targets(self, now: datetime, limit: int) -> list[str]:
        rows = self._sql(
            "SELECT DISTINCT target FROM inbox INDEXED BY inbox_by_due "
            "WHERE due <= ? ORDER BY due, id LIMIT ?",
            _micros(now),
            limit,
        )
        return [target for (target,) in rows]

    def any_due(self, prefix: str, by: datetime) -> bool:
        query = (
            "SELECT 1 FROM inbox INDEXED BY inbox_by_target WHERE target BETWEEN ? AND ? AND due <= ? LIMIT 1"
        )
        return bool(self._sql(query, prefix, prefix + AFTER_ANY_ID, _micros(by)))

    def due_messages(self, target: str) -> list[Message]:
        query = "SELECT id, event FROM inbox WHERE target = ? AND due <= ? ORDER BY due, id"
        rows = self._sql(query, target, _micros(self._clock.now()))
        return [Message(row_id, self._parse(pb.HistoryEvent(), event)) for row_id, event in rows]

    def next_due(self, after: datetime | None = None) -> datetime | None:
        [(due,)] = self._sql("SELECT min(due) FROM inbox WHERE due > ?", _micros(after) if after else -1)
        return None if due is None else _moment(due)

    def start_due(self, instance_id: str) -> datetime | None:
        """Return when a pending orchestration starts, since nothing may reach it before then."""
        [(due,)] = self._sql(
            "SELECT max(due) FROM inbox JOIN instances ON instances.id = target "
            "WHERE target = ? AND status = ?",
            instance_id,
            pb.ORCHESTRATION_STATUS_PENDING,
        )
        return None if due is None else _moment(due)

    def postpone(self, target: str, until: datetime) -> None:
        self._sql("UPDATE inbox SET due = max(due, ?) WHERE target = ?", _micros(until), target)

    def delete_messages(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self._sql("DELETE FROM inbox WHERE id = ?", message.id)

    def drain_inbox(self, target: str) -> list[pb.HistoryEvent]:
        """Empty an inbox, and return what was addressed to the target rather than to one execution."""
        query = "SELECT event FROM inbox WHERE target = ? AND execution IS NULL ORDER BY due, id"
        rows = self._sql(query, target)
        self._sql("DELETE FROM inbox WHERE target = ?", target)
        return [self._parse(pb.HistoryEvent(), event) for (event,) in rows]

    # Activities

    def add_activity(self, caller: Execution, event: pb.HistoryEvent) -> None:
        query = "INSERT INTO activities (instance, execution, event) VALUES (?, ?, ?)"
        self._sql(query, *caller, event.SerializeToString())

    def activities(self, after_id: int, limit: int) -> list[Activity]:
        query = "SELECT id, instance, execution, event FROM activities WHERE id > ? ORDER BY id LIMIT ?"
        return [
            Activity(row_id, Execution(instance, execution), self._parse(pb.HistoryEvent(), event))
            for row_id, instance, execution, event in self._sql(query, after_id, limit)
        ]

    def delete_activity(self, activity: Activity) -> None:
        self._sql("DELETE FROM activities WHERE id = ?", activity.id)

    # Entities

    def entity(self, entity_id: str) -> Entity | None:
        rows = self._sql("SELECT modified, state FROM entities WHERE id = ?", entity_id)
        return Entity(entity_id, _timestamp(rows[0][0]), rows[0][1]) if rows else None

    def entities(
        self, modified: Period, prefix: str, first_id: str, limit: int, *, with_state: bool
    ) -> list[Entity]:
        rows = self._sql(
            f"SELECT id, modified, {'state' if with_state else 'NULL'} FROM entities "
            "WHERE id >= ? AND id < ? AND modified BETWEEN ? AND ? ORDER BY id LIMIT ?",
            max(prefix, first_id),
            prefix + AFTER_ANY_ID,
            *map(_micros, modified),
            limit,
        )
        return [Entity(entity_id, _timestamp(micros), state) for entity_id, micros, state in rows]

    def save_entity(self, entity_id: str, state: str | None) -> None:
        if state is None:
            self._sql("DELETE FROM entities WHERE id = ?", entity_id)
        else:
            self._sql("REPLACE INTO entities VALUES (?, ?, ?)", entity_id, _micros(self._clock.now()), state)

    # Plumbing

    def _sql(self, statement: str, *parameters: object) -> list[Any]:
        try:
            return self._db.execute(statement, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def _parse[M: (pb.HistoryChunk, pb.HistoryEvent, pb.OrchestrationState)](self, into: M, blob: bytes) -> M:
        try:
            into.ParseFromString(blob)
        except DecodeError as error:
            raise self._damaged("a record cannot be read") from error
        return into

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self._explain(error) from error

    def _explain(self, error: Exception) -> HostError:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_BUSY:
                return HostError(f"The task hub {self._name} is in use by another host.")
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                return HostError(
                    f"Cannot write the task hub {self._name}: the disk is full or failing ({error}). "
                    "Free some space and run again; the work goes on from where it stopped."
                )
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                return self._damaged(str(error))
            case _:
                return HostError(f"Cannot use the task hub {self._name}: {error}")

    def _damaged(self, reason: str) -> HostError:
        return HostError(
            f"The task hub {self._name} is damaged: {reason}. "
            "It has been left as it is; restore a copy, or move it aside to start afresh."
        )


def _status_in(statuses: Collection[int]) -> str:
    return f"status IN ({', '.join(f'{status:d}' for status in statuses)})" if statuses else "TRUE"


def _micros(moment: datetime) -> int:
    return (moment - EPOCH) // MICROSECOND


def _moment(micros: int) -> datetime:
    return EPOCH + micros * MICROSECOND


def _timestamp(micros: int) -> Timestamp:
    """Not by way of a datetime, which is slow for a list of a thousand."""
    return Timestamp(seconds=micros // 1_000_000, nanos=micros % 1_000_000 * 1000)
