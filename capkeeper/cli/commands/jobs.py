"""`run`, which holds a stack for as long as one command takes."""

import asyncio
import os
import signal
from collections.abc import Coroutine, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from capkeeper.cli.api import NoAnswer, NoSuchStack, Refused, Stale
from capkeeper.cli.commands import child
from capkeeper.cli.commands.child import Child
from capkeeper.cli.commands.lease import Lease
from capkeeper.cli.commands.stacks import confirm_plan
from capkeeper.cli.consent import connect_to_write
from capkeeper.cli.exits import BAD_INPUT, FAILED, UNFINISHED, Interrupted, Stop, killed_by
from capkeeper.cli.inputs import option, read_manifest
from capkeeper.cli.signals import handling, passed_on
from capkeeper.cli.streams import note, report
from capkeeper.cli.target import Target
from capkeeper.cli.views import job_view
from capkeeper.cli.views.layout import show
from capkeeper.cli.views.progress import follow
from capkeeper.cli.views.status_view import status_lines
from capkeeper.core.model import StackStatus
from capkeeper.core.model.outputs import Outputs
from capkeeper.core.resources.capacity.spec import CapacitySpec
from capkeeper.core.spec.fields import parse_ttl
from capkeeper.core.state.manifest import Manifest

LONGEST_BETWEEN_LOOKS = timedelta(seconds=15)
LARGEST_VARIABLE = 128 * 1024 - 2
"""Linux starts no program that is given a larger one."""


async def run(
    path: Path,
    command: Sequence[str],
    target: Target,
    *,
    name: str | None,
    ttl: str,
    yes: bool,
    strict: bool,
    allow_short: bool,
) -> int:
    environment = dict(os.environ)  # A host in this process is about to change it.
    option("--ttl", parse_ttl, ttl)
    file = read_manifest(path, name=name, ttl=ttl)
    child.check(command)
    _refuse_what_must_last(file.manifest)
    async with connect_to_write(target, yes=yes, share=True) as (api, must_ask):
        for warning in job_view.risks(file, hosted=api.outlives_command):
            note(f"warning: {warning}")
        if must_ask:
            await confirm_plan(api, file, strict=strict)
        job = Job(Lease(api, file), command, environment)
        with handling(passed_on(), job.receive):
            return await job.run(strict=strict, allow_short=allow_short)


def _refuse_what_must_last(manifest: Manifest) -> None:
    if manifest.protect:
        raise Stop("`run` always releases its stack, which `protect: true` would refuse", BAD_INPUT)
    for name, spec in manifest.resources.items():
        if isinstance(spec, CapacitySpec) and spec.imports:
            raise Stop(
                f"`run` always releases its stack, so the reservations that {name} imports would be lost; "
                "use `apply`, or take `import` out",
                BAD_INPUT,
            )


class Job:
    def __init__(self, lease: Lease, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._lease, self._command, self._environment = lease, command, environment
        self._signals: asyncio.Queue[signal.Signals] = asyncio.Queue()

    def receive(self, number: signal.Signals) -> None:
        self._signals.put_nowait(number)

    async def run(self, *, strict: bool, allow_short: bool) -> int:
        try:
            # No signal cuts this short, since the release could then overtake it.
            await self._lease.take(strict=strict)
        except Stop as stop:
            if not (isinstance(stop, Refused) or (isinstance(stop, NoAnswer) and not stop.sent)):
                await self._release()
                note("Should the apply still be carried out, its lease will end the stack.")
            raise
        try:
            variables = await self._unless_signalled(self._acquire(allow_short))
            status = await self._run_command(variables)
        except Stop as stop:
            report(stop, as_json=False)
            status = stop.status
        finally:
            released = await self._release(bought=not self._lease.never_began)
        return status if status or released else FAILED

    async def _acquire(self, allow_short: bool) -> dict[str, str]:
        """Wait until the stack is ready, and return the variables that the command gets."""
        lease = self._lease
        try:
            await follow(lease.api, lease.status, look=lease.look)
        except Refused as refusal:
            if lease.status.state != "failed":  # A plan that has failed leaves no lease to renew.
                raise Stop(f"the command was not started, since the lease is lost: {refusal}") from None
        show(status_lines(lease.status, outputs=False), stderr=True)
        if lease.status.state == "short" and not allow_short:
            raise Stop(
                f"{lease.name} is short, so the command was not started; see --allow-short", UNFINISHED
            )
        if lease.status.state not in ("ready", "short"):
            raise Stop("the capacity cannot be had, so the command was not started")
        for warning in job_view.unstarted_blocks(lease.status):
            note(f"warning: {warning}")
        variables = Outputs.model_validate_json(await lease.api.outputs(lease.name)).variables(lease.name)
        for name in [name for name, value in variables.items() if len(name) + len(value) > LARGEST_VARIABLE]:
            note(f"warning: {name} is too large for a variable, and is left out. Use `capkeeper output`.")
            del variables[name]
        return variables

    async def _unless_signalled[T](self, work: Coroutine[Any, Any, T]) -> T:
        task = asyncio.create_task(work)
        if number := await self._next_signal(task):
            await _cancel(task)
            raise Stop(f"interrupted by {number.name}, so the command was not started", killed_by(number))
        return task.result()

    async def _run_command(self, variables: Mapping[str, str]) -> int:
        process = Child(self._command, {**self._environment, **variables})
        ending, keeping = asyncio.create_task(process.wait()), asyncio.create_task(self._keep())
        try:
            while number := await self._next_signal(ending):
                process.pass_on(number)
        finally:
            await _cancel(keeping)
        return ending.result()

    async def _keep(self) -> None:
        """Renew the lease, and say what happens to the capacity. The command is never stopped for that."""
        lease, overdue = self._lease, False
        before = lease.status
        while True:
            await lease.api.idle(min(lease.ttl / 10, LONGEST_BETWEEN_LOOKS).total_seconds())
            try:
                status = await lease.look()
            except Refused as refusal:
                note(f"warning: the lease of {lease.name} is lost, but the command goes on: {refusal}")
                return
            except Stop as stop:
                if not overdue:
                    note(f"warning: {stop}. The command goes on, but its capacity may be gone.")
                overdue = True
                continue
            for news in job_view.changes(before, status):
                note(news)
            before, overdue = status, False

    async def _release(self, *, bought: bool = True) -> bool:
        """Return whether nothing of the job's is left that could be released."""
        lease = self._lease
        try:
            status = await self._despite_signals(lease.release())
        except (Stale, NoSuchStack) as refusal:
            note(f"Nothing is left for this job to release: {refusal}.")
            return True
        except Interrupted:
            raise
        except Stop as stop:
            note(
                f"capkeeper: {lease.name} may not be released: {stop}. {job_view.how_to_release(lease.name)}"
            )
            return False
        # What failed the plan, such as another owner or a denial, fails the destroy too, but costs nothing.
        for line in job_view.ending(status, lease.api) if bought else ["Nothing was bought."]:
            note(line)
        return status.state in ("released", "committed")

    async def _despite_signals(self, release: Coroutine[Any, Any, StackStatus]) -> StackStatus:
        """Wait for the release, unless Ctrl-C follows an earlier signal."""
        # A CI system that cancels a job sends one signal after another, so only a person can end this.
        task, told = asyncio.create_task(release), False
        while number := await self._next_signal(task):
            if number == signal.SIGINT and told:
                await _cancel(task)
                raise Interrupted(
                    f"{self._lease.api.after_leaving} {job_view.how_to_release(self._lease.name)}"
                )
            note(f"Still releasing {self._lease.name}. Ctrl-C now would leave that unfinished.")
            told = True
        return task.result()

    async def _next_signal(self, task: asyncio.Task[Any]) -> signal.Signals | None:
        """Return the next signal, or None once the task has ended."""
        if self._signals.empty():
            arrival = asyncio.create_task(self._signals.get())
            await asyncio.wait([arrival, task], return_when=asyncio.FIRST_COMPLETED)
            return None if arrival.cancel() else arrival.result()
        return self._signals.get_nowait()


async def _cancel(task: asyncio.Task[Any]) -> None:
    task.cancel()
    await asyncio.wait([task])
