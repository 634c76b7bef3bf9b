"""The `plan` command."""

from pathlib import Path

from capkeeper.cli.connection import connect
from capkeeper.cli.exits import DONE, FAILED
from capkeeper.cli.inputs import ManifestFile, read_manifest
from capkeeper.cli.streams import note, print_json
from capkeeper.cli.target import Target
from capkeeper.core.model.api import Plan


async def plan(
    path: Path,
    target: Target,
    *,
    name: str | None,
    ttl: str | None,
    adopt: bool,
    force: bool,
    strict: bool,
    as_json: bool,
) -> int:
    file = read_manifest(path, name=name, ttl=ttl)
    async with connect(target) as api:
        planned = await api.plan(file, adopt=adopt, force=force)
        if as_json:
            print_json(planned.model_dump(mode="json"))
        else:
            _show(planned, file, path)
    if strict and planned.warnings:
        note("With --strict, any warning fails the plan.")
        return FAILED
    return FAILED if planned.errors else DONE


def _show(planned: Plan, file: ManifestFile, path: Path) -> None:
    from capkeeper.cli.views import block_view, layout, plan_view  # slow to import

    layout.show(plan_view.plan_lines(planned, file.manifest))
    block_view.suggest_rehearsal(path, planned.errors.values())
