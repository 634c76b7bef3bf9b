"""The stored results as Markdown, for docs/performance.md. A section with no results is left out."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from benchmarks import floors, peer, targets
from benchmarks.cells import CAPKEEPER, DEFAULT, OPERATION_SECONDS, RELEASE, TUNED, Cell
from benchmarks.failures import PATIENCE_SECONDS
from benchmarks.results import Results
from benchmarks.sections import (
    CATALOGUES,
    FLEET,
    FORECAST,
    GROWTH,
    HISTORY,
    INVENTORY,
    SECTIONS,
    SLOW_SECONDS,
    START_UP,
    UNTIMED,
)
from benchmarks.workload import OFFERS

TOOL_TITLES = {CAPKEEPER: "capkeeper", DEFAULT: "peer, default", TUNED: "peer, tuned", RELEASE: RELEASE}
SIDE_BY_SIDE = "†"

type Row = Iterable[object]


def render(results: Results) -> str:
    parts = [
        ("Targets", _targets(results)),
        (f"Operations of {OPERATION_SECONDS} s", _lifecycles(results, SECTIONS["compare"])),
        (f"Operations of {SLOW_SECONDS} s", _lifecycles(results, SECTIONS["slow"])),
        ("Scale, with rate limits off", _scale(results)),
        (f"{FLEET.size:,} stacks on one host", _fleet(results)),
        (f"The dashboard and metrics of {FLEET.size:,} stacks", _dashboard(results)),
        ("The hub under steady checks", _growth(results)),
        (f"A year's cost for {HISTORY.size:,} stacks", _history(results)),
        ("A year of hourly steps", _forecast(results)),
        ("Commands that need no cloud", _start_up(results)),
        ("Offers on three clouds", _offers(results)),
        ("An inventory of ten accounts in 17 regions", _inventory(results)),
        ("A job of no length", _jobs(results)),
        ("Machines billed after a failure", _failures(results)),
        ("Runs that failed", _errors(results)),
    ]
    return "\n\n".join([_setting(results), *(f"### {title}\n\n{text}" for title, text in parts if text)])


def _setting(results: Results) -> str:
    runs = [(key, run) for key, runs in results.by_cell.items() for run in runs]
    machines = "; ".join(sorted({run["machine"] for _, run in runs}))
    commits = ", ".join(sorted({run["commit"] for key, run in runs if CAPKEEPER in key.split()}))
    providers = ", ".join(f"{name} {pin}" for name, pin in peer.PROVIDERS.items())
    text = (
        f"Simulated clouds, on {machines}.\n"
        f"capkeeper {commits or 'not measured'}; OpenTofu {peer.OPENTOFU} with {providers}."
    )
    if any(_overlapped(results, cell) for cells in SECTIONS.values() for cell in cells):
        text += (
            f"\nRuns marked {SIDE_BY_SIDE} shared the machine with other runs of the default peer, each with "
            "its own sandbox.\nThat can only lengthen their times."
        )
    return text


def _targets(results: Results) -> str:
    def wanted(target: targets.Target) -> Row:
        return target.title, f"{target.comparison} {target.limit:g}{target.unit}"

    by_cloud = zip(*(targets.on_cloud(results, cloud) for cloud in OFFERS), strict=True)
    clouds = [(*wanted(row[0]), *(target.verdict for target in row)) for row in by_cloud]
    host = [(*wanted(target), target.verdict) for target in targets.on_one_host(results)]
    titles = [offer.title for offer in OFFERS.values()]
    return (
        f"{_table(['Measure', 'Target', *titles], clouds)}\n\n{_table(['Measure', 'Target', 'Result'], host)}"
    )


def _lifecycles(results: Results, cells: list[Cell]) -> str:
    def rows() -> Iterator[Row]:
        for ours in (cell for cell in cells if cell.tool == CAPKEEPER):
            tools = [cell for tool in TOOL_TITLES if results.figures(cell := replace(ours, tool=tool))]
            place = OFFERS[ours.cloud].title, ours.size
            for cell in tools:
                yield *place, *_lifecycle(results, cell)
            if tools:
                yield *place, "floor", _floor(ours, "apply"), "", _floor(ours, "destroy"), "", ""

    timed = "wall s / span s / calls"
    header = ["Cloud", "Reservations", "Tool", f"Apply: {timed}", "No-op plan: wall s / calls"]
    return _table([*header, f"Destroy: {timed}", "Peak MiB", "Runs"], rows())


def _lifecycle(results: Results, cell: Cell) -> Iterator[object]:
    yield TOOL_TITLES[cell.tool] + (f" {SIDE_BY_SIDE}" if _overlapped(results, cell) else "")
    for verb in ("apply", "plan", "destroy"):
        wall, span, calls = (results.median(cell, verb, measure) for measure in ("wall", "span", "calls"))
        yield f"{wall:.1f} / {calls:.0f}" if verb == "plan" else f"{wall:.1f} / {span:.1f} / {calls:.0f}"
    yield f"{results.whole(cell, max, 'memory'):.0f}"
    yield len(results.runs(cell))


def _floor(cell: Cell, verb: str) -> str:
    chain = floors.chain(cell.cloud, verb, cell.size, cell.operation_seconds)
    waits = " + ".join(f"{name} {seconds:g}" for name, seconds in chain.items())
    return f"span {sum(chain.values()):g}: {waits or 'no wait'}"


def _overlapped(results: Results, cell: Cell) -> bool:
    return cell.job not in UNTIMED and not all(run["alone"] for run in results.runs(cell))


def _scale(results: Results) -> str:
    rows = [
        (
            OFFERS[cell.cloud].title,
            cell.size,
            *(f"{results.whole(cell, sum, measure):.1f}" for measure in ("wall", "cpu")),
            f"{results.whole(cell, sum, 'calls'):.0f}",
            f"{results.whole(cell, max, 'memory'):.0f}",
        )
        for cell in SECTIONS["scale"]
        if results.figures(cell)
    ]
    header = ["Cloud", "Reservations", "Apply, plan and destroy: wall s", "CPU s", "Calls", "Peak MiB"]
    return _table(header, rows)


def _fleet(results: Results) -> str:
    def rows(figures: dict) -> Iterator[Row]:
        fill = "{cpu_per_stack:.3f} / {wall:.0f}".format_map
        yield "Applying them all: CPU s per stack / wall s", fill(figures["fill"])
        yield f"The same on {RELEASE}, at the same time on the same cores", fill(figures["fill_of_release"])
        latency = "{median:.1f} / {p95:.1f}".format_map
        pages = figures["list"]["pages"]
        yield f"One of the list's {pages} pages: median / 95th percentile ms", latency(figures["list"])
        yield "Stored status: median / 95th percentile ms", latency(figures["status"])
        idle = "{between_sweeps:.2f}% / {sweep_cpu:.2f}".format_map(figures["idle"])
        yield "Share of a core between sweeps / CPU s of one sweep", idle
        yield "Peak MiB", f"{figures['memory']['now']:.0f}"

    return _table(["Measure", "Result"], [row for each in results.figures(FLEET) for row in rows(each)])


def _growth(results: Results) -> str:
    for figures in results.figures(GROWTH):
        sizes = figures["kib_after_hours"]
        row = [f"KiB in use for {GROWTH.size} stacks", *(f"{size:.0f}" for size in sizes.values())]
        return _table(["Virtual hours", *sizes], [row])
    return ""


def _history(results: Results) -> str:
    titles = {
        "route": "`GET /api/cost`, whole days",
        "cut": "`GET /api/cost`, from the middle of a day",
        "command": "`capkeeper cost`, through `serve`",
    }
    rows = [
        (
            title,
            f"{figures[name]['wall']:.2f}",
            f"{figures['serve']['memory']:.0f}",
            f"{figures['hub_mib']:.0f}",
        )
        for figures in results.figures(HISTORY)
        for name, title in titles.items()
    ]
    return _table(["Each stack resized twice a day", "Wall s", "Peak of `serve`, MiB", "Hub, MiB"], rows)


def _forecast(results: Results) -> str:
    titles = {"none": "None", "two": "Two crons that take turns", "daily": "24 daily crons"}
    rows = [
        (titles[name], f"{part['wall']:.2f}", f"{part['wall'] - figures['none']['wall']:.2f}")
        for figures in results.figures(FORECAST)
        for name, part in figures.items()
    ]
    return _table(["Schedule", "Plan: wall s", "Added s"], rows)


def _start_up(results: Results) -> str:
    rows = [
        (name, f"{each['wall']:.2f}", f"{each['cpu']:.2f}", each["sdks"])
        for figures in results.figures(START_UP)
        for name, each in figures.items()
    ]
    return _table(["Command", "Wall s", "CPU s", "Cloud SDKs loaded"], rows)


def _offers(results: Results) -> str:
    titles = {
        "one": "One region of each",
        "all": "All regions",
        "again": "All regions, cached, in a new process",
        "served": "All regions, cached, from `GET /api/offers` of a running host",
        "start": "Start-up: the status of no stacks",
    }
    rows = [
        (
            titles[name],
            str(part["regions"]),
            str(part["calls"]),
            f"{part['wall']:.2f}",
            f"{part['memory']:.0f}",
        )
        for figures in results.figures(CATALOGUES)
        for name, part in figures.items()
    ]
    return _table(["Command", "Regions", "Calls", "Wall s", "Peak MiB"], rows)


def _dashboard(results: Results) -> str:
    for figures in results.figures(FLEET):
        rows = [
            (title, f"{figures[part]['median']:.0f}", f"{figures[part]['p95']:.0f}")
            for part, title in targets.PAGES.items()
        ]
        memory = figures["memory"]
        return (
            f"{_table(['Request', 'Median ms', '95th percentile ms'], rows)}\n\n"
            f"The first page reads every stack, and took {figures['first']['seconds']:.1f} s. "
            f"Ten open dashboards took {figures['open']['percent']:.1f}% of a core. "
            f"Peak memory was {memory['now']:.0f} MiB, and {memory['release']:.0f} MiB on {RELEASE}. "
            "No request called a cloud."
        )
    return ""


def _inventory(results: Results) -> str:
    counts = ("reservations", "calls", "reports")
    rows = [
        (
            name.split()[0],
            *(part[key] for key in counts),
            *(f"{part[key]:.1f}" for key in ("wall", "cpu")),
            *(f"{part[key]:.0f}" for key in ("memory", "message_kib", "answer_kib")),
        )
        for figures in results.figures(INVENTORY)
        for name, part in figures.items()
    ]
    header = ["Clouds", "Reservations", "Calls", "Progress lines", "Wall s", "CPU s", "Peak MiB"]
    return _table([*header, "Largest message KiB", "Largest answer KiB"], rows)


def _jobs(results: Results) -> str:
    rows = [
        (OFFERS[cell.cloud].title, *(f"{figures[verb]['wall']:.2f}" for verb in ("apply", "destroy", "run")))
        for cell in SECTIONS["job"]
        for figures in results.figures(cell)
    ]
    return _table(["Cloud", "Apply: wall s", "Destroy: wall s", "`run FILE -- true`: wall s"], rows)


def _failures(results: Results) -> str:
    def outcome(part: dict) -> str:
        if part.get("interrupted"):
            return f"{part['billed']} (interrupted after {PATIENCE_SECONDS} s)"
        return f"{part['billed']} (exit {part['status']})"

    titles = {"stock-out": "Stock-out in one zone of three", "kill": "kill -9 in mid-create"}
    rows = [
        (titles[cell.job], OFFERS[cell.cloud].title, TOOL_TITLES[cell.tool], *map(outcome, figures.values()))
        for cell in SECTIONS["failures"]
        for figures in results.figures(cell)
    ]
    return _table(["Failure", "Cloud", "Tool", "After apply", "After destroy"], rows)


def _errors(results: Results) -> str:
    failed = ((key, run) for key, runs in results.by_cell.items() for run in runs if "error" in run)
    return "\n".join(
        f"- {key}: `{' '.join(run['error'].replace('`', ' ').split())[:200]}`" for key, run in failed
    )


def _table(header: list[str], rows: Iterable[Row]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in rows]
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines]) if lines else ""
