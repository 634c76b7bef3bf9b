"""Races between requests and a run, played on the state machine itself so that their order is exact."""

from datetime import timedelta

from capkeeper.core.model import Error
from capkeeper.core.stack.machine import Checkpoint, Stack, new_record
from capkeeper.core.stack.requests import Request
from capkeeper.core.state.manifest import Manifest
from capkeeper.core.state.record import Refusal
from tests.support.callers import empty
from tests.support.rig import START

NO = {"": Error(kind="invalid", code="No", message="no")}


def request(action, **top):
    wanted = Manifest.model_validate(empty(**top)) if action == "apply" else None
    return Request(action=action, stack="shop", manifest=wanted, now=START)


def finish(record, **fields):
    Stack(record).finish(Checkpoint(run=record.run.instance, now=START, **fields))


def test_a_destroy_stands_when_the_apply_after_it_is_refused():
    record = new_record(request("apply"))
    Stack(record).submit(request("apply"))
    first = record.proposal
    Stack(record).submit(request("destroy"))
    Stack(record).submit(request("apply", ttl="1h"))

    finish(record, accepted=first, due=START + timedelta(minutes=15))
    finish(record, refusal=Refusal(revision=record.proposal, errors=NO))

    assert record.current.destroyed and record.due == START
