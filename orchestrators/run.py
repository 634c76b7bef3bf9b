"""A run: observe, plan, then make each step as soon as what it needs is there."""

import logging
from datetime import timedelta
from typing import Any

from durabletask import task

from capkeeper.core.engine import prices
from capkeeper.core.engine.planner import Planner
from capkeeper.core.engine.refresh import still_fresh
from capkeeper.core.model import Error, Json, Payload, Step
from capkeeper.core.model.lanes import share_out
from capkeeper.core.stack.machine import Assignment, Checkpoint
from capkeeper.core.state.record import Refusal, Revision
from orchestrators.lane import Report
from orchestrators.preview import Preview
from orchestrators.reading import price_readings, readings
from orchestrators.runtime import Background, Context, Flow, any_of, entity_of, log, now
from orchestrators.versions import VERSION, replaceable, versioned

NEWS_AFTER = timedelta(seconds=1)
"""How long what a lane has reported waits for more, or for the run's end, before the stack is told."""


def _hand_back(context: Context, payload: Json) -> None:
    ending = Checkpoint(run=context.instance_id, now=now(context), abandoned=True)
    context.signal_entity(entity_of(Assignment.unpack(payload).stack), "finish", ending.pack())


@replaceable(_hand_back)
def run(context: Context, payload: Json) -> Flow[None]:
    job = Assignment.unpack(payload)
    where = {"stack": job.stack, "run": job.run}
    log(context, "run started", reasons=job.reasons, **where)
    try:
        ending = yield from _run(context, job)
    except Exception as exception:
        # Every step that may have been sent is in the record, so the next run loses nothing.
        crash = Error(kind="transient", code="RunCrashed", message=f"{type(exception).__name__}: {exception}")
        log(context, "run crashed", logging.ERROR, error=crash.message, **where)
        ending = Checkpoint(run=context.instance_id, now=now(context), crash=crash)
    context.signal_entity(entity_of(job.stack), "finish", ending.pack())
    log(context, "run ended", writes=ending.writes, **where)


def _run(context: Context, job: Assignment) -> Flow[Checkpoint]:
    if job.proposal:
        seen = Preview.unpack((yield _child(context, "preview", job)))
        if seen.plan.errors:
            refusal = Refusal(revision=job.proposal, errors=seen.plan.errors)
            return Checkpoint(run=context.instance_id, now=now(context), refusal=refusal)
        revision, state, market = seen.resolved or job.proposal, seen.state, (seen.offers, seen.matches)
    else:
        assert job.current
        revision, state, market = job.current, job.state, ({}, {})
    planner = Planner(revision, state, now(context), job.reasons, *market, run=context.instance_id)
    if job.proposal:
        unread = [] if prices.are_needed(revision) else price_readings(context, planner)
    else:
        unread = [] if still_fresh(planner) else readings(context, planner)
    return (yield from _Execution(context, job, planner, unread).execute())


def _child(context: Context, name: str, payload: Payload) -> task.Task[Json]:
    # On Azure a child has only the version that its parent passes.
    return context.call_sub_orchestrator(name, input=versioned(payload.pack()), version=VERSION)


class _Execution:
    def __init__(self, context: Context, job: Assignment, planner: Planner, unread: list[Flow[None]]) -> None:
        self.context = context
        self.job = job
        self.planner = planner
        self.stack = entity_of(job.stack)
        self.lanes: dict[task.Task[Any], list[Step]] = {}
        self.readings = [Background(flow) for flow in unread]
        self.checkpoints = 0
        self.accepted: Revision | None = planner.revision if job.proposal else None
        self.writes = 0
        self.told = planner.now
        self.news_timer: task.Task[Any] | None = None
        self.whole_state_told = False

    def execute(self) -> Flow[Checkpoint]:
        planner, pre_empted = self.planner, False
        if self.job.proposal or not self.readings:
            self._launch(planner.begin())
        steps = planner.next_steps()
        # With nothing in flight the pass ends, which can lead to more steps: a rollback, say.
        while steps or self.lanes or self.readings or (steps := [] if pre_empted else planner.conclude()):
            if steps:
                # Intent before purchase: no step is sent until the record has it, with its token.
                go_on = yield self.context.call_entity(self.stack, "checkpoint", self._news(steps))
                # Only now is that news sure to have arrived. A signal's is repeated in the next.
                planner.touched, self.accepted, self.whole_state_told = set(), None, True
                if go_on:
                    self._launch(steps)
                else:
                    pre_empted, self.readings = True, []
                    planner.withdraw(steps)
            news = self.news_timer if self.lanes else None
            yield from any_of([*self.lanes, *(reading.task for reading in self.readings), news])
            planner.now = now(self.context)
            slower = self._hear_from_lanes()
            self._launch([] if pre_empted else slower)
            self._hear_from_readings()
            steps = [] if pre_empted else planner.next_steps()
            if self.lanes and not steps:
                self._tell_soon()
        due = planner.finish()
        return self._checkpoint(state=planner.state, due=due, pre_empted=pre_empted)

    def _launch(self, steps: list[Step]) -> None:
        for load in share_out(steps):
            self.lanes[_child(self.context, "lane", load)] = load.steps

    def _hear_from_readings(self) -> None:
        """Let the work that waited for a scope begin, as soon as that scope has been read."""
        for reading in self.readings:
            reading.resume()
        if any(reading.task is None for reading in self.readings):
            self.readings = [reading for reading in self.readings if reading.task]
            self.whole_state_told = False
            self._launch(self.planner.begin())

    def _hear_from_lanes(self) -> list[Step]:
        """Learn what the lanes that have ended report, and return the steps that need new lanes at once."""
        slower = []
        for lane in [lane for lane in self.lanes if lane.is_complete]:
            report = Report.unpack(lane.get_result())
            for before in self.lanes.pop(lane):
                step = before.but(progress=report.progress[before.token])
                self.planner.learn(step)
                self._log(step)
                slower += [step] if report.split and not step.progress.finished else []
        return slower

    def _log(self, step: Step) -> None:
        outcome = step.progress.outcome
        if outcome and step.progress.finished:
            error = outcome.error and outcome.error.model_dump()
            where = {"stack": self.job.stack, "run": self.job.run, "resource": step.resource}
            log(self.context, f"step {outcome.state}", step=step.summary, error=error, **where)

    def _tell_soon(self) -> None:
        """Keep the status up to date while slower lanes go on."""
        if self.news_timer is None:
            self.news_timer = self.context.create_timer(NEWS_AFTER)
        elif self.news_timer.is_complete:
            self.context.signal_entity(self.stack, "checkpoint", self._news([]))

    def _news(self, steps: list[Step]) -> Json:
        planner, self.news_timer = self.planner, None
        self.writes += sum(step.action != "wait" for step in steps)
        if self.whole_state_told:
            changed = {name: planner.state.resources[name] for name in sorted(planner.touched)}
            return self._checkpoint(resources=changed, listings=planner.state.listings).pack()
        return self._checkpoint(state=planner.state).pack()

    def _checkpoint(self, **fields: Any) -> Checkpoint:
        self.checkpoints += 1
        self.told = max(self.told, now(self.context))  # Another machine's clock may be behind.
        run, time = self.context.instance_id, self.told
        return Checkpoint(
            run=run, now=time, number=self.checkpoints, accepted=self.accepted, writes=self.writes, **fields
        )
