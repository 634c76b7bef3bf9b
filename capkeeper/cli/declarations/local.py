"""Declare the commands for this machine: a simulation, the two servers and shell completion."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from capkeeper.cli import completion
from capkeeper.cli.declarations.options import File, Json, Port, SandboxUrl, State, World
from capkeeper.cli.execution import execute
from capkeeper.cli.target import Target


def _seconds(help: str) -> Any:
    return Option(metavar="S", min=0, max=86400, help=help)


def simulate(
    file: File,
    start: Annotated[
        str | None, Option(metavar="TIME", help="Like 2027-03-22T00:00Z. [default: now]")
    ] = None,
    duration: Annotated[
        str | None,
        Option("--for", metavar="DURATION", help="Like 36h or 14d. [default: 7d, or to a block's end]"),
    ] = None,
    world: World = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write a chart, as one page.")] = None,
    json: Json = False,
) -> None:
    """Rehearse a manifest on simulated clouds and time."""
    from capkeeper.cli.commands import simulation

    execute(lambda: simulation.simulate(file, start, duration, world, html, as_json=json), json)


def serve(
    port: Port = 7071,
    bind: Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    state: State = None,
    sandbox: Annotated[bool, Option("--sandbox", help="Use built-in simulated clouds.")] = False,
    world: World = None,
    sandbox_url: SandboxUrl = None,
) -> None:
    """Run the app here: its API, expiry, schedules and repair."""
    from capkeeper.cli.commands import servers

    execute(lambda: servers.serve(Target(state, sandbox, world, sandbox_url), bind=bind, port=port))


def sandbox(
    port: Port = 7072,
    world: World = None,
    operation_seconds: Annotated[float | None, _seconds("How long every operation takes.")] = None,
    lag_seconds: Annotated[float | None, _seconds("How long every consistency lag lasts.")] = None,
    no_rate_limits: Annotated[bool, Option("--no-rate-limits", help="Never throttle a call.")] = False,
) -> None:
    """Run three simulated clouds on a loopback port."""
    from capkeeper.cli.commands import servers

    execute(
        lambda: servers.sandbox(port, world, operation_seconds, lag_seconds, rate_limits=not no_rate_limits)
    )


def completion_script(
    shell: Annotated[Literal["bash", "zsh", "fish"], Argument(metavar="bash|zsh|fish")],
) -> None:
    """Print a shell's script for completion."""
    execute(lambda: completion.script(shell))
