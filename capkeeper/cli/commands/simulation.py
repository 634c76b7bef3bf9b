"""`simulate`: the real app, on a frozen clock that jumps from one due time to the next."""

import os
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from rich.console import Console
from rich.progress import Progress
from rich.text import Text

from capkeeper import breakdown
from capkeeper.cli import provenance
from capkeeper.cli.commands.fast_forward import SETTLING, FastForward
from capkeeper.cli.embedded import Embedded, app_folder, open_with_sandbox
from capkeeper.cli.exits import BAD_INPUT, DONE, Stop
from capkeeper.cli.inputs import ManifestFile, option, read_manifest, read_world
from capkeeper.cli.streams import note, print_json
from capkeeper.cli.views import block_view, layout, words
from capkeeper.cli.views.chart import chart_page
from capkeeper.cli.views.layout import Cell, line, text
from capkeeper.cli.views.timeline import Move, Timeline
from capkeeper.core.model import StackStatus
from capkeeper.core.spec.fields import parse_time, parse_ttl
from capkeeper.host import Host
from capkeeper.sandbox import World

BAR_WIDTH = 16
USUAL_LENGTH = timedelta(days=7)
# The sweep purges old histories, which would otherwise fill the memory.
SWEEP_EVERY = timedelta(hours=6)


async def simulate(
    path: Path,
    start: str | None,
    duration: str | None,
    world: Path | None,
    html: Path | None,
    *,
    as_json: bool,
) -> int:
    file = read_manifest(path)
    begin = option("--start", parse_time, start) if start else datetime.now(UTC).replace(microsecond=0)
    length = option("--for", parse_ttl, duration) if duration is not None else None
    if html and (html.is_dir() or not html.parent.is_dir()):
        raise Stop(f"--html: {html} is not a file in a folder that exists", BAD_INPUT)
    timeline = await _rehearse(file, read_world(world) if world else None, begin, length)
    provenance.current.declared = True
    if html:
        try:
            html.write_text(chart_page(timeline), encoding="utf-8")
        except OSError as error:
            raise Stop(f"cannot write {html}: {error.strerror}") from None
        note(f"The chart is in {html}.")
    if as_json:
        print_json(timeline.document())
    else:
        layout.show(layout.paragraphs(_table(timeline), _summary(timeline)))
        block_view.suggest_rehearsal(path, (setback.error for setback in timeline.setbacks))
    return DONE


async def _rehearse(
    file: ManifestFile, world: World | None, start: datetime, length: timedelta | None
) -> Timeline:
    for receivers in ("CAPKEEPER_WEBHOOK_URL", "CAPKEEPER_APPRISE_URLS"):
        os.environ.pop(receivers, None)  # Nobody should be paged about a rehearsal.
    timeline = Timeline(file.manifest.stack, start, start + (length or USUAL_LENGTH))
    changes = [change.at or start + (change.after or timedelta()) for change in (world or World()).changes]
    host = Host(app_folder(), None, start=start)
    api = Embedded(host, skips_waits=lambda: True)
    console = Console(stderr=True)
    hidden = not console.is_interactive
    with Progress(console=console, transient=True, refresh_per_second=4, disable=hidden) as progress:
        task = progress.add_task("Simulating", total=1)
        async with open_with_sandbox(host, world):
            await api.apply(file)
            swept = start
            while True:
                await host.settle()
                status = await api.status(timeline.stack)
                timeline.record(host.now(), status)
                if length is None:
                    timeline.end = max(start + USUAL_LENGTH, host.now(), *_block_ends(status, host.now()))
                end = timeline.end
                progress.update(task, completed=(host.now() - start) / (end - start))
                if host.now() >= end:
                    return timeline
                if host.now() - swept > SWEEP_EVERY:
                    swept = host.now()
                    await api.catch_up()
                resume = FastForward(file.manifest, changes, end).resume_at(status)
                host.jump(min(resume or host.next_due() or end, end))


def _block_ends(status: StackStatus, now: datetime) -> Iterator[datetime]:
    """Yield when each block, or the hunt for it or its purchase, will be over and cleaned up."""
    for resource in filter(breakdown.is_block, status.resources.values()):
        if resource.block:
            yield resource.block.ends + SETTLING
        if resource.doing:
            yield now + SETTLING
        if resource.hunt:
            yield resource.hunt.until + SETTLING


def _table(timeline: Timeline) -> list[Text]:
    most = max((max(row.wanted, row.held) for row in timeline.rows), default=0) or 1
    # A run takes some seconds, and its steps would bury the story: show how each minute ended.
    by_minute = {(words.minute(row.time), row.resource): row for row in timeline.rows}
    moves: dict[tuple[str, str], list[Move]] = defaultdict(list)
    for move in timeline.moves:
        moves[words.minute(move.time), move.resource].append(move)
    rows = [layout.heading("time (UTC)", "resource", "wanted", "held", "used", "", "change", "size", "zone")]
    for (minute, name), row in by_minute.items():
        wanted, held, used = (-(-BAR_WIDTH * n // most) for n in (row.wanted, row.held, row.used))
        bar = line(
            text("█" * used, "blue"), text("▒" * (held - used), "cyan"), text("·" * (wanted - held), "dim")
        )
        totals: list[Cell] = [minute, name, str(row.wanted), str(row.held), str(row.use), bar]
        for change in list(_changes(moves[minute, name])) or [("", "", "")]:
            rows.append([*totals, *change])
            totals = [""] * len(totals)
    return layout.columns(rows, right=(2, 3, 4))


def _changes(moves: list[Move]) -> Iterator[tuple[str, str, str]]:
    """Yield what the moves add up to, with the size and the zone."""
    by_place: dict[tuple[str, str], list[Move]] = defaultdict(list)
    for move in moves:
        by_place[move.size, words.place(move.region, move.zone)].append(move)
    for (size, zone), here in sorted(by_place.items()):
        sums = {"held": sum(move.held for move in here), "used": sum(move.used for move in here)}
        if change := words.listed(*(f"{units:+} {what}" for what, units in sums.items() if units)):
            yield change, size, zone


def _summary(timeline: Timeline) -> list[Text]:
    assert timeline.last
    setbacks = [
        line(f"{words.minute(time)}  ", layout.state(state), f": {words.refusal(error)}")
        for time, state, error in timeline.setbacks
    ]
    ending = line(
        f"After {words.roughly(timeline.end - timeline.start)}, ",
        layout.verdict(timeline.stack, timeline.last.state),
        ".",
    )
    cost = timeline.total_cost
    idle = f", of which {timeline.idle_cost} idle" if cost.whole else ""
    uncounted = [text(f"Not counted: {', '.join(sorted(timeline.uncounted))}.")] if timeline.uncounted else []
    blocks = [
        line(text(name, "bold"), f" bought a block of {block_view.in_full(block)}.")
        for name, block in timeline.blocks.items()
    ]
    return [*setbacks, *blocks, ending, text(f"Total cost of capacity: {cost}{idle}."), *uncounted]
