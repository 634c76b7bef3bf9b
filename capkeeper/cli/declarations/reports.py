"""Declare the commands that show stacks, their history and their cost."""

from typing import Annotated

from typer import Argument, Option

from capkeeper.cli.declarations.options import Json, Sandbox, SandboxUrl, Stack, State, Url, World, value
from capkeeper.cli.execution import execute
from capkeeper.cli.target import Target


def output(
    stack: Stack,
    resource: Annotated[str | None, Argument(metavar="[RESOURCE]", help="Leave out for all.")] = None,
    format: Annotated[
        str, value("NAME", "json, env, tfvars, karpenter, eksctl, gke, aks or skypilot.")
    ] = "json",
    json: Annotated[bool, Option("--json", hidden=True)] = False,
    state: State = None,
    sandbox: Sandbox = False,
    world: World = None,
    sandbox_url: SandboxUrl = None,
    url: Url = None,
) -> None:
    """Print a stack's ids for the tool that launches the machines."""
    from capkeeper.cli.commands import outputs

    target = Target(state, sandbox, world, sandbox_url, url)
    execute(lambda: outputs.output(stack, resource, format, target, as_json=json), json)


def status(
    stack: Annotated[str | None, Argument(metavar="[STACK_OR_FILE]", help="Leave out for all.")] = None,
    json: Json = False,
    state: State = None,
    sandbox: Sandbox = False,
    world: World = None,
    sandbox_url: SandboxUrl = None,
    url: Url = None,
) -> None:
    """Read the clouds, and show what is wanted, held and used."""
    from capkeeper.cli.commands import stacks

    target = Target(state, sandbox, world, sandbox_url, url)
    execute(lambda: stacks.status(stack, target, as_json=json), json)


def list_stacks(
    tag: Annotated[list[str] | None, value("KEY[=VALUE]", "Only those with this tag. Repeatable.")] = None,
    status: Annotated[list[str] | None, value("STATE", "Only those in this state. Repeatable.")] = None,
    json: Json = False,
    state: State = None,
    sandbox: Sandbox = False,
    world: World = None,
    sandbox_url: SandboxUrl = None,
    url: Url = None,
) -> None:
    """List the stacks as of their last checks, by tag and state."""
    from capkeeper.cli.commands import listing

    target = Target(state, sandbox, world, sandbox_url, url)
    execute(lambda: listing.show_stacks(target, tag or [], status or [], as_json=json), json)


def history(
    stack: Stack,
    since: Annotated[str | None, Option("--from", metavar="TIME", help="Like 2027-03-01. In UTC.")] = None,
    json: Json = False,
    state: State = None,
    sandbox: Sandbox = False,
    world: World = None,
    sandbox_url: SandboxUrl = None,
    url: Url = None,
) -> None:
    """Show who changed a stack, and what capkeeper did by itself and why."""
    from capkeeper.cli.commands import history

    target = Target(state, sandbox, world, sandbox_url, url)
    execute(lambda: history.history(stack, since, target, as_json=json), json)


def manifest(
    stack: Stack,
    json: Json = False,
    state: State = None,
    sandbox: Sandbox = False,
    world: World = None,
    sandbox_url: SandboxUrl = None,
    url: Url = None,
) -> None:
    """Print the manifest that is in force."""
    from capkeeper.cli.commands import history

    target = Target(state, sandbox, world, sandbox_url, url)
    execute(lambda: history.manifest(stack, target, as_json=json), json)


def cost(
    since: Annotated[
        str | None, Option("--from", metavar="TIME", help="Like 2027-03-01. [default: all that is kept]")
    ] = None,
    to: Annotated[str | None, value("TIME", "The end, which is not included. [default: now]")] = None,
    by: Annotated[str | None, value("KEY", "stack, cloud, size or tag:KEY. [default: stack]")] = None,
    csv: Annotated[bool, Option("--csv", help="Print the rows for a spreadsheet.")] = False,
    json: Json = False,
    state: State = None,
    sandbox: Sandbox = False,
    world: World = None,
    sandbox_url: SandboxUrl = None,
    url: Url = None,
) -> None:
    """Estimate what a period cost, and how much of that was idle."""
    from capkeeper.cli.commands import cost

    target = Target(state, sandbox, world, sandbox_url, url)
    flags = {"from": since, "to": to, "by": by}
    execute(lambda: cost.cost(flags, target, as_csv=csv, as_json=json), json)
