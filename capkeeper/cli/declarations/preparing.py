"""Declare the commands that help to write a manifest, and to check it."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from capkeeper.cli.declarations.options import (
    Clouds,
    File,
    Json,
    Projects,
    Regions,
    Roles,
    Sandbox,
    SandboxUrl,
    State,
    Subscriptions,
    Url,
    World,
    value,
)
from capkeeper.cli.execution import execute
from capkeeper.cli.target import Target


def init(
    file: Annotated[Path | None, Argument(metavar="[FILE]", help="A new file. [default: STACK.yaml]")] = None,
    name: Annotated[str | None, value("STACK", "The stack's name. [default: starter]")] = None,
    cloud: Annotated[str | None, value("NAME", "aws, azure or gcp. [default: aws]")] = None,
    gpu: Annotated[str | None, value("MODEL", "Like L4 or H100. The count is then in GPUs.")] = None,
    size: Annotated[str | None, value("NAME", "Like m6i.large. [default: a small one]")] = None,
    count: Annotated[str | None, value("N", "How many. [default: 2]")] = None,
    region: Annotated[str | None, value("GLOB", "Like eu-west-1 or 'us-*'.")] = None,
    ttl: Annotated[str | None, value("DURATION", "The lease, like 7d or never. [default: 2h]")] = None,
    subscription: Annotated[str | None, value("ID", "On Azure.")] = None,
    resource_group: Annotated[str | None, value("NAME", "On Azure.")] = None,
    project: Annotated[str | None, value("ID", "On Google Cloud.")] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Ask nothing, and take the defaults.")] = False,
) -> None:
    """Write a starter manifest, asking what the flags leave open."""
    from capkeeper.cli.commands import init

    machines = {"cloud": cloud, "gpu": gpu, "size": size, "count": count, "region": region}
    account = {"subscription": subscription, "resource_group": resource_group, "project": project}
    execute(lambda: init.init(file, {"name": name, "ttl": ttl, **machines, **account}, yes=yes))


def validate(file: File, json: Json = False) -> None:
    """Check a manifest, without calling any cloud."""
    from capkeeper.cli.commands import manifests

    execute(lambda: manifests.validate(file, as_json=json), json)


def offers(
    gpu: Annotated[str | None, value("MODEL", "Like L4 or H100. Prices are then ranked per GPU.")] = None,
    gpus: Annotated[str | None, value("N", "GPUs in a machine: 4, 4+ or 4..16.")] = None,
    cpus: Annotated[str | None, value("N", "vCPUs in a machine, likewise.")] = None,
    memory: Annotated[str | None, value("N", "GiB in a machine, likewise.")] = None,
    arch: Annotated[str | None, value("NAME", "x86_64 or arm64. [default: x86_64]")] = None,
    size: Annotated[str | None, value("NAME", "One size, like g6.xlarge.")] = None,
    cloud: Clouds = None,
    regions: Regions = None,
    subscription: Subscriptions = None,
    project: Projects = None,
    role: Roles = None,
    count: Annotated[int | None, value("N", "List blocks of this many GPUs, or else machines.")] = None,
    starts: Annotated[str | None, value("TIME", "A block's earliest start. [default: now]")] = None,
    starts_by: Annotated[str | None, value("TIME", "Its latest start. [default: a day later]")] = None,
    duration: Annotated[str | None, value("LENGTH", "Its least length, like 7d.")] = None,
    limit: Annotated[int | None, value("N", "The most offers. [default: 25, or 1000 with --json]")] = None,
    refresh: Annotated[bool, Option("--refresh", help="Do not use cached catalogues.")] = False,
    json: Json = False,
    state: State = None,
    sandbox: Sandbox = False,
    world: World = None,
    sandbox_url: SandboxUrl = None,
    url: Url = None,
) -> None:
    """List the sizes, or the blocks, that meet a need, cheapest first."""
    from capkeeper.cli.commands import offers

    need = {"gpu": gpu, "gpus": gpus, "cpus": cpus, "memory": memory, "arch": arch, "size": size}
    places = {"cloud": cloud, "regions": regions, "subscription": subscription, "project": project}
    block = {"count": count, "starts": starts, "starts_by": starts_by, "duration": duration}
    flags = {**need, **places, **block, "role": role, "limit": limit, "refresh": refresh}
    execute(lambda: offers.offers(flags, Target(state, sandbox, world, sandbox_url, url), as_json=json), json)


def inventory(
    idle: Annotated[bool, Option("--idle", help="Only those with machines that are not in use.")] = False,
    manifest: Annotated[str | None, value("NAME", "Print a manifest of this name that imports them.")] = None,
    cloud: Clouds = None,
    regions: Regions = None,
    subscription: Subscriptions = None,
    project: Projects = None,
    role: Roles = None,
    json: Json = False,
    state: State = None,
    sandbox: Sandbox = False,
    world: World = None,
    sandbox_url: SandboxUrl = None,
    url: Url = None,
) -> None:
    """List every reservation, whoever made it, dearest idle first."""
    from capkeeper.cli.commands import inventory

    places = {"cloud": cloud, "regions": regions, "subscription": subscription, "project": project}
    flags = {**places, "role": role, "idle": idle, "manifest": manifest}
    target = Target(state, sandbox, world, sandbox_url, url)
    execute(lambda: inventory.inventory(flags, target, as_json=json), json)


def doctor(
    file: File,
    json: Json = False,
    state: State = None,
    sandbox: Sandbox = False,
    world: World = None,
    sandbox_url: SandboxUrl = None,
    url: Url = None,
) -> None:
    """Check each permission that a manifest will need, buying nothing."""
    from capkeeper.cli.commands import doctor

    execute(lambda: doctor.doctor(file, Target(state, sandbox, world, sandbox_url, url), as_json=json), json)


def schema(json: Annotated[bool, Option("--json", hidden=True)] = True) -> None:
    """Print the manifest's JSON Schema."""
    from capkeeper.cli.commands import manifests

    execute(manifests.schema)
