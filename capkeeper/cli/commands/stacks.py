"""The commands that change a stack, or show its status. Each returns its exit status."""

import asyncio
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from capkeeper import breakdown
from capkeeper.cli import provenance
from capkeeper.cli.api import Api, NoSuchStack
from capkeeper.cli.connection import connect
from capkeeper.cli.consent import ask, connect_to_write
from capkeeper.cli.exits import BAD_INPUT, DONE, Interrupted, Stop, exit_status
from capkeeper.cli.inputs import ManifestFile, option, read_manifest, stack_or_file
from capkeeper.cli.streams import note, print_json
from capkeeper.cli.target import Target
from capkeeper.cli.views import block_view, words
from capkeeper.cli.views.layout import show
from capkeeper.cli.views.plan_view import plan_lines
from capkeeper.cli.views.progress import follow, retrying
from capkeeper.cli.views.status_view import stack_list, status_lines
from capkeeper.core.model import StackStatus
from capkeeper.core.resources.block.spec import BlockSpec
from capkeeper.core.resources.capacity.spec import CapacitySpec
from capkeeper.core.spec.fields import format_duration, parse_term
from capkeeper.core.state.manifest import Manifest

NEEDS_HOST = (
    "note: expiry, schedules and repair need a running host, such as `capkeeper serve`.",
    "      Without one, they wait for your next command.",
)
BLOCK_HUNT_NEEDS_HOST = (
    "note: a hunt for a block searches only while this command, or `capkeeper serve`, runs.",
)
CONCURRENT_CHECKS = 8


async def apply(
    path: Path,
    target: Target,
    *,
    name: str | None,
    ttl: str | None,
    yes: bool,
    adopt: bool,
    force: bool,
    strict: bool,
    wait: bool,
    as_json: bool,
) -> int:
    file = read_manifest(path, name=name, ttl=ttl)
    caveat: tuple[str, ...] = (
        NEEDS_HOST if _needs_host(file.manifest) or not (yes or target.simulated) else ()
    )
    if any(isinstance(spec, BlockSpec) and spec.hunt for spec in file.manifest.resources.values()):
        caveat += BLOCK_HUNT_NEEDS_HOST
    async with connect_to_write(target, yes=yes, wait=wait, note_if_embedded=caveat) as (api, must_ask):
        if must_ask:
            await confirm_plan(api, file, adopt=adopt, force=force, strict=strict)
        request = api.apply(file, adopt=adopt, force=force, strict=strict)
        return await _carry_out(api, request, wait=wait, as_json=as_json)


async def confirm_plan(
    api: Api, file: ManifestFile, *, adopt: bool = False, force: bool = False, strict: bool
) -> None:
    planned = await api.plan(file, adopt=adopt, force=force)
    show(plan_lines(planned, file.manifest), stderr=True)
    if planned.errors or (strict and planned.warnings):
        raise Stop("nothing was changed")
    final = ", and make a purchase that cannot be undone" if block_view.purchases(planned) else ""
    await ask(f"Apply this to the real clouds{final}?")


async def destroy(
    argument: str,
    target: Target,
    *,
    name: str | None,
    yes: bool,
    adopt: bool,
    force: bool,
    wait: bool,
    as_json: bool,
) -> int:
    name, file = stack_or_file(argument, name=name)
    async with connect_to_write(target, yes=yes, wait=wait) as (api, must_ask):
        with _suggesting_adoption(name):
            if must_ask:
                with suppress(NoSuchStack) if file else nullcontext():
                    shown = await _preview(api, name)
                    if shown.protected and not force:
                        raise Stop(f"'{name}' is protected; use --force to destroy it")
                    if breakdown.owed(shown):
                        note("A block stays owed, unless it can still be cancelled for free.")
                whose = f"is marked as {name}'s, under any owner," if adopt else f"{name} owns"
                await ask(f"Release and delete everything that {whose} in the real clouds?")
            request = api.destroy(name, file, adopt=adopt, force=force)
            return await _carry_out(api, request, wait=wait, as_json=as_json)


async def forget(argument: str, target: Target, *, yes: bool, force: bool, wait: bool, as_json: bool) -> int:
    name, _ = stack_or_file(argument)
    async with connect_to_write(target, yes=yes, wait=wait) as (api, must_ask):
        if must_ask:
            if (await _preview(api, name)).protected and not force:
                raise Stop(f"'{name}' is protected; use --force to forget it")
            await ask(f"Leave everything of {name} in the real clouds, billed until you end it yourself?")
        return await _carry_out(api, api.forget(name, force=force), wait=wait, as_json=as_json)


async def renew(argument: str, ttl: str, target: Target, *, yes: bool, as_json: bool) -> int:
    name, _ = stack_or_file(argument)
    term = option("--ttl", parse_term, ttl)
    async with connect_to_write(target, yes=yes) as (api, must_ask):
        if must_ask:
            await _preview(api, name)
            await ask(
                f"Keep {name}, and pay for it, until it is destroyed?"
                if term == "never"
                else f"Keep {name} for {format_duration(term)} from now, and then release it?"
            )
        status = await api.renew(name, term)
        # A hunt can go on for days, and the renewal does not depend on it.
        return _report(api, await follow(api, status, through_hunts=False), as_json)


async def cancel(argument: str, target: Target, *, yes: bool, as_json: bool) -> int:
    name, _ = stack_or_file(argument)
    async with connect_to_write(target, yes=yes) as (api, must_ask):
        if must_ask:
            await _preview(api, name)
            await ask(f"End the hunts of {name}, and release what has not reached its `min`?")
        return await _carry_out(api, api.cancel(name), wait=True, as_json=as_json)


async def status(argument: str | None, target: Target, *, as_json: bool) -> int:
    if argument is None:
        return await _status_of_all(target, as_json=as_json)
    name, _ = stack_or_file(argument)
    async with connect(target) as api:
        return _report(api, await api.status(name, fresh=True), as_json)


async def _status_of_all(target: Target, *, as_json: bool) -> int:
    room = asyncio.Semaphore(CONCURRENT_CHECKS)

    async def afresh(api: Api, stored: StackStatus) -> StackStatus:
        async with room:
            return stored if stored.state == "released" else await api.status(stored.stack, fresh=True)

    async with connect(target) as api:
        stacks = await asyncio.gather(*(afresh(api, stored) for stored in await api.stacks()))
        provenance.current.lacks_stack = not stacks
        if as_json:
            print_json({"stacks": [each.model_dump(mode="json") for each in stacks]})
        else:
            show(stack_list(stacks))
    return DONE


async def _carry_out(api: Api, request: Awaitable[StackStatus], *, wait: bool, as_json: bool) -> int:
    status: StackStatus | None = None

    async def look() -> StackStatus:
        nonlocal status
        assert status
        status = await api.status(status.stack)
        return status

    try:
        status = await request
        if replaces := status.replaces:
            note(words.replaced(replaces))
        if wait:
            await follow(api, status, look=look)
            status = status.model_copy(update={"replaces": replaces})
    except asyncio.CancelledError:
        raise Interrupted(f"{api.after_leaving} {_left_behind(status) if status else ''}") from None
    if status.state == "working":
        note(f"Not waiting. {api.after_leaving}")
    return _report(api, status, as_json)


def _left_behind(status: StackStatus) -> str:
    held = ", ".join(f"{each.held} of {name}" for name, each in status.resources.items() if each.held)
    return (
        f"When last seen, {status.stack} held {held or 'nothing yet'}; a write may be under way. "
        f"To go on, repeat this command. To release everything, run `capkeeper destroy {status.stack}` "
        "with the same host and clouds."
    )


async def _preview(api: Api, name: str) -> StackStatus:
    status = await api.status(name)
    show(status_lines(status, outputs=False), stderr=True)
    return status


def _report(api: Api, status: StackStatus, as_json: bool) -> int:
    if as_json:
        print_json(status.model_dump(mode="json"))
    else:
        show(status_lines(status))
    if _will_try_again(status):
        note(api.keeps_trying)
    for duty in () if api.outlives_command else block_view.host_duties(status):
        note(f"note: a host, such as `capkeeper serve`, must be running {duty}.")
    return exit_status(status.state)


def _will_try_again(status: StackStatus) -> bool:
    """Say whether later runs go on with what has not worked, with no new request."""
    unreleased = any(r.held and not r.wanted and r.state == "failed" for r in status.resources.values())
    return bool(status.next_check) and (status.state == "short" or unreleased or retrying(status))


@contextmanager
def _suggesting_adoption(name: str) -> Iterator[None]:
    try:
        yield
    except NoSuchStack as error:
        sentence = str(error) if str(error).endswith("?") else f"there is no stack named '{name}'."
        advice = "If its record was lost, `capkeeper destroy FILE --adopt` finds what it held"
        raise NoSuchStack(f"{sentence} {advice}", BAD_INPUT) from None


def _needs_host(manifest: Manifest) -> bool:
    """Tell whether something in a manifest is bound to fall due after the apply has returned."""
    capacities = (spec for spec in manifest.resources.values() if isinstance(spec, CapacitySpec))
    return bool(manifest.ttl or manifest.expires or any(spec.schedule or spec.idle for spec in capacities))
