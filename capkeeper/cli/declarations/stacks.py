"""Declare the commands that plan, change or end a stack."""

from typing import Annotated

from typer import Argument, Option

from capkeeper.cli.declarations.options import (
    Adopt,
    File,
    Force,
    Json,
    Name,
    NoWait,
    Sandbox,
    SandboxUrl,
    Stack,
    State,
    Strict,
    Ttl,
    Url,
    World,
    Yes,
    value,
)
from capkeeper.cli.execution import execute
from capkeeper.cli.target import Target


def plan(
    file: File,
    name: Name = None,
    ttl: Ttl = None,
    adopt: Adopt = False,
    force: Force = False,
    strict: Strict = False,
    json: Json = False,
    state: State = None,
    sandbox: Sandbox = False,
    world: World = None,
    sandbox_url: SandboxUrl = None,
    url: Url = None,
) -> None:
    """Show what an apply would change, and what it would cost."""
    from capkeeper.cli.commands import plans

    target = Target(state, sandbox, world, sandbox_url, url)
    execute(
        lambda: plans.plan(
            file, target, name=name, ttl=ttl, adopt=adopt, force=force, strict=strict, as_json=json
        ),
        json,
    )


def apply(
    file: File,
    name: Name = None,
    ttl: Ttl = None,
    yes: Yes = False,
    adopt: Adopt = False,
    force: Force = False,
    strict: Strict = False,
    no_wait: NoWait = False,
    json: Json = False,
    state: State = None,
    sandbox: Sandbox = False,
    world: World = None,
    sandbox_url: SandboxUrl = None,
    url: Url = None,
) -> None:
    """Make the clouds match a manifest."""
    from capkeeper.cli.commands import stacks

    target = Target(state, sandbox, world, sandbox_url, url)
    execute(
        lambda: stacks.apply(
            file,
            target,
            name=name,
            ttl=ttl,
            yes=yes,
            adopt=adopt,
            force=force,
            strict=strict,
            wait=not no_wait,
            as_json=json,
        ),
        json,
    )


def run(
    file: File,
    command: Annotated[list[str] | None, Argument(metavar="-- COMMAND...", help="What to run.")] = None,
    name: Name = None,
    ttl: Annotated[str, value("DURATION", "The lease, which is renewed while the command runs.")] = "15m",
    allow_short: Annotated[
        bool, Option("--allow-short", help="Start with `min`, if `count` cannot be had.")
    ] = False,
    yes: Yes = False,
    strict: Strict = False,
    state: State = None,
    sandbox: Sandbox = False,
    world: World = None,
    sandbox_url: SandboxUrl = None,
    url: Url = None,
) -> None:
    """Hold the capacity while a command runs, and always release it."""
    from capkeeper.cli.commands import jobs

    target = Target(state, sandbox, world, sandbox_url, url)
    execute(
        lambda: jobs.run(
            file, command or [], target, name=name, ttl=ttl, yes=yes, strict=strict, allow_short=allow_short
        )
    )


def renew(
    stack: Stack,
    ttl: Annotated[str, Option(metavar="DURATION", help="How long from now, like 90m or 7d, or never.")],
    yes: Yes = False,
    json: Json = False,
    state: State = None,
    sandbox: Sandbox = False,
    world: World = None,
    sandbox_url: SandboxUrl = None,
    url: Url = None,
) -> None:
    """Move a stack's expiry, or remove it."""
    from capkeeper.cli.commands import stacks

    target = Target(state, sandbox, world, sandbox_url, url)
    execute(lambda: stacks.renew(stack, ttl, target, yes=yes, as_json=json), json)


def cancel(
    stack: Stack,
    yes: Yes = False,
    json: Json = False,
    state: State = None,
    sandbox: Sandbox = False,
    world: World = None,
    sandbox_url: SandboxUrl = None,
    url: Url = None,
) -> None:
    """End a hunt, releasing what has not reached its `min`."""
    from capkeeper.cli.commands import stacks

    target = Target(state, sandbox, world, sandbox_url, url)
    execute(lambda: stacks.cancel(stack, target, yes=yes, as_json=json), json)


def destroy(
    stack: Stack,
    name: Name = None,
    yes: Yes = False,
    adopt: Adopt = False,
    force: Force = False,
    no_wait: NoWait = False,
    json: Json = False,
    state: State = None,
    sandbox: Sandbox = False,
    world: World = None,
    sandbox_url: SandboxUrl = None,
    url: Url = None,
) -> None:
    """Release and delete everything that a stack owns."""
    from capkeeper.cli.commands import stacks

    target = Target(state, sandbox, world, sandbox_url, url)
    execute(
        lambda: stacks.destroy(
            stack, target, name=name, yes=yes, adopt=adopt, force=force, wait=not no_wait, as_json=json
        ),
        json,
    )


def forget(
    stack: Stack,
    yes: Yes = False,
    force: Force = False,
    no_wait: NoWait = False,
    json: Json = False,
    state: State = None,
    sandbox: Sandbox = False,
    world: World = None,
    sandbox_url: SandboxUrl = None,
    url: Url = None,
) -> None:
    """End a stack, and leave everything in the clouds, still billed."""
    from capkeeper.cli.commands import stacks

    target = Target(state, sandbox, world, sandbox_url, url)
    execute(lambda: stacks.forget(stack, target, yes=yes, force=force, wait=not no_wait, as_json=json), json)
